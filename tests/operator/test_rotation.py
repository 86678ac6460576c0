"""Replacing the master key, wherever it is kept and wherever the work is cut short."""

import itertools
import shutil
import subprocess
import sys

import pytest
import trio
from hermes_troupe.actors.store import chats, messages
from hermes_troupe.actors.store.database import Store, StoreRefused
from hermes_troupe.actors.store.folders import Folders
from hermes_troupe.platforms.port import Message
from hermes_troupe.runtime.core.config import read
from support.world import BEN

OLD, NEW = "o" * 40, "n" * 40
PLACES = ("file", "dotenv", "environment")


def in_store(home, work, secret=None):
    async def run():
        with Store(Folders(home.path), secret or read(home.path).master_secret) as store:
            return await store.run(
                lambda tx: [work(tx, chats.ensure(tx, "slack", id_)) for id_ in ("C1", "C2")]
            )

    return trio.run(run)


def say(tx, chat):
    message = Message(chat.external_id, "m", BEN, "PELICAN", at=tx.now)
    messages.add(tx, [messages.row(tx, chat, message, tx.now + 999)])


def said(tx, chat):
    return messages.get(tx, chat, "m").text


@pytest.fixture
def filled(request, home, monkeypatch):
    home.config.write_text("platforms: {slack: {extra: {troupe: {enabled_chats: [C1]}}}}")
    if request.param == "environment":
        monkeypatch.setenv("TROUPE_MASTER_KEY", OLD)
        monkeypatch.setenv("TROUPE_NEW_MASTER_KEY", NEW)
    elif request.param == "dotenv":
        home.dotenv.write_text(f"\ufeffOTHER=1\r\nTROUPE_MASTER_KEY={OLD}\r\n")
    else:
        Folders(home.path).master_key.write_text(OLD)
    in_store(home, say)
    return request.param


@pytest.mark.parametrize("filled", PLACES, indirect=True)
def test_only_the_new_key_opens_the_data_and_an_old_backup_needs_the_old(home, filled, monkeypatch, tmp_path):
    assert home.troupe("backup", tmp_path / "old.tar.gz")[0] == 0
    assert home.troupe("keys", "rotate")[0] == 1
    assert in_store(home, said, OLD) == ["PELICAN"] * 2
    assert home.troupe("keys", "rotate", "--yes")[0] == 0
    if filled == "environment":
        monkeypatch.setenv("TROUPE_MASTER_KEY", NEW)
        (home.path / "kept.old").write_text(OLD)
    assert in_store(home, said) == ["PELICAN"] * 2
    with pytest.raises(StoreRefused, match="not the one"):
        in_store(home, said, OLD)

    status, printed = home.troupe("restore", tmp_path / "old.tar.gz", "--replace")
    assert (status, "--old-key" in printed) == (1, True)
    (old_key,) = home.path.glob("*.old")
    status, printed = home.troupe("restore", tmp_path / "old.tar.gz", "--replace", "--old-key", old_key)
    assert (status, "stays so" in printed) == (0, True)
    assert in_store(home, said) == ["PELICAN"] * 2


@pytest.mark.parametrize("filled", ["environment"], indirect=True)
@pytest.mark.parametrize(("new", "cause"), [("", "openssl rand"), ("short", "at least 32"), (OLD, "in use")])
def test_a_bad_new_key_changes_nothing(home, filled, monkeypatch, new, cause):
    monkeypatch.setenv("TROUPE_NEW_MASTER_KEY", new)
    status, printed = home.troupe("keys", "rotate", "--yes")
    assert (status, cause in printed, in_store(home, said)) == (1, True, ["PELICAN"] * 2)


KILLED_AT_AN_FSYNC = """
import itertools, os, sys
from hermes_troupe.runtime.cli.main import main
steps = itertools.count()
os.fsync = lambda _: next(steps) == int(sys.argv[1]) and os.kill(os.getpid(), 9)
sys.exit(main(["keys", "rotate", "--yes"]))
"""


@pytest.mark.lengthy
@pytest.mark.parametrize("filled", PLACES, indirect=True)
def test_a_kill_at_any_step_loses_nothing(home, filled, tmp_path):
    before = shutil.copytree(home.path, tmp_path / "before")
    for step in itertools.count():
        status = subprocess.run(
            [sys.executable, "-c", KILLED_AT_AN_FSYNC, str(step)], capture_output=True
        ).returncode
        try:
            texts = in_store(home, said)
        except StoreRefused as refusal:
            assert filled == "environment", refusal  # noqa: PT017 - the operator sets the variable
            texts = in_store(home, said, NEW)
        assert texts == ["PELICAN"] * 2
        assert not (Folders(home.path).keys / "rotation").exists()
        if status != -9:
            break
        shutil.rmtree(home.path)
        shutil.copytree(before, home.path)
    assert (status, step >= 9) == (0, True)


@pytest.mark.parametrize("filled", ["dotenv"], indirect=True)
def test_a_key_that_dotenv_would_read_back_differently_is_refused(home, filled, monkeypatch):
    monkeypatch.setenv("TROUPE_NEW_MASTER_KEY", NEW + "${HOME}")
    status, printed = home.troupe("keys", "rotate", "--yes")
    assert (status, "cannot hold" in printed, in_store(home, said)) == (1, True, ["PELICAN"] * 2)
