"""Reads beside the writer, on real threads, and stores that gain a migration."""

import shutil
import sqlite3
import threading
from contextlib import asynccontextmanager

import pytest
import trio
from hermes_troupe.actors.model.chat import Cleared
from hermes_troupe.actors.store import backup, chats, expiry, messages, migrations
from hermes_troupe.actors.store.database import Store, StoreRefused
from hermes_troupe.actors.store.folders import Folders
from hermes_troupe.platforms.port import Message, Person
from hermes_troupe.runtime.admin.operations import backups
from hermes_troupe.runtime.admin.operations.site import Refusal, Site
from hermes_troupe.runtime.core.config import interpret


def say(tx, text):
    chat = chats.ensure(tx, "slack", "C1")
    messages.add(tx, [messages.row(tx, chat, Message("C1", text, Person("U1"), text, tx.now), tx.now + 999)])
    return chat


def texts(tx):
    return [message.text for message in messages.recent(tx, chats.find(tx, "slack", "C1"), 9)]


@asynccontextmanager
async def in_the_middle_of(store, work):
    """The body runs after a read has begun and before its `work`. Yields a list that gets the result."""
    begun, go_on, results = threading.Event(), threading.Event(), []

    def slowly(tx):
        begun.set()
        go_on.wait()
        return work(tx)

    async def read():
        results.append(await store.read(slowly))

    async with trio.open_nursery() as nursery:
        nursery.start_soon(read)
        await trio.to_thread.run_sync(begun.wait)
        try:
            yield results
        finally:
            go_on.set()


async def test_a_read_holds_up_no_commit_and_sees_one_moment(tmp_path):
    with Store(Folders(tmp_path)) as store:
        await store.run(say, "before")
        async with in_the_middle_of(store, texts) as seen:
            await store.run(say, "during")
            assert await store.read(texts) == ["before", "during"]
        assert seen == [["before"]]


async def test_a_read_cannot_write(tmp_path):
    with Store(Folders(tmp_path)) as store:
        with pytest.raises(sqlite3.OperationalError, match="readonly"):
            await store.read(say, "hello")
        assert (await store.read(chats.every), store.trouble) == ([], None)


async def test_a_read_that_a_clear_overtakes_shows_nothing_from_before_it(tmp_path, caplog):
    with Store(Folders(tmp_path)) as store:
        chat = await store.run(say, "secret")
        async with in_the_middle_of(store, lambda tx: (texts(tx), backup.snapshot(tx).keys.keys())) as seen:
            await store.run(chats.start_epoch, chat, 0)
            await store.run(say, "after")
        assert (seen, caplog.text) == ([(["after"], {"store.key", "1-2.key"})], "")
        with pytest.raises(Cleared):
            await store.read(messages.recent, chat, 9)


async def test_cutting_the_log_waits_for_a_read_while_commits_go_on(tmp_path):
    with Store(Folders(tmp_path)) as store:
        await store.run(say, "before")
        # Were the writer to meet the reader, it would now give up at once and leave the log.
        await store.run(lambda tx: tx.all("PRAGMA busy_timeout = 0"))
        async with trio.open_nursery() as nursery, in_the_middle_of(store, texts):
            nursery.start_soon(store.run_between_commits, expiry.empty_log)
            for text in "abc":
                await store.run(say, text)
        assert (store.folders.data / "troupe.db-wal").stat().st_size == 0


@pytest.fixture
def next_script(tmp_path_factory, monkeypatch):
    """Where the next release's migration goes."""
    folder = tmp_path_factory.mktemp("scripts")
    released = [shutil.copy(script, folder) for script in migrations._FOLDER.glob("*.sql")]
    monkeypatch.setattr(migrations, "_FOLDER", folder)
    return folder / f"{len(released) + 1:03}.sql"


async def test_a_migration_that_fails_leaves_the_store_as_it_was(tmp_path, next_script):
    with Store(Folders(tmp_path)) as store:
        await store.run(say, "kept")
    next_script.write_text("DELETE FROM messages; SELECT * FROM nowhere;")
    with pytest.raises(StoreRefused, match="no such table: nowhere"):
        Store(Folders(tmp_path))
    next_script.unlink()
    with Store(Folders(tmp_path)) as store:
        assert await store.read(texts) == ["kept"]


async def test_backups_cross_a_migration_forwards_only(tmp_path, next_script):
    folders, config = Folders(tmp_path), interpret(tmp_path, {})
    with Store(folders) as store:
        await store.run(say, "kept")
        await backups.create(Site(store, config), str(tmp_path / "old"))
    next_script.write_text(
        "CREATE VIRTUAL TABLE found USING fts5(id); INSERT INTO found SELECT id FROM messages -- no semicolon"
    )
    with Store(folders) as store:
        await backups.create(Site(store, config), str(tmp_path / "new"))
    for name in ("new", "old"):
        await backups.restore(config, tmp_path / name, replace=True)
        with Store(folders) as store:
            assert await store.read(lambda tx: tx.column("SELECT id FROM found('kept')")) == ["kept"]
            assert await store.read(texts) == ["kept"]
    next_script.unlink()
    with pytest.raises(Refusal, match="written by a newer hermes-troupe"):
        await backups.restore(config, tmp_path / "new", replace=True)
