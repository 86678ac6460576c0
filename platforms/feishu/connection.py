"""The long connection: receive, hand over, and acknowledge once stored."""

import base64
import json
import logging
import time
from collections.abc import Callable, Mapping
from typing import Any

import httpx
import trio

from ..kit import sockets
from ..kit.acks import Acks, acknowledging
from ..kit.nursery import open_helpers
from ..port import NeedsOperator, Outage
from . import frames, wire
from .api import BAD_CREDENTIALS, Api, ApiError
from .intake import Intake
from .settings import Settings

# Feishu may ask for pings more often than this.
MAX_PING_SECONDS = 60.0
MAX_SILENT_PINGS = 2

_BUSY = (1, 1000040343)
_TOO_MANY = 1000040350
_OK = b'{"code":200}'
# A click wants an answer of its own. An empty one leaves the card as it is, until we change it for all.
_CLICK_OK = b'{"code":200,"data":"%s"}' % base64.b64encode(b"{}")

# The frame, the answer to it, and when it was read.
_Ack = tuple[frames.Frame, bytes, float]

logger = logging.getLogger(__name__)


async def find_endpoint(api: Api, settings: Settings) -> tuple[str, Any]:
    """A socket's address, good for one connection, and the client's settings."""
    # Some tenants are reported to get group events only with this tag, and others only without.
    agent = "oapi-sdk-python/v1.6.8 source/hermes-troupe" + (" channel" if settings.channel_tag else "")
    login = {"AppID": settings.app_id, "AppSecret": settings.app_secret}
    try:
        answer = await api.call_without_token("/callback/ws/endpoint", login, {"user-agent": agent})
    except ApiError as error:
        if error.code == _TOO_MANY:
            raise _too_many_sockets() from None
        if error.code in _BUSY:
            raise Outage(f"no socket is offered just now ({error})") from None
        raise NeedsOperator(f"no socket is offered ({error}). {BAD_CREDENTIALS}") from None
    return str(answer.get("URL")), answer.get("ClientConfig")


class LongConnection:
    """One socket's life."""

    def __init__(self, api: Api, settings: Settings, intake: Intake, env: Mapping[str, str]) -> None:
        self._api = api
        self._settings = settings
        self._intake = intake
        self._env = env
        self._assembler = frames.Assembler()
        self._ping_seconds = MAX_PING_SECONDS
        self._silent_pings = 0

    async def run(self, on_open: Callable[[], None]) -> None:
        url, config = await find_endpoint(self._api, self._settings)
        ping = frames.ping(_service_of(url))
        self._configure(config)
        try:
            async with sockets.connect(url, self._env) as socket, open_helpers() as helpers:
                helpers.start_soon(self._keep_pinging, socket, ping)
                on_open()
                await self._read(socket)
        except sockets.Rejected as rejected:
            if rejected.headers.get("handshake-autherrcode") == str(_TOO_MANY):
                raise _too_many_sockets() from None
            if rejected.headers.get("handshake-status") == "403":
                raise NeedsOperator(
                    "Feishu forbids this app a socket. Only self-built apps get one"
                ) from None
            raise

    async def _read(self, socket: sockets.Socket) -> None:
        async def send(*batch: _Ack) -> None:
            now = time.monotonic()
            await socket.send(
                *(frames.ack(frame, answer, int(1000 * (now - at))) for frame, answer, at in batch)
            )

        acks: Acks[_Ack]
        async with acknowledging(send) as acks:
            while True:
                data = await socket.receive()
                self._silent_pings, now = 0, time.monotonic()
                try:
                    frame = frames.decode(data if isinstance(data, bytes) else data.encode())
                    payload = self._assembler.add(frame, now)
                except frames.BadFrame as error:
                    logger.warning("Skipped a Feishu frame: %s", error)
                    continue
                if frame.method == frames.CONTROL:
                    self._configure(_json(frame.payload))
                elif payload is not None:
                    envelope = _json(payload)
                    answer = _CLICK_OK if wire.is_click(envelope) else _OK
                    await acks.add(self._intake.take(envelope), (frame, answer, now))

    async def _keep_pinging(self, socket: sockets.Socket, ping: bytes) -> None:
        while self._silent_pings < MAX_SILENT_PINGS:
            self._silent_pings += 1
            await socket.send(ping)
            await trio.sleep(self._ping_seconds)
        raise Outage("Feishu stopped answering pings")

    def _configure(self, config: Any) -> None:
        match config:
            case {"PingInterval": int(seconds)} if seconds > 0:
                self._ping_seconds = min(seconds, MAX_PING_SECONDS)


def _service_of(url: str) -> int:
    try:
        return abs(int(httpx.URL(url).params["service_id"]))
    except (httpx.InvalidURL, KeyError, ValueError):
        raise Outage("Feishu gave a malformed address for the socket") from None


def _json(payload: bytes) -> Any:
    try:
        return json.loads(payload.decode())
    except (ValueError, RecursionError):
        return None


def _too_many_sockets() -> Outage:
    return Outage("the app has too many sockets open; stop its other clients", retry_after=60)
