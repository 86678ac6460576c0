"""The web demo's steps, what each runs into on a service, and the scripted model that plays along."""

import inspect
import json
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from ....actors.chat.maker import ChatMaker
from ....actors.history.keeping import keep_past
from ....platforms.port import Message, Person
from ....platforms.simulators.base import Simulator, Upload
from ....platforms.simulators.model import Answer, Call, ModelRequest
from ...core.config import PlatformConfig, read
from ...core.root import open_store
from . import late_mention, pictures

LAST_WEEK = (
    ("Ada", "Two venues are free for the offsite: the boathouse and the old library."),
    ("Ben", "We decided on the boathouse as the offsite venue, since the library has no lift."),
)
SALES = Upload("sales.csv", "text/csv", b"region,amount\nnorth,120\nsouth,200\neast,90\nnorth,140\neast,60\n")
# Whatever is typed, the scripted model asks for no other command.
_COMMAND = "df -h ."
_ANALYSIS = """
import collections, csv, os
totals = collections.Counter()
for row in csv.DictReader(open({path!r})):
    totals[row["region"]] += int(row["amount"])
with open("totals.png", "wb") as chart:
    chart.write(bar_chart([90 * total // max(totals.values()) for total in totals.values()], "4a45c7"))
print(", ".join(f"{{region}} {{total}}" for region, total in totals.items()))
print("MEDIA:" + os.path.abspath("totals.png"))
"""


@dataclass(frozen=True)
class Step:
    label: str
    # Who asks what. The first step is only talk.
    name: str = ""
    question: str = ""
    files: tuple[Upload, ...] = ()
    view: str = "chat"
    # The service's limit that it meets.
    note: str = ""


def steps(sim: Simulator, label: str, has_sandbox: bool) -> list[Step]:
    hears = "ambient" in sim.features
    deaf = (
        f"{label} gives the bot only what mentions it, so it got none of "
        "this. The question brings the screenshots."
    )
    no_chart = (
        ""
        if "files_out" in sim.features
        else f"The bot cannot send files on {label}, so the chart is left out."
    )
    no_shell = "No sandbox starts on this machine, so the bot may not run code. The terminal says why."
    late = "what do Ada's screenshots say about the checkout deploy?"
    return [
        Step("Let them talk", note="" if hears else deaf),
        Step("Ask late", "Chen", late, () if hears else late_mention.SCREENSHOTS),
        Step("Ask about last week", "Chen", "which offsite venue did we decide on last week?"),
        Step("Set a reminder", "Ben", "remind me in 10 seconds to book the boathouse"),
        Step(
            "Chart a spreadsheet",
            "Ben",
            "totals by region, and a chart?",
            (SALES,),
            note=no_chart if has_sandbox else no_shell,
        ),
        Step("Need approval", "Ben", "how full is the disk?", view="waiting"),
    ]


async def store_last_week(home: Path, sim: Simulator) -> None:
    """Before the gateway starts, as if it had been there."""
    config = read(home)
    platform, chat = config.platforms[sim.platform], sim.chats[0]
    assert isinstance(platform, PlatformConfig), platform
    with open_store(config) as store:
        then, maker = store.now() - 7 * 86400, ChatMaker(sim.platform, platform.policy, store.folders)
        lines = [
            Message(chat, f"earlier-{n}", Person(sim.people[name], name), text, then + n)
            for n, (name, text) in enumerate(LAST_WEEK)
        ]
        await store.run(lambda tx: keep_past(tx, maker.ensure(tx, chat), lines))


def script(request: ModelRequest) -> Answer:
    """It cannot think, so it knows the steps by a word each, and else says what it was handed."""
    said = _respond(request)
    tokens = len(request.text) // 4
    return (
        Answer(said, input_tokens=tokens)
        if isinstance(said, str)
        else Answer(calls=[said], input_tokens=tokens)
    )


def _respond(request: ModelRequest) -> str | Call:
    context, _, question = request.user_text.rpartition("</troupe-context>")
    if "<troupe-approved-call>" in request.text:
        result = request.text.rpartition("Result: ")[2].partition("\n</troupe-approved-call>")[0]
        return f"The call was approved, and gave:\n```\n{_output(result) or result}\n```"
    if request.tool_results:
        result = request.tool_results[-1]
        if "remind me" in question and '"success": false' not in result:
            return "I will remind you."
        return _output(result) or "I need a tool for that, and cannot use it on my own."
    if re.search(r"\bdisk\b", question, re.IGNORECASE):
        return Call("terminal", {"command": _COMMAND})
    if wanted := re.search(r"remind me in (\d{1,4}) seconds to (.+)", question):
        due = datetime.now(UTC) + timedelta(seconds=int(wanted[1]))
        return Call("task_create", {"title": wanted[2], "due": due.isoformat(timespec="seconds")})
    if "chart" in question and (sheet := re.search(rf"/[^\s'\"]*{SALES.name}", request.user_text)):
        return Call("execute_code", {"code": inspect.getsource(pictures) + _ANALYSIS.format(path=sheet[0])})
    if "last week" in question and LAST_WEEK[1][1] in context:
        return f"I am scripted, so I quote what I was given from last week: “{LAST_WEEK[1][1]}”"
    return f"I am scripted. The console shows what I was given. Images: {len(request.images)}."


def _output(result: str) -> str:
    with suppress(ValueError, KeyError, TypeError):
        return str(json.loads(result)["output"])
    return ""
