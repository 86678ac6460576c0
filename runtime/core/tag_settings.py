"""Reading a hermes-tag block as a troupe block."""

import os
import shlex
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from ...actors.model.settings import Limits, Mandate, PlatformSettings, Triggers

PLUGIN = "hermes-tag"
BOTH_ENABLED = (
    "hermes-tag is enabled too, and two plugins cannot serve one platform. "
    "Run `hermes plugins disable hermes-tag` and restart; its config block keeps working"
)
# Its users were told to switch this off, which would have the bot answer all chatter in other groups.
BUILTIN_OVERRIDES = {"require_mention": True}
# They described hermes-tag's own storage, or things that we find out from the service.
_OBSOLETE = frozenset(
    {"enabled", "db_path", "media_cache_dir", "granted_scopes", "encryption_posture", "require_mention"}
    | {"tier1_pending_ttl_seconds", "bot_open_id", "bot_open_id_for_mentions", "bot_app_id", "app_id"}
)
_CHATTER_SCOPE = "im:message.group_msg"
_OURS = [key for model in (PlatformSettings, Mandate, Triggers, Limits) for key in model.model_fields]


def translate(platform: str, block: Mapping[str, Any]) -> dict[str, Any]:
    dropped = {*_OBSOLETE, *_foreign(block)}
    defaults = {}
    if platform == "feishu":  # There, chatter was context only if the block listed the scope to hear it.
        defaults["tier0_context_enabled"] = _lists_the_scope(block)
    # There, a limit of 0 or nothing meant its default.
    return defaults | {
        key: value
        for key, value in block.items()
        if key not in dropped and (value is False or value not in (None, 0, "0", ""))
    }


def notes(platform: str, block: Mapping[str, Any], home: Path = Path()) -> dict[str, str]:
    name = f"{platform}-tag.sqlite3"
    later_default = home / "plugin-data" / PLUGIN / name
    database = block.get("db_path") or (later_default if later_default.exists() else name)
    command = f"troupe import hermes-tag {shlex.quote(str(database))} --platform {platform}"
    found = {}
    # hermes-tag read a relative path from the gateway's working folder, which as a service is the home.
    if any(os.path.isfile(folder / os.path.expanduser(str(database))) for folder in (Path(), home)):
        found["hermes-tag:import"] = f"hermes-tag's db_path can be imported: {command}"
    if "mandate" not in block:
        found["hermes-tag:tools"] = (
            "members no longer have terminal, execute_code, the file tools, the browser, cronjob or skills; "
            f"they have {', '.join(Mandate().tools)}. Add others under mandate.tools or mandate.ask_first"
        )
    if platform == "feishu" and not _lists_the_scope(block) and block.get("tier0_context_enabled") is None:
        found["hermes-tag:context"] = (
            "earlier messages are not shown to the model, since feishu_tag's granted_scopes lacks "
            f"{_CHATTER_SCOPE}. Set tier0_context_enabled: true to show them, or false to keep it so"
        )
    if foreign := _foreign(block):
        listed = ", ".join(map(str, foreign))
        found["hermes-tag:ignored"] = (
            f"{platform}_tag has keys that are no settings, and are ignored: {listed}"
        )
    return found


def _lists_the_scope(block: Mapping[str, Any]) -> bool:
    return _CHATTER_SCOPE in str(block.get("granted_scopes"))


def _foreign(block: Mapping[str, Any]) -> list[str]:
    """hermes-tag ignored unknown keys. One that looks like a setting of ours stays, to be refused."""
    return [
        key
        for key in block
        if key not in _OBSOLETE and not get_close_matches(str(key).lower(), _OURS, cutoff=0.75)
    ]
