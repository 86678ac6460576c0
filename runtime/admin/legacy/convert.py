"""hermes-tag's rows, in our own terms."""

import hashlib
import json
import re
from collections.abc import Iterator
from pathlib import Path

from ....actors.model.chat import MAX_MESSAGE_CHARS
from ....actors.store.imported import AuditRow
from ....actors.store.memories import Memory
from ....platforms.port import Message, Person
from .database import Audited, Line, Remembered

_MERGED = "consolidated: "
_EXCHANGE = re.compile("question=(.*); conclusion=(.*)", re.S)
_ID = re.compile(r"[\w$:.+/=-]{1,128}", re.A)
_JOB_ID = re.compile(r"job-\d+-[0-9a-f]+")
_COUNTS = ("text_chars", "media_count", "tier1_count")
_LISTS = {"selected_text_ids": "selected_text_count", "selected_media_ids": "selected_media_count"}


def mark(*identity: object) -> str:
    """What an imported item is known by afterwards. Made from ids and times, never from text."""
    return hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:16]


def message(line: Line, platform: str) -> Message:
    # One column holds the thread, else the quoted message, else the message itself.
    anchor = line.thread_id if line.thread_id not in ("", line.message_id) else None
    in_thread = platform == "slack" or line.thread_id.startswith("omt_")
    return Message(
        line.chat_id,
        line.message_id,
        Person(line.author or "unknown"),
        line.text[:MAX_MESSAGE_CHARS],
        line.created_at,
        thread=anchor if in_thread else None,
        quotes=None if in_thread else anchor,
    )


def is_merger(row: Remembered) -> bool:
    return row.summary.startswith(_MERGED)


def memory(row: Remembered, memory_id: str) -> Memory:
    """Nothing in a summary is escaped. Wherever it is cut in two, no word is lost."""
    if found := _EXCHANGE.fullmatch(row.summary):
        origin, asker = row.trigger_message_id, row.owner
        return Memory(memory_id, "exchange", found[1], asker, asker, row.created_at, "", origin, found[2])
    return Memory(memory_id, "summary", row.summary.removeprefix(_MERGED), row.owner, "", row.created_at)


def audit_row(row: Audited, at: float) -> AuditRow:
    """Only ids and counts are taken from its detail, which may hold a preview of the chat."""
    try:
        detail = json.loads(row.detail)
    except (ValueError, RecursionError):
        detail = None
    detail = detail if isinstance(detail, dict) else {}
    counts = {key: detail[key] for key in _COUNTS if type(detail.get(key)) is int}
    counts |= {name: len(detail[key]) for key, name in _LISTS.items() if isinstance(detail.get(key), list)}
    action = row.detail if _JOB_ID.fullmatch(row.detail) else _id(detail.get("message_id"))
    return AuditRow(at, f"hermes-tag:{_id(row.event)}", _id(detail.get("author")), action, counts)


def find_media(written: str, line: Line, database: Path) -> Path | None:
    """Only one of hermes-tag's own copies, or a file in a cache of Hermes's."""
    path = Path(written)
    own_name = re.escape(re.sub(r"[^A-Za-z0-9_.-]+", "_", line.message_id)) + r"-\d+(\..*)?"
    in_cache = ".." not in path.parts and any(folder.endswith("cache") for folder in path.parts[-3:-1])
    if not (re.fullmatch(own_name, path.name) or in_cache):
        return None
    return next((place for place in _places(path, database) if _is_plain_file(place)), None)


def _places(path: Path, database: Path) -> Iterator[Path]:
    """A relative path starts where the gateway was started, and the database may have moved since."""
    yield from (folder / path for folder in database.parents)
    yield database.parent / path.parent.name / path.name
    yield Path(f"{database}.media") / path.name


def _is_plain_file(path: Path) -> bool:
    try:
        return path.is_file() and not path.is_symlink()
    except OSError:
        return False


def _id(value: object) -> str:
    return value if isinstance(value, str) and _ID.fullmatch(value) else ""
