"""A full disk, a corrupt row and a truncated file: each gives a clear error, and the rest keeps working."""

import resource
import signal
from contextlib import contextmanager
from dataclasses import replace

import pytest
import trio
from hermes_troupe.actors.model.agent import Reply
from hermes_troupe.actors.store import memories, messages, turns
from hermes_troupe.actors.store.folders import Folders
from hermes_troupe.platforms.port import NeedsOperator, NotSent, NotStored, Sent
from hermes_troupe.runtime.admin.operations import queues, status
from support.world import ADA, BEN


@contextmanager
def full_disk():
    """The kernel refuses every write to a file: SQLite's, the keys' and the media's alike."""
    handler, limits = signal.signal(signal.SIGXFSZ, signal.SIG_IGN), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


async def corrupt(world, table):
    query = f"UPDATE {table} SET body = randomblob(60) WHERE body IS NOT NULL"
    assert await world.store.run(lambda tx: tx.run(query))


async def test_a_chat_that_first_speaks_while_the_disk_is_full_leaves_nothing_behind(world, caplog):
    await world.start()
    await world.say(BEN, "hello")
    pages = await world.store.run(lambda tx: tx.value("PRAGMA page_count"))
    await world.store.run(lambda tx: tx.all(f"PRAGMA max_page_count = {pages}"))
    first = world.message(BEN, "anyone there?", chat="C2", mentions_us=True)
    with pytest.raises(NotStored):
        await world.submit(first, world.message(BEN, "x" * 30_000))
    await world.settle(120)
    assert len(world.tree.actors) == 0
    await world.store.run(lambda tx: tx.all("PRAGMA max_page_count = 1000000"))
    await world.submit(first)
    assert world.texts == ["Re: anyone there?"]


async def test_a_full_disk_is_named_once_while_housekeeping_goes_on_trying(world, caplog):
    await world.start()
    await world.say(BEN, "hello")
    with full_disk():
        with pytest.raises(NotStored, match=r"cannot write to .*troupe"):
            await world.say(BEN, "more")
        await world.settle(200)
        assert "cannot write to" in (await status.report(world.site))["store_trouble"]
    assert caplog.text.count("Nothing is acknowledged until that is fixed") == 1
    assert await world.reply_to(BEN, "and now?") == "Re: and now?"


async def test_a_damaged_database_file_stops_acks_and_is_named(world):
    await world.start()
    await world.say(BEN, "hello")
    page = await world.store.run(
        lambda tx: tx.value("SELECT rootpage FROM sqlite_schema WHERE name = 'inbox'")
    )
    with Folders(world.home).database.open("r+b") as file:
        await world.store.run_between_commits(lambda tx: tx.all("PRAGMA wal_checkpoint(TRUNCATE)"))
        file.seek((page - 1) * 4096)
        file.write(b"\xff" * 4096)
    await world.store.run(lambda tx: tx.all("PRAGMA shrink_memory"))
    with pytest.raises(NotStored, match="malformed"):
        await world.ask(BEN, "is this kept?")
    assert "malformed" in world.store.trouble
    await world.say(BEN, "chatter is still kept")
    assert len(await world.read(messages.recent, 10)) == 2


async def test_a_turn_that_meets_a_full_disk_waits_for_room(world):
    async def ready():
        await go.wait()

    go, world.agent.ready = trio.Event(), ready
    await world.start()
    await world.ask(BEN, "first")
    go.set()
    while not await world.read(turns.count, "started"):
        pass
    with full_disk():
        await world.settle(30)
    await world.settle(5)
    assert world.texts == ["Re: first"]


async def test_a_merger_of_memories_waits_for_room(world):
    async def summarise(*_):
        await trio.sleep(5)
        return "in short"

    world.agent.summarise = summarise
    await world.start(tier1_max_count=2)
    for text in ("one", "two", "three"):
        await world.ask(BEN, text)
    with full_disk():
        await world.settle(30)
    await world.settle(5)
    assert [memory.text for memory in await world.read(memories.every)] == ["in short", "three"]


async def test_a_send_is_not_doubted_because_the_disk_filled_meanwhile(world):
    async def send(post):
        await trio.sleep(5)
        return Sent("post-1")

    await world.start()
    world.service.send = send
    await world.ask(BEN, "hello")
    with full_disk():
        await world.settle(30)
    await world.settle(5)
    assert await queues.posts(world.site) == []


async def answer_with_a_file_that_has_to_wait(world):
    async def script(asked):
        (path := asked.turn.facts.workspace / "report.txt").write_text("figures")
        return Reply("", (path,))

    world.agent.script, world.service.outcomes = script, [NotSent("rate limited", 10)]
    await world.start()
    await world.ask(BEN, "the report, please")


async def test_a_file_that_finds_no_room_for_its_copy_goes_out_later(world):
    await answer_with_a_file_that_has_to_wait(world)
    world.store.folders.scratch.rmdir()
    world.store.folders.scratch.touch()
    await world.settle(20)
    assert "could not be copied" in (await queues.posts(world.site))[0]["reason"]
    world.store.folders.scratch.unlink()
    await world.settle(60)
    assert world.service.uploads == {"report.txt": b"figures"}


async def test_a_truncated_file_is_not_sent_and_holds_up_no_other_post(world):
    await answer_with_a_file_that_has_to_wait(world)
    (stored,) = world.store.folders.media.iterdir()
    stored.write_bytes(stored.read_bytes()[:-1])
    await world.ask(BEN, "/tag help")
    await world.settle(20)
    assert [(post["state"], post["reason"]) for post in await queues.posts(world.site)] == [
        ("refused", "its stored file is damaged")
    ]
    assert (world.service.uploads, len(world.texts)) == ({}, 2)
    assert any("its stored file is damaged" in text or "refused" in text for text in world.texts)


async def test_a_file_that_came_while_the_disk_was_full_is_fetched_when_it_is_needed(world, caplog):
    await world.start()
    picture = world.message(BEN, "", files=[("chart.png", "image", b"lines")])
    await world.submit(picture, settle=False)
    with full_disk():
        await world.settle(5)
    await world.settle(5)
    await world.ask(BEN, "what is in the picture above?", quotes=picture.id)
    await world.settle(5)
    assert f"no copy of a file in message {picture.id}" in caplog.text
    assert world.agent.asked[0].files == {"chart.png": b"lines"}


async def keep_one_of_everything(world):
    async def script(asked):
        if "deploy" in asked.words:
            await asked.call("deploy")
        await trio.sleep(100 if "slow" in asked.words else 0)
        return f"Re: {asked.words}"

    world.agent.script = script
    await world.start(mandate={"ask_first": ["deploy"]})
    await world.service.link.save({"cursor": 7})
    await world.say(BEN, "a chart", files=[("chart.png", "image", b"lines")])
    for text in ("/tag standing add every 1h UTC sum up", "/tag standing confirm"):
        await world.ask(ADA, text)
    await world.ask(BEN, "deploy it")
    world.service.outcomes = [NotSent("rate limited", 10)]
    for text in ("quick", "slow"):
        await world.ask(BEN, text)


@pytest.mark.parametrize("table", ["messages", "media", "memories", "turns", "outbox", "approvals", "jobs"])
async def test_a_corrupt_row_is_named_and_the_chat_goes_on(world, caplog, table):
    await keep_one_of_everything(world)
    await corrupt(world, table)
    await world.restart()
    await world.settle(200)
    assert await world.reply_to(BEN, "still there?") == "Re: still there?"
    await world.settle(3600)
    assert f"slack/C1: skipped a damaged row: {table} row" in caplog.text
    caplog.clear()
    await world.settle(900)
    assert caplog.text.count("damaged") < 5, "it is met again and again"
    assert "Cleared" in await world.reply_to(ADA, "/tag admin clear")


async def test_a_corrupt_event_is_named_and_blocks_no_clear(world, caplog):
    await world.start()
    texts = ("/tag admin clear", "damaged", "whole")
    clear, damaged, whole = (world.message(ADA, text, mentions_us=True) for text in texts)
    await world.submit(clear, damaged, replace(whole, at=whole.at + 1), settle=False)
    await world.store.run(lambda tx: tx.run("UPDATE inbox SET body = x'00' WHERE id = ?", damaged.id))
    await world.settle(10)
    assert sorted(text.split()[0] for text in world.texts) == ["Cleared.", "Re:"]
    assert f"inbox row {damaged.id} is damaged" in caplog.text


@pytest.mark.crashes
async def test_a_corrupt_event_is_quarantined_by_name(world, caplog):
    await world.start()
    await world.submit(damaged := world.message(BEN, "damaged", mentions_us=True), settle=False)
    await corrupt(world, "inbox")
    await world.settle(10)
    assert await world.reply_to(BEN, "next") == "Re: next"
    assert [(item["event"], item["state"]) for item in await queues.events(world.site)] == [
        (damaged.id, "quarantined")
    ]
    assert f"inbox row {damaged.id} is damaged" in caplog.text


async def test_a_corrupt_cursor_is_left_to_the_operator_who_can_reset_it(world):
    await world.start()
    await world.service.link.save({"cursor": 1})
    await corrupt(world, "state")
    with pytest.raises(NeedsOperator, match=r"slack/cursor is damaged.*troupe cursor reset"):
        await world.service.link.load("cursor")
    assert await queues.cursors(world.site) == {"slack": {"cursor": "damaged"}}
    await queues.reset_cursors(world.site, None)
    assert await world.service.link.load("cursor") == {}
