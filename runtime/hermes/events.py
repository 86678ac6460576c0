"""Hermes's events, made from ours."""

import dataclasses
import re
from collections.abc import Sequence
from typing import Any

from gateway.platforms.base import MessageEvent, MessageType

from ...actors.model.agent import Prompt, TurnPort
from ...actors.model.wording import storable
from ...platforms.port import File
from .requests import INLINED
from .tickets import TICKET, Ticket

# Hermes inlines a file, a diff or a page for these, with no tool call. A word joiner after the @ stops that.
_REFERENCE = re.compile(r"(?<![\w/])@(?=(?:diff|staged)\b|[A-Za-z][\w-]*:\S)")
_FIELDS = {field.name for field in dataclasses.fields(MessageEvent)}
_TYPES = {
    "voice": MessageType.VOICE,
    "image": MessageType.PHOTO,
    "video": MessageType.VIDEO,
    "audio": MessageType.AUDIO,
    "file": MessageType.DOCUMENT,
}


def defuse(text: str) -> str:
    return _REFERENCE.sub("@\u2060", storable(text)).replace(INLINED, f"\u2060{INLINED}")


def sealed_source(adapter: Any, turn: TurnPort, session: str) -> Any:
    """One Hermes session per lane, shared by all its speakers, whom the prompt names.

    Our session's name goes in as the thread, since that alone splits sessions under every Hermes setting.
    """
    source = adapter.build_source(
        chat_id=turn.facts.chat,
        chat_type="dm" if turn.facts.direct else "group",
        user_id="troupe",
        thread_id=session,
        role_authorized=True,
    )
    source.profile = turn.facts.profile or source.profile
    return source


def media_fields(files: Sequence[File]) -> dict[str, Any]:
    types = {_TYPES[file.kind] for file in files} or {MessageType.TEXT}
    return {
        # Under PHOTO each file goes by its own MIME type. Under VOICE, all would be sent for transcription.
        "message_type": types.pop() if len(types) == 1 else MessageType.PHOTO,
        "media_urls": [str(file.path) for file in files],
        "media_types": [file.mime for file in files],
    }


def turn_event(source: Any, turn: TurnPort, prompt: Prompt, ticket: Ticket) -> Any:
    newer_fields = {"reply_expected": False, "allow_gateway_control": False}
    return MessageEvent(
        text=defuse(prompt.text),
        source=source,
        message_id=turn.facts.id,
        metadata={TICKET: ticket},
        # The context has each document's text and path. Hermes would add that the text "is not inlined here".
        **media_fields([file for file in prompt.files if file.kind != "file"]),
        **{name: value for name, value in newer_fields.items() if name in _FIELDS},
    )


def stop_event(source: Any, ticket: Ticket) -> Any:
    return MessageEvent(text="/stop", source=source, metadata={TICKET: ticket})
