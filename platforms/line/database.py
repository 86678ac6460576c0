"""chatmux's own SQLite file, read-only. Mentions and replies are nowhere else. Call it from a thread."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from ..kit.mcp.wire import MALFORMED
from ..port import Outage, Person, Unavailable
from . import wire
from .wire import PREFIX, Entry, Native

_BUSY_SECONDS = 2
_MAX_MEMBERS = 500
_MESSAGES = """FROM messages JOIN chats ON chats.id = messages.chat_id
               JOIN contacts ON contacts.id = messages.sender_id
               WHERE messages.platform = 'line' AND chats.platform = 'line'"""
_ONE_MESSAGE = f"""SELECT contacts.platform_id AS sender, contacts.display_name AS name, messages.timestamp,
                   messages.content_type, messages.content_text, messages.retracted_at, messages.source,
                   messages.raw {_MESSAGES} AND chats.platform_id = ? AND messages.platform_message_id = ?"""


def natives(path: Path, entries: Sequence[Entry]) -> list[Native | None]:
    """None for an entry whose row is missing or cannot be understood."""
    with _opened(path) as db:
        return [_native(db, entry.chat, entry.id) for entry in entries]


def lookup(path: Path, chat: str, message_id: str) -> tuple[Entry, Native]:
    with _opened(path) as db:
        row, native = _row(db, chat, message_id), _native(db, chat, message_id)
    if row is None or native is None or row["retracted_at"]:
        raise Unavailable("chatmux does not have the message")
    sender = Person(PREFIX + row["sender"], row["name"])
    at, text = row["timestamp"] / 1000, row["content_text"] or ""
    return Entry("message", chat, message_id, sender, at, row["content_type"], text), native


def own_id(path: Path) -> str | None:
    """No tool of chatmux's names the account. Its latest send does, and so does a direct message to it."""
    query = f"""SELECT CASE WHEN json_extract(messages.raw, '$.outgoing') THEN contacts.platform_id
                            WHEN json_extract(messages.raw, '$.toType') IN (0, 'USER')
                             AND contacts.platform_id = chats.platform_id
                            THEN json_extract(messages.raw, '$.to') END AS own
                {_MESSAGES} AND CASE WHEN json_valid(messages.raw) THEN own LIKE 'u%' END
                ORDER BY messages.timestamp DESC LIMIT 1"""
    with _opened(path) as db:
        row = db.execute(query).fetchone()
    return PREFIX + row["own"] if row else None


def speakers(path: Path, chat: str) -> list[Person]:
    """chatmux keeps no member lists, so these are the people who have written in the chat, latest first."""
    query = f"""SELECT contacts.platform_id, contacts.display_name {_MESSAGES} AND chats.platform_id = ?
                GROUP BY contacts.id ORDER BY max(messages.timestamp) DESC LIMIT {_MAX_MEMBERS}"""
    with _opened(path) as db:
        return [Person(PREFIX + id_, name) for id_, name in db.execute(query, [chat.removeprefix(PREFIX)])]


def try_schema(path: Path) -> None:
    """It has no version number, so the test is whether our query still runs."""
    with _opened(path) as db:
        _row(db, "", "")


def _row(db: sqlite3.Connection, chat: str, message_id: str) -> sqlite3.Row | None:
    row: sqlite3.Row | None = db.execute(
        _ONE_MESSAGE, [chat.removeprefix(PREFIX), message_id.removeprefix(PREFIX)]
    ).fetchone()
    return row


def _native(db: sqlite3.Connection, chat: str, message_id: str) -> Native | None:
    if (row := _row(db, chat, message_id)) is None:
        return None
    try:
        native = wire.native(row["raw"], row["source"])
    except MALFORMED:
        return None
    quoted = _row(db, native.room or chat, native.quotes) if native.quotes else None
    return replace(native, quoted_sender=PREFIX + quoted["sender"]) if quoted else native


@contextmanager
def _opened(path: Path) -> Iterator[sqlite3.Connection]:
    """Opened anew each time, since chatmux may rebuild the file. A lock passes, so it is an `Outage`."""
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", _BUSY_SECONDS, uri=True)) as db:
            db.row_factory = sqlite3.Row
            db.text_factory = lambda data: data.decode(errors="replace")
            yield db
    except sqlite3.Error as error:
        if error.sqlite_errorname.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
            raise Outage("chatmux's database is locked") from None
        raise Unavailable(f"{path} cannot be read: {error}") from None
