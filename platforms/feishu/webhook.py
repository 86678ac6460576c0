"""Webhook mode: Feishu posts each event, and gets its 200 once the event is stored."""

import logging
import socket
from collections.abc import Callable
from contextlib import aclosing
from functools import partial

import trio
from hypercorn.config import Config
from hypercorn.trio import serve
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from ..kit.nursery import open_helpers
from ..port import NETWORK_DEADLINE, Link, NotStored, Outage
from .envelopes import Untrusted, open_request
from .intake import Intake
from .settings import WebhookSettings

MAX_BODY_BYTES = 1024 * 1024


class Webhook:
    def __init__(self, settings: WebhookSettings, intake: Intake, link: Link) -> None:
        self._settings = settings
        self._intake = intake
        self._link = link
        self._store_failed = trio.Event()

    async def run(self, on_open: Callable[[], None]) -> None:
        app = Starlette(routes=[Route(self._settings.path, self._receive, methods=["POST"])])
        config = Config()
        config.errorlog = logging.getLogger(__name__)
        config.graceful_timeout = 0
        config.include_server_header = False
        config.bind = [f"fd://{self._listen().detach()}"]
        async with open_helpers() as helpers:
            await helpers.start(partial(serve, app, config))  # type: ignore[arg-type]
            on_open()
            await self._store_failed.wait()
        # Starting again reads the history, so that no cursor moves past the loss.
        raise Outage("cannot store events")

    def _listen(self) -> socket.socket:
        host, port = self._settings.host, self._settings.port
        try:
            return socket.create_server(
                (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
            )
        except OSError as error:
            raise Outage(
                f"cannot listen on {host}:{port} ({error.strerror}); see FEISHU_WEBHOOK_PORT"
            ) from None

    async def _receive(self, request: Request) -> Response:
        try:
            if (body := await _body(request)) is None:
                return Response(status_code=413)
            envelope = open_request(body, request.headers, self._settings, self._link.now())
        except (ClientDisconnect, trio.TooSlowError):
            return Response(status_code=408)
        except Untrusted as doubt:
            self._link.warn("feishu_webhook", f"The latest webhook request was refused: {doubt}")
            return Response(status_code=401)
        self._link.warn("feishu_webhook", None)
        if envelope.get("type") == "url_verification":
            return JSONResponse({"challenge": envelope.get("challenge")})
        try:
            if receipt := self._intake.take(envelope):
                await receipt.wait()
        except NotStored:
            self._store_failed.set()
            return Response(status_code=503)
        return JSONResponse({})


async def _body(request: Request) -> bytes | None:
    body = bytearray()
    with trio.fail_after(NETWORK_DEADLINE):
        async with aclosing(request.stream()) as chunks:
            async for chunk in chunks:
                body += chunk
                if len(body) > MAX_BODY_BYTES:
                    return None
    return bytes(body)
