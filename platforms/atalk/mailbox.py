"""The relay's socket, which carries direct messages and their receipts."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from typing import NoReturn

import trio

from ..kit import sockets
from ..kit.nursery import open_helpers
from ..port import NETWORK_DEADLINE, Link, NotSent, Outage, Outcome, Refused, Sent, Unknown
from .answers import SESSION_CODES, code_of, pair_again
from .relay import Relay
from .wire import Json, Rejected, compact, parse_object

PING_INTERVAL = 25.0
MAX_WAITING = 256
SESSION_CLOSE_CODES = (4001, 1008)


class _SessionRefused(Outage):
    pass


class Mailbox:
    def __init__(self, relay: Relay, link: Link, env: Mapping[str, str]) -> None:
        self._relay = relay
        self._link = link
        self._env = env
        self._socket: sockets.Socket | None = None
        self._awaited: dict[str, trio.MemorySendChannel[Outcome]] = {}
        self._was_refused = False

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[trio.MemoryReceiveChannel[Json]]:
        """Yields the envelopes that arrive. The relay keeps each until `acknowledge`."""
        token = await self._relay.session.token()
        arrived, envelopes = trio.open_memory_channel[Json](MAX_WAITING)
        try:
            async with (
                sockets.connect(self._relay.socket_url, self._env) as socket,
                open_helpers() as helpers,
            ):
                await self._authenticate(socket, token)
                self._socket, self._was_refused = socket, False
                helpers.start_soon(self._read, socket, arrived)
                helpers.start_soon(self._ping)
                yield envelopes
        except (_SessionRefused, sockets.Closed) as error:
            if isinstance(error, _SessionRefused) or error.code in SESSION_CLOSE_CODES:
                await self._renew(token, error)
            raise
        finally:
            self._socket = None
            for message_id in list(self._awaited):
                self._settle(message_id, Unknown("the socket closed before the receipt"))

    @property
    def is_connected(self) -> bool:
        return self._socket is not None

    async def deliver(self, envelope: Json) -> Outcome:
        """Safe to repeat with the same envelope: the relay knows it by its id."""
        if self._socket is None:
            return NotSent("not connected")
        message_id = envelope["message_id"]
        self._awaited[message_id], receipt = trio.open_memory_channel[Outcome](1)
        try:
            with trio.move_on_after(NETWORK_DEADLINE):
                await self._write(kind="DELIVER", envelope=envelope)
                return await receipt.receive()
            return Unknown("no receipt")
        finally:
            self._awaited.pop(message_id, None)

    async def acknowledge(self, message_id: str, state: str) -> None:
        await self._write(kind="ACK", messageId=message_id, state=state)

    async def _authenticate(self, socket: sockets.Socket, token: str) -> None:
        await socket.send(compact({"kind": "AUTH", "token": token}))
        with trio.move_on_after(NETWORK_DEADLINE):
            while (await _next_frame(socket)).get("kind") != "READY":
                pass
            return
        raise Outage("the socket was opened, but never became ready")

    async def _renew(self, token: str, error: Outage) -> NoReturn:
        if self._was_refused:
            raise pair_again(error)
        await self._relay.session.renew(token)
        self._was_refused = True
        raise Outage("the session was renewed")

    async def _read(self, socket: sockets.Socket, arrived: trio.MemorySendChannel[Json]) -> None:
        while True:
            match frame := await _next_frame(socket):
                case {"kind": "MESSAGE", "envelope": dict(envelope)}:
                    await arrived.send(envelope)
                case {"kind": "RECEIPT", "messageId": str(message_id), "state": str(state)}:
                    self._settle(
                        message_id, Refused("DELIVERY_FAILED") if state == "FAILED" else Sent(message_id)
                    )
                    await self._write(kind="RECEIPT_ACK", messageId=message_id, state=state)
                case {"kind": "ERROR", "messageId": str(message_id)}:
                    code = code_of(frame, "REFUSED")
                    self._settle(message_id, NotSent(code) if "RATE_LIMIT" in code else Refused(code))

    def _settle(self, message_id: str, outcome: Outcome) -> None:
        if waiting := self._awaited.pop(message_id, None):
            waiting.send_nowait(outcome)
        elif isinstance(outcome, Refused):
            self._link.warn(
                "undelivered", f"aTalk took message {message_id}, then gave up ({outcome.reason})."
            )

    async def _ping(self) -> None:
        while True:
            await trio.sleep(PING_INTERVAL)
            await self._write(kind="PING")

    async def _write(self, **frame: object) -> None:
        if self._socket:
            # The reader meets the same end, with its close code.
            with suppress(sockets.Closed):
                await self._socket.send(compact(frame))


async def _next_frame(socket: sockets.Socket) -> Json:
    try:
        frame = parse_object(await socket.receive())
    except Rejected:
        return {}
    # With a message id, PEER_INACTIVE is about the recipient.
    if frame.get("kind") == "ERROR" and frame.get("code") in SESSION_CODES and not frame.get("messageId"):
        raise _SessionRefused(frame["code"])
    return frame
