"""Nothing of ours stops Hermes, or leaves it deaf."""

import json

import pytest
from hermes_troupe.platforms.simulators.slack import SlackSimulator
from support.acts import ask_and_wait, calls, command
from support.journeys import Room
from support.stage import Stage

pytestmark = [pytest.mark.gateway, pytest.mark.lengthy]

# At the operator's signal, the next batch of the store's writer is its last.
KILL_THE_WRITER = """
import pathlib, sys

def handle(*_):
    (host,) = sys.modules["hermes_troupe_live"].hosts.values()
    store, signal = host.tree.store, pathlib.Path(__file__).with_name("signal")
    execute = store._execute
    store._execute = lambda jobs: 1 / 0 if signal.exists() else execute(jobs)
"""


def test_chats_go_on_after_a_very_deep_folder_is_cleared_and_after_the_stores_writer_dies():
    sim = SlackSimulator()
    block = {"enabled_chats": sim.chats[:1], "mandate": {"tools": ["write_file"]}}
    with Stage(
        sim, block=block, credentials={"SLACK_ALLOWED_USERS": sim.people["Ada"]}, start=False
    ) as stage:
        (hook := stage.gateway.home / "hooks" / "fall").mkdir(parents=True)
        (hook / "HOOK.yaml").write_text("name: fall\nevents: [gateway:startup]\n")
        (hook / "handler.py").write_text(KILL_THE_WRITER)
        stage.start()
        room, workspaces = Room(stage, stage.chat), stage.gateway.home / "troupe-workspaces"
        deep = "d/" * 1100 + "note.txt"
        ask_and_wait(room, room.ben, reply=calls("write_file", path=deep, content="secret"))
        (workspace,) = workspaces.glob("*-1")
        assert (workspace / deep).read_text() == "secret"
        assert command(room, room.ada, "/tag admin clear").startswith("Cleared")
        stage.eventually(lambda: not workspace.exists())

        (hook / "signal").touch()
        question = room.ask(room.ben)
        room.answer(question)
        room.settle()
        assert len(room.answers(question)) == 1
        Room(stage, sim.chats[1]).settle()  # A chat that is not enabled reaches the new tree too.
        (slack,) = json.loads(stage.gateway.troupe("status", "--json").stdout)["connections"]
        assert (slack["state"], "ZeroDivisionError" in slack["warnings"]["restarted"]) == ("up", True)


def test_hermes_outlives_a_lost_master_key_and_the_platform_starts_once_it_is_back():
    with Stage(SlackSimulator()) as stage:
        gateway = stage.gateway
        gateway.stop()
        key = gateway.home / "troupe-master.key"
        aside = key.rename(gateway.root / "aside")
        gateway.start()
        for words in (["status"], ["doctor", "--offline"]):
            told = gateway.troupe(*words)
            assert (told.returncode, "the master key is missing" in told.stdout + told.stderr) == (1, True)
        aside.rename(key)
        stage.eventually(lambda: stage.sim.connections, timeout=150)
        Room(stage, stage.chat).settle()
        assert gateway.process.poll() is None
        assert not (gateway.home / "cache" / "troupe-refusals.json").exists()
