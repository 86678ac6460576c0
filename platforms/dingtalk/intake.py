"""Stream mode: receive, hand over, and acknowledge once stored."""

import json
import logging
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager, suppress

import trio

from ..kit import sockets
from ..kit.acks import Acks, acknowledging
from ..kit.nursery import open_helpers
from ..port import Link, Receipt
from . import gaps, wire
from .addresses import Addresses
from .api import Api

# DingTalk cuts a socket about 10 s after it has announced the end.
DRAIN_SECONDS = 15.0

logger = logging.getLogger(__name__)


class Intake:
    """One connection's life, over any number of planned changes of socket."""

    def __init__(self, api: Api, addresses: Addresses, link: Link, env: Mapping[str, str]) -> None:
        self._api = api
        self._addresses = addresses
        self._link = link
        self._env = env
        self._listening = 0

    async def run(self) -> None:
        async with open_helpers() as helpers:
            retiring: trio.Event = await helpers.start(self._serve_socket)
            self._link.up()
            helpers.start_soon(gaps.keep_time, self._link)
            while True:
                await trio.sleep(1)  # However often DingTalk asks for a new socket.
                await retiring.wait()
                retiring = await helpers.start(self._serve_socket)

    async def _serve_socket(self, task_status: trio.TaskStatus[trio.Event]) -> None:
        """Started once open, with an event that is set when the socket needs a successor."""
        retiring = trio.Event()
        async with sockets.connect(await self._api.socket_address(), self._env) as socket:
            if not self._listening:
                await gaps.record(self._link)
            self._listening += 1
            task_status.started(retiring)
            try:
                await self._listen(socket, retiring)
            except sockets.Closed:
                if not retiring.is_set():
                    raise
            self._listening -= 1

    async def _listen(self, socket: sockets.Socket, retiring: trio.Event) -> None:
        acknowledged: AbstractAsyncContextManager[Acks[str]] = acknowledging(socket.send)
        async with acknowledged as acks:
            await self._read(socket, acks)
            retiring.set()
            with trio.move_on_after(DRAIN_SECONDS):
                while True:
                    await self._read(socket, acks)

    async def _read(self, socket: sockets.Socket, acks: Acks[str]) -> None:
        """Until DingTalk announces the socket's end."""
        while True:
            match frame := _frame(await socket.receive()):
                case wire.Frame("disconnect"):
                    return
                case wire.Frame("ping"):
                    await socket.send(frame.ack(frame.data))
                case wire.Frame(wire.BOT_TOPIC):
                    await acks.add(self._submit(frame), frame.ack())

    def _submit(self, frame: wire.Frame) -> Receipt | None:
        try:
            message = wire.message(json.loads(frame.data), self._link.now())
        except wire.MALFORMED as error:
            logger.warning("Skipped a malformed DingTalk message (%s)", type(error).__name__)
            return None
        return self._link.submit([message], self._addresses.learn(message))


def _frame(text: str | bytes) -> wire.Frame | None:
    with suppress(*wire.MALFORMED):
        return wire.Frame.read(text)
    logger.warning("Skipped a malformed DingTalk frame")
    return None
