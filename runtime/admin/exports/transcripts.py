"""Chat history for `troupe evidence`, read from JSON Lines."""

import codecs
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO, Literal

from pydantic import BaseModel, Field, ValidationError

from ....actors.history.evidence.model import Line, Media

MAX_LINE_BYTES = 1 << 20

_LATEST = 1e11  # in the year 5138


class Unreadable(Exception):
    """Says where the input is at fault, and how."""


@dataclass(frozen=True, slots=True)
class Entry:
    chat: str
    line: Line
    asks: bool


class _Media(BaseModel):
    id: str
    kind: Literal["image", "file", "audio", "video"]
    name: str | None = None


class _Row(BaseModel):
    id: str
    chat: str
    author: str
    text: str | None = None
    ts: float = Field(ge=0, allow_inf_nan=False)
    mentions: list[str] | None = None
    reply_to: str | None = None
    thread: str | None = None
    media: list[_Media] | None = None
    ask: bool | None = None


def read_transcript(stream: BinaryIO) -> Iterator[Entry]:
    first_seen: dict[tuple[str, str], int] = {}
    for number, raw in enumerate(iter(lambda: stream.readline(MAX_LINE_BYTES + 1), b""), 1):
        try:
            entry = _entry(raw)
        except Unreadable as fault:
            raise Unreadable(f"line {number}: {fault}") from None
        if entry:
            if (first := first_seen.setdefault((entry.chat, entry.line.id), number)) != number:
                raise Unreadable(f"line {number}: the id {entry.line.id!r} is already used on line {first}")
            yield entry


def _entry(raw: bytes) -> Entry | None:
    if len(raw) > MAX_LINE_BYTES:
        raise Unreadable(f"longer than {MAX_LINE_BYTES >> 20} MiB")
    start = raw.removeprefix(codecs.BOM_UTF8).lstrip()
    if not start:
        return None
    if start.startswith(b"["):
        raise Unreadable("a JSON list; give one JSON object on each line, or a whole Slack export")
    try:
        row = _Row.model_validate(parse_json(raw.rstrip()))
    except ValidationError as error:
        faults = [
            f"{'.'.join(map(str, fault['loc'])) or 'not a JSON object'}: {fault['msg']}"
            for fault in error.errors()
        ]
        raise Unreadable("; ".join(faults[:3])) from None
    if row.text is None and not row.media:
        raise Unreadable("text: missing, and the message has no media either")
    if row.ts > _LATEST:
        raise Unreadable("ts: looks like milliseconds; give Unix seconds")
    media = tuple(Media(item.id, item.kind, item.name or "") for item in row.media or ())
    mentions = tuple(row.mentions or ())
    line = Line(row.id, row.author, row.text or "", row.ts, mentions, row.reply_to, row.thread, media)
    return Entry(row.chat, line, bool(row.ask))


def parse_json(raw: bytes) -> object:
    try:
        return json.loads(raw.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise Unreadable("not UTF-8 text") from None
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}" if error.lineno > 1 else f"column {error.colno}"
        raise Unreadable(f"not JSON: {error.msg.removesuffix(' at')} at {place}") from None
    except (RecursionError, ValueError):
        raise Unreadable("its JSON is nested too deeply or has too long a number") from None
