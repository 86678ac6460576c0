"""A connector outside the gateway, to try credentials and look up names. It stores nothing."""

import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager
from typing import Any

import trio

from ...platforms.catalogue import CATALOGUE
from ...platforms.nursery import open_helpers
from ...platforms.port import (
    Checks,
    Connector,
    Event,
    Finding,
    Lists,
    Message,
    Names,
    NeedsOperator,
    Outage,
    Person,
    Setup,
    Unavailable,
)

CHECK_SECONDS = 90


class _Nothing:
    async def wait(self) -> None:
        await trio.lowlevel.checkpoint()


class _Link:
    def __init__(self, chats: Sequence[str]) -> None:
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
        return {}

    async def save(self, state: Mapping[str, Any], keep_for: float | None = None) -> None:
        pass

    async def enabled_chats(self) -> Mapping[str, Sequence[str]]:
        return dict.fromkeys(self._chats, ())

    async def speaks_in(self, chat: str) -> bool:
        return False

    def now(self) -> float:
        return time.time()

    def up(self) -> None:
        pass

    def warn(self, code: str, text: str | None) -> None:
        pass

    async def tell_admins(self, text: str) -> None:
        pass


@asynccontextmanager
async def _connector(platform: str, setup: Setup, link: _Link) -> AsyncIterator[Connector]:
    async with aclosing(CATALOGUE[platform].load("connector").build(setup, link)) as connector:
        yield connector


async def check(
    platform: str, setup: Setup, chats: Sequence[str] = (), admins: Sequence[str] = ()
) -> list[Finding]:
    label = CATALOGUE[platform].label
    try:
        with trio.fail_after(CHECK_SECONDS):
            async with _connector(platform, setup, _Link(chats)) as connector:
                findings = await connector.check() if isinstance(connector, Checks) else []
                if isinstance(connector, Names) and all(finding.level == "ok" for finding in findings):
                    findings += await _unknown_admins(connector, admins)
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


async def _unknown_admins(names: Names, admins: Sequence[str]) -> list[Finding]:
    findings = []
    for admin in admins:
        try:
            await names.name_of(admin)
        except Unavailable as why:
            fix = "admins takes ids, not names. `troupe setup` lists a chat's members to pick from."
            findings.append(Finding("warning", f"The admin {admin} cannot be looked up: {why}", fix))
    return findings


async def chats(platform: str, setup: Setup) -> Mapping[str, str] | None:
    """Names by id, or None where the service keeps no list. Raises `Unavailable`."""
    async with _connector(platform, setup, _Link(())) as connector:
        return await connector.list_chats() if isinstance(connector, Lists) else None


async def members(platform: str, setup: Setup, chats: Sequence[str]) -> list[Person]:
    """Raises `Unavailable`."""
    async with _connector(platform, setup, _Link(chats)) as connector:
        if not isinstance(connector, Lists):
            return []
        found = {person.id: person for chat in chats for person in await connector.list_members(chat)}
    return [person for person in found.values() if person.kind in ("member", "guest")]


async def overhear(platform: str, setup: Setup, seconds: float) -> Message | None:
    """The next mention in a group. This takes the app's events, so no gateway may be connected."""
    link = _Link(())
    async with _connector(platform, setup, link) as connector, open_helpers() as helpers:
        helpers.start_soon(connector.run)
        with trio.move_on_after(seconds):
            await link.mentioned.wait()
            await trio.sleep(0.5)  # For its acknowledgement, or the gateway would get it again.
    return link.mention
