"""What is known of each platform without importing it."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any, NamedTuple


class Entry(NamedTuple):
    label: str
    package: str
    # The variables that hold its credentials.
    credentials: tuple[str, ...] = ()
    # Its own keys in the troupe block.
    options: tuple[str, ...] = ()
    defaults: Mapping[str, Any] = {}
    # The service decides who is in a chat, so any one credential switches it on and every chat is enabled.
    owns_membership: bool = False
    # So does this file, which holds an earlier pairing and does not move with HERMES_HOME.
    paired_file: str = ""
    # Hermes has an adapter of the same name, whose users keep their other chats.
    replaces_builtin: bool = False
    # Its package has `schemas.TOOLS`.
    has_tools: bool = False
    # Else its real server is what tests run on.
    has_simulator: bool = True

    def load(self, module: str) -> Any:
        return import_module(f".{self.package}.{module}", __package__)


CATALOGUE = {
    "slack": Entry("Slack", "slack", ("SLACK_BOT_TOKEN", "SLACK_APP_TOKEN"), replaces_builtin=True),
    "feishu": Entry("Feishu", "feishu", ("FEISHU_APP_ID", "FEISHU_APP_SECRET"), replaces_builtin=True),
    "dingtalk": Entry(
        "DingTalk", "dingtalk", ("DINGTALK_CLIENT_ID", "DINGTALK_CLIENT_SECRET"), replaces_builtin=True
    ),
    "matrix": Entry(
        "Matrix",
        "matrix",
        ("MATRIX_HOMESERVER", "MATRIX_ACCESS_TOKEN"),
        replaces_builtin=True,
        has_simulator=False,
    ),
    "line_user": Entry(
        "LINE", "line", options=("self_id", "chatmux_db", "sends_per_minute"), defaults={"mode": "observe"}
    ),
    "atalk": Entry(
        "aTalk",
        "atalk",
        ("ATALK_AGENT_TOKEN", "ATALK_CREDENTIAL_PATH"),
        defaults={
            "triggers": {"bots": ["everyone"]},
            "max_answer_age_seconds": None,
            "recording_notice": False,
        },
        owns_membership=True,
        paired_file="~/.hermes/atalk/agent-credentials.json",
        has_tools=True,
    ),
    "chips": Entry(
        "Chips",
        "chips",
        ("CHIPS_JOIN_LINK", "CHIPS_HARNESS_TOKEN", "CHIPS_URL"),
        defaults={"profile_memory": True, "triggers": {"bots": ["everyone"]}, "recording_notice": False},
        owns_membership=True,
    ),
}
