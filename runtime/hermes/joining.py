"""An adapter joins the host of its Hermes home, and starts its platform there."""

import asyncio
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...actors.store.database import StoreRefused
from ..config import BadConfig, Config, interpret
from . import seams
from .host import Host
from .live import LIVE
from .other_chats import OtherChats

if TYPE_CHECKING:
    from .adapter import TroupeAdapter

REFUSALS = (StoreRefused, BadConfig)


async def join(adapter: "TroupeAdapter", ctx: Any, home: Path, raw_config: Any) -> Host:
    """Raises one of `REFUSALS`."""
    key = str(home)
    if key not in LIVE.hosts:
        config = await asyncio.to_thread(_checked_config, home, raw_config)
        if key not in LIVE.hosts:  # Another adapter may have come meanwhile.
            LIVE.hosts[key] = Host(ctx, config, adapter.gateway_runner)
            seams.relist_tools()
    host = LIVE.hosts[key]
    try:
        await asyncio.shield(asyncio.wrap_future(host.bridge.started))
    except StoreRefused:
        LIVE.hosts.pop(key, None)
        raise
    adapter.other_chats = OtherChats(adapter, host, adapter.platform.value)
    host.adapters[adapter.platform.value] = adapter
    return host


def _checked_config(home: Path, raw_config: Any) -> Config:
    if broken := [name for name, exists in seams.check().items() if not exists]:
        raise BadConfig(f"upgrade hermes-troupe: this Hermes lacks its {', '.join(broken)}")
    return interpret(home, raw_config)


async def start_platform(host: Host, name: str, runner: Any) -> None:
    # A multiplexed profile gets an adapter even with no block of its own. It then connects nothing.
    config = host.bridge.config.platforms.get(name)
    if not config or name in host.tree.branches:
        return
    build = None
    if name == "chips":  # It alone shows agents' profiles, which only the host knows.
        context = await asyncio.to_thread(import_module, ".context", __package__)
        build = context.builder(host.tree.services, runner)
    await asyncio.wrap_future(host.bridge.submit(host.tree.add, name, config, build))
