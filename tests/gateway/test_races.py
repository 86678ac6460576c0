"""Races inside Hermes that would cost a user something. An event hook makes each one go the bad way."""

import threading

import pytest
from hermes_troupe.platforms.simulators.atalk import ATalkSimulator
from hermes_troupe.platforms.simulators.slack import SlackSimulator
from support.journeys import Room
from support.stage import PATIENCE, Stage

pytestmark = [pytest.mark.gateway, pytest.mark.lengthy]

# As the warm-up of 0.22, or another platform's first turn, sometimes does.
LIST_TOOLS_EARLY = """
from hermes_cli.config import load_config
from hermes_cli.tools_config import _get_platform_tools
from model_tools import get_tool_definitions

toolsets = sorted(_get_platform_tools(load_config(), "atalk"))
tools = get_tool_definitions(enabled_toolsets=toolsets, quiet_mode=True)
report.write_text(" ".join(tool["function"]["name"] for tool in tools))
"""

# Hermes reads its database between finding a session busy and queueing the message for it.
READ_UNTIL_THE_TURN_IS_OVER = """
import asyncio

from gateway.run import GatewayRunner


async def slow_read(runner, session_key):
    report.touch()
    while any(session_key in adapter._active_sessions for adapter in runner.adapters.values()):
        await asyncio.sleep(0.02)
    return False


GatewayRunner._session_has_compression_in_flight = slow_read
"""


def start_with_hook(stage, code):
    """Hermes runs `code` before it connects any adapter. Returns the file that it knows as `report`."""
    (hook := stage.gateway.home / "hooks" / "race").mkdir(parents=True)
    (hook / "HOOK.yaml").write_text("name: race\nevents: [gateway:startup]\n")
    report = hook / "report"
    preamble = f"import pathlib\nreport = pathlib.Path({str(report)!r})\nhandle = lambda *_: None\n"
    (hook / "handler.py").write_text(preamble + code)
    stage.start()
    return report


def test_our_tools_are_offered_though_hermes_listed_its_tools_before_we_connected():
    with Stage(ATalkSimulator(tasks=1), start=False) as stage:
        assert "terminal" in start_with_hook(stage, LIST_TOOLS_EARLY).read_text().split()
        room = Room(stage, stage.chat)
        offered = room.request(room.ask(room.ben)).tool_names
    assert {"open_attachment", "atalk_task_open"} <= set(offered)


def test_a_follow_up_as_the_turn_ends_is_answered_once_in_a_chat_that_is_not_enabled():
    sim, release = SlackSimulator(), threading.Event()
    credentials = {"SLACK_ALLOWED_USERS": sim.people["Chen"]}
    with Stage(sim, block={"enabled_chats": sim.chats[:1]}, credentials=credentials, start=False) as stage:
        reading = start_with_hook(stage, READ_UNTIL_THE_TURN_IS_OVER)
        room = Room(stage, sim.chats[1])
        first = room.ask(room.chen, reply=lambda request: str(release.wait(PATIENCE)))
        room.request(first)
        second = room.ask(room.chen, thread=first.id)
        stage.eventually(reading.exists)
        release.set()
        room.answer(second)
        room.answer(room.ask(room.chen, thread=first.id))
        assert [len(room.answers(question)) for question in (first, second)] == [1, 1]
