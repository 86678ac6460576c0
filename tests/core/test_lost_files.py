"""A database or a key that is gone, damaged or out of date: nothing more is lost, and people are told."""

import os
import shutil
from functools import partial

import pytest
import trio
from hermes_troupe.actors.store import chats, messages
from hermes_troupe.actors.store.database import Store, StoreRefused
from hermes_troupe.actors.store.folders import Folders
from hermes_troupe.platforms.port import ChatContent, Origin
from hermes_troupe.runtime.admin.operations import backups, status
from hermes_troupe.runtime.admin.operations.site import Refusal
from support.world import ADA, BEN, CHEN

LOST = "their key is damaged or missing"
MISHAPS = {
    "missing": lambda path: path.unlink(),
    "damaged": lambda path: path.write_bytes(path.read_bytes()[:-1]),
    "unreadable": lambda path: (path.unlink(), path.symlink_to(path.name)),
}
each_mishap = pytest.mark.parametrize("mishap", MISHAPS)


@pytest.fixture
def folders(tmp_path):
    return Folders(tmp_path)


def key_files(folders):
    return {path.name: path.read_bytes() for path in folders.keys.iterdir()}


async def warnings(world):
    return " ".join((await status.report(world.site))["connections"][0]["warnings"].values())


# The database


@pytest.mark.parametrize("since", ["a new chat", "a clear"])
@pytest.mark.parametrize("database", ["missing", "empty", "older"])
async def test_keys_outlive_a_start_with_the_wrong_database(world, folders, database, since):
    await world.start()
    await world.say(BEN, "hello")
    await world.crash()
    older = folders.database.read_bytes()
    await world.start()
    chat = "C2" if since == "a new chat" else "C1"
    if since == "a clear":
        await world.ask(ADA, "/tag admin clear")
    await world.say(BEN, "the code is PELICAN", chat=chat)
    await world.crash()
    before, right = key_files(folders), folders.database.rename(world.home / "right.db")
    if database != "missing":
        folders.database.write_bytes(older if database == "older" else b"")
    for _ in range(2):
        with pytest.raises(StoreRefused, match=rf"troupe.db is [a-z ]*{database}.*troupe restore"):
            Store(folders, inline=True)
    assert (key_files(folders), folders.database.exists()) == (before, database != "missing")
    right.replace(folders.database)
    await world.start()
    assert [line.text for line in await world.read(messages.recent, 9, chat=chat)] == ["the code is PELICAN"]


async def test_a_key_whose_row_was_rolled_back_is_no_sign_of_an_older_database(world, folders):
    def cut_short(tx):
        for known in (
            chats.ensure(tx, "slack", "C2"),
            chats.start_epoch(tx, chats.find(tx, "slack", "C1"), tx.now),
        ):
            tx.encrypt(known, "messages", "1", "words")
        raise LookupError

    await world.start()
    await world.say(BEN, "hello")
    before = key_files(folders)
    with pytest.raises(LookupError):
        await world.store.run(cut_short)
    assert len(key_files(folders)) == len(before) + 2
    await world.restart()
    assert key_files(folders) == before


async def test_a_restore_replaces_keys_without_a_database_only_when_told_to(world, folders, monkeypatch):
    monkeypatch.setattr(backups, "Store", partial(Store, now=world.now, inline=True))
    await world.start()
    await world.say(BEN, "hello")
    shutil.copy(folders.keys / "1-1.key", folders.keys / "2-1.key")  # As a rollback could leave in 0.1.0.
    await backups.create(world.site, str(copy := world.home / "copy.tar.gz"))
    await world.crash()
    folders.database.unlink()
    with pytest.raises(Refusal, match="--replace"):
        await backups.restore(world.config, copy, replace=False)
    await backups.restore(world.config, copy, replace=True)
    await world.start()
    assert [line.text for line in await world.read(messages.recent, 9)] == ["hello"]


async def test_the_master_key_is_blamed_only_when_it_opens_nothing(world, folders):
    await world.start()
    await world.say(BEN, "hello")
    await world.crash()
    (folders.keys / "store.key").write_bytes(b"rubble")
    with pytest.raises(StoreRefused, match=r"store.key is damaged"):
        Store(folders, inline=True)
    (folders.keys / "store.key").unlink()
    with pytest.raises(StoreRefused, match="not the one that encrypted"):
        Store(folders, "x" * 32, inline=True)
    master = folders.master_key.rename(world.home / "elsewhere")
    with pytest.raises(StoreRefused, match="the master key is missing"):
        Store(folders, inline=True)
    master.rename(folders.master_key)
    await world.start()
    assert len(await world.read(messages.recent, 9)) == 1


# A chat's key


async def lose_the_key(world, mishap):
    await world.crash()
    path = Folders(world.home).keys / "1-1.key"
    whole = path.read_bytes()
    MISHAPS[mishap](path)
    await world.start()
    return path, whole


@each_mishap
async def test_a_chat_with_a_lost_key_answers_says_so_and_is_mended_by_a_clear(world, folders, mishap):
    await world.start()
    await world.say(BEN, "the code is PELICAN")
    await world.service.link.save({"draft": ChatContent("words", Origin("C1"))})
    await lose_the_key(world, mishap)
    assert world.texts == []
    assert await world.service.link.load("draft") == {}
    assert f"1-1.key, is {mishap}" in await warnings(world)
    for person, is_told in ((BEN, True), (BEN, False), (CHEN, True)):
        reply = await world.reply_to(person, "what now?")
        assert (LOST in reply, "Re: what now?" in reply) == (is_told, True)
    assert await world.reply_to(BEN, "and here?", chat="C2") == "Re: and here?"
    assert "is destroyed" in await world.reply_to(ADA, "/tag admin clear")
    assert set(key_files(folders)) == {"store.key", "1-2.key", "2-1.key"}
    await world.restart()
    assert (await world.reply_to(ADA, "better?"), await warnings(world)) == ("Re: better?", "")


@each_mishap
async def test_a_key_that_is_put_back_opens_the_old_and_loses_none_of_the_new(world, mishap):
    await world.start()
    await world.say(BEN, "before")
    path, whole = await lose_the_key(world, mishap)
    await world.say(BEN, "meanwhile")
    await world.restart()
    assert mishap in await warnings(world)
    await backups.create(world.site, str(world.home / "copy.tar.gz"))
    path.unlink(missing_ok=True)
    path.write_bytes(whole)
    await world.restart()
    assert [line.text for line in await world.read(messages.recent, 9)] == ["before", "meanwhile"]
    assert await warnings(world) == ""


async def test_who_was_waiting_when_the_key_was_lost_is_told_to_ask_again(world):
    async def slowly(asked):
        await trio.sleep(600)

    world.agent.script = slowly
    await world.start()
    await world.ask(BEN, "a hard one")
    await lose_the_key(world, "damaged")
    (notice,) = world.texts
    assert LOST in notice
    assert "ask again" in notice


# What a clear says


async def test_a_clear_names_the_records_that_stay(world):
    await world.start()
    reply = await world.reply_to(ADA, "/tag admin clear")
    assert all(words in reply for words in ("is destroyed", "audit ledger", "who asked", "logs and caches"))
    assert not any(words in reply for words in ("could not be removed", "try again"))


@pytest.mark.parametrize("command", ["clear", "disable"])
async def test_a_clear_owns_up_to_a_key_that_it_could_not_remove(world, folders, command):
    await world.start()
    await world.say(BEN, "hello")
    (key := folders.keys / "1-1.key").unlink()
    key.mkdir()  # Which not even root can unlink.
    reply = await world.reply_to(ADA, f"/tag admin {command}")
    assert ("is destroyed" in reply, "The key: its file could not be removed" in reply) == (False, True)
    await world.restart()
    assert await status.key_faults(world.site) == {"lost": [], "left": [{"file": str(key)}]}
    key.rmdir()
    key.write_bytes(b"the key again")
    await world.restart()
    assert not key.exists()


async def test_a_clear_owns_up_to_files_that_it_could_not_remove(world, folders, monkeypatch):
    def refuse(path, **_):
        if str(path).endswith(stuck):
            raise PermissionError(13, "Permission denied", str(path))
        unlink(path, **_)

    await world.start()
    await world.say(BEN, "a chart", files=[("chart.png", "image", b"lines")])
    folders.workspace(1, 1).mkdir(parents=True, exist_ok=True)
    (folders.workspace(1, 1) / "notes.txt").write_text("in clear")
    stuck, unlink = ("notes.txt", next(folders.media.iterdir()).name), os.unlink
    monkeypatch.setattr(os, "unlink", refuse)
    reply = await world.reply_to(ADA, "/tag admin clear")
    assert "Files that tools wrote" in reply
    assert "Encrypted copies" in reply
