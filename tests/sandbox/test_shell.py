"""The real sandbox, on real processes."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path

import psutil
import pytest
import trio
from hermes_troupe.actors.model.settings import Sandbox
from hermes_troupe.platforms.port import Operation
from hermes_troupe.runtime.sandbox import checks
from hermes_troupe.runtime.sandbox.shell import open_shell
from hermes_troupe.runtime.sandbox.walls import Walls


@asynccontextmanager
async def opened(home, **settings):
    (folder := home / "workspaces" / "1-1").mkdir(parents=True, exist_ok=True)
    async with open_shell(home, Sandbox(**settings), folder, home / "scratch" / "turn") as shell:

        async def call(command=None, tool="terminal", **arguments):
            arguments |= {"command": command} if command else {}
            return json.loads(await shell.run(Operation("id", tool, arguments)))

        call.folder = folder
        yield call


def sleepers(mark):
    return [
        each
        for each in psutil.Process().children(recursive=True)
        if each.status() != "zombie" and mark in each.cmdline()
    ]


async def test_it_sees_its_folder_its_attachments_and_what_is_listed_and_nothing_else(tmp_path, monkeypatch):
    home, listed = tmp_path / "home", tmp_path / "listed"
    for path in (home / ".env", home / "workspaces/2-1/other", home / "scratch/turn/posted", listed / "data"):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"in {path.name}\n")
    monkeypatch.setenv("SLACK_BOT_TOKEN", "xoxb-canary")
    async with opened(home, read_only=[str(listed)]) as run:
        assert (await run(f"echo made > made; find {tmp_path} -type f | sort | xargs cat"))[
            "output"
        ] == "in posted\nmade\nin data\n"
        for path in (home / "scratch/turn/posted", listed / "data", "/usr/new", "/new", "/dev/new"):
            assert "Read-only" in (await run(f"touch {path}"))["output"]
        everything = (await run("export A=1; cat /proc/*/environ /proc/*/cmdline; ls /etc ~root"))["output"]
        assert not [word for word in ("canary", "pytest\0", "shadow") if word in everything]
        assert (await run('echo "[$A]"; ls /proc | grep -c "^[0-9]"'))["output"].split()[0] == "[]"
    assert (run.folder / "made").read_text() == "made\n"


@pytest.mark.parametrize("network", [False, True])
async def test_it_reaches_a_server_on_loopback_only_with_network(tmp_path, network):
    with socket.create_server(("127.0.0.1", 0)) as server:
        code = f"import socket; socket.create_connection({server.getsockname()}); print('in')"
        async with opened(tmp_path, network=network) as run:
            assert ((await run(tool="execute_code", code=code))["output"] == "in\n") == network
    [finding] = await checks.check(tmp_path, Sandbox(network=network))
    assert ("this host's own services" in finding.what) == network


@pytest.mark.parametrize(
    ("command", "limit"),
    [
        ("python -c 'bytearray(300 << 20)'", "memory limit of 128 MB"),
        (
            "for n in 1 2 3 4; do python -c 'import time; b = b\"x\" * (60 << 20); time.sleep(9)' "
            "& done; wait",
            "memory limit",
        ),
        ("sleep 30", "time limit of 4 s"),
        ("for n in $(seq 200); do sleep 9 & done; wait", "limit of 128 processes"),
        ("yes", "output limit of 20 MB"),
        ("head -c 9M /dev/zero > big", "disk limit of 5 MB"),
        ("for n in 1 2 3 4; do head -c 2M /dev/zero > $n; done; sleep 9", "disk limit of 5 MB"),
        ("for n in 1 2 3 4; do head -c 2M /dev/zero > /tmp/$n || exit; done", "disk limit of 5 MB"),
    ],
)
async def test_the_model_is_told_which_limit_it_hit(tmp_path, command, limit):
    memory = 1024 if "processes" in limit else 128
    async with opened(tmp_path, memory_mb=memory, seconds=4 if "time" in limit else 60, disk_mb=5) as run:
        result = await run(command)
        assert limit in result["error"]
        assert len(result["output"]) < 31_000
        assert (await run("rm -f *; echo clean"))["output"] == "clean\n"


async def test_it_can_leave_no_link_or_pipe_and_finds_none_to_move(tmp_path):
    async with opened(tmp_path) as run:
        (run.folder / "old").symlink_to(tmp_path)
        os.mkfifo(run.folder / "old-pipe")
        result = await run(
            "ln -s /etc link; mkfifo pipe; cp -P /usr/bin/python3 copy; ln /usr/bin/env hard; ls"
        )
    assert result["output"].count("not permitted") >= 3
    assert list(run.folder.iterdir()) == []


async def test_a_background_command_can_be_tended_and_ends_with_its_turn(tmp_path):
    async with opened(tmp_path) as run:
        name = (await run("read line; echo got $line", background=True))["session_id"]
        await run(tool="process", action="submit", session_id=name, data="it")
        assert (await run(tool="process", action="wait", session_id=name))["output"] == "got it\n"
        assert (await run("setsid nohup sleep 7001 >/dev/null 2>&1 & echo left"))["output"] == "left\n"
        await run("trap '' TERM; setsid sleep 7002 & wait", background=True)
        while not (left := sleepers("7002")):
            await trio.sleep(0.01)
    assert not psutil.wait_procs(left, timeout=5)[1] or all(each.status() == "zombie" for each in left)
    assert not [each for each in psutil.process_iter(["cmdline"]) if "7001" in (each.info["cmdline"] or ())]
    assert "turn has ended" in (await run("true"))["error"]


async def test_a_script_is_told_that_it_has_no_tools(tmp_path):
    async with opened(tmp_path) as run:
        assert "cannot call tools" in (await run(tool="execute_code", code="import hermes_tools"))["error"]


@pytest.mark.parametrize("fault", ["missing", "refused", "home"])
async def test_without_a_sandbox_nothing_runs_and_doctor_gives_the_fix(tmp_path, monkeypatch, fault):
    home, settings = tmp_path / "home", {"read_only": [str(tmp_path)]} if fault == "home" else {}
    if fault != "home":
        monkeypatch.setenv("PATH", str(tmp_path))
    if fault == "refused":
        (tmp_path / "bwrap").write_text(
            "#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied'; exit 1"
        )
        (tmp_path / "bwrap").chmod(0o755)
    async with opened(home, **settings) as run:
        assert "sandbox cannot start" in (await run("echo > ran"))["error"]
    assert list(run.folder.iterdir()) == []
    [finding] = await checks.check(home, Sandbox(**settings))
    assert {"missing": "apt install", "refused": "apparmor", "home": "apart from"}[fault] in finding.fix


@pytest.mark.skipif(sys.platform != "linux" or os.getuid() != 0, reason="every other test runs without root")
def test_it_holds_for_a_user_who_is_not_root():
    def share(data):
        descriptors.append(os.memfd_create("shared"))
        os.pwrite(descriptors[-1], data, 0)
        return descriptors[-1]

    with tempfile.TemporaryDirectory() as name:
        home, descriptors = Path(name), []
        for path in (home, home / "folder", home / "files", home / "secret"):
            path.mkdir(exist_ok=True)
            shutil.chown(path, 65534)
        walls = Walls(Sandbox(), home, home / "folder", home / "files")
        command = walls.command(
            ["bash", "-c", "echo > made; ln -s a b; ls ..; ulimit -u"], walls.folder, share
        )
        done = subprocess.run(
            command, user=65534, env=walls.environment(), pass_fds=descriptors, capture_output=True, text=True
        )
        assert done.stdout.split() == ["files", "folder", "256"], done.stderr
        assert [(path.name, path.stat().st_uid) for path in walls.folder.iterdir()] == [("made", 65534)]


async def test_a_chmod_locks_nobody_out_of_the_folder(tmp_path):
    async with opened(tmp_path) as run:
        await run("mkdir d; echo kept > d/a; chmod 644 d .")
        assert (await run("cat a", workdir="d"))["output"] == "kept\n"
        assert "workdir must" in (await run("pwd", workdir=".."))["error"]


async def test_a_full_folder_takes_nothing_more_however_quick_the_command(tmp_path):
    async with opened(tmp_path, disk_mb=1) as run:
        (run.folder / "old").write_bytes(bytes(2**21))
        assert "disk limit" in (await run("head -c 900K /dev/zero > new"))["error"]
        assert (run.folder / "new").stat().st_size == 0
        await run("rm old")
        assert (await run("echo room > new; cat new"))["output"] == "room\n"


async def test_memory_that_workers_share_counts_once(tmp_path):
    code = "import os, time; data = b'x' * (50 << 20); os.fork(); os.fork(); time.sleep(0.4)"
    async with opened(tmp_path, memory_mb=128) as run:
        assert "error" not in await run(tool="execute_code", code=code)
