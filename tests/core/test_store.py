"""The store's refusals, its atomicity, and what happens when the disk fails it."""

import sqlite3
from contextlib import closing

import pytest
import trio
from hermes_troupe.actors.model.chat import Cleared
from hermes_troupe.actors.store import chats, messages, state
from hermes_troupe.actors.store.database import Store, StoreRefused
from hermes_troupe.actors.store.folders import Folders
from hermes_troupe.platforms.port import ChatContent, NotStored, Origin
from hermes_troupe.runtime.admin.operations import status
from support.world import ADA, BEN


@pytest.fixture
def folders(tmp_path):
    return Folders(tmp_path)


async def test_a_second_user_of_one_store_is_refused(folders):
    with Store(folders), pytest.raises(StoreRefused, match="another process is using the store"):
        Store(folders)
    with Store(folders):
        assert {
            path.stat().st_mode & 0o077
            for path in [folders.master_key, folders.data, *folders.data.rglob("*")]
        } == {0}


async def test_a_commit_waits_for_the_disk(folders):
    """No crash test can tell, since a killed process leaves its writes with the kernel."""
    with Store(folders, inline=True) as store:
        full = 2
        assert await store.run(lambda tx: tx.value("PRAGMA synchronous")) == full


async def test_a_missing_wrong_or_weak_master_key_is_refused_and_harms_nothing(folders):
    with Store(folders):
        secret = folders.master_key.read_text()
    folders.master_key.unlink()
    with pytest.raises(StoreRefused, match=r"master key is missing: restore .*troupe-master\.key"):
        Store(folders)
    with pytest.raises(StoreRefused, match="TROUPE_MASTER_KEY is not the one"):
        Store(folders, "x" * 32)
    with pytest.raises(StoreRefused, match="at least 32"):
        Store(folders, "hunter2")
    with Store(folders, secret):
        assert not folders.master_key.exists()


async def test_a_newer_format_is_refused(folders):
    with Store(folders), closing(sqlite3.connect(folders.database)) as db:
        db.execute("PRAGMA user_version = 999")
    with pytest.raises(StoreRefused, match="format 999, written by a newer hermes-troupe"):
        Store(folders)


async def test_a_job_that_fails_is_undone_alone(folders):
    def add(tx, chat):
        chats.ensure(tx, "slack", chat)
        if chat == "bad":
            raise ValueError

    async def attempt(chat):
        try:
            await store.run(add, chat)
        except ValueError:
            failed.append(chat)

    failed = []
    with Store(folders) as store:
        async with trio.open_nursery() as nursery:
            for chat in ("a", "bad", "b"):
                nursery.start_soon(attempt, chat)
        assert [known.external_id for known in await store.run(chats.every)] == ["a", "b"]
        assert (failed, await store.run(chats.find, "slack", "bad")) == (["bad"], None)


async def test_work_from_before_a_clear_cannot_write(world):
    await world.start()
    message = await world.say(BEN, "hello")
    before = await world.store.run(chats.find, "slack", "C1")
    await world.ask(ADA, "/tag admin clear")
    with pytest.raises(Cleared):
        await world.store.run(messages.row, before, message, 0)


async def test_a_full_disk_stops_acks_and_loses_nothing(world):
    await world.start()
    await world.say(BEN, "before")
    pages = await world.store.run(lambda tx: tx.value("PRAGMA page_count"))
    await world.store.run(lambda tx: tx.all(f"PRAGMA max_page_count = {pages}"))
    question = world.message(ADA, "x" * 30_000, mentions_us=True)
    with pytest.raises(NotStored, match="disk is full"):
        await world.submit(question)
    assert "disk is full" in (await status.report(world.site))["store_trouble"]
    await world.store.run(lambda tx: tx.all("PRAGMA max_page_count = 1000000"))
    await world.submit(question)
    assert len(world.agent.asked) == 1
    assert (await world.read(messages.recent, 100))[0].text == "before"
    assert (await status.report(world.site))["store_trouble"] is None


async def test_a_row_moved_to_another_place_does_not_open_and_hides_no_other(world, caplog):
    await world.start()
    secret, _, _ = [
        await world.say(BEN, text, chat=chat) for text, chat in (("secret", "C2"), ("a", "C1"), ("b", "C1"))
    ]
    move = "UPDATE messages SET body = (SELECT body FROM messages WHERE id = ?) WHERE seq = 2"
    await world.store.run(lambda tx: tx.run(move, secret.id))
    assert [line.text for line in await world.read(messages.recent, 10)] == ["b"]
    assert "slack/C1: skipped a damaged row" in caplog.text


async def test_a_connectors_state_goes_with_the_chat_whose_words_it_holds(folders):
    def save(tx, name, chat, epoch):
        state.save(tx, "ours", {name: ChatContent("words", Origin(chat, "theirs", epoch))})

    with Store(folders) as store:
        chat = await store.run(chats.ensure, "theirs", "cleared")
        await store.run(save, "before", "cleared", chat.epoch)
        await store.run(save, "elsewhere", "other", None)
        assert (await store.run(state.load, "ours", "")).keys() == {"before", "elsewhere"}
        await store.run(chats.start_epoch, chat, 0)
        await store.run(save, "late", "cleared", chat.epoch)
        await store.run(save, "after", "cleared", chat.epoch + 1)
        assert await store.run(state.load, "ours", "") == {"after": "words", "elsewhere": "words"}
