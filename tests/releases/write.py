"""`make release-data`: keeps a data folder as this version writes it, in a folder named after the version.

Run it before a release. A released version's folder never changes.
"""

import random
import shutil
import tempfile
import tomllib
from pathlib import Path

import trio
import trio.testing
from hermes_troupe.actors.model.agent import Reply
from hermes_troupe.actors.store import approvals, chats, inbox, messages, shared_records
from hermes_troupe.actors.store.database import Store
from hermes_troupe.actors.store.folders import Folders
from hermes_troupe.actors.store.memories import Memory
from hermes_troupe.platforms.kit.gaps import Gaps
from hermes_troupe.platforms.port import ChatContent, Origin, Person, Sent, Spent, Unknown
from hermes_troupe.runtime.admin.operations import people
from support.world import ADA, BEN, CHEN, MONDAY_NOON, World, echo

HERE = Path(__file__).parent
VERSION = tomllib.loads((HERE.parents[1] / "pyproject.toml").read_text())["project"]["version"]
MASTER_KEY = "test key, published with the tests: it protects nothing"
SETTINGS = {
    "enabled_chats": ["C1", "C2", "C3"],
    "mandate": {"ask_first": ["terminal"], "grantable": ["write_file"]},
}
# Folders from 0.2.0 on have a fourth chat.
WITH_ARCHIVE = {
    "enabled_chats": ["C1", "C2", "C3", "C4"],
    "chats": {"C4": {"history_days": 30, "progress": "steps"}},
}
LEAVER = Person("ULEAVER", "Dana")
# Longer than one sealed chunk.
CHART = random.Random(1).randbytes(66_000)
REPORT = b"region,total\nnorth,47\n"
# The story is over by then, and nothing in it has expired or fallen due.
WRITTEN_AT = MONDAY_NOON + 100


async def agent(asked):
    match asked.words:
        case "remember the launch":
            await asked.call("memory", action="add", content="The launch is on Friday.")
            await asked.turn.spend(Spent("scripted", 1200, 34, window=128_000))
            return "Noted."
        case "deploy it":
            await asked.call("terminal", command="deploy --region north")
            return "It waits for approval."
        case "send the report":
            (report := asked.turn.facts.workspace / "report.csv").write_bytes(REPORT)
            return Reply("Here is the report.", (report,))
        case "think hard":
            await trio.sleep_forever()
    return "Hello."


async def tell_story(world):
    world.agent.script = agent
    await world.start(**SETTINGS | WITH_ARCHIVE)
    await Gaps(world.service.link, overlap=90).load()
    session, draft = (
        {"token": "not a real one", "scopes": ["chat"]},
        ChatContent("words from C1", Origin("C1")),
    )
    await world.service.link.save({"session": session, "session draft": draft}, keep_for=86400)

    chart = await world.say(BEN, "销量 chart 📈", files=[("chart.png", "image", CHART)])
    await world.edit(await world.say(CHEN, "lunch at noon", thread=chart.id), "lunch at one")
    await world.delete(await world.say(CHEN, "never mind"))
    await world.ask(BEN, "remember the launch")
    await world.ask(ADA, "/tag standing add daily-14:00 Europe/Berlin post a digest")
    await world.ask(ADA, "/tag standing confirm")
    await world.ask(ADA, f"/tag grant {CHEN.id} write_file for 2h 3 uses")
    await world.ask(BEN, "deploy it")
    world.service.outcomes = [Sent("report-text"), Unknown("the reply was lost")]
    await world.ask(BEN, "send the report")

    await world.say(BEN, "before the clear", chat="C2")
    await world.ask(ADA, "/tag admin clear", chat="C2")
    await world.say(BEN, "after the clear", chat="C2")

    await tell_of_the_archive(world)

    await world.ask(BEN, "think hard", chat="C3")
    await world.ask(CHEN, "me next", chat="C3")
    await world.crash()
    with Store(Folders(world.home), now=world.now, inline=True) as store:
        await store.run(leave_work, world.message(ADA, "and me", chat="C3", mentions_us=True))
        await store.run(leave_unindexed, world.message(CHEN, "the caterer is Lotus", chat="C4"))
    assert world.now() < WRITTEN_AT


async def tell_of_the_archive(world):
    await world.say(CHEN, "the venue is Harbour Hall", chat="C4")
    await world.say(LEAVER, "my number is 5550100", chat="C4")
    await people.erase(world.site, LEAVER.id)
    await world.call(BEN, "task_create", chat="C4", title="book the venue", due="in 30 minutes")
    await world.ask(BEN, "deploy it", chat="C4")
    [request] = await world.read(approvals.unsettled, chat="C4")
    world.agent.script = echo
    await world.ask(ADA, f"/tag approve {request}", chat="C4")
    world.agent.script = agent
    await world.ask(BEN, "think hard", chat="C4")
    await world.settle(12)


def leave_unindexed(tx, said):
    messages.add(tx, [messages.row(tx, chats.find(tx, "slack", "C4"), said, tx.now + 86400)])


def leave_work(tx, unhandled):
    """What a running tree would carry off at once."""
    chat = chats.find(tx, "slack", "C3")
    inbox.add(tx, chat, unhandled, "mention")
    shared_records.open_project(tx, chat, "chat-")
    note = Memory("0badcafe", "note", "The venue is booked.", ADA.id, ADA.name, tx.now, "troupe-earlier")
    shared_records.enqueue(tx, chat, note, note.text)


async def write(home):
    Folders(home).master_key.write_text(MASTER_KEY)
    async with trio.open_nursery() as nursery:
        await tell_story(World(nursery, home))


if __name__ == "__main__":
    if (HERE / VERSION).exists():
        raise SystemExit(f"{HERE / VERSION} exists. Raise the version, or remove it if it is unreleased.")
    with tempfile.TemporaryDirectory() as home:
        trio.run(write, Path(home), clock=trio.testing.MockClock(autojump_threshold=0))
        shutil.copytree(Folders(Path(home)).data, HERE / VERSION, ignore=shutil.ignore_patterns("lock"))
    print(f"Wrote {HERE / VERSION}")
