"""An adapter joins the host of its Hermes home, and starts its platform there."""

import asyncio
import logging
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from ...platforms.registry import MANIFESTS
from ..core.bridge import NotStarted
from ..core.config import BadConfig, interpret
from ..core.tree import Build
from . import proof, seams
from .host import Host
from .live import LIVE
from .roles import Adapter

log = logging.getLogger(__name__)
REFUSALS = (NotStarted, BadConfig)
# Hermes gives a connect 30 s in all.
_PROOF_WAIT_SECONDS = 15
_PROVING = "this Hermes is new here, and is being tried first; the platform then starts by itself"


async def join(adapter: Adapter, name: str, ctx: Any, home: Path, raw_config: Any) -> Host:
    """Raises one of `REFUSALS`."""
    key = str(home)
    if key not in LIVE.hosts:
        config = await asyncio.to_thread(interpret, home, raw_config)
        if key not in LIVE.hosts:  # Another adapter may have come meanwhile.
            LIVE.hosts[key] = Host(ctx, config, adapter.gateway_runner, LIVE)
            LIVE.runners.add(adapter.gateway_runner)
            with suppress(ImportError):  # A missing seam stops each platform, with its name.
                seams.relist_tools()
    host = LIVE.hosts[key]
    try:
        await asyncio.shield(asyncio.wrap_future(host.bridge.started))
    except NotStarted:
        LIVE.hosts.pop(key, None)
        raise
    host.adapters[name] = adapter
    return host


async def start_platform(host: Host, name: str, runner: Any, build: Build | None) -> None:
    # A multiplexed profile gets an adapter even with no block of its own. It then connects nothing.
    if not host.bridge.config.platforms.get(name) or name in host.tree.branches:
        return
    verdict = asyncio.wrap_future(proof.verdict(host.bridge.config.home))
    await asyncio.wait([verdict], timeout=_PROOF_WAIT_SECONDS)
    if verdict.done():
        await _add(host, name, runner, build, verdict)
    else:
        await asyncio.wrap_future(host.bridge.submit(host.tree.add, name, BadConfig(_PROVING)))
        host.spawn(lambda: _add(host, name, runner, build, verdict))


async def _add(
    host: Host, name: str, runner: Any, build: Build | None, verdict: "asyncio.Future[str | None]"
) -> None:
    """An unfit Hermes stops the platform, not the adapter: Hermes exits when no adapter connects."""
    if unfit := await asyncio.shield(verdict):
        log.error("%s cannot start: %s", name, unfit)
    elif MANIFESTS[name].shows_profiles:
        context = await asyncio.to_thread(import_module, ".context", __package__)
        build = context.builder(name, runner)
    config = BadConfig(unfit) if unfit else host.bridge.config.platforms[name]
    await asyncio.wrap_future(host.bridge.submit(host.tree.add, name, config, build))
