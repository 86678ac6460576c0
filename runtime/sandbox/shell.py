"""`terminal`, `process` and `execute_code` for one turn. Nothing here ever runs a command on the host."""

import json
import logging
import os
import stat
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Annotated, Any, Literal

import trio
from pydantic import BaseModel, Field, ValidationError

from ...actors.model.agent import failure
from ...actors.model.settings import Sandbox
from ...actors.store import quota
from ...platforms.kit.nursery import open_helpers
from ...platforms.port import Operation
from .command import Command
from .walls import CannotStart, Walls

log = logging.getLogger(__name__)
MAX_RUNNING = 4
# One argument may be 128 KiB.
_Script = Annotated[str, Field(min_length=1, max_length=30_000, pattern=r"^[^\x00]*$")]
_Seconds = Annotated[float, Field(gt=0)] | None
_WRITE_SECONDS = 5


class _Terminal(BaseModel):
    command: _Script
    workdir: str | None = None
    timeout: _Seconds = None
    background: bool | None = False


class _Code(BaseModel):
    code: _Script


class _Process(BaseModel, coerce_numbers_to_str=True):
    action: Literal["list", "poll", "log", "wait", "kill", "write", "submit", "close"]
    session_id: str | None = None
    data: str | None = None
    timeout: _Seconds = None


class _Refusal(Exception):
    pass


@asynccontextmanager
async def open_shell(
    hermes_home: Path, settings: Sandbox, folder: Path, attachments: Path
) -> AsyncIterator["Shell"]:
    async with open_helpers() as nursery:
        shell = Shell(
            Walls(settings, hermes_home.resolve(), folder.resolve(), attachments.resolve()), nursery
        )
        try:
            yield shell
        finally:
            shell.is_closed = True


class Shell:
    def __init__(self, walls: Walls, nursery: trio.Nursery) -> None:
        self.is_closed = False
        self._walls = walls
        self._nursery = nursery
        self._background: dict[str, Command] = {}

    async def run(self, operation: Operation) -> str:
        try:
            return json.dumps(await self._answer(operation.tool, operation.arguments), ensure_ascii=False)
        except ValidationError as error:
            return failure("; ".join(f"{each['loc'][0]}: {each['msg']}" for each in error.errors()))
        except _Refusal as refusal:
            return failure(str(refusal))
        except CannotStart as problem:
            log.error("a sandbox cannot start: %s. %s", problem, problem.fix)
            return failure(
                "It did not run: the sandbox cannot start. An operator sees why with `troupe doctor`."
            )

    async def prove(self) -> None:
        """Raises `CannotStart`."""
        result = await self._answer("execute_code", {"code": "print('ready')"})
        if "ready" not in result["output"]:
            raise CannotStart(f"Python does not run in it: {result['output'][:200]}", "Install python3.")

    async def _answer(self, tool: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
        if tool == "execute_code":
            return await self._to_its_end(
                await self._start(["python3", "-c", _Code.model_validate(arguments).code])
            )
        if tool != "terminal":
            return await self._tend(_Process.model_validate(arguments))
        call = _Terminal.model_validate(arguments)
        command = await self._start(["bash", "-c", call.command], call.workdir, call.timeout)
        if not call.background:
            return await self._to_its_end(command)
        self._background[name := f"proc_{len(self._background) + 1}"] = command
        return {"session_id": name, "status": "running", "note": "It is stopped when this turn ends."}

    async def _start(
        self, program: list[str], workdir: str | None = None, seconds: float | None = None
    ) -> Command:
        walls = self._walls
        start = Path(os.path.normpath(walls.folder / (workdir or "")))
        bytes_before = await trio.to_thread.run_sync(self._prepare)
        if not (start.is_relative_to(walls.folder) and os.path.isdir(start)):
            raise _Refusal("workdir must be a folder that exists within this chat's")
        if self.is_closed:
            raise _Refusal("Denied: the turn has ended.")
        if len(self._nursery.child_tasks) >= MAX_RUNNING:
            raise _Refusal(
                f"the limit of {MAX_RUNNING} commands at once is reached; wait for one, or kill it"
            )
        seconds = min(seconds or float("inf"), walls.settings.seconds)
        try:
            command = Command(walls, program, start, seconds, bytes_before)
        except OSError as error:
            raise CannotStart(str(error), "See the gateway's limits on files and processes.") from None
        self._nursery.start_soon(command.run)
        return command

    def _prepare(self) -> float:
        """Returns the folder's size. Links left by an earlier shell on the host could be moved into place."""
        self._walls.attachments.mkdir(mode=0o700, parents=True, exist_ok=True)
        with suppress(OSError):
            _unlock(self._walls.folder, self._walls.folder.stat())
            for path, status in quota.entries(self._walls.folder):
                if stat.S_ISDIR(status.st_mode):
                    _unlock(path, status)
                elif not stat.S_ISREG(status.st_mode):
                    os.unlink(path)
        return quota.bytes_in(self._walls.folder)

    async def _to_its_end(self, command: Command) -> dict[str, Any]:
        await command.input.aclose()
        await command.ended.wait()
        return _report(command)

    async def _tend(self, call: _Process) -> dict[str, Any]:
        if call.action == "list":
            return {
                "processes": [{"session_id": name, **_state(each)} for name, each in self._background.items()]
            }
        if not (command := self._background.get(call.session_id or "")):
            raise _Refusal("this turn has no process with that session_id; those of earlier turns have ended")
        if call.action == "kill":
            command.kill()
        if call.action in ("kill", "wait"):
            with trio.move_on_after(call.timeout or float("inf")):
                await command.ended.wait()
        elif call.action == "close":
            await command.input.aclose()
        elif call.action in ("write", "submit"):
            try:
                with trio.fail_after(_WRITE_SECONDS):
                    await command.input.send_all(
                        ((call.data or "") + "\n" * (call.action == "submit")).encode()
                    )
            except (
                trio.TooSlowError,
                trio.BrokenResourceError,
                trio.ClosedResourceError,
                trio.BusyResourceError,
            ):
                raise _Refusal("the process does not read its input") from None
        return _report(command)


def _unlock(folder: Path | str, status: os.stat_result) -> None:
    """After `chmod -R 644 .` no command could start to undo it, and nothing could be counted."""
    if status.st_mode & 0o500 != 0o500:
        os.chmod(folder, status.st_mode | stat.S_IRWXU)


def _state(command: Command) -> dict[str, Any]:
    return (
        {"status": "exited", "exit_code": command.exit_code}
        if command.ended.is_set()
        else {"status": "running"}
    )


def _report(command: Command) -> dict[str, Any]:
    if problem := command.failure_to_start:
        raise problem
    report = {"output": command.output, **_state(command)}
    if command.limit:
        report["error"] = f"It hit {command.limit}."
    elif command.exit_code and "No module named 'hermes_tools'" in command.output:
        report["error"] = "A script cannot call tools in this chat. Call them yourself."
    return report
