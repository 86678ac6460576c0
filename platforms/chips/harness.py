"""One harness, and its socket: the handshake, the replay from its cursor, and then each frame."""

import json
import re
from collections.abc import Mapping
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import trio
from pydantic import ValidationError

from ..kit import sockets
from ..kit.acks import stored
from ..kit.nursery import open_helpers
from ..port import (
    NETWORK_DEADLINE,
    Event,
    Link,
    NeedsOperator,
    NotStored,
    Outage,
    Post,
    Progress,
    Refused,
    Sent,
    Target,
)
from . import bodies, wire
from .api import REJECTED, Api, code_in, wait_in
from .host import Host
from .listener import Listener
from .mirror import Mirror
from .outlet import Outlet
from .roster import Roster, Seat
from .runs import Runs
from .sender import Sender

Frame = Mapping[str, Any]
GREETING = "Hello! Hermes has joined. Ask me anything, or send `/tag help`."
RESEND_SECONDS = 5.0
# Beyond this many unread frames we hang up, and resume from the cursor.
MAX_UNREAD = 1000


class Harness:
    def __init__(self, api: Api, link: Link, host: Host | None, env: Mapping[str, str]) -> None:
        self.api = api
        self._link = link
        self._host = host
        self._env = env
        self._cursor = f"cursor:{api.harness_id}"
        self._outlet = Outlet(api)
        self.roster = Roster(api, link, host)
        self._runs = Runs(self._outlet, link)
        self.sender = Sender(api, self._outlet, self.roster, self._runs, link)
        self._listener = Listener(self.roster, self._runs, self.sender, link)
        self._mirror: Mirror | None = None

    async def show(self, turn: str, target: Target, progress: Progress) -> None:
        await self._runs.show(turn, target, progress)
        if self._mirror:
            self._mirror.stir()

    async def run(self) -> None:
        url = f"{re.sub('^http', 'ws', self.api.root)}/ws"
        try:
            async with sockets.connect(url, self._env, headers=self.api.authorization) as socket:
                await self._shake_hands(socket)
                await self._serve(socket)
        except sockets.Rejected as rejected:
            if rejected.status in (401, 403):
                raise NeedsOperator(REJECTED) from None
            raise

    async def _shake_hands(self, socket: sockets.Socket) -> None:
        await socket.send(json.dumps(_hello()))
        hello = await _their_hello(socket)
        if (harness := hello.harness or next(iter(hello.harnesses), None)) is None:
            raise Outage("Chips's hello names no harness")
        if harness.harness_id != self.api.harness_id:
            raise NeedsOperator(f"the token belongs to {harness.harness_id}; set CHIPS_HARNESS_ID to that")
        self.roster.greeted(harness, hello.agents)
        since = (await self._link.load(self._cursor)).get(self._cursor)
        if since is None and hello.seq:
            await stored(self._link.submit([], {self._cursor: (since := hello.seq)}))
        resume = {} if since is None else {"since": since}
        await socket.send(json.dumps({"frame": "subscribe", "workspace_id": hello.workspace_id, **resume}))

    async def _serve(self, socket: sockets.Socket) -> None:
        # Handling a frame may take a write, so acks and pings must not queue behind it.
        inbound, unread = trio.open_memory_channel[Frame](MAX_UNREAD)
        await self._runs.close_leftovers()
        if self._host:
            self._mirror = Mirror(self.api, self.roster, self._runs, self._host, self._link)
        with self._outlet.through(socket):
            async with open_helpers() as helpers:
                helpers.start_soon(self._read, socket, inbound)
                helpers.start_soon(self._resend)
                if self._mirror:
                    helpers.start_soon(self._mirror.run)
                self._link.up()
                async for frame in unread:
                    await self._handle(frame)

    async def _read(self, socket: sockets.Socket, inbound: trio.MemorySendChannel[Frame]) -> None:
        while True:
            match frame := await _next_frame(socket):
                case {"frame": "ack" | "error", "idempotency_key": str()}:
                    self._outlet.answer(frame)
                case {"frame": "error"}:
                    raise _fault(frame)
                case _:
                    try:
                        inbound.send_nowait(frame)
                    except trio.WouldBlock:
                        raise Outage("events came faster than they could be stored") from None

    async def _resend(self) -> None:
        greeted = False
        while True:
            await self._runs.resend()
            greeted = greeted or await self._greet()
            await trio.sleep(RESEND_SECONDS)

    async def _greet(self) -> bool:
        """Once, after a fresh join: Chips's connect card waits for it."""
        if space := (await self._link.load("greeting")).get("greeting"):
            seat = next(iter(await self.roster.seats(space)), Seat(space))
            post = Post(bodies.mint("greeting", self.api.harness_id), Target(seat.chat), GREETING)
            if not isinstance(await self.sender.send(post), Sent | Refused):
                return False
            await self._link.save({"greeting": None})
        return True

    async def _handle(self, frame: Frame) -> None:
        try:
            match frame:
                case {"frame": "event", "event": dict(event)}:
                    await self._store([event])
                case {"frame": "events", "events": list(events)}:
                    await self._store([event for event in events if isinstance(event, dict)])
                case {"frame": "context.edit"} if self._mirror:
                    await self._mirror.edit(wire.ContextEdit.model_validate(frame))
                case {"frame": "context_window.compact" | "context_window.change"} if self._mirror:
                    await self._mirror.refuse_change(wire.WindowChange.model_validate(frame))
        except ValidationError as invalid:
            self._skip(invalid)

    async def _store(self, events: list[dict[str, Any]]) -> None:
        """The cursor moves in the same commit as what it has passed."""
        heard: list[Event] = []
        for event in events:
            if model := wire.EVENTS.get(str(event.get("type"))):
                try:
                    heard += await self._listener.hear(model.model_validate(event))
                except ValidationError as invalid:
                    self._skip(invalid)
                except NotStored as error:
                    raise Outage(f"cannot store state: {error}") from None
                if self._mirror and event["type"].startswith("agent."):
                    self._mirror.stir()
        seqs = [event["seq"] for event in events if isinstance(event.get("seq"), int)]
        await stored(self._link.submit(heard, {self._cursor: max(seqs)} if seqs else None))

    def _skip(self, invalid: ValidationError) -> None:
        fields = sorted({str(error["loc"][0]) for error in invalid.errors() if error["loc"]})
        self._link.warn("protocol", f"skipped an event whose {', '.join(fields)} had an unknown form")


def _hello() -> Frame:
    try:
        ours = version("hermes-troupe")
    except PackageNotFoundError:  # Installed as a folder.
        ours = "unknown"
    return {
        "frame": "hello",
        "protocol": {"min": 1, "max": 1},
        "client": {"name": "hermes-troupe", "version": ours},
        "accepts": ["events", "context", "context_windows"],
    }


async def _their_hello(socket: sockets.Socket) -> wire.Hello:
    with trio.move_on_after(NETWORK_DEADLINE):
        while True:
            match frame := await _next_frame(socket):
                case {"frame": "error"}:
                    raise _fault(frame)
                case {"frame": "event", "event": {"type": "hello"} as event}:
                    try:
                        return wire.Hello.model_validate(event)
                    except ValidationError:
                        raise Outage("Chips's hello has an unknown form") from None
    raise Outage("Chips did not answer the hello")


async def _next_frame(socket: sockets.Socket) -> Frame:
    """Answers pings, and passes over what is not JSON."""
    while True:
        try:
            frame = wire.decode(await socket.receive())
        except ValueError:
            continue
        if frame.get("frame") != "ping":
            return frame
        await socket.send(json.dumps({"frame": "pong", "ts": frame.get("ts")}))


def _fault(frame: Frame) -> Exception:
    match code := code_in(frame):
        case "unauthorized":
            return NeedsOperator(REJECTED)
        case "protocol_unsupported":
            return NeedsOperator("Chips no longer speaks version 1 of its protocol; upgrade hermes-troupe")
    return Outage(f"Chips reported {code}", wait_in(frame))
