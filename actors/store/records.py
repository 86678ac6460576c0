"""How values are written into rows, kept apart from the dataclasses that carry them in memory.

A record is JSON that leaves out each field which has the value listed here. A dataclass's own defaults play
no part, so changing one cannot change what a stored row means.

To add a field, add it to the dataclass and list it here, with the value that rows written without it are to
have. A released name or value never changes.
"""

import json
from typing import Any, TypeVar

from pydantic import TypeAdapter
from pydantic_core import PydanticSerializationError, SchemaSerializer, SchemaValidator, core_schema

T = TypeVar("T")
_codecs: dict[type, tuple[SchemaValidator, SchemaSerializer]] = {}


def _fields(always_written: str, /, **if_left_out: object) -> dict[str, object]:
    return dict.fromkeys(always_written.split(), ...) | if_left_out


# fmt: off
FORMAT = {
    # Events
    "Person": _fields("id", name="", kind="member", aliases=(), owner=False, admin=False),
    "Attachment": _fields("id kind", name="", mime="", size=None, handle="", transcript=""),
    "Message": _fields(
        "chat id author text at", direct=False, mentions_us=False, mentions_everyone=False,
        replies_to_us=False, mentions=(), thread=None, quotes=None, quoted=None, attachments=(), route="",
        briefing="", partial=False, profile=None, hidden="nothing", unread=(),
    ),
    "Edited": _fields("chat message at"),
    "Deleted": _fields("chat message_id"),
    "Command": _fields("chat id author text", direct=False, route="", at=0.0),
    "Decision": _fields("chat id author approval approved", verified=False, direct=False, route=""),
    "Choice": _fields("chat id author question answer"),
    "Echo": _fields("chat message_id", post=None, text=""),
    "Fork": _fields("chat id author source"),
    # The outbox
    "Target": _fields(
        "chat", thread=None, reply_to=None, route="", person=None, direct=False, private=False, notice=False,
    ),
    "ApprovalCard": _fields(
        "id tool arguments approvers expires_at", approve_label="Approve", deny_label="Deny", command="",
    ),
    "QuestionCard": _fields("id question options"),
    "Settled": _fields("approval state"),
    "Draft": _fields(
        "target", text="", file=None, approval=None, question=None, replaces=None, settled=None, line=None,
        memory=None, pings=(), live=None, or_post=False, doubted=False,
    ),
    "Ping": _fields("person start end"),
    # Turns
    "Query": _fields("text options"),
    "Answer": _fields("text source"),
    "Clarification": _fields("queries answers asked_by expires_at"),
    "Question": _fields("message target", approval=None, job=None, clarification=None, late_for=None),
    "Given": _fields("scope messages media memories left_out", unread=()),
    "Parked": _fields(
        "question lane tool arguments revision file_digests folder attachments", by_service=False,
    ),
    "Compaction": _fields("at before after"),
    "Gauge": _fields(
        "model at used window", compacts_at=None, messages=0, compactions=0, last_compaction=None, turn="",
        turn_compactions=0, peak=None, peak_turn="", peak_at=0, peak_compactions=0,
    ),
    # Files, memory and jobs
    "EncryptedFile": _fields("attachment file key"),
    "Memory": _fields(
        "id kind text author author_name at", session="", origin="", answer="", type="fact", since=None,
    ),
    "SharedText": _fields("text is_note", type="fact"),
    "Task": _fields(
        "description schedule zone creator", route="", title="", assignee=None, note="", thread=None,
        origin="", made_at=0.0, card=None, first_due=0.0,
    ),
}
# fmt: on


def encode(value: object) -> bytes:
    _, writer = _codec(type(value))
    try:
        return writer.to_json(value, exclude_defaults=True)
    except PydanticSerializationError:
        # Services pass on half an emoji as a lone surrogate, which UTF-8 cannot hold.
        return json.dumps(writer.to_python(value), ensure_ascii=False).encode(errors="replace")


def decode(kind: type[T], record: bytes | str) -> T:
    reader, _ = _codec(kind)
    value: T = reader.validate_json(record)
    return value


def _codec(kind: type) -> tuple[SchemaValidator, SchemaSerializer]:
    if kind not in _codecs:
        schema = _as_stored(TypeAdapter(kind).core_schema)
        _codecs[kind] = SchemaValidator(schema), SchemaSerializer(schema)
    return _codecs[kind]


def _as_stored(schema: Any) -> Any:
    """A copy of pydantic's schema, with the format's values in place of every dataclass's defaults."""
    if isinstance(schema, list):
        return [_as_stored(part) for part in schema]
    if not isinstance(schema, dict):
        return schema
    schema = {key: _as_stored(part) for key, part in schema.items()}
    if schema.get("type") == "dataclass-args":
        name = schema["dataclass_name"]
        stored = FORMAT.get(name, {})
        if unlisted := stored.keys() ^ {field["name"] for field in schema["fields"]}:
            raise TypeError(f"{name} and its entry in {__name__} differ in: {', '.join(sorted(unlisted))}")
        for field in schema["fields"]:
            if field["schema"]["type"] == "default":
                field["schema"] = field["schema"]["schema"]
            if (value := stored[field["name"]]) is not ...:
                field["schema"] = core_schema.with_default_schema(field["schema"], default=value)
    return schema
