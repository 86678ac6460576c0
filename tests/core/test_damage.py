"""A full disk, a corrupt row and a truncated file: each gives a clear error, and the rest keeps working."""

import resource
import signal
from contextlib import contextmanager

import pytest
from hermes_troupe.actors.store import messages
from hermes_troupe.actors.store.folders import Folders
from hermes_troupe.platforms.port import NotStored
from hermes_troupe.runtime.operations import status
from support.world import BEN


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
