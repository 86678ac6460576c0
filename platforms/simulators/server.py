"""What the simulators share: a loopback server, its sockets, and a chat service's bookkeeping."""

import logging
import math
import threading
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any, Self, TypeVar

import trio
from hypercorn.config import Config
from hypercorn.trio import serve
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import BaseRoute
from starlette.types import Receive, Scope, Send
from starlette.websockets import WebSocket, WebSocketDisconnect

from .base import Posted

T = TypeVar("T")


class Server:
    """Serves an ASGI app on 127.0.0.1, from a Trio thread of its own, while entered."""

    def __init__(self, app: Any, port: int = 0) -> None:
        self.port = port
        self._app = app

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    @property
    def ws_url(self) -> str:
        return f"ws://127.0.0.1:{self.port}"

    def __enter__(self) -> Self:
        listening: Future[int] = Future()
        self._thread = threading.Thread(target=trio.run, args=(self._serve, listening), daemon=True)
        self._thread.start()
        self.port = listening.result(timeout=30)
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._token.run_sync_soon(self._nursery.cancel_scope.cancel)
        self._thread.join()

    def call(self, function: Callable[..., T], *args: Any) -> T:
        """Run `function` on the server's thread and wait for it, from any thread, even a Trio one."""
        if threading.current_thread() is self._thread:
            return function(*args)
        result: Future[T] = Future()

        def run() -> None:
            try:
                result.set_result(function(*args))
            except Exception as error:  # noqa: BLE001 - raised again in the caller's thread
                result.set_exception(error)

        self._token.run_sync_soon(run)
        return result.result()

    def spawn(self, task: Callable[..., Awaitable[object]], *args: Any) -> None:
        """Start a task on the server's thread. It is cancelled on exit."""
        self.call(self._nursery.start_soon, task, *args)

    async def _serve(self, listening: Future[int]) -> None:
        config = Config()
        config.bind = [f"127.0.0.1:{self.port}"]
        config.errorlog = logging.getLogger(__name__)
        config.graceful_timeout = 0
        config.keep_alive_timeout = 600
        self._token = trio.lowlevel.current_trio_token()
        async with trio.open_nursery() as self._nursery:
            [address] = await self._nursery.start(partial(serve, self._app, config))
            listening.set_result(int(address.rpartition(":")[2]))


class Hangup(Response):
    """The connection breaks before the answer is complete."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"64")]})


class Peer:
    """One client's WebSocket. Use it on the server's thread."""

    def __init__(self, socket: WebSocket) -> None:
        self.socket = socket
        self._outgoing, self._waiting = trio.open_memory_channel[str | bytes](math.inf)
        self._open = trio.CancelScope()

    def push(self, frame: str | bytes) -> None:
        self._outgoing.send_nowait(frame)

    def drop(self) -> None:
        self._open.cancel()

    async def serve(self, on_frame: Callable[[Any], None]) -> None:
        """Pass each frame, str or bytes, to `on_frame` until either side leaves."""
        with self._open:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._write)
                while (message := await self.socket.receive())["type"] == "websocket.receive":
                    on_frame(message["bytes"] if message.get("text") is None else message["text"])
                self.drop()

    async def _write(self) -> None:
        try:
            async for frame in self._waiting:
                await (
                    self.socket.send_text(frame) if isinstance(frame, str) else self.socket.send_bytes(frame)
                )
        except WebSocketDisconnect:
            self.drop()


class ChatServer(Server):
    """The records and fault switches of `Simulator`. A subclass adds the wire, and obeys the switches."""

    def __init__(self, routes: Sequence[BaseRoute], port: int = 0) -> None:
        super().__init__(Starlette(routes=routes), port)
        self.posted: list[Posted] = []
        self.acked: list[str] = []
        self.peers: list[Peer] = []
        self.down = False
        self.rejecting = False
        self._lose_reply = False
        self._throttle: float | None = None

    @property
    def connections(self) -> int:
        return len(self.peers)

    def drop_connections(self) -> None:
        self.call(self._drop_peers)

    def set_outage(self, down: bool) -> None:
        self.down = down
        if down:
            self.drop_connections()

    def reject_credentials(self, reject: bool) -> None:
        self.rejecting = reject

    def lose_next_send_reply(self) -> None:
        self._lose_reply = True

    def throttle_next_send(self, seconds: float) -> None:
        self._throttle = seconds

    def take_lost_reply(self) -> bool:
        """Ask after accepting a post. If true, answer with `Hangup()`."""
        lose, self._lose_reply = self._lose_reply, False
        return lose

    def take_throttle(self) -> float | None:
        """Ask before accepting a post. If it gives seconds, refuse the post as rate-limited."""
        seconds, self._throttle = self._throttle, None
        return seconds

    async def serve_peer(
        self,
        socket: WebSocket,
        on_frame: Callable[[Peer, Any], None],
        on_open: Callable[[Peer], None] | None = None,
    ) -> None:
        """Accept a WebSocket, unless down, and keep it in `peers` while it lasts."""
        if self.down:
            await socket.close()
            return
        peer = Peer(socket)
        # Before the handshake ends, or a client that already sees it open could miss an event or an outage.
        self.peers.append(peer)
        try:
            if on_open:
                on_open(peer)
            await socket.accept()
            await peer.serve(partial(on_frame, peer))
        finally:
            if peer in self.peers:
                self.peers.remove(peer)

    def _drop_peers(self) -> None:
        while self.peers:
            self.peers.pop().drop()
