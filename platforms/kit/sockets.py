"""A WebSocket client that reads and writes in batches, and whose every failure is an `Outage`.

It drives wsproto itself. Each trip through Trio's scheduler gives up the GIL, which a busy Hermes thread
keeps for 5 ms, so all the frames of one read are handed over, and their acks written, in one trip.
"""

import base64
from collections import deque
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress

import h11
import httpx
import trio
from wsproto import ConnectionType, WSConnection, events
from wsproto.connection import ConnectionState
from wsproto.utilities import ProtocolError

from ..port import NETWORK_DEADLINE, Outage
from .http import CHUNK_BYTES, Proxies, tls_context
from .nursery import open_helpers

MAX_MESSAGE_SIZE = 8 * 1024 * 1024
# Pings are answered while fewer messages than this wait unread. Beyond it, TCP holds the sender back.
MAX_UNREAD = 256
CLOSE_DEADLINE = 1.0

_BROKEN = (OSError, trio.BrokenResourceError, trio.ClosedResourceError, ProtocolError, h11.ProtocolError)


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


class Socket:
    def __init__(self, stream: trio.abc.Stream) -> None:
        self._stream = stream
        self._wire = WSConnection(ConnectionType.CLIENT)
        self._writing = trio.StrictFIFOLock()
        self._unread: deque[str | bytes] = deque()
        self._partial = bytearray()
        self._changed = trio.lowlevel.ParkingLot()
        self._heard = True
        self._ended: Closed | None = None

    async def receive(self) -> str | bytes:
        """The next message. Raises `Closed` once those that came before the end have been read."""
        while not self._unread:
            if self._ended:
                raise self._ended
            await self._changed.park()
        if len(self._unread) == MAX_UNREAD:
            self._changed.unpark_all()
        return self._unread.popleft()

    async def send(self, *messages: str | bytes) -> None:
        """Write them all at once, or raise `Closed`. Any task may call it."""
        await self._write(
            *(events.TextMessage(m) if isinstance(m, str) else events.BytesMessage(m) for m in messages)
        )

    async def _write(self, *outgoing: events.Event) -> None:
        async with self._writing:
            if self._ended:
                raise self._ended
            try:
                with trio.fail_after(NETWORK_DEADLINE):
                    await self._stream.send_all(b"".join(map(self._wire.send, outgoing)))
            except (*_BROKEN, trio.TooSlowError) as error:
                raise self._end(Closed(f"the socket broke ({type(error).__name__})")) from None

    async def _shake_hands(self, url: httpx.URL, headers: Mapping[str, str]) -> None:
        extra = [(name.encode(), value.encode()) for name, value in headers.items()]
        await self._write(events.Request(url.netloc.decode(), url.raw_path.decode(), extra_headers=extra))
        while data := await self._stream.receive_some(CHUNK_BYTES):
            self._wire.receive_data(bytes(data))
            match next(self._wire.events(), None):
                case events.AcceptConnection():
                    return
                case events.RejectConnection(status, answer):
                    raise Rejected(status, {name.decode(): value.decode("latin-1") for name, value in answer})
        raise Closed("the socket closed during its handshake")

    async def _read(self) -> None:
        try:
            while True:
                for event in self._wire.events():
                    await self._handle(event)
                while len(self._unread) >= MAX_UNREAD:
                    await self._changed.park()
                self._wire.receive_data(bytes(await self._stream.receive_some(CHUNK_BYTES)) or None)
                self._heard = True
        except Closed as closed:
            self._end(closed)
        except _BROKEN as error:
            self._end(Closed(f"the socket broke ({type(error).__name__})"))

    async def _handle(self, event: events.Event) -> None:
        match event:
            case events.Message(data=data, message_finished=finished):
                self._partial += data.encode() if isinstance(data, str) else data
                if len(self._partial) > MAX_MESSAGE_SIZE:
                    raise Closed(f"a socket message was over {MAX_MESSAGE_SIZE >> 20} MiB", 1009)
                if finished:
                    self._unread.append(
                        self._partial.decode() if isinstance(data, str) else bytes(self._partial)
                    )
                    self._partial.clear()
                    self._changed.unpark_all()
            case events.Ping() if self._wire.state is ConnectionState.OPEN:
                await self._write(event.response())
            case events.CloseConnection(code=code):
                raise Closed(f"the socket closed ({int(code)})", int(code))

    async def _watch(self, interval: float) -> None:
        with suppress(Closed):
            while True:
                await trio.sleep(interval)
                if not self._heard and len(self._unread) < MAX_UNREAD:
                    raise self._end(Closed("the socket stopped answering pings"))
                self._heard = False
                await self._write(events.Ping())

    def _end(self, closed: Closed) -> Closed:
        self._ended = self._ended or closed
        self._changed.unpark_all()
        return self._ended

    async def _say_goodbye(self) -> None:
        """Nothing waits for the answer: some services never close their side."""
        self._end(Closed("the socket was closed here", 1000))
        with trio.move_on_after(CLOSE_DEADLINE, shield=True), suppress(*_BROKEN):
            async with self._writing:
                await self._stream.send_all(self._wire.send(events.CloseConnection(1000)))


@asynccontextmanager
async def connect(
    url: str, env: Mapping[str, str], *, headers: Mapping[str, str] = {}, ping_every: float | None = 15.0
) -> AsyncIterator[Socket]:
    """Open a socket, through the proxy that `env` names. A peer silent for a whole ping is given up.

    Errors raised in the block come out as they are, with no exception group around them.
    """
    stream = None
    try:
        try:
            address = httpx.URL(url)
            with trio.fail_after(NETWORK_DEADLINE):
                stream = await _dial((proxy := Proxies(env).route(address)) or address)
                if proxy:
                    await _tunnel(stream, proxy, address)
                    stream = _secured(stream, address)
                socket = Socket(stream)
                await socket._shake_hands(address, headers)
        except (*_BROKEN, trio.TooSlowError, httpx.InvalidURL) as error:
            raise Outage(f"cannot open the socket ({type(error).__name__})") from None
        async with open_helpers() as helpers:
            helpers.start_soon(socket._read)
            if ping_every:
                helpers.start_soon(socket._watch, ping_every)
            try:
                yield socket
            finally:
                await socket._say_goodbye()
    finally:
        if stream:
            await trio.aclose_forcefully(stream)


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
