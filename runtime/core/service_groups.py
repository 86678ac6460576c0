"""Keeping up with the groups that the config names and the service defines."""

import trio

from ...actors.model import groups
from ...actors.store import state
from ...platforms.port import KnowsGroups, Unavailable
from .link import PlatformLink

REFRESH_SECONDS = 300
_LOOKUP_SECONDS = 5


async def refresh(link: PlatformLink) -> bool:
    """True if anyone's membership has changed. While the service cannot say, what it last said holds."""
    policy, connector, key = link.policy, link.connector, f"groups:{link.name}"
    wanted = groups.named_in(policy.written) - policy.written.groups.keys()
    known: dict[str, list[str]] = {}
    why = "no such group is under `groups`"
    if wanted and isinstance(connector, KnowsGroups):
        known = saved = (await link.store.run(state.load, state.OURS, key, if_damaged="")).get(key) or {}
        why = "the service's groups could not be read in time"
        with trio.move_on_after(_LOOKUP_SECONDS):
            try:
                known = {
                    name: list(ids) for name, ids in (await connector.groups()).items() if name in wanted
                }
                why = ""
            except Unavailable as failure:
                why = f"the service's groups cannot be read: {failure}"
        if known != saved:
            await link.store.insist(state.save, state.OURS, {key: known})
    if unknown := ", ".join(f"@{name}" for name in sorted(wanted - known.keys())):
        link.warn(
            "groups", f"{unknown} stands for nobody: {why or 'neither the config nor the service has it'}"
        )
    else:
        link.warn("groups", f"Groups may be out of date, since {why}" if wanted and why else None)
    members = {name: tuple(sorted(ids)) for name, ids in known.items()}
    has_changed, policy.service_groups = members != policy.service_groups, members
    if has_changed:
        policy.adopt(policy.written, policy.broken)
    return has_changed
