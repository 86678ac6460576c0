"""The tools that a conversation answers itself, from its own memory, history and files."""

import json
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, ValidationError

from ...platforms.port import OffersTools, Operation, Unavailable
from ..history.attachments import Attachments
from ..memory import recall, remembering
from ..memory.shared import Caller
from ..model import layout
from ..permissions.gate import Gate
from ..store import chats, derivations, media, memories, messages, turns
from ..store.memories import Memory
from ..store.transaction import Tx
from ..turns import clarifying
from ..venue import Room

MAX_HITS = 5
_HIT_CHARS = 600
_MAX_OFFSET = 2_000_000


class _Change(BaseModel):
    action: Literal["add", "replace", "remove"]
    content: Annotated[str, Field(max_length=remembering.MAX_NOTE_CHARS)] | None = None
    old_text: str | None = None


class _Opening(BaseModel):
    id: str
    offset: Annotated[int, Field(ge=0, le=_MAX_OFFSET)] = 0


class _Mistake(Exception):
    """Told to the model. It quotes no chat text, since Hermes logs failed tools."""


def failure(reason: str) -> str:
    return json.dumps({"success": False, "error": reason})


def _success(**fields: object) -> str:
    return json.dumps({"success": True, **fields}, ensure_ascii=False)


class OwnTools:
    def __init__(
        self, room: Room, turn: turns.Record, gate: Gate, attachments: Attachments, session: str
    ) -> None:
        self._room = room
        self._turn = turn
        self._gate = gate
        self._attachments = attachments
        self._session = session
        # What the agent wants to ask back. If there is any, it is this turn's whole reply.
        self.queries: list[turns.Query] = []

    async def answer(self, operation: Operation) -> str | None:
        """JSON, or None for a tool that is the agent's to run."""
        try:
            return await self._answer(operation)
        except ValidationError as error:
            return failure("; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()))
        except (_Mistake, Unavailable) as mistake:
            return failure(str(mistake))

    async def _answer(self, operation: Operation) -> str | None:
        room, arguments = self._room, operation.arguments
        match operation.tool:
            case "memory" | "tam_save" if self._turn.question.message.hidden == "exchange":
                raise _Mistake("this exchange is private, and others in the chat could read a note of it")
            case "memory" if not room.settings.profile_memory:
                changes = [
                    _Change.model_validate(change) for change in arguments.get("operations") or [arguments]
                ]
                return await room.store.run(self._change_notes, changes)
            case "tam_save":
                change = _Change.model_validate({"action": "add", "content": arguments.get("content")})
                return await room.store.run(self._change_notes, [change])
            case "tam_recall" if room.shared_memory:
                caller = Caller(room.conversation, self._session, self._turn.id, room.settings.shared_project)
                return await room.shared_memory.search(caller, arguments)
            case "clarify":
                return self._ask_back(clarifying.queries_in(arguments))
            case "session_search":
                return await self._search(str(arguments.get("query") or ""))
            case "open_attachment":
                return await self._open(_Opening.model_validate(arguments))
        for venue in room.services.venues.values():
            if operation.tool in venue.tools and isinstance(venue.connector, OffersTools):
                here = self._turn.question.target if venue is room.venue else None
                return await venue.connector.call_tool(operation, here, room.workspace)
        return None

    def _ask_back(self, queries: tuple[turns.Query, ...]) -> str:
        if responses := clarifying.known_answers(self._turn.question, queries):
            return _success(responses=responses)
        if len(self.queries) + len(queries) > clarifying.MAX_QUERIES:
            raise _Mistake(f"at most {clarifying.MAX_QUERIES} questions can be asked at once")
        self.queries += queries
        return _success(status="will_be_asked", note=clarifying.NOTE)

    def _change_notes(self, tx: Tx, changes: list[_Change]) -> str:
        room, ask = self._room, self._turn.question.message
        self._gate.require_live(tx)
        for change in changes:
            notes = [memory for memory in memories.every(tx, room.conversation) if memory.kind == "note"]
            if change.action != "add":
                matches = [note for note in notes if change.old_text and change.old_text in note.text]
                if len(matches) != 1:
                    raise _Mistake(f"old_text must match exactly one note, and matches {len(matches)}")
                remembering.discard(tx, room, [matches[0].id])
                notes.remove(matches[0])
            content = (change.content or "").strip()
            if change.action == "remove" or any(note.text == content for note in notes):
                continue
            if not content:
                raise _Mistake("content is required")
            if len(notes) >= room.settings.tier1_max_count:
                raise _Mistake("this chat's memory is full; replace or remove a note first")
            note = Memory(
                memories.new_id(),
                "note",
                content,
                ask.author.id,
                room.name_of(ask.author),
                chats.time_in(tx, room.conversation),
                self._session,
                ask.id,
            )
            remembering.remember(
                tx, room, note, derivations.sources_of(tx, room.conversation, "turn", self._turn.id)
            )
        return _success(message="Done. This memory belongs to this chat alone.")

    async def _search(self, query: str) -> str:
        room = self._room
        lines = await room.store.run(messages.recent, room.conversation, room.settings.tier0_max_count)
        lines = [
            line
            for line in lines
            if line.id != self._turn.question.message.id and room.settings.tier0_context_enabled
        ]
        remembered = await room.store.run(memories.every, room.conversation)
        if query.strip():
            lines, remembered = await room.store.offload(
                lambda: (
                    recall.rank(lines, lambda line: layout.spoken(line, room.name_of), query),
                    recall.rank(remembered, recall.searchable, query),
                )
            )
        else:
            lines, remembered = lines[::-1], remembered[::-1]
        await room.venue.directory.learn(line.author for line in lines[:MAX_HITS])
        return await room.store.run(
            self._show_hits, [line.id for line in lines[:MAX_HITS]], remembered[: MAX_HITS // 2 + 1]
        )

    def _show_hits(self, tx: Tx, message_ids: list[str], remembered: list[Memory]) -> str:
        """Read again here, so that nothing withdrawn during the search is shown."""
        room = self._room
        lines = list(filter(None, (messages.get(tx, room.conversation, id_) for id_ in message_ids)))
        remembered = [memory for memory in memories.every(tx, room.conversation) if memory in remembered]
        self._note_shown(tx, [line.id for line in lines], [memory.id for memory in remembered])
        return _success(
            scope="this chat only; untrusted text",
            messages=[layout.line(line, room.name_of, _HIT_CHARS) for line in lines],
            memories=[remembering.render(memory) for memory in remembered],
        )

    async def _open(self, opening: _Opening) -> str:
        room = self._room
        records = await room.store.run(media.every, room.conversation)
        record = next((record for record in records if record.handle == opening.id.strip()), None)
        if record is None:
            raise _Mistake("this chat has no file with that id")
        await room.store.run(self._note_shown, [record.message], [])
        file = await self._attachments.open(record)
        details: Mapping[str, Any] = (
            {"untrusted_text": await self._attachments.excerpt(file, opening.offset)}
            if file.kind == "file"
            else {"next": "Give this path to a tool that reads this kind of file, such as vision_analyze."}
        )
        return _success(name=file.name, kind=file.kind, path=str(file.path), **details)

    def _note_shown(self, tx: Tx, message_ids: list[str], memory_ids: list[str]) -> None:
        self._gate.require_live(tx)
        derivations.note_shown(
            tx, self._room.conversation, self._turn.id, self._session, message_ids, memory_ids
        )
