"""Taking back a message or a memory, with everything that was made from it.

What a turn made goes with any message that the turn was shown. Later words of the agent may repeat it at
second hand; they go if they use a word that only the withdrawn text had brought into the conversation.
"""

import shutil
from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import partial

from ...platforms.port import Edited
from ..authority import approvals as approving
from ..evidence.words import terms
from ..store import (
    approvals,
    conversations,
    derivations,
    inbox,
    lanes,
    ledger,
    media,
    memories,
    messages,
    outbox,
    turns,
)
from ..store.derivations import memory_source
from ..store.memories import Memory
from ..store.transaction import Tx
from ..venue import Room
from . import tier1


def delete_message(tx: Tx, room: Room, message_id: str) -> None:
    conversation = room.conversation
    old = messages.get(tx, conversation, message_id)
    messages.delete(tx, conversation, message_id)
    inbox.discard(tx, conversation, message_id, "withdrawn")
    _delete_media(tx, room, message_id, keep=())
    for turn in turns.unfinished(tx, conversation):
        if turn.question.message.id == message_id:
            turns.end(tx, turn.id, "withdrawn")
    _withdraw_approvals(tx, room, message_id)
    telltale = _telltale(tx, room, terms(old.text), old.at) if old else set()
    _retract(tx, room, {message_id}, telltale, whole=True)


def edit_message(tx: Tx, room: Room, edit: Edited) -> None:
    conversation, new = room.conversation, edit.message
    old = messages.get(tx, conversation, new.id)
    if old is None:
        # It overtook its original, or the original has expired.
        expires_at = min(new.at, tx.now) + room.settings.tier0_ttl_seconds
        if new.at > conversation.cleared_at and expires_at > tx.now:
            messages.add(tx, [messages.row(tx, conversation, new, expires_at)])
    else:
        new = replace(old, text=new.text, mentions=new.mentions, attachments=new.attachments)
    if not messages.replace(tx, conversation, new, edit.at) and old:
        return
    lost_media = _delete_media(tx, room, new.id, keep=[attachment.id for attachment in new.attachments])
    if messages.get(tx, conversation, new.id):
        media.want(tx, conversation, new)
    for turn in turns.unfinished(tx, conversation):
        if turn.question.message.id == new.id:
            turns.rephrase(tx, conversation, turn.id, replace(turn.question, message=new))
    # An edit may be a redaction, so what it took out is followed like a deletion.
    removed = set(terms(old.text)) - set(terms(new.text)) if old else set()
    if removed or lost_media or old is None:
        _withdraw_approvals(tx, room, new.id)
        _retract(tx, room, {new.id}, _telltale(tx, room, removed, new.at), whole=lost_media or old is None)


def forget_memory(tx: Tx, room: Room, memory: Memory) -> None:
    """The question and answer that it came from go too, or the next turn would learn it again."""
    conversation = room.conversation
    tier1.discard(tx, room, [memory.id])
    if memory.origin:
        delete_message(tx, room, memory.origin)
    parts = [
        s
        for s in derivations.sources_of(tx, conversation, "memory", memory.id)
        if s.startswith(memory_source(""))
    ]
    if room.shared_memory and parts:
        room.shared_memory.forget(tx, conversation, [part.removeprefix(memory_source("")) for part in parts])
    telltale = _telltale(tx, room, terms(memory.text), memory.at)
    _retract(tx, room, {memory_source(memory.id), *parts}, telltale, whole=False)


def _telltale(tx: Tx, room: Room, words: Iterable[str], since: float) -> set[str]:
    """Those of the words that nobody else has used, nor the agent before `since`."""
    telltale = set(words)
    for message in messages.recent(tx, room.conversation, room.settings.tier0_max_count):
        if message.author.kind != "self" or message.at < since:
            telltale.difference_update(terms(message.text))
    for memory in memories.every(tx, room.conversation):
        if memory.at < since:
            telltale.difference_update(terms(f"{memory.text} {memory.answer}"))
    return telltale


def _retract(tx: Tx, room: Room, sources: set[str], telltale: set[str], whole: bool) -> None:
    """With `whole`, all that was made from the sources goes. Otherwise only what repeats a telltale word."""
    conversation = room.conversation
    exposed_turns = derivations.made_from(tx, conversation, "turn", sources)
    exposed_memories = derivations.made_from(tx, conversation, "memory", sources)
    if not (exposed_turns or exposed_memories or derivations.made_from(tx, conversation, "session", sources)):
        return
    gone = set(sources)

    doomed = [
        memory.id
        for memory in memories.every(tx, conversation)
        if (memory.id in exposed_memories and (whole or memory.origin in sources))
        or not telltale.isdisjoint(terms(memory.agents_words))
    ]
    # Merged memories are no longer here, but a shared memory still has them.
    tier1.discard(tx, room, list({*doomed, *(exposed_memories if whole else ())}))
    gone.update(map(memory_source, doomed))

    our_posts = messages.turns_of_our_posts(tx, conversation)
    for line in messages.recent(tx, conversation, room.settings.tier0_max_count):
        if line.id in our_posts and (
            (whole and our_posts[line.id] in exposed_turns) or not telltale.isdisjoint(terms(line.text))
        ):
            messages.delete(tx, conversation, line.id)
            gone.add(line.id)

    tainted = derivations.made_from(tx, conversation, "session", gone) & set(
        lanes.sessions(tx, conversation).values()
    )
    lanes.retire(tx, conversation.id, sorted(tainted))
    for turn in turns.unfinished(tx, conversation):
        if turn.started and turns.session_of(tx, turn.id) in tainted and not turns.requeue(tx, turn.id):
            turns.end(tx, turn.id, "interrupted", "a message that it used was withdrawn")
            room.notify(tx, turn.question.target, room.phrase("interrupted_by_withdrawal"))
    for post in outbox.unsent(tx, conversation):
        if (
            post.turn
            and post.draft.line
            and ((whole and post.turn in exposed_turns) or not telltale.isdisjoint(terms(post.draft.line)))
        ):
            outbox.keep_nothing_of(tx, conversation, post)
    ledger.record(tx, conversation, "forgot", counts={"items": len(gone), "sessions": len(tainted)})


def _delete_media(tx: Tx, room: Room, message_id: str, keep: Collection[str]) -> bool:
    doomed = [
        record.sealed.file
        for record in media.every(tx, room.conversation)
        if record.message == message_id and record.sealed.attachment.id not in keep
    ]
    for file in doomed:
        media.delete(tx, file)
    return bool(doomed)


def _withdraw_approvals(tx: Tx, room: Room, message_id: str) -> None:
    for approval in approvals.unsettled(tx, room.conversation).values():
        if approval.call.question.message.id == message_id:
            approving.close(tx, room, approval, "cancelled")


def clear(tx: Tx, room: Room, seq: int, at: float) -> Room:
    """Forget everything up to inbox item `seq`, which was said at `at`. What came after it is carried over."""
    old = room.conversation
    later_items = inbox.waiting_after(tx, old, seq)
    later_lines = [
        line
        for line in messages.recent(tx, old, room.settings.tier0_max_count)
        if line.at > at and line.author.kind != "self"
    ]
    lanes.retire(tx, old.id, [*lanes.sessions(tx, old).values(), lanes.EARLIER_SESSIONS])
    if room.services.shared_memory:
        room.services.shared_memory.clear(tx, old)
    for file in media.files_of(tx, old):
        tx.remove_media_file(file)
    tx.after_commit.append(partial(shutil.rmtree, room.workspace, ignore_errors=True))

    room = Room(room.venue, conversations.start_epoch(tx, old, at))
    if room.enabled:
        for item in later_items:
            inbox.put_back(tx, room.conversation, item)
        for line in later_lines:
            expires_at = tx.now + room.settings.tier0_ttl_seconds
            messages.add(tx, [messages.row(tx, room.conversation, line, expires_at)])
            media.want(tx, room.conversation, line)
    return room
