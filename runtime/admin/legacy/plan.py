"""Deciding what of hermes-tag's data comes into one chat, and why the rest does not. It writes nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from ....actors.model.chat import Policy
from ....actors.model.slash import tag_words
from ....actors.store import chats, forgotten, imported, messages
from ....actors.store.imported import AuditRow
from ....actors.store.ledger import DAY
from ....actors.store.memories import Memory
from ....actors.store.transaction import Tx
from ....platforms.port import MAX_FILE_BYTES, Message
from . import convert
from .convert import mark
from .database import Audited, Database, Line, Remembered, Standing
from .jobs import Adopted, Entries, LeftOut, adopt

Kind = Literal["messages", "media", "memories", "jobs", "audit"]
NOT_ENABLED = "the chat is not enabled; list it in enabled_chats and import again"
ALREADY = "already imported, or already here"


class Skipped(NamedTuple):
    kind: Kind
    id: str
    reason: str


@dataclass
class Plan:
    """Each item is under its mark."""

    messages: dict[str, Message] = field(default_factory=dict)
    # With the id of its message.
    media: dict[str, tuple[Path, str]] = field(default_factory=dict)
    # With the ids of the messages that it was made from.
    memories: dict[str, tuple[Memory, tuple[str, ...]]] = field(default_factory=dict)
    # With the id of its Hermes cron entry.
    jobs: dict[str, tuple[Adopted, str]] = field(default_factory=dict)
    audit: dict[str, AuditRow] = field(default_factory=dict)
    # Of the questions that those memories answer.
    questions: set[str] = field(default_factory=set)
    skipped: list[Skipped] = field(default_factory=list)

    @property
    def marks(self) -> set[str]:
        return {*self.messages, *self.media, *self.memories, *self.jobs, *self.audit, *self.questions}

    @property
    def counts(self) -> dict[str, int]:
        return {
            "messages": len(self.messages),
            "media": len(self.media),
            "memories": len(self.memories),
            "jobs": len(self.jobs),
            "audit": len(self.audit),
        }


@dataclass(frozen=True)
class Source:
    platform: str
    policy: Policy
    databases: Sequence[Database]
    cron: Entries

    @property
    def chats(self) -> list[str]:
        tables = (table for db in self.databases for table in (db.lines, db.memories, db.jobs, db.audit))
        return sorted({row.chat_id for table in tables for row in table})

    def enables(self, tx: Tx, chat: str) -> bool:
        return self.policy.is_enabled(chat, chats.find(tx, self.platform, chat))


def make(tx: Tx, source: Source, chat: str) -> Plan:
    planner = _Planner(tx, source, chat)
    lines = [(line, db.path) for db in source.databases for line in db.lines if line.chat_id == chat]
    for line, path in sorted(lines, key=lambda pair: -pair[0].created_at):
        planner.add_line(line, path)
    for db in source.databases:
        for memory in (row for row in db.memories if row.chat_id == chat):
            planner.add_memory(memory)
        for job in (row for row in db.jobs if row.chat_id == chat):
            planner.add_job(job)
        # A row with no time is older than the first that has one.
        earliest = min((row.created_at for row in db.audit if row.created_at), default=tx.now)
        for event in (row for row in db.audit if row.chat_id == chat):
            planner.add_audit(event, event.created_at or earliest)
    return planner.plan


class _Planner:
    def __init__(self, tx: Tx, source: Source, chat: str) -> None:
        self.plan = Plan()
        self._tx = tx
        self._source = source
        self._settings = source.policy.of(chat)
        self._known = chats.find(tx, source.platform, chat)
        self._marks = imported.marks(tx, self._known) if self._known else set()
        self._met: set[str] = set()
        # Audit rows with no chat are about the platform as a whole.
        self._enabled = not chat or source.enables(tx, chat)

    def add_line(self, line: Line, database: Path) -> None:
        """The newest first."""
        item, plan = mark("message", line.message_id), self.plan
        reason = self._objection(item, line.created_at) or self._line_objection(line)
        if forgotten.on(self._tx, self._source.platform).covers(convert.message(line, self._source.platform)):
            reason = "its author was erased"
        # A file that was missing last time may follow its message now.
        follows = self._enabled and item in self._marks and self._is_stored(line.message_id)
        for index, written in enumerate(line.media_paths):
            file = mark("media", line.message_id, index)
            path = convert.find_media(written, line, database)
            if why := (None if follows else reason) or self._objection(file) or _file_objection(path):
                plan.skipped.append(Skipped("media", written, why))
            elif path:
                plan.media[file] = (path, line.message_id)
        if reason:
            plan.skipped.append(Skipped("messages", line.message_id, reason))
        else:
            plan.messages[item] = convert.message(line, self._source.platform)

    def add_memory(self, row: Remembered) -> None:
        item = mark("memory", row.trigger_message_id, row.created_at)
        sources = tuple(filter(None, dict.fromkeys([row.trigger_message_id, *row.source_message_ids])))
        if reason := self._objection(item, row.created_at) or self._memory_objection(row, sources):
            self.plan.skipped.append(Skipped("memories", str(row.id), reason))
        else:
            self.plan.memories[item] = (convert.memory(row, item[:8]), sources)
            self.plan.questions.add(mark("question", row.trigger_message_id))

    def add_job(self, row: Standing) -> None:
        item = mark("job", row.id)
        try:
            if reason := self._objection(item, row.created_at):
                raise LeftOut(reason)
            self.plan.jobs[item] = (adopt(row, self._source.cron, self._tx.now), row.cron_job_id)
        except LeftOut as why:
            self.plan.skipped.append(Skipped("jobs", row.id, str(why)))

    def add_audit(self, row: Audited, at: float) -> None:
        """The ledger outlasts a clear, there as here."""
        item = mark("audit", row.id, row.event, row.created_at)
        days = self._source.policy.settings.audit_days
        too_old = at < self._tx.now - days * DAY and f"older than the ledger's {days} days"
        if reason := self._objection(item) or too_old:
            self.plan.skipped.append(Skipped("audit", str(row.id), reason))
        else:
            self.plan.audit[item] = convert.audit_row(row, at)

    def _objection(self, item: str, at: float | None = None) -> str | None:
        if not self._enabled:
            return NOT_ENABLED
        if at and self._known and at <= self._known.cleared_at:
            return "the chat has been cleared since"
        if item in self._marks or item in self._met:
            return ALREADY
        self._met.add(item)
        return None

    def _line_objection(self, line: Line) -> str | None:
        if not line.message_id or tag_words(line.text) is not None:
            return "it is a command"
        if line.created_at + self._settings.keep_seconds <= self._tx.now:
            return "older than tier0_ttl_seconds"
        if self._was_deleted(line.message_id):
            return "it has been deleted since"
        if self._is_stored(line.message_id):
            return ALREADY
        return "beyond tier0_max_count" if len(self.plan.messages) >= self._settings.tier0_max_count else None

    def _memory_objection(self, row: Remembered, sources: Sequence[str]) -> str | None:
        if row.status != "active":
            return "it is a tombstone"
        if (ttl := self._settings.tier1_ttl_seconds) and row.created_at + ttl <= self._tx.now:
            return "older than tier1_ttl_seconds"
        if any(map(self._was_deleted, sources)):
            return "a message that it was made from has been deleted since"
        # Its parts are here already, or were forgotten on purpose.
        if convert.is_merger(row) and any(mark("question", source) in self._marks for source in sources):
            return "it merges memories that were imported before"
        return None

    def _was_deleted(self, message_id: str) -> bool:
        return bool(self._known and messages.was_deleted(self._tx, self._known, message_id))

    def _is_stored(self, message_id: str) -> bool:
        return bool(self._known and messages.get(self._tx, self._known, message_id))


def _file_objection(path: Path | None) -> str | None:
    if path is None:
        return "the file is missing, or lies outside hermes-tag's media folder and Hermes's cache"
    return f"it is larger than {MAX_FILE_BYTES >> 20} MB" if path.stat().st_size > MAX_FILE_BYTES else None
