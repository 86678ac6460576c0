"""In a channel shared with another organisation, an event gives each file's id and nothing else."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import trio

from .api import FAILURES, Api
from .text import Json
from .wire import MALFORMED

# Slack wants its ack within 3 s. A file that stays a stub is still fetched, but has no name or type.
DEADLINE = 2.0


async def complete(payload: Json, api: Api) -> None:
    """Fill them in, in place. Without its type, a screenshot would not reach the model as an image."""

    async def describe(stub: dict[str, Any]) -> None:
        with suppress(*FAILURES, *MALFORMED):
            stub.update((await api.call("files.info", file=stub["id"]))["file"])

    if stubs := list(_stubs(payload.get("event"))):
        with trio.move_on_after(DEADLINE):
            async with trio.open_nursery() as nursery:
                for stub in stubs:
                    nursery.start_soon(describe, stub)


def _stubs(message: object) -> Iterator[dict[str, Any]]:
    match message:
        case {"files": list(files)}:
            yield from (file for file in files if file.get("file_access") == "check_file_info")
        case {"message": changed, **rest}:
            yield from _stubs(changed)
            yield from _stubs(rest.get("previous_message"))
