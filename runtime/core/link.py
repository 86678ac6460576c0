"""The runtime's side of the port."""

import logging
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from ...actors.chat.intake import Batch, Intake
from ...actors.chat.maker import ChatMaker
from ...actors.history.names import Directory
from ...actors.model import groups
from ...actors.model.chat import Policy, ServiceClock
from ...actors.model.wording import inline
from ...actors.outbox import posting
from ...actors.store import chats, forgotten, gauges, messages
from ...actors.store import state as saved_state
from ...actors.store.database import Store
from ...actors.store.transaction import Tx
from ...crypto.keys import Unreadable
from ...platforms.port import Connector, Event, Message, NeedsOperator, Origin, Outage, Person, Target
from .supervisor import Health

log = logging.getLogger(__name__)
_NOTEWORTHY_SKEW_SECONDS = 60


class PlatformLink:
    """Ties one connector to the store. The rest of the runtime finds a running platform through it."""

    def __init__(
        self,
        store: Store,
        chats: ChatMaker,
        intake: Intake,
        health: Health,
        links: Mapping[str, "PlatformLink"],
    ) -> None:
        self._links = links
        self.name = chats.platform
        self.chats = chats
        self.intake = intake
        self.warnings: dict[str, str] = {}
        # Set by `bind`, since a connector is built around its link.
        self.connector: Connector
        self.directory: Directory
        self.store = store
        self._health = health

    def bind(self, connector: Connector) -> None:
        self.connector, self.directory = connector, Directory(connector)
        self.chats.bind(connector, self.directory.name_of)

    @property
    def policy(self) -> Policy:
        return self.chats.policy

    @property
    def tools(self) -> frozenset[str]:
        return self.chats.service_tools

    def submit(self, events: Sequence[Event], state: Mapping[str, Any] | None = None) -> Batch:
        if state:
            saved_state.check(state)
        return self.intake.submit(events, state)

    async def load(self, prefix: str) -> dict[str, Any]:
        try:
            return await self.store.run(saved_state.load, self.name, prefix)
        except Unreadable as damage:
            # Not skipped: it may be all that stands between us and a second send.
            raise NeedsOperator(
                f"{damage}. For a cursor, run `troupe cursor reset`; else restore a backup"
            ) from None

    async def save(self, state: Mapping[str, Any], keep_for: float | None = None) -> None:
        await self.store.run(saved_state.save, self.name, state, keep_for)

    async def enabled_chats(self) -> Collection[str]:
        policy, known = self.policy, await self.store.read(chats.every)
        enabled = dict.fromkeys(policy.settings.enabled_chats, True)
        enabled |= {each.external_id: policy.enables(each) for each in known if each.platform == self.name}
        return [chat for chat in enabled if chat and enabled[chat]]

    async def threads(self, chat: str) -> Sequence[str]:
        known = await self.store.run(chats.find, self.name, chat)
        since = self.now() - self.policy.of(chat).tier0_ttl_seconds
        return await self.store.read(messages.threads, known, since) if known else []

    async def is_enabled(self, chat: str) -> bool:
        return self.policy.is_enabled(chat, await self.store.run(chats.find, self.name, chat))

    async def is_left_to_hermes(self, chat: str) -> bool:
        known = await self.store.read(chats.find, self.name, chat)
        is_ours = self.policy.is_enabled(chat, known) or (known and known.switch == "off")
        return (
            not is_ours
            and self.policy.settings.other_chats == "hermes"
            and self.policy.of(chat).mode == "active"
        )

    async def hold_successor(self, old: str, new: str) -> bool:
        """Keep an enabled chat from Hermes under its new id. Not served, as its settings name the old."""

        def hold(tx: Tx) -> bool:
            if not self.policy.is_enabled(old, chats.find(tx, self.name, old)):
                return False
            if not ((chat := self.chats.ensure(tx, new)).enabled or chat.switch):
                chats.update(tx, chat, switch="off")
                log.warning(
                    "%s: chat %s is now %s, and is off until an admin enables it", self.name, old, new
                )
                self.post_to_admins(tx, chat.phrase("chat_moved", old=inline(old), new=inline(new)))
            return True

        return await self.store.insist(hold)

    async def speaks_in(self, chat: str) -> bool:
        return await self.is_enabled(chat) and self.policy.of(chat).mode == "active"

    async def gauge(self, chat: str) -> gauges.Gauge | None:
        """How full the agent's window was in the chat's latest turn."""
        known = await self.store.run(chats.find, self.name, chat)
        return await self.store.run(gauges.get, known) if known else None

    def now(self) -> float:
        return self.chats.clock.service_time(self.store.now())

    def set_clock(self, earliest: float, latest: float) -> None:
        known, ours = self.chats.clock.skew, self.store.now()
        if known is not None and earliest <= ours + known <= latest:
            return
        # Too early rather than too late: a clear must not swallow the question that follows it.
        skew = 0.0 if earliest <= ours <= latest else earliest - ours
        self.chats.clock = ServiceClock(skew)
        text = (
            f"This machine's clock is {abs(skew):.0f} s {'behind' if skew > 0 else 'ahead of'} "
            "the service's. Set it right, or jobs and expiry will be off by as much"
        )
        self.warn("clock", text if abs(skew) > _NOTEWORTHY_SKEW_SECONDS else None)

    def up(self) -> None:
        self._health.set("up")

    def warn(self, code: str, text: str | None) -> None:
        if text is None:
            self.warnings.pop(code, None)
        elif self.warnings.get(code) != text:
            self.warnings[code] = text
            log.warning("%s: %s", self.name, text)

    async def tell_admins(self, text: str) -> None:
        await self.store.run(self.post_to_admins, text)

    async def tell_visitor(
        self, origin: Origin, target: Target, what: str, refusal: str | None, state: Mapping[str, Any]
    ) -> None:
        theirs = self._links.get(origin.platform or self.name)

        def post(tx: Tx) -> None:
            saved_state.save(tx, self.name, state)
            if (
                theirs
                and (chat := theirs.chats.ensure(tx, origin.chat)).epoch == origin.epoch
                and chat.enabled
            ):
                key = "consent_refused" if refusal else "consent_given"
                posting.notify(
                    tx, chat, target, chat.phrase(key, what=inline(what, 300), why=inline(refusal or "-"))
                )

        if theirs is None:
            raise Outage(f"{origin.platform}, where it was asked for, is not running")
        await self.store.insist(post)

    async def unforgotten(self, messages: Sequence[Message]) -> Sequence[Message]:
        def sift(tx: Tx) -> list[Message]:
            erased = forgotten.on(tx, self.name)
            rows = (chats.find(tx, self.name, message.chat) for message in messages)
            return [
                message
                for message, chat in zip(messages, rows, strict=True)
                if not (erased.covers(message) or (chat and message.at <= chat.cleared_at))
            ]

        return await self.store.read(sift)

    def post_to_admins(self, tx: Tx, text: str) -> None:
        chat = self.chats.ensure(tx, "")
        empty_groups = {f"@{name}" for name in groups.named_in(self.policy.settings)}
        for admin in self.policy.settings.admins:
            if admin not in empty_groups:
                posting.notify(tx, chat, Target("", person=Person(admin), direct=True), text)
