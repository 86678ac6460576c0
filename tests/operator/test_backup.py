"""The backup and restore commands, on a real gateway and across homes."""

import shutil
import threading

import pytest
import trio
from hermes_troupe.platforms.simulators.slack import SlackSimulator
from hermes_troupe.runtime.admin.control import open_store
from hermes_troupe.runtime.core.config import read
from support.stage import Stage


async def make_store(home):
    with open_store(read(home.path)):
        pass


@pytest.fixture
def copy(home, tmp_path):
    home.config.write_text("{}")
    assert "nothing to back up" in home.troupe("backup", tmp_path)[1]
    trio.run(make_store, home)
    assert home.troupe("backup", tmp_path)[0] == 0
    [made] = tmp_path.glob("troupe-*.tar.gz")
    return made


def test_neither_command_overwrites_unasked(home, copy):
    assert home.troupe("backup", copy) == (1, f"troupe: {copy} exists already\n")
    assert "No such file or directory" in home.troupe("backup", home.path / "no/such/file")[1]
    assert "Pass --replace" in home.troupe("restore", copy)[1]
    assert "is a folder. Name a backup's file" in home.troupe("restore", home.path, "--replace")[1]
    assert "No such file or directory" in home.troupe("restore", home.path / "nothing", "--replace")[1]


def test_another_machine_needs_the_master_key(home, copy, monkeypatch):
    key = home.path / "troupe-master.key"
    secret = key.read_text()
    shutil.rmtree(home.path / "plugin-data")
    key.unlink()
    assert f"needs its master key: put that file at {key}" in home.troupe("restore", copy)[1]
    key.write_text("0" * 64)
    assert f"the master key in {key} is not the one" in home.troupe("restore", copy)[1]
    monkeypatch.setenv("TROUPE_MASTER_KEY", secret)
    status, printed = home.troupe("restore", copy)
    assert (status, "is back" in printed) == (0, True)
    assert home.troupe("status")[0] == 0


def test_a_folder_that_is_missing_is_made(home, copy, tmp_path):
    assert home.troupe("backup", tmp_path / "backups")[0] == 0
    assert len(list((tmp_path / "backups").glob("troupe-*.tar.gz"))) == 1


def test_a_store_begun_afresh_is_no_record_of_what_was_erased(home, copy):
    assert "stays so" in home.troupe("restore", copy, "--replace")[1]
    shutil.rmtree(home.path / "plugin-data")
    assert home.troupe("context", "list")[0] == 0
    assert not (home.path / "plugin-data").exists()
    trio.run(make_store, home)
    assert "is back" in home.troupe("restore", copy, "--replace")[1]


def test_a_damaged_store_can_be_replaced(home, copy):
    (home.path / "plugin-data/troupe/troupe.db").write_bytes(b"rubbish" * 1000)
    assert home.troupe("status")[0] == 1
    assert home.troupe("restore", copy, "--replace")[0] == 0
    assert home.troupe("status")[0] == 0


@pytest.mark.gateway
@pytest.mark.lengthy
def test_a_backup_of_a_busy_gateway_restores_with_no_second_answer():
    with Stage(SlackSimulator(), lambda request: "Answered.") as stage:
        sim, gateway, copy = stage.sim, stage.gateway, str(stage.gateway.root / "copy.tar.gz")
        said = sim.say(stage.chat, stage.ben, "the launch code is PELICAN")
        stage.eventually(lambda: said in sim.acked)
        done = threading.Event()

        def chatter():
            while not done.wait(0.01):
                sim.say(sim.chats[1], stage.chen, "more talk")

        (talker := threading.Thread(target=chatter)).start()
        backed_up = gateway.troupe("backup", copy)
        done.set()
        talker.join()
        assert backed_up.returncode == 0, backed_up.stderr

        sim.say(stage.chat, stage.ada, "asked after the backup", mention=True)
        stage.post("Answered.")
        assert "stop the gateway first" in gateway.troupe("restore", copy, "--replace").stderr
        gateway.stop()
        shutil.rmtree(gateway.data)
        assert gateway.troupe("restore", copy).returncode == 0

        stage.start()
        sim.say(stage.chat, stage.ada, "what is the launch code?", mention=True)
        assert "PELICAN" in stage.request("what is the launch code?").text
        stage.eventually(lambda: len(stage.posts("Answered.")) == 2)
        assert len(stage.model.requests) == 2
