"""A platform as its conversations see it, and one conversation's place on it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import trio

from ..platforms.port import (
    ApprovalCard,
    Command,
    Connector,
    Decision,
    KeepsBuiltinRules,
    Message,
    Person,
    QuestionCard,
    Target,
)
from .history.names import Directory
from .memory.shared import SharedMemory
from .model.agent import Agent
from .model.phrases import phrase
from .model.settings import ChatSettings, PlatformSettings, for_chat, lists
from .store import chats, outbox
from .store.database import Store
from .store.transaction import ChatRow, Tx

MAX_TURNS = 8
MAX_DOWNLOADS = 16
# Past this many unsent posts in a chat, notices are dropped. Answers never are.
MAX_BACKLOG = 200


@dataclass(eq=False)
class Services:
    """What all platforms of a profile share."""

    store: Store
    agent: Agent
    venues: dict[str, "Venue"] = field(default_factory=dict)
    shared_memory: SharedMemory | None = None
    # Waiters are served in order, and a chat has no more of them than lanes: that is round-robin.
    turn_slots: trio.Semaphore = field(default_factory=lambda: trio.Semaphore(MAX_TURNS))
    download_slots: trio.Semaphore = field(default_factory=lambda: trio.Semaphore(MAX_DOWNLOADS))
    purging: trio.Lock = field(default_factory=trio.Lock)

    def room(self, tx: Tx, conversation_id: int) -> "Room | None":
        """None while its platform is not running."""
        chat = chats.get(tx, conversation_id)
        venue = self.venues.get(chat.platform)
        return Room(venue, chat) if venue else None


class Policy:
    """Which of a platform's chats are enabled, and under what settings."""

    def __init__(self, settings: PlatformSettings, owns_membership: bool = False) -> None:
        self.settings = settings
        self.owns_membership = owns_membership
        self._listed = frozenset(settings.enabled_chats)
        self._by_chat: Mapping[str, ChatSettings] = {
            chat: for_chat(settings, chat) for chat in settings.chats
        }

    def of(self, chat: str) -> ChatSettings:
        return self._by_chat.get(chat, self.settings)

    def is_enabled(self, chat: str, known: ChatRow | None) -> bool:
        return self.enables(known) if known else self._lists(chat, "")

    def _lists(self, chat: str, peer: str) -> bool:
        return (
            self.owns_membership
            or chat in self._listed
            or bool(peer and lists(self.settings.dms, peer.split("\n")))
        )

    def enables(self, chat: ChatRow) -> bool:
        if chat.switch:
            return chat.switch == "on"
        return self._lists(chat.external_id, chat.peer)


@dataclass(eq=False)
class Venue:
    name: str
    policy: Policy
    services: Services
    # The service's own tools, which are always on in its chats.
    tools: frozenset[str] = frozenset()
    # Set once built, since a connector is built around the venue's link.
    connector: Connector = field(init=False)
    warnings: dict[str, str] = field(default_factory=dict)
    # How far the service's clock, which dates its messages, is ahead of ours. None until it is measured.
    skew: float | None = None

    def service_time(self, ours: float) -> float:
        return ours + (self.skew or 0)

    def our_time(self, theirs: float) -> float:
        return theirs - (self.skew or 0)

    @cached_property
    def builtin_rules(self) -> KeepsBuiltinRules | None:
        # Cached: checking a protocol costs more than storing a message.
        return self.connector if isinstance(self.connector, KeepsBuiltinRules) else None

    @cached_property
    def directory(self) -> Directory:
        return Directory(self.connector)


@dataclass(frozen=True, slots=True)
class Room:
    venue: Venue
    conversation: ChatRow

    @property
    def settings(self) -> ChatSettings:
        return self.venue.policy.of(self.conversation.external_id)

    @property
    def services(self) -> Services:
        return self.venue.services

    @property
    def store(self) -> Store:
        return self.venue.services.store

    @property
    def enabled(self) -> bool:
        return self.venue.policy.enables(self.conversation)

    @property
    def active(self) -> bool:
        return self.enabled and self.settings.mode == "active"

    @property
    def shared_memory(self) -> SharedMemory | None:
        return self.services.shared_memory if self.settings.memory == "tam" else None

    @property
    def profile(self) -> str | None:
        return self.conversation.profile or self.settings.profile

    @property
    def workspace(self) -> Path:
        return self.store.folders.workspace(self.conversation.id, self.conversation.epoch)

    @property
    def language(self) -> str:
        return self.conversation.language if self.settings.language == "auto" else self.settings.language

    def updated(self, tx: Tx, **columns: object) -> "Room":
        return Room(self.venue, chats.update(tx, self.conversation, **columns))

    def phrase(self, key: str, /, **values: object) -> str:
        return phrase(self.language, key, **values)

    def target_of(self, event: Message | Command | Decision) -> Target:
        """Where the answer to this very event goes."""
        target = Target(event.chat, route=event.route, person=event.author, direct=event.direct)
        if not isinstance(event, Message):
            return replace(target, private=True)
        opens_thread = self.venue.connector.capabilities.opens_threads and not event.direct
        return replace(target, thread=event.thread or (event.id if opens_thread else None), reply_to=event.id)

    def post(
        self,
        tx: Tx,
        target: Target,
        text: str,
        *,
        turn: str | None = None,
        approval: ApprovalCard | None = None,
        question: QuestionCard | None = None,
    ) -> str:
        """Queue text in as many parts as it takes. Returns the id of the last, which bears any card."""
        *parts, last = self.venue.connector.split(text) or [text]
        for part in parts:
            outbox.add(tx, self.conversation, outbox.Draft(target, part), turn)
            target = continuing(target)
        draft = outbox.Draft(target, last, approval=approval, question=question)
        return outbox.add(tx, self.conversation, draft, turn)

    def notify(self, tx: Tx, target: Target, text: str, turn: str | None = None) -> None:
        """Say something in our own words."""
        if self.settings.mode == "active" and outbox.backlog(tx, self.conversation) < MAX_BACKLOG:
            self.post(tx, replace(target, notice=True), text, turn=turn)

    def name_of(self, person: Person) -> str:
        return self.venue.directory.name_of(person)


def continuing(target: Target) -> Target:
    """For the later parts of one reply, which must not call on the asker again."""
    return target if target.private or target.direct or target.notice else replace(target, person=None)
