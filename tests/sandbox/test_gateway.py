"""The sandbox under a real gateway: the whole job, approvals, and the ways that a turn ends."""

import io
import json
import os
import sys
from pathlib import Path

import psutil
import pytest
from hermes_troupe.platforms.simulators.base import Upload
from hermes_troupe.platforms.simulators.slack import SlackSimulator
from openpyxl import Workbook
from support.colleague import calling
from support.journeys import Room, path_of
from support.stage import Stage, tool_call

pytestmark = [pytest.mark.gateway, pytest.mark.lengthy]
ANALYSIS = Path(__file__).parents[2] / ".venv-analysis"
SCRIPT = """
import pandas
totals = pandas.read_excel({path!r}).groupby("region").amount.sum()
totals.plot.bar().figure.savefig("totals.png")
print(totals.to_json(), __import__("os").getcwd())
"""


@pytest.fixture(scope="module")
def stage():
    sim = SlackSimulator()
    block = {
        "sandbox": {"read_only": [str(ANALYSIS), sys.base_prefix]},
        "mandate": {"tools": ["terminal", "execute_code", "process"]},
        "people": {sim.people["Chen"]: {"ask_first": ["terminal"]}},
    }
    with Stage(sim, block=block) as stage:
        yield stage


@pytest.fixture
def room(stage):
    return Room(stage, stage.chat)


def running(mark):
    return [each for each in psutil.process_iter(["cmdline"]) if each.info["cmdline"] == ["sleep", mark]]


def test_a_member_posts_a_spreadsheet_and_gets_totals_and_a_chart(room):
    book, file = Workbook(), io.BytesIO()
    for row in [("region", "amount"), *((("north", "south")[n % 2], n) for n in range(5000))]:
        book.active.append(row)
    book.save(file)

    def analyst(request):
        if not request.tool_results:
            return tool_call(request, "execute_code", code=SCRIPT.format(path=path_of("sales.xlsx", request)))
        totals, folder = json.loads(request.tool_results[0])["output"].split()[-2:]
        assert f"This chat's folder is {folder}" in request.user_text
        return f"{totals}\nMEDIA:{folder}/totals.png"

    sheet = Upload("sales.xlsx", "application/octet-stream", file.getvalue())
    question = room.ask(room.ben, "totals by region, and a chart?", files=[sheet], reply=analyst)
    assert '{"north":6247500,"south":6250000}' in room.answer(question).text
    [chart] = room.stage.eventually(lambda: [post.file for post in room.posted() if post.file])
    assert chart.data.startswith(b"\x89PNG")
    tools = {tool["function"]["name"]: tool["function"] for tool in question.requests[0].body["tools"]}
    assert "no hermes_tools" in tools["execute_code"]["description"]


def test_an_approved_command_runs_in_the_sandbox_too(room):
    home = room.stage.gateway.home
    question = room.ask(room.chen, reply=calling("terminal", command=f"hostname; cat {home}/.env"))
    room.answer(question)
    question.reply = lambda request: "approved"
    room.sim.click(room.stage.post("Approval needed"), room.ada, "Approve")
    result = room.stage.request("<troupe-approved-call>").user_text
    assert ('"output": "sandbox' in result, "No such file" in result, "xoxb" in result) == (True, True, False)
    assert "reach other chats" not in room.stage.gateway.logs()


@pytest.mark.parametrize("ending", ["stop", "/tag admin clear", "kill"])
def test_every_process_ends_with_its_turn(room, ending):
    mark = str(100_000 + os.getpid())
    room.ask(room.ada, reply=calling("terminal", command=f"setsid sleep {mark} & wait"))
    room.stage.eventually(lambda: running(mark))
    if ending == "kill":
        room.stage.gateway.process.kill()
    else:
        room.say(room.ada, ending, mention=True)
    room.stage.eventually(lambda: not running(mark))
