"""HTTPS and secure sockets, through a proxy that plays the service too."""

import ssl
from contextlib import asynccontextmanager, suppress
from functools import partial

import pytest
import trio
from hermes_troupe.platforms.kit import http, sockets
from hermes_troupe.platforms.port import NotSent, Outage, Unknown
from support.proxy import write_certificate
from wsproto import ConnectionType, WSConnection, events


@pytest.fixture
def certificate(tmp_path, monkeypatch):
    path = write_certificate(tmp_path / "chat.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(path))
    http.tls_context.cache_clear()
    yield path
    http.tls_context.cache_clear()


@asynccontextmanager
async def proxied(certificate, answer):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)

    async def tunnel(stream):
        assert b".test:443 " in await stream.receive_some()
        await stream.send_all(b"HTTP/1.1 200 OK\r\n\r\n")
        with suppress(trio.BrokenResourceError):
            secure = trio.SSLStream(stream, context, server_side=True, https_compatible=True)
            await secure.send_all(answer(await secure.receive_some()))

    async with trio.open_nursery() as nursery:
        [listener] = await nursery.start(partial(trio.serve_tcp, tunnel, 0, host="127.0.0.1"))
        yield {"HTTPS_PROXY": f"http://127.0.0.1:{listener.socket.getsockname()[1]}"}
        nursery.cancel_scope.cancel()


def greet(handshake):
    wire = WSConnection(ConnectionType.SERVER)
    wire.receive_data(handshake)
    return wire.send(events.AcceptConnection()) + wire.send(events.TextMessage("hello"))


async def test_a_secure_socket_checks_the_services_name(certificate):
    async with proxied(certificate, greet) as env:
        async with sockets.connect("wss://chat.test/link", env) as socket:
            assert await socket.receive() == "hello"
        with pytest.raises(Outage):
            async with sockets.connect("wss://other.test/link", env):
                pass


@pytest.mark.parametrize(
    ("host", "answer", "outcome"),
    [
        ("chat.test", b"HTTP/1.1 429 Slow\r\nretry-after: 7\r\n\r\n", NotSent("rate limited", 7)),
        ("chat.test", b"HTTP/1.1 502 Bad\r\n\r\n", Unknown("HTTP 502")),
        ("chat.test", b"", Unknown("no answer (RemoteProtocolError)")),
        ("other.test", b"", NotSent("cannot connect (ConnectError)")),
    ],
)
async def test_an_attempt_says_whether_it_may_have_arrived(certificate, host, answer, outcome):
    async with proxied(certificate, lambda request: answer) as env, http.open_client(env) as client:
        assert await http.attempt(client, client.build_request("POST", f"https://{host}/send")) == outcome
