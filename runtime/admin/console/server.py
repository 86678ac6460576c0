"""The console's web server: static files, and a few operations passed on to the profile."""

import logging
import secrets
import signal
import socket
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import Any, Literal

import trio
from hypercorn.config import Config
from hypercorn.trio import serve as hypercorn_serve
from pydantic import ConfigDict, ValidationError, validate_call
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from ..control import call
from ..hermes_access import HermesAccess
from ..operations import accounts, chat_page, console, context, queues, tasks
from ..operations.site import Refusal
from .guard import API, MAX_BODY_BYTES, Guard

Action = Callable[..., Awaitable[Any]]
_FROZEN_SECONDS = 15
_STATIC = Path(__file__).with_name("static")


def endpoint(name: str, action: Action) -> Route:
    """A POST whose JSON holds the action's keyword arguments, which must fit their annotations."""
    checked = validate_call(config=ConfigDict(strict=True))(action)

    async def answer(request: Request) -> Response:
        try:
            arguments = await request.json()
        except ValueError:
            arguments = None
        if not isinstance(arguments, dict):
            return JSONResponse({"error": "the request must be a JSON object"}, 400)
        try:
            return JSONResponse({"result": await checked(**arguments)})
        except ValidationError as invalid:
            problems = (f"{'.'.join(map(str, error['loc']))}: {error['msg']}" for error in invalid.errors())
            return JSONResponse({"error": "; ".join(problems)}, 400)
        except Refusal as refusal:
            return JSONResponse({"error": str(refusal)}, 409)

    return Route(API + name, answer, methods=["POST"])


def routes(home: Path, hermes: HermesAccess) -> list[BaseRoute]:
    """All that the page can do."""

    async def overview() -> Any:
        with trio.move_on_after(_FROZEN_SECONDS):
            return await call(home, hermes, console.overview)
        raise Refusal("The gateway does not answer. What you see is out of date.")

    async def thumbnail(chat: str, handle: str) -> Any:
        return await call(home, hermes, chat_page.thumbnail, chat, handle)

    async def list_tasks() -> Any:
        return await call(home, hermes, tasks.listing, None)

    async def usage() -> Any:
        return await call(home, hermes, accounts.by_day)

    async def conversation(chat: str) -> Any:
        return await call(home, hermes, chat_page.conversation, chat)

    async def decide(chat: str, approval: str, approved: bool) -> Any:
        return await call(home, hermes, console.decide, chat, approval, approved)

    async def settle_post(post: str, how: Literal["sent", "retry", "drop"]) -> Any:
        return await call(home, hermes, queues.settle_post, post, how)

    async def settle_event(seq: int, retry: bool) -> Any:
        return await call(home, hermes, queues.settle_event, seq, retry)

    async def list_files(profile: str | None = None) -> Any:
        return await call(home, hermes, context.listing, profile)

    async def show_file(name: str, profile: str) -> Any:
        return await call(home, hermes, context.show, name, profile)

    async def save_file(name: str, text: str, opened_hash: str, profile: str) -> Any:
        return await call(home, hermes, context.save, name, text, opened_hash, profile)

    actions: list[Action] = [overview, conversation, decide, settle_post, settle_event]
    actions += [thumbnail, list_tasks, usage, list_files, show_file, save_file]
    return [
        *(endpoint(action.__name__, action) for action in actions),
        Mount("/", StaticFiles(directory=_STATIC, html=True)),
    ]


async def serve(
    served: Sequence[BaseRoute],
    port: int,
    on_ready: Callable[[str, str], None],
    max_body_bytes: int = MAX_BODY_BYTES,
) -> None:
    """Until SIGINT or SIGTERM. `on_ready` gets the address and the token. A taken port is an `OSError`."""
    listener = socket.create_server(("127.0.0.1", port))
    port, token = listener.getsockname()[1], secrets.token_urlsafe(32)
    config = Config()
    config.bind = [f"fd://{listener.detach()}"]
    config.errorlog = logging.getLogger(__name__)
    config.include_server_header = False
    config.graceful_timeout = 1
    app: Any = Guard(Starlette(routes=served), token, port, max_body_bytes)
    with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:

        async def signalled() -> None:
            await anext(signals)

        on_ready(f"http://127.0.0.1:{port}", token)
        await hypercorn_serve(app, config, shutdown_trigger=signalled)
