"""Turning the agent's reply into posts, in the same transaction that ends its turn."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ...platforms.port import MAX_FILE_BYTES, Message, Person, Ping, Unavailable
from ..history.names import Directory
from ..history.search import reading
from ..memory import remembering
from ..model import layout
from ..model.agent import Reply
from ..model.chat import Chat
from ..model.wording import inline, shorten, storable
from ..outbox import drafts, mentions
from ..outbox.posting import call_on, continuing
from ..permissions.gate import Gate
from ..store import chats, derivations, files, lanes, memories, messages, outbox, turns
from ..store.database import Store
from ..store.media import EncryptedFile
from ..store.memories import Memory
from ..store.outbox import Draft, Entry
from ..store.transaction import Tx
from . import lifecycle
from .lifecycle import State

US = Person("assistant", "assistant", "self")
MAX_REPLY_CHARS = 100_000
MAX_REPLY_FILES = 10
# The guarantees whose lack a member would notice.
_CAVEATS = ("catches_up", "reports_deletions")
_SILENCE = {"[SILENT]", "SILENT", "NO_REPLY", "NO REPLY"}


@dataclass(frozen=True, slots=True)
class _Outgoing:
    name: str
    encrypted: EncryptedFile | None = None
    objection: str | None = None


async def deliver(
    store: Store, directory: Directory, chat: Chat, turn: turns.Record, gate: Gate, session: str, reply: Reply
) -> None:
    mentioned = [path for path in map(gate.current_copy, reply.mentioned) if _may_leave(gate, path)]
    paths = list(dict.fromkeys([*map(gate.current_copy, reply.files), *mentioned]))
    outgoing = [await _encrypt(store, chat, gate, path) for path in paths[:MAX_REPLY_FILES]]
    # One remark for all the rest, since the model decides how many there are.
    if surplus := paths[MAX_REPLY_FILES:]:
        outgoing.append(_Outgoing(", ".join(path.name for path in surplus), objection="too_many"))
    text, people = _without_silence(storable(reply.text), turn.question), dict[Person, str]()
    # With a service's own tools, the agent may have said all that it had to.
    if chat.service_tools and text.strip().upper() in _SILENCE and await store.run(turns.had_effect, turn.id):
        text = ""
    if "@" in text:
        speakers = await store.read(reading.speakers, chat)
        people = await directory.people_in(chat.external_id, turn.question.message.author, speakers)
        text = mentions.with_names(text, people)
    reply, text = replace(reply, text=text), text[:MAX_REPLY_CHARS].strip()
    # Rendering may take seconds, and every acknowledgement would wait for a transaction that did it.
    parts = await store.offload(lambda: chat.split(text)) if text else []
    may_ping = (
        people and chat.settings.mentions and not chat.direct and turn.question.message.hidden != "exchange"
    )
    pings = await store.offload(lambda: [mentions.find(part, people) for part in parts]) if may_ping else []
    await store.insist(_queue, chat, turn, gate, session, reply, parts, pings, outgoing)


def _without_silence(text: str, question: turns.Question) -> str:
    """As in Hermes's cron, a task whose first or last line is the marker has nothing to report."""
    lines = text.strip().upper().splitlines() or [""]
    is_silent = lines[0].startswith("[SILENT]") or {lines[0].strip(), lines[-1].strip()} & _SILENCE
    return "" if question.job and is_silent else text


def _may_leave(gate: Gate, path: Path) -> bool:
    """Whether or not it exists, so that a refusal says nothing about the host's files."""
    try:
        return gate.rights.owner or gate.owns(path.resolve())
    except (OSError, RuntimeError, ValueError):
        return False


async def _encrypt(store: Store, chat: Chat, gate: Gate, written: Path) -> _Outgoing:
    if not _may_leave(gate, written):
        is_earlier_copy = written.parent.parent == gate.folder.parent
        return _Outgoing(written.name, objection="unreadable" if is_earlier_copy else "path_outside")
    try:
        path = written.resolve(strict=True)
        if not _may_leave(gate, path) or not path.is_file() or path.stat().st_nlink > 1:
            return _Outgoing(written.name, objection="path_outside")
        attachment = replace(files.describe(path), name=storable(path.name))
        most = min(chat.capabilities.max_file_bytes, MAX_FILE_BYTES)
        if not most or (attachment.size or 0) > most:
            return _Outgoing(written.name, objection="too_large" if most else "unsupported")
        return _Outgoing(written.name, await files.encrypt_local(store, path, attachment))
    except (OSError, RuntimeError, ValueError, Unavailable):
        return _Outgoing(written.name, objection="unreadable")


def _queue(
    tx: Tx,
    chat: Chat,
    turn: turns.Record,
    gate: Gate,
    session: str,
    reply: Reply,
    parts: Sequence[str],
    pings: Sequence[tuple[Ping, ...]],
    outgoing: Sequence[_Outgoing],
) -> None:
    gate.require_live(tx)
    text = storable(reply.text)
    lifecycle.end(tx, turn.id, State.DONE, "" if text or outgoing else "the agent chose to say nothing")
    target = turn.question.target
    allowed, remarks = [], []
    for file in outgoing:
        size = (file.encrypted and file.encrypted.attachment.size) or 0
        if objection := gate.let_file_out(tx, size, file.objection):
            if file.encrypted:
                tx.remove_media_file(file.encrypted.file)
            remarks.append(
                chat.phrase(
                    "file_withheld", name=inline(storable(file.name)), why=chat.phrase(f"file_{objection}")
                )
            )
        else:
            allowed.append(file.encrypted)
    if len(text) > MAX_REPLY_CHARS:
        text = text[:MAX_REPLY_CHARS]
        remarks.append(chat.phrase("reply_cut", chars=MAX_REPLY_CHARS))
    if reply.steer_failed:
        remarks.append(chat.phrase("steer_failed"))
    if reply.spoils_session:
        lanes.retire(tx, chat.id, [session])
    if text or allowed:
        remarks += recording_notice(tx, chat)

    if turn.question.late_for and (text or allowed):
        remarks.append(chat.phrase("task_late", due=chat.moment(turn.question.late_for)))
    posts = _posts(chat, turn.question, parts, pings, remarks, has_files=bool(allowed))
    hidden = turn.question.message.hidden
    for index, (part, pinged) in enumerate(posts):
        is_last = index == len(posts) - 1
        line = _without(part, remarks) if text and hidden != "exchange" else None
        memory = (
            _exchange(tx, chat, turn, session, text) if is_last and text and hidden == "nothing" else None
        )
        draft = Draft(replace(target, notice=not text), part, line=line, memory=memory, pings=pinged)
        outbox.add(tx, chat, draft if index else drafts.give_way(tx, chat, turn.id, draft), turn.id)
        target = continuing(target)
    for encrypted in allowed:
        outbox.add(tx, chat, Draft(target, file=encrypted), turn.id)


def _posts(
    chat: Chat,
    question: turns.Question,
    parts: Sequence[str],
    pings: Sequence[tuple[Ping, ...]],
    remarks: Sequence[str],
    has_files: bool,
) -> list[tuple[str, tuple[Ping, ...]]]:
    """The answer's parts with their pings, then the remarks, then a ping for whoever asked for the work."""
    by_part = dict(enumerate(pings))
    if remarks:
        joined, apart = "\n\n".join([*parts[-1:], *remarks]), chat.split("\n\n".join(remarks))
        parts = [*parts[:-1], joined] if len(chat.split(joined)) == 1 else [*parts, *apart]
    asker = question.message.author
    is_pinged = any(ping.person.id == asker.id for each in pings for ping in each)
    if question.job and question.message.quotes and (parts or has_files) and not is_pinged:
        parts, called = call_on(chat, question.target, parts, [asker])
        by_part[len(parts) - 1] = (*by_part.get(len(parts) - 1, ())[: mentions.MAX_PEOPLE - 1], *called)
    return [(part, by_part.get(index, ())) for index, part in enumerate(parts)]


def note_delivered(tx: Tx, chat: Chat, entry: Entry, message_id: str) -> None:
    """Enter an answer, or a post of Hermes's, in history. Only once it is delivered has the chat heard it."""
    draft, target = entry.draft, entry.draft.target
    if not draft.line:
        return
    at = chats.time_in(tx, chat, chat.clock.skew)
    line = Message(chat.external_id, message_id, US, draft.line, at, thread=target.thread)
    if target.reply_to != target.thread:
        line = replace(line, quotes=target.reply_to)
    messages.add(tx, [messages.row(tx, chat, line, tx.now + chat.settings.keep_seconds, entry.turn)])
    if not entry.turn:
        return
    if session := turns.session_of(tx, entry.turn):
        derivations.add(tx, chat, "session", session, [message_id])
    if draft.memory:
        sources = derivations.sources_of(tx, chat, "turn", entry.turn)
        remembering.remember(tx, chat, draft.memory, [message_id, *sources])


def recording_notice(tx: Tx, chat: Chat) -> list[str]:
    """What is recorded: once, and again whenever `history_days` has changed."""
    days = chat.settings.history_days or 0
    if chats.get(tx, chat.id).noticed == 1 + days or not chat.settings.recording_notice:
        return []
    chats.update(tx, chat, noticed=1 + days)
    hours = f"{chat.settings.tier0_ttl_seconds / 3600:.3g}"
    notice = chat.phrase("recording_days", days=days) if days else chat.phrase("recording", hours=hours)
    caveats = [chat.phrase(f"lacks_{name}") for name in chat.capabilities.lacks if name in _CAVEATS]
    return [notice, f"_{' '.join(caveats)}_"] if caveats else [notice]


def _without(part: str, remarks: Sequence[str]) -> str:
    for remark in remarks:
        part = part.replace(remark, "")
    return part.strip() or "…"


def _exchange(tx: Tx, chat: Chat, turn: turns.Record, session: str, answer: str) -> Memory:
    ask = turn.question.message
    return Memory(
        memories.new_id(),
        "exchange",
        shorten(layout.spoken(ask, chat.name_of), remembering.MAX_QUESTION_CHARS),
        ask.author.id,
        chat.name_of(ask.author),
        chats.time_in(tx, chat),
        session,
        ask.id,
        shorten(answer, remembering.MAX_ANSWER_CHARS),
    )
