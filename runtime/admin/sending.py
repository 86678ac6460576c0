"""Sending from outside the gateway: through it if it runs, else on a tree that only sends."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import trio

from ...actors.model.agent import Agent
from ...actors.store.database import StoreInUse, StoreRefused
from ...platforms.port import NotStored
from ..core.config import BadConfig, read
from ..core.root import open_store
from ..core.tree import Tree
from . import control
from .operations.deliveries import deliver
from .operations.site import Refusal, Site

FAILURES = (Refusal, BadConfig, StoreRefused, NotStored)
# Jobs that fall due together each want the store, and one may keep it for the whole of its wait.
_LOCK_WAIT_SECONDS = 120
_LEFT_WAITING = "the post is not delivered, and stays in `troupe outbox` while no gateway is running"


async def send(
    home: Path, platform: str, chat: str, thread: str | None, text: str, paths: list[str]
) -> dict[str, Any]:
    """Raises one of `FAILURES`."""
    deadline = trio.current_time() + _LOCK_WAIT_SECONDS
    while True:
        with suppress(control.NotRunning):
            return await control.ask_gateway(home, deliver, platform, chat, thread, text, paths)
        try:
            store = open_store(config := read(home))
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
