"""The runtime's side of the port."""

import logging
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from ...actors.chat.intake import Batch, Intake
from ...actors.store import chats, messages
from ...actors.store import state as saved_state
from ...actors.store.transaction import Tx
from ...actors.venue import Room, Venue
from ...crypto.keys import Unreadable
from ...platforms.port import Event, NeedsOperator, Person, Target
from .supervisor import Health

log = logging.getLogger(__name__)
_NOTEWORTHY_SKEW_SECONDS = 60


class VenueLink:
    def __init__(self, venue: Venue, health: Health) -> None:
        self.intake = Intake(venue)
        self.services = venue.services
        self._venue = venue
        self._health = health
        self._store = venue.services.store

    def submit(self, events: Sequence[Event], state: Mapping[str, Any] | None = None) -> Batch:
        if state:
            saved_state.check(state)
        return self.intake.submit(events, state)

    async def load(self, prefix: str) -> dict[str, Any]:
        try:
            return await self._store.run(saved_state.load, self._venue.name, prefix)
        except Unreadable as damage:
            # Not skipped: it may be all that stands between us and a second send.
            raise NeedsOperator(
                f"{damage}. For a cursor, run `troupe cursor reset`; else restore a backup"
            ) from None

    async def save(self, state: Mapping[str, Any], keep_for: float | None = None) -> None:
        await self._store.run(saved_state.save, self._venue.name, state, keep_for)

    async def enabled_chats(self) -> Collection[str]:
        policy, known = self._venue.policy, await self._store.run(chats.every)
        enabled = dict.fromkeys(policy.settings.enabled_chats, True)
        enabled |= {
            each.external_id: policy.enables(each) for each in known if each.platform == self._venue.name
        }
        return [chat for chat in enabled if enabled[chat]]

    async def threads(self, chat: str) -> Sequence[str]:
        known = await self._store.run(chats.find, self._venue.name, chat)
        return await self._store.run(messages.threads, known) if known else []

    async def speaks_in(self, chat: str) -> bool:
        policy = self._venue.policy
        known = await self._store.run(chats.find, self._venue.name, chat)
        return policy.is_enabled(chat, known) and policy.of(chat).mode == "active"

    def now(self) -> float:
        return self._venue.service_time(self._store.now())

    def set_clock(self, earliest: float, latest: float) -> None:
        venue, ours = self._venue, self._store.now()
        if venue.skew is not None and earliest <= ours + venue.skew <= latest:
            return
        # Too early rather than too late: a clear must not swallow the question that follows it.
        venue.skew = skew = 0.0 if earliest <= ours <= latest else earliest - ours
        text = (
            f"This machine's clock is {abs(skew):.0f} s {'behind' if skew > 0 else 'ahead of'} "
            "the service's. Set it right, or jobs and expiry will be off by as much"
        )
        self.warn("clock", text if abs(skew) > _NOTEWORTHY_SKEW_SECONDS else None)

    def up(self) -> None:
        self._health.set("up")

    def warn(self, code: str, text: str | None) -> None:
        if text is None:
            self._venue.warnings.pop(code, None)
        elif self._venue.warnings.get(code) != text:
            self._venue.warnings[code] = text
            log.warning("%s: %s", self._venue.name, text)

    async def tell_admins(self, text: str) -> None:
        def post(tx: Tx) -> None:
            room = Room(self._venue, chats.ensure(tx, self._venue.name, ""))
            for admin in self._venue.policy.settings.admins:
                room.notify(tx, Target("", person=Person(admin), direct=True), text)

        await self._store.run(post)
