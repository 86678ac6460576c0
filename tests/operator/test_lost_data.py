"""The commands, in a home that has lost its database or a chat's key."""

import pytest
import trio
from hermes_troupe.actors.store import chats, memories
from hermes_troupe.actors.store.database import Store
from hermes_troupe.actors.store.folders import Folders


@pytest.fixture
def folders(home):
    def remember(tx):
        note = memories.Memory("m1", "note", "the code is PELICAN", "UBEN", "Ben", tx.now)
        memories.add(tx, chats.ensure(tx, "slack", "C1"), note, None)

    async def fill():
        with Store(Folders(home.path), inline=True) as store:
            await store.run(remember)

    home.config.write_text("platforms: {slack: {extra: {troupe: {enabled_chats: [C1]}}}}")
    trio.run(fill)
    return Folders(home.path)


@pytest.mark.parametrize(
    "command",
    [
        "status",
        "why C1",
        "audit",
        "inbox",
        "outbox resolve abcd",
        "cursor reset",
        "backup",
        "doctor --offline",
    ],
)
def test_no_command_makes_a_new_database_beside_old_keys(home, folders, command):
    folders.database.unlink()
    status, printed = home.troupe(*command.split(), *([home.path] if command == "backup" else []))
    assert (status, "troupe.db is missing" in " ".join(printed.split())) == (1, True)
    assert (folders.database.exists(), (folders.keys / "1-1.key").exists()) == (False, True)


@pytest.mark.parametrize("problem", ["missing", "damaged"])
def test_doctor_names_a_lost_key_and_what_mends_it(home, folders, problem):
    assert "The key of" not in home.troupe("doctor", "--offline")[1]
    (key := folders.keys / "1-1.key").unlink()
    if problem == "damaged":
        key.write_bytes(b"rubble")
    status, printed = home.troupe("doctor", "--offline")
    printed = " ".join(printed.split())
    assert status == 1
    assert all(words in printed for words in ("The key of slack/C1", f"is {problem}", "/tag admin clear"))
