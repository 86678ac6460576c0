"""Importing the rest of the plugin off the gateway's loop."""

import asyncio
import threading
from contextlib import suppress
from importlib import import_module

from ...platforms.registry import MANIFESTS

_importing = threading.Lock()


async def load(platform: str) -> None:
    """Import all that a connection needs, on a thread."""

    def import_all() -> None:
        with _importing:
            import_module(".joining", __package__)
            import_module(".other_chats", __package__)
            import_module("httpcore")  # httpx leaves it to the first request.
            with suppress(Exception):  # It fails again when built, and is then shown as stopped.
                MANIFESTS[platform].load(MANIFESTS[platform].connector)

    await asyncio.to_thread(import_all)
