import base64
from contextlib import asynccontextmanager
from functools import partial

import httpx
import pytest
import trio
from hermes_troupe.platforms.kit import http, sockets
from hermes_troupe.platforms.port import NeedsOperator, Outage
from wsproto import ConnectionType, WSConnection, events


@asynccontextmanager
async def listening(handler):
    async with trio.open_nursery() as nursery:
        [listener] = await nursery.start(partial(trio.serve_tcp, handler, 0, host="127.0.0.1"))
        yield listener.socket.getsockname()[1]
        nursery.cancel_scope.cancel()


class RawPeer:
    """A server that does only what the test tells it to."""

    def __init__(self, stream):
        self.stream = stream
        self.wire = WSConnection(ConnectionType.SERVER)

    async def next(self):
        while (event := next(self.wire.events(), None)) is None:
            self.wire.receive_data(await self.stream.receive_some() or None)
        return event

    async def send(self, *outgoing):
        await self.stream.send_all(b"".join(map(self.wire.send, outgoing)))

    async def accept(self, *outgoing):
        await self.next()
        await self.send(events.AcceptConnection(), *outgoing)
        return self


async def test_a_ping_that_crosses_our_close_frame_cancels_nobody():
    crossed = trio.Event()

    async def answer_close_with_ping(stream):
        peer = await RawPeer(stream).accept()
        assert isinstance(await peer.next(), events.CloseConnection)
        await stream.send_all(b"\x89\x00")
        crossed.set()

    survivors = []

    async def sibling():
        await crossed.wait()
        await trio.testing.wait_all_tasks_blocked()
        survivors.append("sibling")

    async with listening(answer_close_with_ping) as port, trio.open_nursery() as supervisor:
        supervisor.start_soon(sibling)
        async with sockets.connect(f"ws://127.0.0.1:{port}", {}):
            pass
        survivors.append("owner")
    assert sorted(survivors) == ["owner", "sibling"]


async def test_pings_are_answered_while_messages_wait_unread():
    ponged = trio.Event()

    async def server(stream):
        peer = await RawPeer(stream).accept(*(events.TextMessage(str(n)) for n in range(100)))
        await peer.send(events.Ping())
        assert isinstance(await peer.next(), events.Pong)
        ponged.set()

    async with listening(server) as port, sockets.connect(f"ws://127.0.0.1:{port}", {}) as socket:
        await ponged.wait()
        assert [await socket.receive() for _ in range(100)] == [str(n) for n in range(100)]


async def test_messages_before_a_close_are_read_whole_and_then_its_code():
    async def server(stream):
        flood = [events.BytesMessage(bytes(500))] * 1000
        halves = events.TextMessage("早", message_finished=False), events.TextMessage("安")
        await RawPeer(stream).accept(*flood, *halves, events.CloseConnection(4001))

    async with listening(server) as port, sockets.connect(f"ws://127.0.0.1:{port}", {}) as socket:
        assert [await socket.receive() for _ in range(1001)] == [bytes(500)] * 1000 + ["早安"]
        with pytest.raises(sockets.Closed) as closed:
            await socket.receive()
    assert closed.value.code == 4001


async def test_a_cancelled_owner_says_goodbye_after_its_batch():
    heard, done = [], trio.Event()

    async def server(stream):
        peer = await RawPeer(stream).accept()
        heard.append(len(data := await stream.receive_some()) >= 3 * 7)  # One write, of three frames.
        peer.wire.receive_data(data)
        heard.extend([await peer.next() for _ in range(4)])
        done.set()

    async with listening(server) as port:
        with trio.CancelScope() as owner:
            async with sockets.connect(f"ws://127.0.0.1:{port}", {}) as socket:
                await socket.send("a", "b", b"c")
                owner.cancel()
                await socket.receive()
        await done.wait()
    assert owner.cancelled_caught
    assert (heard[0], [event.data for event in heard[1:4]], heard[4].code) == (True, ["a", "b", b"c"], 1000)


async def test_a_full_queue_is_not_taken_for_a_silent_peer():
    async def server(stream):
        await RawPeer(stream).accept(*[events.TextMessage("x")] * (sockets.MAX_UNREAD + 9))
        await trio.sleep_forever()

    async with listening(server) as port:
        with pytest.raises(sockets.Closed, match="stopped answering pings"):  # noqa: PT012
            async with sockets.connect(f"ws://127.0.0.1:{port}", {}, ping_every=0.1) as socket:
                await trio.sleep(0.4)
                read = [await socket.receive() for _ in range(sockets.MAX_UNREAD + 9)]
                await socket.receive()
    assert len(read) == sockets.MAX_UNREAD + 9


@pytest.mark.parametrize(
    ("frames", "reason"), [([], "stopped answering pings"), ([events.BytesMessage(bytes(2000))], "was over")]
)
async def test_a_silent_or_overflowing_peer_is_given_up(frames, reason, monkeypatch):
    monkeypatch.setattr(sockets, "MAX_MESSAGE_SIZE", 1000)

    async def server(stream):
        await RawPeer(stream).accept(*frames)
        await trio.sleep_forever()

    async with listening(server) as port:
        with pytest.raises(sockets.Closed, match=reason):
            async with sockets.connect(f"ws://127.0.0.1:{port}", {}, ping_every=0.05) as socket:
                await socket.receive()


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (b"HTTP/1.1 403 No\r\ncontent-length: 0\r\n\r\n", "HTTP 403"),
        (b"junk\r\n\r\n", "open"),
        (b"", "closed"),
    ],
)
async def test_a_failed_handshake_is_an_outage(answer, reason):
    async def server(stream):
        await stream.receive_some()
        await stream.send_all(answer)

    async with listening(server) as port:
        with pytest.raises(Outage, match=reason):
            async with sockets.connect(f"ws://127.0.0.1:{port}", {}):
                pass


async def test_a_socket_goes_through_the_proxy_with_its_login():
    asked = []

    async def proxy(stream):
        asked.append(await stream.receive_some())
        await stream.send_all(b"HTTP/1.1 200 OK\r\n\r\n")
        await RawPeer(stream).accept(events.TextMessage("hello"))

    async with listening(proxy) as port:
        env = {"HTTP_PROXY": f"http://ada:p%40ss@127.0.0.1:{port}"}
        async with sockets.connect("ws://chat.test/link", env) as socket:
            assert await socket.receive() == "hello"
    assert asked[0].startswith(b"CONNECT chat.test:80 ")
    assert base64.b64encode(b"ada:p@ss") in asked[0]


@pytest.mark.parametrize(
    ("url", "proxy"),
    [
        ("wss://wss.chat.test/link", "http://secure.test:3128"),
        ("https://chat.test/api", "http://secure.test:3128"),
        ("http://chat.test/api", "http://plain.test"),
        ("https://files.inside.test/a", None),
        ("ws://127.0.0.1:8000", None),
        ("http://127.0.1.1:3737", None),
    ],
)
def test_the_proxy_follows_the_usual_variables(url, proxy):
    env = {
        "HTTPS_PROXY": "secure.test:3128",
        "http_proxy": "http://plain.test",
        "NO_PROXY": "a, .inside.test",
    }
    assert http.Proxies(env).route(httpx.URL(url)) == proxy


def test_a_socks_proxy_is_refused_by_name():
    with pytest.raises(NeedsOperator, match="HTTPS_PROXY"):
        http.open_client({"HTTPS_PROXY": "socks5://127.0.0.1:1080"})
