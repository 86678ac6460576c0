"""Changing a running gateway's settings."""

from ...core.config import BadConfig
from .site import Refusal, Site, inquiry


@inquiry
async def reload(site: Site) -> dict[str, list[str]]:
    if not (site.tree and site.reloader):
        raise Refusal("no gateway is running. The next start reads the config; `troupe doctor` checks it now")
    try:
        return await site.reloader.reload(site.tree)
    except BadConfig as problem:
        raise Refusal(f"nothing was changed: {problem}") from None
