"""A connector outside the gateway, to try credentials and look up names. It stores nothing.

Only `overhear` runs one. On aTalk and Chips, running would spend a one-time token and lose what it gave.
"""

import time
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import trio

from ....actors.model import groups
from ....actors.model.settings import PlatformSettings
from ....actors.store.folders import Folders
from ....platforms.kit.nursery import open_helpers
from ....platforms.port import (
    Checks,
    Connector,
    Event,
    Finding,
    HasDirectory,
    KnowsGroups,
    Lists,
    Message,
    Names,
    NeedsOperator,
    Origin,
    Outage,
    Person,
    Setup,
    Target,
    Unavailable,
)
from ....platforms.registry import MANIFESTS
from ...admin import control
from ...admin.operations import queues
from ...admin.operations.site import Refusal
from ...hermes.installed import HERMES

CHECK_SECONDS = 90


class _Nothing:
    async def wait(self) -> None:
        await trio.lowlevel.checkpoint()


class _Link:
    def __init__(self, platform: str, home: Path, chats: Sequence[str] = (), checking: bool = False) -> None:
        self._platform = platform
        self._sees_state = checking or MANIFESTS[platform].owns_membership
        self._home = home
        self.mention: Message | None = None
        self.mentioned = trio.Event()
        self._chats = chats

    def submit(self, events: Sequence[Event], state: Mapping[str, Any] | None = None) -> _Nothing:
        for event in events:
            if isinstance(event, Message) and event.mentions_us and not event.direct:
                self.mention = self.mention or event
                self.mentioned.set()
        return _Nothing()

    async def load(self, prefix: str) -> dict[str, Any]:
        """Chips's token is kept here, and Matrix's keys. Doctor reports a bad store by itself."""
        if self._sees_state and Folders(self._home).database.exists():
            with suppress(Refusal):
                return await control.call(self._home, HERMES, queues.saved, self._platform, prefix)
        return {}

    async def save(self, state: Mapping[str, Any], keep_for: float | None = None) -> None:
        pass

    async def enabled_chats(self) -> Collection[str]:
        return self._chats

    async def threads(self, chat: str) -> Sequence[str]:
        return ()

    async def speaks_in(self, chat: str) -> bool:
        return False

    def now(self) -> float:
        return time.time()

    def set_clock(self, earliest: float, latest: float) -> None:
        pass

    def up(self) -> None:
        pass

    def warn(self, code: str, text: str | None) -> None:
        pass

    async def tell_admins(self, text: str) -> None:
        pass

    async def tell_visitor(
        self, origin: Origin, target: Target, what: str, refusal: str | None, state: Mapping[str, Any]
    ) -> None:
        pass

    async def unforgotten(self, messages: Sequence[Message]) -> Sequence[Message]:
        return messages


@asynccontextmanager
async def _connector(platform: str, setup: Setup, link: _Link) -> AsyncIterator[Connector]:
    async with aclosing(MANIFESTS[platform].build(setup, link)) as connector:
        yield connector


async def check(
    platform: str, setup: Setup, chats: Sequence[str] = (), written: PlatformSettings | None = None
) -> list[Finding]:
    """With the settings as `written`, also looks up the people and groups that they name."""
    label = MANIFESTS[platform].label
    try:
        with trio.fail_after(CHECK_SECONDS):
            link = _Link(platform, setup.hermes_home, chats, checking=True)
            async with _connector(platform, setup, link) as connector:
                findings = await connector.check() if isinstance(connector, Checks) else []
                if written and all(finding.level != "error" for finding in findings):
                    findings += await _unknown_groups(connector, written)
                    findings += await _unknown_people(connector, sorted(groups.people_in(written)), chats)
                return findings
    except NeedsOperator as problem:
        return [Finding("error", str(problem), f"Correct that, or run `troupe setup {platform}`.")]
    except (Outage, trio.TooSlowError) as outage:
        why = str(outage) or f"no answer in {CHECK_SECONDS} s"
        return [
            Finding(
                "error", f"{label} cannot be reached: {why}", "Check the network, any proxy, and base_url."
            )
        ]


async def _unknown_groups(connector: Connector, written: PlatformSettings) -> list[Finding]:
    wanted, known = groups.named_in(written) - written.groups.keys(), list(written.groups)
    if wanted and isinstance(connector, KnowsGroups):
        try:
            known += await connector.groups()
        except Unavailable as why:
            fix = "Give the app that right, or list the members under `groups`."
            return [Finding("error", f"The service's groups cannot be read: {why}", fix)]
    return [
        Finding(
            "error",
            f"There is no group @{name}, so it stands for nobody",
            "".join(f"Did you mean @{close}?" for close in get_close_matches(name, known, 1))
            or "List its members under `groups`.",
        )
        for name in sorted(wanted.difference(known))
    ]


async def _unknown_people(connector: Connector, people: Sequence[str], chats: Sequence[str]) -> list[Finding]:
    if not (isinstance(connector, Names) and isinstance(connector, Lists)):
        return []
    unknown = list(people)
    for person in people:
        with suppress(Unavailable):
            await connector.name_of(person)
            unknown.remove(person)
    try:  # Looking a person up can need a scope that listing a chat does not.
        for chat in chats:
            if unknown:
                present = {id_ for member in await connector.list_members(chat) for id_ in member.ids}
                unknown = [person for person in unknown if person not in present]
    except Unavailable:
        return []
    fix = "The config takes ids, not names. `troupe setup` lists a chat's members to pick from."
    return [
        Finding("warning", f"The person {person} cannot be looked up, and is in no enabled chat", fix)
        for person in unknown
    ]


async def chats(platform: str, setup: Setup) -> Mapping[str, str] | None:
    """Names by id, or None where the service keeps no list. Raises `Unavailable`."""
    async with _connector(platform, setup, _Link(platform, setup.hermes_home)) as connector:
        return await connector.list_chats() if isinstance(connector, Lists) else None


async def members(platform: str, setup: Setup, chats: Sequence[str]) -> list[Person]:
    """Raises `Unavailable`."""
    async with _connector(platform, setup, _Link(platform, setup.hermes_home, chats)) as connector:
        if not isinstance(connector, Lists):
            return []
        found = {person.id: person for chat in chats for person in await connector.list_members(chat)}
    return [person for person in found.values() if person.kind in ("member", "guest")]


async def person_id(platform: str, setup: Setup, email: str) -> str | None:
    """None where the service has no directory. Raises `Unavailable`."""
    async with _connector(platform, setup, _Link(platform, setup.hermes_home)) as connector:
        return await connector.find_by_email(email) if isinstance(connector, HasDirectory) else None


async def overhear(platform: str, setup: Setup, seconds: float) -> Message | None:
    """The next mention in a group. This takes the app's events, so no gateway may be connected."""
    assert not MANIFESTS[platform].owns_membership, "it would spend the one-time token"
    link = _Link(platform, setup.hermes_home)
    async with _connector(platform, setup, link) as connector, open_helpers() as helpers:
        helpers.start_soon(connector.run)
        with trio.move_on_after(seconds):
            await link.mentioned.wait()
            await trio.sleep(0.5)  # For its acknowledgement, or the gateway would get it again.
    return link.mention
