"""The units that `troupe service` prints."""

import plistlib
import shlex
from configparser import ConfigParser

import pytest
from hermes_troupe.runtime.cli.main import main


@pytest.fixture
def checkout(home, tmp_path, monkeypatch):
    folder = tmp_path / "my <100%> chat&mux"
    folder.mkdir()
    (folder / "package.json").touch()
    (folder / "bun").touch(mode=0o755)
    monkeypatch.setenv("PATH", str(folder))
    monkeypatch.setenv("CHATMUX_DATA_DIR", '/data/"line"')
    monkeypatch.setenv("CHATMUX_PASSWORD", "hunter2")
    return folder


def unit(capsys, *args):
    assert main(["service", *map(str, args)]) == 0
    printed = capsys.readouterr()
    assert "Save that as" in printed.err
    assert "hunter2" not in printed.out
    return printed.out


def test_launchd(checkout, capsys):
    agent = plistlib.loads(unit(capsys, "chatmux", "--dir", checkout, "--manager", "launchd").encode())
    assert agent["ProgramArguments"] == [str(checkout / "bun"), "run", "start"]
    assert agent["WorkingDirectory"] == str(checkout)
    assert agent["EnvironmentVariables"] == {"PATH": str(checkout), "CHATMUX_DATA_DIR": '/data/"line"'}


def test_systemd(checkout, capsys):
    parser = ConfigParser(strict=False)  # It reads %% as systemd does, and keeps the last Environment.
    parser.read_string(unit(capsys, "chatmux", "--dir", checkout, "--manager", "systemd"))
    service = parser["Service"]
    assert shlex.split(service["ExecStart"]) == [str(checkout / "bun"), "run", "start"]
    assert service["WorkingDirectory"] == str(checkout)
    assert shlex.split(service["Environment"]) == ['CHATMUX_DATA_DIR=/data/"line"']


def test_the_gateway_runs_in_this_profile(home, capsys):
    agent = plistlib.loads(unit(capsys, "gateway", "--manager", "launchd").encode())
    assert agent["ProgramArguments"][1:] == ["gateway", "run"]
    assert agent["EnvironmentVariables"]["HERMES_HOME"] == str(home.path.resolve())


def test_what_is_missing_is_named(home, checkout, monkeypatch):
    assert "has no package.json" in home.troupe("service", "chatmux", "--dir", home.path)[1]
    monkeypatch.setenv("CHATMUX_DATA_DIR", "/data\nExecStartPre=x")
    assert "line break" in home.troupe("service", "chatmux", "--dir", checkout)[1]
    (checkout / "bun").unlink()
    assert "bun is not on PATH" in home.troupe("service", "chatmux", "--dir", checkout)[1]
