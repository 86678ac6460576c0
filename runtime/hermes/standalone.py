"""Sends from a Hermes process that is not the gateway, such as `hermes cron run` or `hermes send`."""

import asyncio
import logging
from pathlib import Path
from typing import Any

import trio
from hermes_constants import get_hermes_home

from ...actors.model.sessions import is_sealed
from ..admin import sending

log = logging.getLogger(__name__)


async def send(
    platform: str,
    chat: str,
    text: str,
    thread_id: str | None = None,
    media_files: Any = None,
    caption: str | None = None,
    **_: Any,
) -> dict[str, Any]:
    thread = None if is_sealed(thread_id) else thread_id
    paths = [str(path) for path, _ in media_files or ()]
    try:
        result = await asyncio.to_thread(
            trio.run,
            sending.send,
            Path(get_hermes_home()),
            platform,
            chat,
            thread,
            text or caption or "",
            paths,
        )
    except sending.FAILURES as problem:
        return {"error": str(problem)}
    if "note" in result:
        log.warning("%s: a post is %s", platform, result["note"])
    return {"success": True, "platform": platform, "chat_id": chat, **result}
