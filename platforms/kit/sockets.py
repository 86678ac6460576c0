"""A WebSocket client over trio-websocket, through the operator's proxy, whose every failure is an `Outage`.

The library runs in a nursery of its own here. Its `open_websocket_url` can let out a stray `Cancelled`,
which would silently end the caller's nursery.
"""

import base64
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

import h11
import httpx
import trio
from trio_websocket import ConnectionClosed, ConnectionRejected, wrap_client_stream
from wsproto.utilities import ProtocolError

from ..port import NETWORK_DEADLINE, Outage
from .http import CHUNK_BYTES, Proxies, tls_context
from .nursery import open_helpers

MAX_MESSAGE_SIZE = 8 * 1024 * 1024
# Pings are answered while fewer messages than this wait unread. Beyond it, TCP holds the sender back.
MAX_UNREAD = 256
CLOSE_DEADLINE = 1.0

_GONE = (OSError, trio.BrokenResourceError, trio.ClosedResourceError, trio.TooSlowError)
_BROKEN = (*_GONE, ConnectionClosed, ProtocolError, h11.ProtocolError)


class Closed(Outage):
    """The socket has ended. `code` is the peer's close code, or 1006 if it gave none."""

    def __init__(self, reason: str, code: int = 1006) -> None:
        super().__init__(reason)
        self.code = code


class Rejected(Outage):
    """The server answered the handshake with an HTTP status. Header names are in lower case."""

    def __init__(self, status: int, headers: Mapping[str, str]) -> None:
        super().__init__(f"the socket was refused (HTTP {status})")
        self.status = status
        self.headers = headers


class _Line(trio.abc.Stream):
    """The stream as the library sees it. It gathers writes, and notices silence.

    It raises `Closed` at its end, where the library would wait for its handshake for ever.
    """

    def __init__(self, stream: trio.abc.Stream) -> None:
        self._stream = stream
        self._unsent = bytearray()
        self._writing = trio.StrictFIFOLock()
        self.gathering = False
        # Silence counts only while a read waits, and not while unread messages hold the reader up.
        self.reading = self.silent = False

    async def send_all(self, data: bytes | bytearray | memoryview) -> None:
        self._unsent += data
        if not self.gathering:
            async with self._writing:
                unsent, self._unsent = self._unsent, bytearray()
                try:
                    with trio.fail_after(NETWORK_DEADLINE):
                        await self._stream.send_all(unsent)
                except _BROKEN as error:
                    raise _broke(error) from None

    async def receive_some(self, max_bytes: int | None = None) -> bytes | bytearray:
        self.reading = True
        try:
            data = await self._stream.receive_some(CHUNK_BYTES)
        except _BROKEN as error:
            raise _broke(error) from None
        self.reading = self.silent = False
        if not data:
            raise Closed("the socket closed (1006)")
        return data

    async def wait_send_all_might_not_block(self) -> None:
        await self._stream.wait_send_all_might_not_block()

    async def aclose(self) -> None:
        raise Closed("the socket is not open")


class Socket:
    def __init__(self, stream: trio.abc.Stream) -> None:
        self._line = _Line(stream)
        self._sending = trio.StrictFIFOLock()
        self._carrying = trio.CancelScope()
        self._leaving = trio.CancelScope(shield=True)
        self._ended: Closed | None = None

    async def receive(self) -> str | bytes:
        """The next message. Raises `Closed` once those that came before the end have been read."""
        try:
            return await self._peer.get_message()
        except ConnectionClosed as error:
            raise self._end(error) from None

    async def send(self, *messages: str | bytes) -> None:
        """Write them all at once, or raise `Closed`. Any task may call it."""
        async with self._sending:
            if self._ended:
                raise self._ended
            try:
                for left, message in zip(reversed(range(len(messages))), messages, strict=True):
                    self._line.gathering = left > 0
                    await self._peer.send_message(message)
            except (Closed, *_BROKEN) as error:
                raise self._end(error) from None
            finally:
                self._line.gathering = False

    async def _carry(
        self, url: httpx.URL, headers: Mapping[str, str], ping_every: float | None, task_status: Any
    ) -> None:
        """Run the library's reader. It starts with why the socket did not open, or with None."""
        try:
            with self._carrying:
                async with trio.open_nursery() as reader:
                    self._peer = await wrap_client_stream(
                        reader,
                        self._line,  # type: ignore[arg-type]
                        url.netloc.decode(),
                        url.raw_path.decode(),
                        extra_headers=[(name.encode(), value.encode()) for name, value in headers.items()],
                        message_queue_size=MAX_UNREAD,
                        max_message_size=MAX_MESSAGE_SIZE,
                    )
                    # Shielded, it outlives a cancelled caller, who says goodbye and then ends it.
                    await trio.lowlevel.checkpoint_if_cancelled()
                    self._carrying.shield = True
                    task_status.started()
                    await (self._watch(ping_every) if ping_every else trio.sleep_forever())
        except* (Closed, ConnectionRejected, *_BROKEN) as errors:
            error = errors.exceptions[0]
            if self._carrying.shield:
                self._end(error)
            elif isinstance(error, ConnectionRejected):
                answer = {name.decode(): value.decode("latin-1") for name, value in error.headers}
                task_status.started(Rejected(error.status_code, answer))
            else:
                task_status.started(Outage(f"cannot open the socket: {_broke(error)}"))

    async def _watch(self, interval: float) -> None:
        await trio.sleep(interval)
        while not self._line.silent:
            self._line.silent = self._line.reading
            with trio.move_on_after(interval):
                await self._peer.ping()
                await trio.sleep_forever()
        self._end(Closed("the socket stopped answering pings"))

    def _end(self, error: Exception) -> Closed:
        """Stop reading, and say why. The first reason stands, and a close code beats what follows it."""
        if not self._ended and (closed := self._peer.closed):
            too_big = f"a socket message was over {MAX_MESSAGE_SIZE >> 20} MiB"
            code = int(closed.code)
            error = Closed(too_big if code == 1009 else f"the socket closed ({code})", code)
        self._ended = self._ended or _broke(error)
        self._carrying.cancel()
        self._leaving.cancel()
        return self._ended

    async def _say_goodbye(self) -> None:
        """Some services never answer, so the wait is short."""
        if not self._ended:
            self._ended = Closed("the socket was closed here", 1000)
            with self._leaving, trio.move_on_after(CLOSE_DEADLINE), suppress(Closed, *_BROKEN):
                await self._peer.aclose()


def _broke(error: Exception) -> Closed:
    return error if isinstance(error, Closed) else Closed(f"the socket broke ({type(error).__name__})")


@asynccontextmanager
async def connect(
    url: str, env: Mapping[str, str], *, headers: Mapping[str, str] = {}, ping_every: float | None = 15.0
) -> AsyncIterator[Socket]:
    """Open a socket, through the proxy that `env` names. A peer silent for a whole ping is given up.

    Errors raised in the block come out as they are, with no exception group around them.
    """
    async with open_helpers() as helpers, AsyncExitStack() as ending:
        try:
            address = httpx.URL(url)
            with trio.fail_after(NETWORK_DEADLINE):
                stream = await _dial((proxy := Proxies(env).route(address)) or address)
                ending.push_async_callback(trio.aclose_forcefully, stream)
                if proxy:
                    await _tunnel(stream, proxy, address)
                    stream = _secured(stream, address)
                socket = Socket(stream)
                ending.callback(socket._carrying.cancel)
                if failure := await helpers.start(socket._carry, address, headers, ping_every):
                    raise failure
        except (*_BROKEN, httpx.InvalidURL) as error:
            raise Outage(f"cannot open the socket ({type(error).__name__})") from None
        ending.push_async_callback(socket._say_goodbye)
        yield socket


def _is_secure(url: httpx.URL) -> bool:
    return url.scheme in ("wss", "https")


def _port(url: httpx.URL) -> int:
    return url.port or (443 if _is_secure(url) else 80)


async def _dial(url: httpx.URL) -> trio.abc.Stream:
    return _secured(await trio.open_tcp_stream(url.host, _port(url)), url)


def _secured(stream: trio.abc.Stream, url: httpx.URL) -> trio.abc.Stream:
    if not _is_secure(url):
        return stream
    return trio.SSLStream(stream, tls_context(), server_hostname=url.host, https_compatible=True)


async def _tunnel(stream: trio.abc.Stream, proxy: httpx.URL, url: httpx.URL) -> None:
    target = url.netloc.decode() if url.port else f"{url.netloc.decode()}:{_port(url)}"
    headers = [("Host", target)]
    if proxy.username:
        login = base64.b64encode(f"{proxy.username}:{proxy.password}".encode()).decode()
        headers.append(("Proxy-Authorization", f"Basic {login}"))
    http = h11.Connection(h11.CLIENT)
    await stream.send_all(http.send(h11.Request(method="CONNECT", target=target, headers=headers)))
    while not isinstance(answer := http.next_event(), h11.Response):
        http.receive_data(bytes(await stream.receive_some()))
    if answer.status_code != 200:
        raise Outage(f"the proxy refused the socket (HTTP {answer.status_code})")
