"""Sends from a Hermes process that is not the gateway, such as `hermes cron run` or `hermes send`."""

import asyncio
import logging
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import trio
from hermes_constants import get_hermes_home

from ...actors.model.agent import Agent
from ...actors.model.sessions import is_sealed
from ...actors.store.database import StoreInUse, StoreRefused
from ...platforms.port import NotStored
from ..admin import control
from ..admin.operations.deliveries import deliver
from ..admin.operations.site import Refusal, Site
from ..core.config import BadConfig, read
from ..core.tree import Tree

log = logging.getLogger(__name__)
# Jobs that fall due together each want the store, and one may keep it for the whole of its wait.
_LOCK_WAIT_SECONDS = 120
_LEFT_WAITING = "the post is not delivered, and stays in `troupe outbox` while no gateway is running"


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
            trio.run, _send, Path(get_hermes_home()), platform, chat, thread, text or caption or "", paths
        )
    except (Refusal, BadConfig, StoreRefused, NotStored) as problem:
        return {"error": str(problem)}
    if "note" in result:
        log.warning("%s: a post is %s", platform, result["note"])
    return {"success": True, "platform": platform, "chat_id": chat, **result}


async def _send(
    home: Path, platform: str, chat: str, thread: str | None, text: str, paths: list[str]
) -> dict[str, Any]:
    deadline = trio.current_time() + _LOCK_WAIT_SECONDS
    while True:
        with suppress(control.NotRunning):
            return await control.ask_gateway(home, deliver, platform, chat, thread, text, paths)
        try:
            store = control.open_store(config := read(home))
            break
        except StoreInUse:
            if trio.current_time() > deadline:
                raise
        await trio.sleep(0.5)
    with store:
        tree = Tree(store, cast(Agent, None))  # Sending needs no agent.
        async with tree.running(send_only=True):
            await tree.add(platform, config.platforms[platform], connect=False)
            try:
                result = await deliver(Site(store, config, tree), platform, chat, thread, text, paths)
                # Hermes's cron shows no note, and an error would invite a second copy.
                if "note" in result:
                    print(f"{platform}: {_LEFT_WAITING}", file=sys.stderr)
                return result
            except (Refusal, NotStored) as error:
                problem = error  # Raised outside the nurseries, which would wrap it.
    raise problem
