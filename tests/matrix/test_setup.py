"""`troupe setup matrix` and `troupe doctor`, against a real Synapse."""

import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from dotenv import dotenv_values
from hermes_troupe.runtime.core.config import read
from lab.chats import Scene

pytestmark = pytest.mark.matrix


@pytest.fixture(scope="module")
def scene(synapse):
    with ExitStack() as stack:
        yield Scene(synapse, stack, chats=1)


@pytest.fixture
def troupe(scene, tmp_path):
    def run(*words, **variables):
        env = {
            "PATH": os.defpath,
            "HOME": str(tmp_path),
            "HERMES_HOME": str(tmp_path / "hermes"),
            "COLUMNS": "300",
        }
        command = [Path(sys.executable).with_name("troupe"), *words]
        done = subprocess.run(
            command, env=env | variables, capture_output=True, text=True, stdin=subprocess.DEVNULL
        )
        return done.returncode, done.stdout + done.stderr

    return run


def test_rooms_and_admins_are_picked_by_name_and_doctor_checks_them(scene, troupe, tmp_path):
    env = {"MATRIX_HOMESERVER": scene.synapse.url, "MATRIX_ACCESS_TOKEN": scene.bot.token}
    muted = scene.room("Announcements", guests=[scene.bot])
    invited = scene.room("Launch", scene.chen, [], invite=[scene.bot.id])
    status, printed = troupe(
        "setup", "matrix", "--chat", "launch,Announcements", "--admin", "Chen,ada", **env
    )
    assert status == 0, printed
    assert scene.bot.token not in printed
    settings = read(tmp_path / "hermes").platforms["matrix"].policy.settings
    assert (settings.enabled_chats, settings.admins) == ((invited, muted), (scene.chen.id, scene.ada.id))
    assert dotenv_values(tmp_path / "hermes" / ".env") == env
    assert f"invited to {invited}" in troupe("doctor")[1]

    levels = f"rooms/{muted}/state/m.room.power_levels/"
    scene.ada.call("PUT", levels, scene.ada.call("GET", levels) | {"events_default": 50})
    scene.chen.call("POST", f"rooms/{invited}/kick", {"user_id": scene.bot.id})
    status, printed = troupe("doctor")
    assert status == 1
    assert f"may not post in {muted}" in printed
    assert f"not in the enabled room {invited}" in printed


def test_doctor_names_an_admin_who_does_not_exist(scene, troupe):
    env = {"MATRIX_HOMESERVER": scene.synapse.url, "MATRIX_ACCESS_TOKEN": scene.bot.token}
    troupe("setup", "matrix", "--offline", "--chat", scene.chats[0], "--admin", "@nobody:localhost", **env)
    assert "@nobody:localhost cannot be looked up" in troupe("doctor")[1]


def test_doctor_warns_where_hermess_own_adapter_could_post(scene, troupe, tmp_path):
    env = {"MATRIX_HOMESERVER": scene.synapse.url, "MATRIX_ACCESS_TOKEN": scene.bot.token}
    (tmp_path / "site" / "mautrix").mkdir(parents=True)
    flags = ("--chat", "Room 0", "--admin", "Ada")
    assert (
        "uninstall mautrix" in troupe("setup", "matrix", *flags, PYTHONPATH=str(tmp_path / "site"), **env)[1]
    )


def test_a_bad_token_writes_nothing(scene, troupe, tmp_path):
    env = {"MATRIX_HOMESERVER": scene.synapse.url, "MATRIX_ACCESS_TOKEN": "syt_wrong"}
    status, printed = troupe("setup", "matrix", "--chat", "Room 0", "--admin", "Ada", **env)
    assert status == 1
    assert "rejects MATRIX_ACCESS_TOKEN" in printed
    assert not (tmp_path / "hermes" / "config.yaml").exists()
