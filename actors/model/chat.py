"""A chat as a value: its row, its settings and what its platform can do. Nothing here does I/O."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Literal, Self
from zoneinfo import ZoneInfo

from ...platforms.port import Capabilities, Command, Decision, Message, Person, Target
from .groups import Groups, spelt_out
from .phrases import catalogue, phrase
from .settings import EVERY_CHAT, ChatSettings, PlatformSettings, for_chat, lists
from .wording import moment

MAX_MESSAGE_CHARS = 40_000


class Cleared(Exception):
    """The chat was cleared after this work began, so its result must not be kept."""


@dataclass(frozen=True, slots=True)
class ChatRow:
    """What is stored of a chat, as it was when read. A clear raises the epoch and so outdates it."""

    id: int
    platform: str
    # The service's own id for the chat.
    external_id: str
    epoch: int
    peer: str
    switch: Literal["on", "off"] | None
    cleared_at: float
    # 0 until the recording notice is given; then 1, plus the `history_days` that it named.
    noticed: int
    language: str
    bot_turns: int
    bot_turn_at: float
    profile: str | None

    @property
    def key_name(self) -> str:
        return f"{self.id}-{self.epoch}"

    @property
    def direct(self) -> bool:
        return bool(self.peer)

    def __str__(self) -> str:
        return f"{self.platform}/{self.external_id}"


class Policy:
    """Which of a platform's chats are enabled, and under what settings.

    It changes in place, so that a reload reaches every `Chat` that has been handed out.
    """

    written: PlatformSettings
    broken: Mapping[str, str]
    # With groups spelt out, and without the "*" that `everywhere` stands for.
    settings: PlatformSettings
    everywhere: bool
    keeps_archives: bool
    _listed: frozenset[str]
    _by_chat: Mapping[str, ChatSettings]

    def __init__(
        self, written: PlatformSettings, owns_membership: bool = False, broken: Mapping[str, str] = {}
    ) -> None:
        """`broken` says, by chat, what is wrong with its settings. What such a chat holds is left alone."""
        self.owns_membership = owns_membership
        self.service_groups: Groups = {}
        self.adopt(written, broken)

    def adopt(self, written: PlatformSettings, broken: Mapping[str, str]) -> None:
        listed = tuple(chat for chat in written.enabled_chats if chat != EVERY_CHAT)
        settings = spelt_out(written, self.service_groups).model_copy(update={"enabled_chats": listed})
        by_chat = {chat: for_chat(settings, chat) for chat in settings.chats}
        # One statement, since the store's threads read these.
        vars(self).update(
            written=written,
            broken=broken,
            settings=settings,
            everywhere=EVERY_CHAT in written.enabled_chats,
            keeps_archives=any(layer.history_days for layer in settings.layers()),
            _listed=frozenset(listed),
            _by_chat=by_chat,
        )

    @property
    def digest(self) -> str:
        """For the ledger, where it shows whether two starts had the same settings."""
        return hashlib.sha256(self.written.model_dump_json(exclude_unset=True).encode()).hexdigest()[:12]

    def of(self, chat: str) -> ChatSettings:
        return self._by_chat.get(chat, self.settings)

    def is_enabled(self, chat: str, known: ChatRow | None) -> bool:
        return self.enables(known) if known else self._lists(chat, "")

    def _lists(self, chat: str, peer: str) -> bool:
        return (
            self.owns_membership
            or chat in self._listed
            or bool(self.everywhere and chat and not peer)
            or bool(peer and lists(self.settings.dms, peer.split("\n")))
        )

    def enables(self, chat: ChatRow) -> bool:
        if chat.switch:
            return chat.switch == "on"
        return self._lists(chat.external_id, chat.peer)


@dataclass(frozen=True, slots=True)
class ServiceClock:
    """Converts between our time and the service's, which dates its messages."""

    # How far the service is ahead. None until it is measured.
    skew: float | None = None

    def service_time(self, ours: float) -> float:
        return ours + (self.skew or 0)

    def our_time(self, theirs: float) -> float:
        return theirs - (self.skew or 0)


@dataclass(frozen=True, slots=True, kw_only=True)
class Chat(ChatRow):
    """What there is to know of a chat. Whoever must also act is given a store or a connector beside it.

    Its functions only compute, so a transaction may call them. The defaults stand for a stopped platform.
    """

    policy: Policy
    workspace_of: Callable[[int, int], Path]
    clock: ServiceClock = ServiceClock()
    capabilities: Capabilities = field(default_factory=Capabilities)
    # The service's own tools, which are always on in its chats.
    service_tools: frozenset[str] = frozenset()
    # Cuts a text into posts. Slow for a long one, which must be cut before its transaction.
    split: Callable[[str], list[str]] = lambda text: [text]
    name_of: Callable[[Person], str] = lambda person: person.name or person.id
    # A message's address, where the service has such.
    link_to: Callable[[Message], str | None] = lambda message: None
    # Where the service says who owns the bot.
    is_owner: Callable[[str], bool] | None = None

    @property
    def settings(self) -> ChatSettings:
        return self.policy.of(self.external_id)

    @property
    def enabled(self) -> bool:
        return self.policy.enables(self)

    @property
    def active(self) -> bool:
        return self.enabled and self.settings.mode == "active"

    @property
    def is_broken(self) -> bool:
        """Its settings have a bad key, so nothing may be erased on their word."""
        return self.external_id in self.policy.broken

    @property
    def shares_memory(self) -> bool:
        return self.settings.memory == "tam"

    @property
    def agent_profile(self) -> str | None:
        return self.profile or self.settings.profile

    @property
    def workspace(self) -> Path:
        return self.workspace_of(self.id, self.epoch)

    @property
    def reply_language(self) -> str:
        return self.language if self.settings.language == "auto" else self.settings.language

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.settings.timezone or "UTC")

    def moment(self, at: float) -> str:
        """A time as this chat's members and model see it."""
        return moment(at, self.zone)

    def with_row(self, row: ChatRow) -> Self:
        """The same chat after its row has changed."""
        return replace(self, **columns_of(row))

    def phrase(self, key: str, /, **values: object) -> str:
        """With our commands as they must be typed here."""
        words, able = catalogue()[key][self.reply_language], self.capabilities
        lead = phrase(self.reply_language, "mention_me") if able.needs_mention and not self.direct else ""
        return words.replace("`/tag", f"{lead}`{able.command_prefix}tag").format(**values)

    def target_of(self, event: Message | Command | Decision) -> Target:
        """Where the answer to this very event goes."""
        target = Target(event.chat, route=event.route, person=event.author, direct=event.direct)
        if not isinstance(event, Message):
            return replace(target, private=True)
        opens_thread = self.capabilities.opens_threads and not event.direct
        return replace(target, thread=event.thread or (event.id if opens_thread else None), reply_to=event.id)


def columns_of(row: ChatRow) -> dict[str, Any]:
    return {column.name: getattr(row, column.name) for column in fields(ChatRow)}
