"""MCP over the pipes of a child process, one message to a line."""

import subprocess
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import trio

from ...port import NeedsOperator
from ..nursery import open_helpers
from . import wire
from .wire import Json, NoAnswer, NotDelivered

_EXIT_SECONDS = 1.0
_LOG_BYTES = 4096
_REASON_CHARS = 300


class Stdio:
    """Only one task writes, so that a caller who gives up never leaves half a line behind."""

    def __init__(self, child: trio.Process) -> None:
        self._child = child
        self._outgoing, self._unwritten = trio.open_memory_channel[Json](0)
        self._waiting: dict[int, trio.MemorySendChannel[Json]] = {}
        # The end of the child's log. None once it has had a tool call, which its log may quote.
        self._log: bytes | None = b""
        self._log_ended = trio.Event()

    async def exchange(self, request: Json) -> Json:
        if request["method"] == "tools/call":
            self._log = None
        self._waiting[request["id"]], answers = trio.open_memory_channel[Json](1)
        try:
            await self.notify(request)
            return await answers.receive()
        except trio.EndOfChannel:
            raise NoAnswer("its process ended") from None
        finally:
            self._waiting.pop(request["id"], None)

    async def notify(self, notification: Json) -> None:
        try:
            await self._outgoing.send(notification)
        except trio.BrokenResourceError:
            raise NotDelivered("its process has ended") from None

    async def _write(self) -> None:
        assert self._child.stdin
        with self._unwritten:
            async for message in self._unwritten:
                with suppress(trio.BrokenResourceError):  # The reader reports the exit, with its status.
                    await self._child.stdin.send_all(wire.encode(message) + b"\n")

    async def _read(self) -> None:
        assert self._child.stdout
        unfinished = bytearray()
        async for chunk in self._child.stdout:
            unfinished += chunk
            if len(unfinished) > wire.MAX_MESSAGE_BYTES:
                raise NoAnswer(f"it wrote a line of over {wire.MAX_MESSAGE_BYTES // 2**20} MB")
            if b"\n" in chunk:
                *lines, unfinished = unfinished.split(b"\n")
                for line in lines:
                    await self._receive(wire.decode(bytes(line)) or {})
        with trio.move_on_after(_EXIT_SECONDS):
            await self._child.wait()
            await self._log_ended.wait()
        last_line = (self._log or b"").decode(errors="replace").strip().rpartition("\n")[2]
        reason = f": {last_line[:_REASON_CHARS]}" if last_line else ""
        raise NoAnswer(f"its process ended with status {self._child.returncode}{reason}")

    async def _read_log(self) -> None:
        assert self._child.stderr
        async for chunk in self._child.stderr:
            if self._log is not None:
                self._log = (self._log + chunk)[-_LOG_BYTES:]
        self._log_ended.set()

    async def _receive(self, message: Json) -> None:
        if (id_ := wire.answered_id(message)) in self._waiting:
            self._waiting.pop(id_).send_nowait(message)
        elif {"id", "method"} <= message.keys():
            await self.notify(wire.reply_to(message))

    def _abandon_calls(self) -> None:
        for waiter in self._waiting.values():
            waiter.close()


@asynccontextmanager
async def spawn(command: Sequence[str], env: Mapping[str, str], folder: Path) -> AsyncIterator[Stdio]:
    """If the child ends, so does the block, in an `Outage`. If we die, the child sees its input close."""
    try:
        # A session of its own keeps Ctrl-C in a terminal away from it.
        child = await trio.lowlevel.open_process(
            command,
            env=env,
            cwd=folder,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        why = error.strerror if isinstance(error, OSError) else error
        raise NeedsOperator(f"cannot run {command[0]}: {why}") from None
    transport = Stdio(child)
    try:
        async with open_helpers() as helpers:
            helpers.start_soon(transport._write)
            helpers.start_soon(transport._read)
            helpers.start_soon(transport._read_log)
            yield transport
    finally:
        transport._abandon_calls()
        with trio.CancelScope(shield=True):
            await _stop(child)


async def _stop(child: trio.Process) -> None:
    assert child.stdin
    assert child.stdout
    assert child.stderr
    await child.stdin.aclose()
    with trio.move_on_after(_EXIT_SECONDS):
        await child.wait()
    child.kill()
    await child.wait()
    await child.stdout.aclose()
    await child.stderr.aclose()
