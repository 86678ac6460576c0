"""Importing the rest of the plugin without stalling the gateway."""

import asyncio
import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

from ...platforms.catalogue import CATALOGUE

# Python 3.12 freezes a few hundred objects by itself.
_FROZEN_BY_PYTHON = 2_000
_importing = threading.Lock()


async def load(platform: str) -> None:
    """All that a connection needs, on a thread."""

    def import_all() -> None:
        with _importing, _uncollected():
            import_module(".joining", __package__)
            CATALOGUE[platform].load("connector")
            import_module("httpcore")  # httpx leaves it to the first request.

    await asyncio.to_thread(import_all)


@contextmanager
def _uncollected() -> Iterator[None]:
    """Modules make many objects and no garbage, yet would set off a collection of Hermes's whole heap.

    That stops every thread. So the new objects go straight to the oldest generation, and the collector is
    left as it was found.
    """
    if not gc.isenabled() or gc.get_freeze_count() > _FROZEN_BY_PYTHON:
        yield  # The host manages the collector itself.
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.unfreeze()
        gc.enable()
