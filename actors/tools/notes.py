"""`memory` and `tam_save`: notes that belong to one chat."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from ..memory import remembering
from ..model.tools import memory_type
from ..store import chats, derivations, memories
from ..store.memories import Memory
from ..store.transaction import Tx
from .call import Mistake, ToolCall, success


class _Change(BaseModel):
    action: Literal["add", "replace", "remove"]
    content: Annotated[str, Field(max_length=remembering.MAX_NOTE_CHARS)] | None = None
    old_text: str | None = None


async def change(call: ToolCall) -> str | None:
    _require_public(call)
    if call.chat.settings.profile_memory:
        return None
    changes = list(map(_Change.model_validate, call.arguments.get("operations") or [call.arguments]))
    return await call.store.run(_change_notes, call, changes)


async def save(call: ToolCall) -> str:
    _require_public(call)
    addition = _Change.model_validate({"action": "add", "content": call.arguments.get("content")})
    try:
        type_ = memory_type(call.arguments)
    except ValueError as mistake:
        raise Mistake(str(mistake)) from None
    return await call.store.run(_change_notes, call, [addition], type_)


def _require_public(call: ToolCall) -> None:
    if call.turn.question.message.hidden == "exchange":
        raise Mistake("this exchange is private, and others in the chat could read a note of it")


def _change_notes(tx: Tx, call: ToolCall, changes: list[_Change], type_: str = "fact") -> str:
    chat, ask = call.chat, call.turn.question.message
    call.require_live(tx)
    for change in changes:
        notes = [memory for memory in memories.every(tx, chat) if memory.kind == "note"]
        if change.action != "add":
            matches = [note for note in notes if change.old_text and change.old_text in note.text]
            if len(matches) != 1:
                raise Mistake(f"old_text must match exactly one note, and matches {len(matches)}")
            remembering.discard(tx, chat, [matches[0].id])
            notes.remove(matches[0])
        content = (change.content or "").strip()
        if change.action == "remove" or any(note.text == content for note in notes):
            continue
        if not content:
            raise Mistake("content is required")
        if len(notes) >= chat.settings.tier1_max_count:
            raise Mistake("this chat's memory is full; replace or remove a note first")
        note = Memory(
            memories.new_id(),
            "note",
            content,
            ask.author.id,
            chat.name_of(ask.author),
            chats.time_in(tx, chat),
            call.session,
            ask.id,
            type=type_,
        )
        remembering.remember(tx, chat, note, derivations.sources_of(tx, chat, "turn", call.turn.id))
    return success(message="Done. This memory belongs to this chat alone.")
