"""Ninety virtual days of steady use: what is kept levels off once the retention periods are full."""

import gc
import os
import sys

import pytest
from hermes_troupe.actors.store.folders import Folders
from support.world import ADA, BEN, CHEN

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]
CHATS = [f"C{n}" for n in range(int(os.environ.get("CHATS", "3")))]


async def answer(asked):
    await asked.call("task_create", title="water the plants", due="2h")
    return "I will remind you."


async def live_a_day(world, day):
    await world.skip(21 * 3600)
    for chat in CHATS:
        notes = ("notes.txt", "file", f"Notes of day {day}".encode())
        said = [world.message(CHEN, f"Ticket OPS-{day}{n} is done", chat) for n in range(5)]
        said.append(world.message(ADA, "Today's notes", chat, [notes]))
        said.append(world.message(BEN, f"remind me about day {day}", chat, mentions_us=True))
        await world.submit(*said, settle=False)
    await world.settle(10)
    await world.skip(3 * 3600)
    assert sum("water the plants" in text and "Reminder" in text for text in world.texts) == len(CHATS)
    for kept_by_the_test in (
        world.service.posted,
        world.service.files,
        world.agent.asked,
        world.agent.effects,
    ):
        kept_by_the_test.clear()
    for transcript in world.agent.transcripts.values():
        transcript.clear()


async def measure(world):
    def count_rows(tx):
        tables = tx.column("SELECT name FROM sqlite_master WHERE type = 'table'")
        return {f"rows of {table}": tx.value(f"SELECT count(*) FROM {table}") for table in tables}

    folders = Folders(world.home)
    gc.collect()
    return await world.store.run(count_rows) | {
        "Python's blocks of memory": sys.getallocatedblocks(),
        "KiB of the store's file": folders.database.stat().st_size // 1024,
        "files and folders": len(list(world.home.rglob("*"))),
        "sessions": len(world.agent.transcripts),
    }


@pytest.mark.parametrize("memory_days", [21, None])
async def test_what_is_kept_levels_off(world, memory_days):
    world.agent.script = answer
    world.agent.summary = lambda text: "The plants were watered."
    ttl = {"tier1_ttl_seconds": memory_days * 86400} if memory_days else {}
    await world.start(enabled_chats=CHATS, history_days=21, audit_days=21, tier1_max_count=10, **ttl)
    sizes = {}
    for day in range(1, 91):
        await live_a_day(world, day)
        if day % 30 == 0:
            sizes[day] = await measure(world)
    for what in sizes[90]:
        print(f"{what:32}", *(f"{size[what]:>9,}" for size in sizes.values()))
    turns = 30 * len(CHATS)
    per_turn = {"rows of usage": 2}  # They are kept for 14 months.
    if not memory_days:
        # A memory that never expires keeps the ids of all that went into it, so that forgetting can follow.
        per_turn |= {"rows of derivations": 10, "KiB of the store's file": 1}
    for what, size in sizes[90].items():
        allowed = per_turn.get(what, 0) * turns + sizes[60][what] * 0.05
        assert size - sizes[60][what] <= allowed, what
