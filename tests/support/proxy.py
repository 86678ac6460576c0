"""An HTTPS proxy on loopback, behind which one simulator is the host chat.test."""

import datetime
import ssl
from contextlib import suppress
from functools import partial

import trio
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


def write_certificate(path):
    """For chat.test alone, with its key."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=chat.test"), datetime.timedelta(days=1)
    signed = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("chat.test")]), critical=False)
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(signed.public_bytes(pem) + private)
    return path


class BehindProxy:
    """Mix in before a simulator. Every address that it gives out then works only through its proxy."""

    url, ws_url = "https://chat.test", "wss://chat.test"

    def __init__(self, folder):
        super().__init__()
        self._certificate = write_certificate(folder / "chat.pem")
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._tls.load_cert_chain(self._certificate)

    def __enter__(self):
        super().__enter__()
        [listener] = listeners = trio.run(partial(trio.open_tcp_listeners, 0, host="127.0.0.1"))
        self._proxy = f"http://127.0.0.1:{listener.socket.getsockname()[1]}"
        self.spawn(trio.serve_listeners, self._tunnel, listeners)
        return self

    @property
    def env(self):
        # Hermes would send its calls to the model through the proxy too.
        proxy = {"HTTPS_PROXY": self._proxy, "NO_PROXY": "127.0.0.1"}
        return super().env | proxy | {"SSL_CERT_FILE": str(self._certificate)}

    async def _tunnel(self, client):
        with suppress(trio.BrokenResourceError):
            if not (await client.receive_some()).startswith(b"CONNECT chat.test:443 "):
                await client.send_all(b"HTTP/1.1 403 Forbidden\r\n\r\n")
                return
            await client.send_all(b"HTTP/1.1 200 OK\r\n\r\n")
            secure = trio.SSLStream(client, self._tls, server_side=True, https_compatible=True)
            async with (
                await trio.open_tcp_stream("127.0.0.1", self.port) as service,
                trio.open_nursery() as both,
            ):
                both.start_soon(_copy, secure, service, both.cancel_scope)
                both.start_soon(_copy, service, secure, both.cancel_scope)


async def _copy(source, sink, tunnel):
    with suppress(trio.BrokenResourceError):
        async for data in source:
            await sink.send_all(data)
    tunnel.cancel()
