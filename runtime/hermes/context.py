"""Profiles, context files and window readings, for a service that shows agents as such."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import trio
from gateway.config import Platform

from ...actors.model.settings import ChatSettings
from ...platforms.chips import host as chips
from ...platforms.port import Connector, Link, Setup
from ...platforms.registry import MANIFESTS
from ..admin.context import files, profiles, saving
from ..admin.context.profiles import Unusable
from ..core.link import PlatformLink
from ..core.tree import Build
from .installed import HERMES
from .profiles import obstacle

T = TypeVar("T")


def builder(name: str, runner: Any) -> Build:
    def build(setup: Setup, link: Link) -> Connector:
        assert isinstance(link, PlatformLink)
        host = ProfileHost(setup.hermes_home, link, runner)
        connector: Connector = MANIFESTS[name].build(setup, link, host)
        return connector

    return build


@dataclass(frozen=True)
class ProfileHost:
    home: Path
    link: PlatformLink
    runner: Any
    takes_effect: str = files.TAKES_EFFECT

    async def trouble(self) -> str | None:
        return await _blocking(lambda: self._trouble_of(None, self.home))

    async def others(self) -> Mapping[str, str | None]:
        return await _blocking(
            lambda: {p.name: self._trouble_of(p.name, p.home) for p in profiles.every(self.home)[1:]}
        )

    async def create(self, name: str, like: str | None, with_memory: bool) -> None:
        from ..admin.context import cloning

        if not self.runner.config.multiplex_profiles:
            raise chips.Declined("each agent is a profile, which needs gateway.multiplex_profiles: true")
        platforms = {*MANIFESTS, *(platform.value for platform in Platform)}
        await _blocking(lambda: cloning.clone(self._profile(like, ""), name, with_memory, platforms))

    async def documents(self, profile: str | None, chat: str) -> list[chips.Document]:
        def read() -> list[chips.Document]:
            found = []
            with suppress(Unusable):
                for file in self._files(profile, chat):
                    with suppress(Unusable):
                        found.append(_document(file))
            return found

        return await _blocking(read)

    async def save(self, profile: str | None, chat: str, name: str, text: str, opened_hash: str) -> None:
        def write() -> None:
            saving.save(files.named(self._files(profile, chat), name), text, opened_hash)

        await _blocking(write)

    async def window(self, chat: str) -> chips.Window | None:
        gauge = await self.link.gauge(chat)
        if gauge is None or gauge.window is None:
            return None
        last = gauge.last_compaction
        return chips.Window(
            gauge.model,
            gauge.at,
            gauge.used,
            gauge.window,
            gauge.compacts_at,
            chips.Compaction(last.at, last.before, last.after) if last else None,
            chips.LongTurn(gauge.peak_at, gauge.peak, gauge.peak_compactions) if gauge.peak else None,
        )

    def is_admin(self, chat: str, person_id: str) -> bool:
        return person_id in self._settings(chat).admins

    def _trouble_of(self, profile: str | None, home: Path) -> str | None:
        try:
            raw, _ = profiles.settings(home)
        except Unusable:
            return "Hermes's config.yaml or .env cannot be read; run `troupe doctor`"
        command = f"hermes -p {profile} model" if profile else "hermes model"
        unset = None if raw.get("model") else f"Hermes has no model yet: run `{command}`"
        return obstacle(self.runner, profile, self.home) or unset

    def _settings(self, chat: str) -> ChatSettings:
        return self.link.policy.of(chat)

    def _profile(self, name: str | None, chat: str) -> profiles.Profile:
        return profiles.find(self.home, name or self._settings(chat).profile)

    def _files(self, profile: str | None, chat: str) -> list[files.ContextFile]:
        return files.of(self._profile(profile, chat), HERMES, with_memory=self._settings(chat).profile_memory)


def _document(file: files.ContextFile) -> chips.Document:
    contents = files.read(file)
    about = f"At most {file.limit:,} characters."
    return chips.Document(
        file.name, file.title, file.role, contents.text, contents.hash, about, str(file.path)
    )


async def _blocking(work: Callable[[], T]) -> T:
    try:
        return await trio.to_thread.run_sync(work)
    except saving.Changed as problem:
        raise chips.Outdated(str(problem)) from None
    except Unusable as problem:
        raise chips.Declined(str(problem)) from None
