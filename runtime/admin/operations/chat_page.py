"""What the console shows of one chat, its text included."""

import base64
import io
import secrets
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ....actors.history import documents
from ....actors.history.evidence.reasons import REASONS
from ....actors.model.chat import ChatRow, Policy
from ....actors.model.settings import PlatformSettings
from ....actors.store import (
    files,
    jobs,
    ledger,
    media,
    memories,
    messages,
    turns,
)
from ....actors.store.transaction import Tx
from ....actors.tasks import rules
from ....crypto.keys import Unreadable
from ....platforms.port import Message, Person
from . import status, why
from .site import Refusal, Site, find_chat, inquiry

_MAX_MEMORIES = 100
MAX_TEXT_CHARS = 2000
_LEDGER_ENTRIES = 15
_CHATTER_LINES = 10
_THUMBNAIL_PIXELS = 320, 128


@inquiry
async def conversation(site: Site, chat: str) -> dict[str, Any]:
    return await site.store.read(
        _conversation, site, chat, await why.explain(site, chat, chatter=_CHATTER_LINES)
    )


def _known(tx: Tx, chat: str) -> ChatRow:
    if not (known := find_chat(tx, chat)):
        raise Refusal(f"nothing is known of a chat {chat}")
    return known


def _conversation(tx: Tx, site: Site, chat: str, explained: dict[str, Any]) -> dict[str, Any]:
    known = _known(tx, chat)
    policy = site.policy(known.platform) or Policy(PlatformSettings())
    settings = policy.of(known.external_id)
    verdicts = sorted(explained["messages"], key=lambda verdict: -verdict["at"])
    said = {each.id: each for verdict in verdicts if (each := messages.get(tx, known, verdict["message"]))}
    authors = {each.author.id: each.author for each in said.values()}
    remembered = memories.every(tx, known)
    entries, grants = ledger.entries(tx, known, _LEDGER_ENTRIES)[::-1], ledger.grants(tx, known)
    people = sorted({*policy.settings.people, *policy.settings.chats.get(known.external_id, settings).people})
    ids = {*settings.admins, *settings.mandate.approvers, *people, *(grant.person for grant in grants)}
    ids |= {each["author"] for each in verdicts}
    ids |= {each[role] for each in entries for role in ("requester", "approver")}
    return {
        "key": str(known),
        "notes": explained["notes"],
        "names": {
            id_: site.name_of(known, authors.get(id_, Person(id_))) for id_ in sorted(filter(None, ids))
        },
        "verdicts": [
            {
                **each,
                "id": each["message"],
                "text": (line := said.get(each["message"])) and line.text[:MAX_TEXT_CHARS],
            }
            for each in verdicts
        ],
        "history": status.history_of(tx, known),
        "keep_hours": round(settings.keep_seconds / 3600, 1),
        "mode": settings.mode,
        "admins": list(settings.admins),
        "mandate": settings.mandate.model_dump(mode="json"),
        "people": people,
        "grants": [asdict(grant) for grant in grants],
        "queue": [
            {
                "running": turn.started,
                "author": site.name_of(known, turn.question.message.author),
                "text": turn.question.message.text[:MAX_TEXT_CHARS],
            }
            for turn in turns.unfinished(tx, known)
        ],
        "tasks": [
            rules.describe(site.chat(known), job)
            for job in jobs.every(tx, known).values()
            if job.status == "open" and site.policy(known.platform)
        ],
        "evidence": _evidence(tx, site, known, remembered),
        "buffered": messages.count(tx, known),
        "memory_count": len(remembered),
        "memories": [_memory(memory) for memory in remembered[::-1][:_MAX_MEMORIES]],
        "ledger": entries,
    }


def _evidence(tx: Tx, site: Site, known: ChatRow, held: list[memories.Memory]) -> dict[str, Any] | None:
    """What the latest answer was given. A pick that has since expired or been deleted has no text."""
    given = turns.last_given(tx, known)
    if given is None:
        return None
    records = {record.handle: record for record in media.every(tx, known)}
    remembered = {memory.id: _memory(memory) for memory in held}

    def line(message: Message | None) -> dict[str, Any] | None:
        if message is None:
            return None
        return {
            "author": site.name_of(known, message.author),
            "at": message.at,
            "text": message.text[:MAX_TEXT_CHARS],
        }

    def file(record: media.Record | None) -> dict[str, Any]:
        if record is None:
            return {"name": None}
        about, posted = record.encrypted.attachment, line(messages.get(tx, known, record.message))
        return {
            "name": about.name or about.kind,
            "handle": record.handle,
            "is_image": about.kind == "image",
            "posted": posted,
        }

    picks = [(messages.get(tx, known, id_), reason) for id_, reason in given.messages]
    return {
        # Of a message that is only files, those are listed instead.
        "messages": [
            {"said": line(m), "reason": _reason(code)}
            for m, code in picks
            if not m or m.text or not m.attachments
        ],
        "files": [file(records.get(handle)) | {"reason": _reason(reason)} for handle, reason in given.media],
        "memories": [remembered.get(id_) for id_ in given.memories],
        "left_out": given.left_out,
    }


def _memory(memory: memories.Memory) -> dict[str, Any]:
    return {
        "id": memory.id,
        "kind": memory.kind,
        "at": memory.at,
        "author": memory.author_name or memory.author,
        "text": memory.text[:MAX_TEXT_CHARS],
        "answer": memory.answer[:MAX_TEXT_CHARS],
    }


def _reason(code: str) -> str:
    return REASONS[code][0] if code in REASONS else code.replace("_", " ")


@inquiry
async def thumbnail(site: Site, chat: str, handle: str) -> str | None:
    """A data URL. The reader, in its own process, has first made sure that the picture is of a sane size."""
    store = site.store
    record = await store.read(lambda tx: media.by_handle(tx, _known(tx, chat), handle))
    if not (record and record.state == "stored"):
        return None
    folder = store.folders.scratch / f"thumbnail-{secrets.token_hex(8)}"
    try:
        pictures = (
            await documents.read(await files.copy_out(store, record.encrypted, folder), 0, 1)
        ).pictures
        return await store.offload(lambda: _shrunk(pictures[0].path)) if pictures else None
    except Unreadable:
        return None
    finally:
        await store.remove(folder)


def _shrunk(path: Path) -> str:
    from PIL import Image

    small = io.BytesIO()
    with Image.open(path) as picture:
        picture.thumbnail(_THUMBNAIL_PIXELS)
        picture.convert("RGBA").save(small, "PNG")
    return f"data:image/png;base64,{base64.b64encode(small.getvalue()).decode()}"
