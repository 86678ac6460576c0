"""What Hermes learns before we have connected must not outlast the connection."""

import pytest
from hermes_troupe.platforms.simulators.atalk import ATalkSimulator
from support.journeys import Room
from support.stage import Stage

pytestmark = pytest.mark.gateway

# Hermes imports its event hooks before it connects any adapter. So this always wins the race that the
# warm-up of 0.22, or another platform's first turn, only sometimes wins.
LIST_TOOLS_EARLY = """
from pathlib import Path

from hermes_cli.config import load_config
from hermes_cli.tools_config import _get_platform_tools
from model_tools import get_tool_definitions

toolsets = sorted(_get_platform_tools(load_config(), "atalk"))
tools = get_tool_definitions(enabled_toolsets=toolsets, quiet_mode=True)
Path(__file__).with_name("listed").write_text(" ".join(tool["function"]["name"] for tool in tools))


def handle(event, context):
    pass
"""


@pytest.mark.lengthy
def test_our_tools_are_offered_though_hermes_listed_its_tools_before_we_connected():
    with Stage(ATalkSimulator(tasks=1), start=False) as stage:
        (hook := stage.gateway.home / "hooks" / "early").mkdir(parents=True)
        (hook / "HOOK.yaml").write_text("name: early\nevents: [gateway:startup]\n")
        (hook / "handler.py").write_text(LIST_TOOLS_EARLY)
        stage.start()
        assert "terminal" in (hook / "listed").read_text().split()

        room = Room(stage, stage.chat)
        offered = room.request(room.ask(room.ben)).tool_names
    assert {"open_attachment", "atalk_task_open"} <= set(offered)
