"""Erasing one person from a chat: what they said and set up, and all that was made from it."""

from dataclasses import dataclass, field, replace

from ...platforms.port import Person
from ..model.chat import Chat, ChatRow
from ..store import derivations, inbox, jobs, lanes, ledger, media, memories, messages
from ..store.derivations import author_source
from ..store.transaction import Tx
from . import cancelling, forgetting

_PAGE = 2000
_LAST_ITEM = 2**62


@dataclass
class Traces:
    """What one chat holds of a person."""

    # Every id that they go by.
    ids: set[str]
    messages: set[str] = field(default_factory=set)
    files: int = 0
    memories: int = 0
    tasks: int = 0
    is_their_dm: bool = False
    latest: float = 0


def find(tx: Tx, chat: ChatRow, ids: set[str], until: float) -> Traces:
    """It decrypts the chat's whole history, so it is for a reader."""
    peer = set(chat.peer.split("\n"))
    traces = Traces(set(ids), is_their_dm=not ids.isdisjoint(peer) and chat.cleared_at < until)
    if traces.is_their_dm:
        traces.ids |= peer
    cursor: str | None = ""
    while cursor is not None:
        page, cursor = messages.after(tx, chat, cursor, _PAGE)
        for message in page:
            if _is(message.author, ids) and message.at <= until:
                traces.ids.update(message.author.ids)
                traces.messages.add(message.id)
                traces.latest = max(traces.latest, message.at)
    traces.is_their_dm &= bool(
        traces.messages
        or memories.count(tx, chat)
        or lanes.sessions(tx, chat)
        or _tasks(tx, chat, ids, until)
    )
    traces.files = sum(record.message in traces.messages for record in media.every(tx, chat))
    derived = derivations.made_from(tx, chat, "memory", [*map(author_source, traces.ids)])
    traces.memories = len(derived | {memory.id for memory in _memories(tx, chat, traces.ids, until)})
    traces.tasks = len(_tasks(tx, chat, traces.ids, until))
    return traces


def clear_dm(tx: Tx, chat: Chat, until: float) -> None:
    forgetting.clear(tx, chat, _LAST_ITEM, until)
    ledger.record(tx, chat, "cleared")
    tx.wake("actor", chat.id)


def erase_the_rest(tx: Tx, chat: Chat, ids: set[str], until: float) -> None:
    """All but their lines in history, which are many, and go in slices."""
    for job in _tasks(tx, chat, ids, until):
        jobs.delete(tx, job.id)
        cancelling.stop_work(tx, chat, job.id)
    for job in jobs.every(tx, chat).values():
        if job.task.assignee and _is(job.task.assignee, ids) and job.task.made_at <= until:
            jobs.save(tx, chat, replace(job, task=replace(job.task, assignee=None)))
    for memory in _memories(tx, chat, ids, until):
        forgetting.forget_memory(tx, chat, memory)
    # Questions that wait, or that have left history and still stand in a transcript.
    forgetting.delete_messages(tx, chat, set(inbox.ids_from(tx, chat, ids, chat.clock.our_time(until))))
    forgetting.retract_author(tx, chat, ids)
    ledger.drop_calls_of(tx, chat, ids, until)
    for id_ in ids:
        ledger.revoke(tx, chat, id_, None)
    tx.wake("actor", chat.id)


def _is(person: Person, ids: set[str]) -> bool:
    return not ids.isdisjoint(person.ids)


def _memories(tx: Tx, chat: ChatRow, ids: set[str], until: float) -> list[memories.Memory]:
    return [memory for memory in memories.every(tx, chat) if memory.author in ids and memory.at <= until]


def _tasks(tx: Tx, chat: ChatRow, ids: set[str], until: float) -> list[jobs.Job]:
    every = jobs.every(tx, chat).values()
    return [job for job in every if _is(job.task.creator, ids) and job.task.made_at <= until]
