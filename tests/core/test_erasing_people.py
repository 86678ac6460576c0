"""Erasing one person."""

import shutil
from functools import partial

import pytest
from hermes_troupe.actors.store import jobs, lanes, ledger, media, memories, messages
from hermes_troupe.actors.store.database import Store
from hermes_troupe.actors.store.folders import Folders
from hermes_troupe.platforms.port import Person
from hermes_troupe.runtime.admin.operations import backups, people
from hermes_troupe.runtime.admin.operations.site import Refusal
from support.world import ADA, BEN, CHEN, ServiceWithPast, World, echo

BEN_TOO = Person(BEN.id, BEN.name, aliases=("on_ben",))


async def repeating(asked):
    return "It is PELICAN." if "PELICAN" in asked.seen else "No idea."


@pytest.fixture
async def world(nursery, tmp_path):
    world = await World(nursery, tmp_path, ServiceWithPast()).start(dms="everyone", history_days=30)
    world.said = await world.say(BEN_TOO, "the code is PELICAN", files=[("a.png", "image", b"PIXELS")])
    await world.say(CHEN, "lunch at noon")
    await world.say(BEN, "OSPREY too", chat="C2")
    await world.ask(BEN, "my secret is HERON", chat="DBEN", direct=True)
    await world.call(BEN, "task_create", chat="C2", title="feed the KESTREL", due="tomorrow 9am")
    await world.call(CHEN, "task_create", chat="C2", title="book the room", assignee=BEN.id)
    world.agent.script = repeating
    assert await world.reply_to(CHEN, "what is the code?") == "It is PELICAN."
    world.agent.script = echo
    return world


async def all_that_is_kept(world):
    kept = [*world.agent.transcripts.values()]
    for chat in ("C1", "C2", "DBEN"):
        kept.append(await world.read(messages.recent, 99, chat=chat))
        kept += [await world.read(every, chat=chat) for every in (memories.every, jobs.every, media.every)]
    return str(kept)


async def words_left(world):
    kept = await all_that_is_kept(world)
    return [word for word in ("PELICAN", "OSPREY", "HERON", "KESTREL", "a.png", BEN.id) if word in kept]


async def test_it_counts_first_then_erases_all_of_theirs_and_nothing_else(world):
    counts = {"platform": "slack", "chats": 3, "messages": 4, "files": 1, "memories": 4, "tasks": 1, "dms": 1}
    assert await people.traces(world.site, "on_ben") == counts
    assert len(await words_left(world)) == 6
    assert await people.erase(world.site, "on_ben") == counts
    await world.settle(200)
    assert await words_left(world) == []
    assert list(Folders(world.home).media.iterdir()) == []
    kept = await all_that_is_kept(world)
    assert ("lunch at noon" in kept, "book the room" in kept) == (True, True)
    assert await world.reply_to(BEN, "I am back") == "Re: I am back"


async def test_the_service_cannot_give_it_back(world):
    unseen = world.message(BEN, "PELICAN, long ago", at=world.now() - 9000)
    await people.erase(world.site, BEN.id)
    await world.submit(world.said, unseen)
    await world.edit(unseen, "PELICAN, edited")
    await world.ask(CHEN, "see this", quoted=unseen)
    world.service.past = [unseen, world.message(ADA, "from the past", at=world.now() - 9000)]
    await world.reload(history_days=60)
    await world.settle(200)
    assert await words_left(world) == []
    assert "from the past" in await all_that_is_kept(world)


@pytest.mark.parametrize("data_is_lost", [False, True])
async def test_a_restore_cannot_give_it_back(world, tmp_path, monkeypatch, data_is_lost):
    await backups.create(world.site, str(tmp_path / "copy"))
    await people.erase(world.site, BEN.id)
    await world.crash()
    if data_is_lost:
        shutil.rmtree(Folders(world.home).data)
    monkeypatch.setattr(backups, "Store", partial(Store, now=world.now, inline=True))
    await backups.restore(world.config, tmp_path / "copy", True)
    await world.start()
    await world.settle(200)
    assert await words_left(world) == []
    assert "lunch at noon" in await all_that_is_kept(world)


async def test_a_connector_that_reads_back_by_itself_is_told_what_to_leave_out(world):
    old = [
        world.message(person, "old", chat=chat) for person, chat in ((BEN, "C1"), (CHEN, "C1"), (CHEN, "C2"))
    ]
    await world.settle()
    await people.erase(world.site, BEN.id)
    await world.ask(ADA, "/tag admin clear", chat="C2")
    assert await world.service.link.unforgotten(old) == [old[1]]


async def test_what_was_drawn_from_expired_words_goes_too(world):
    await world.reload(history_days=None)
    await world.skip(2 * 86400)
    assert "PELICAN" in await words_left(world)
    await people.erase(world.site, BEN.id)
    await world.settle(200)
    assert await words_left(world) == []


@pytest.mark.parametrize("typed", ["Ben", "uben", "<@UBEN>", "slak/UBEN"])
async def test_a_mistyped_id_is_no_success(world, typed):
    with pytest.raises(Refusal, match="nothing is stored"):
        await people.erase(world.site, typed)


async def test_no_transcript_keeps_their_expired_words_at_second_hand(nursery, tmp_path, autojump_clock):
    (home := tmp_path / "short").mkdir()
    world = await World(nursery, home).start(tier0_ttl_seconds=1000, tier1_ttl_seconds=1000)
    world.agent.script = repeating
    await world.say(BEN, "the code is PELICAN")
    for thread in "abcd":
        await world.settle(600)
        await world.ask(CHEN, "what is the code?", thread=thread)
    assert "PELICAN" in world.last_seen
    live = await world.read(lanes.sessions)
    await people.erase(world.site, f"slack/{BEN.id}")
    await world.settle(100)
    assert "PELICAN" not in str(world.agent.transcripts)
    entries = await world.read(ledger.entries, 99)
    assert sum(entry["counts"]["sessions"] for entry in entries if entry["event"] == "forgot") == len(live)
