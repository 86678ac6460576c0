"""Applying a changed config.yaml to a running tree."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import trio

from ...actors.store import ledger
from .config import BadConfig, Config, PlatformConfig, Stamp, read, stamp_of
from .tree import Tree

log = logging.getLogger(__name__)
POLL_SECONDS = 1
REFUSED = "config:refused"
_NEEDS_RESTART = "config:restart"
_MAX_KEYS_RECORDED = 20


class Reloader:
    """One for each profile. It outlasts a restart of the tree."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._stamp = config.stamp
        self._lock = trio.Lock()

    async def watch(self, tree: Tree) -> None:
        """A file is read once it has stood still for a moment, since an editor may write it in pieces."""
        if self._stamp is None:
            await trio.sleep_forever()
        seen: Stamp = self._stamp
        while True:
            await trio.sleep(POLL_SECONDS)
            before, seen = seen, stamp_of(self._config.home)
            if seen == before != self._stamp:
                try:
                    await self.reload(tree)
                except BadConfig as problem:
                    log.error("config.yaml was not applied: %s", problem)

    async def reload(self, tree: Tree) -> dict[str, list[str]]:
        """Returns the keys that `changed`, and those that need a `restart`. Raises `BadConfig`."""
        async with self._lock:
            self._stamp = stamp_of(self._config.home) or (0, 0, 0)
            try:
                new = await tree.store.offload(lambda: read(self._config.home))
                return await self.apply(tree, new)
            except BadConfig as problem:
                for link in tree.links.values():
                    link.warn(REFUSED, f"config.yaml was not applied, and the old settings go on: {problem}")
                raise

    async def apply(self, tree: Tree, new: Config) -> dict[str, list[str]]:
        """All of it, or none."""
        in_use, good = self._config.platforms, _all_good(new)
        if gone := sorted(in_use.keys() - good.keys()):
            raise BadConfig(f"platforms.{gone[0]} has lost its troupe block; to remove a platform, restart")
        changed, restart = [], [f"platforms.{name}" for name in good if name not in in_use]
        for name, old in list(in_use.items()):
            if isinstance(old, PlatformConfig):
                restart += _fixed_at_start(name, old, good[name])
                changed += [f"{name}.{key}" for key in await self._change(tree, name, old, good[name])]
            else:
                changed.append(name)
                in_use[name] = good[name]
                # A branch may also have been stopped for a reason that the config cannot mend.
                if (branch := tree.branches.get(name)) and branch.config is old:
                    await tree.add(name, good[name], branch.build)
        if new.env != self._config.env:
            variables = (name for name in new.env if new.env[name] != self._config.env.get(name))
            restart += [name for name in variables if name.startswith(("TROUPE_", *map(str.upper, in_use)))]
        for link in tree.links.values():
            link.warn(REFUSED, None)
            link.warn(_NEEDS_RESTART, f"These take a restart: {', '.join(restart)}" if restart else None)
        return {"changed": changed, "restart": restart}

    async def _change(self, tree: Tree, name: str, old: PlatformConfig, new: PlatformConfig) -> list[str]:
        policy = old.policy
        written = new.policy.written.model_copy(update={"base_url": policy.written.base_url})
        keys = list(_differences(policy.written.model_dump(), written.model_dump()))
        if keys or policy.broken:
            policy.adopt(written, {})
            named = " ".join(keys[:_MAX_KEYS_RECORDED]) + " …" * (len(keys) > _MAX_KEYS_RECORDED)
            await tree.store.insist(ledger.record_for_platform, name, "config", policy.digest, named)
        config = self._config.platforms[name] = replace(old, notes=new.notes)
        if name in tree.branches and tree.branches[name].config is old:
            await tree.change(name, config)
        return keys


def _all_good(config: Config) -> dict[str, PlatformConfig]:
    good, problems = {}, []
    for name, platform in config.platforms.items():
        if isinstance(platform, BadConfig):
            problems.append(str(platform))
        else:
            good[name] = platform
            problems += platform.policy.broken.values()
    if problems:
        raise BadConfig("; ".join(problems))
    return good


def _fixed_at_start(name: str, old: PlatformConfig, new: PlatformConfig) -> list[str]:
    """What a connector is built from."""
    before, after = ({"base_url": each.setup.base_url, **each.setup.options} for each in (old, new))
    return [f"{name}.{key}" for key in _differences(before, after)]


def _differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
    for key in {**old, **new}:
        if isinstance(old.get(key), Mapping) and isinstance(new.get(key), Mapping):
            yield from (f"{key}.{inner}" for inner in _differences(old[key], new[key]))
        elif old.get(key) != new.get(key):
            yield key
