"""Taking back a message or a memory, with everything that was made from it.

What a turn made goes with any message that the turn was shown. Later words of the agent may repeat it at
second hand; they go if they use a word that only the withdrawn text had brought into the chat.
"""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from math import inf
from typing import get_args

from ...platforms.port import Edited, Message, Target
from ..history.evidence.words import terms
from ..memory import remembering
from ..model import layout
from ..model.chat import Chat
from ..model.sessions import EARLIER_SESSIONS
from ..model.wording import shorten
from ..outbox import drafts
from ..permissions import approvals as approving
from ..store import (
    approvals,
    chats,
    derivations,
    forgotten,
    inbox,
    jobs,
    lanes,
    ledger,
    media,
    memories,
    messages,
    outbox,
    shared_records,
    turns,
)
from ..store.derivations import MEMORY_PREFIX, QUESTION_PREFIX, memory_source
from ..store.memories import Memory
from ..store.transaction import Tx
from ..tasks.alarms import target_of
from ..turns import clarifying, lifecycle
from ..turns.lifecycle import State
from . import cancelling

_CLOCK_SLACK = 3600
# Clocks differ, so a task may seem a little older than the words that it was made from.
_SAME_TURN_SECONDS = 600


def delete_message(tx: Tx, chat: Chat, message_id: str, still_posted: bool = False) -> None:
    delete_messages(tx, chat, {message_id}, still_posted)


def delete_messages(tx: Tx, chat: Chat, ids: set[str], still_posted: bool = False) -> None:
    words: set[str] = set()
    since = inf
    for message_id in sorted(ids):
        old = messages.get(tx, chat, message_id)
        messages.delete(tx, chat, message_id, still_posted)
        inbox.discard(tx, chat, message_id, "withdrawn")
        drafts.forget(tx, chat, message_id)
        text, at = (old.text, old.at) if old else _as_remembered(tx, chat, message_id)
        since = min(since, at)
        words.update(terms(text))
        if _delete_media(tx, chat, message_id, keep=()):
            words.update(_words_drawn_from(tx, chat, message_id))
    for turn in turns.unfinished(tx, chat):
        if turn.question.message.id in ids:
            lifecycle.end(tx, turn.id, State.WITHDRAWN)
        elif not ids.isdisjoint(turn.question.sources):  # An answer to our question back. Their own stands.
            lifecycle.interrupt_for_withdrawal(tx, chat, turn)
    _withdraw_approvals(tx, chat, ids)
    cancelling.withdraw(tx, chat, lambda task: task.origin in ids)
    _retract(tx, chat, ids, _telltale(tx, chat, words, since), whole=True)


def edit_message(tx: Tx, chat: Chat, edit: Edited) -> None:
    new = edit.message
    if forgotten.on(tx, chat.platform).covers(new):
        return
    old = messages.get(tx, chat, new.id)
    if old is None:
        # It overtook its original, or the original has expired.
        expires_at = min(chat.clock.our_time(new.at), tx.now) + chat.settings.keep_seconds
        if new.at > chat.cleared_at and expires_at > tx.now:
            messages.add(tx, [messages.row(tx, chat, new, expires_at)])
    else:
        new = replace(old, text=new.text, mentions=new.mentions, attachments=new.attachments)
    if not messages.replace(tx, chat, new, edit.at) and old:
        return
    lost_media = _delete_media(tx, chat, new.id, keep=[attachment.id for attachment in new.attachments])
    if messages.get(tx, chat, new.id):
        media.want(tx, chat, new)
    for turn in turns.unfinished(tx, chat):
        if turn.question.message.id == new.id:
            lifecycle.rephrase(tx, chat, turn.id, replace(turn.question, message=new))
        elif new.id in turn.question.sources:
            lifecycle.rephrase(tx, chat, turn.id, clarifying.with_edited_answer(chat, turn.question, new))
    # An edit may be a redaction, so what it took out is followed like a deletion.
    text = old.text if old else _as_remembered(tx, chat, new.id)[0]
    removed = {*terms(text), *(_words_drawn_from(tx, chat, new.id) if lost_media else ())} - set(
        terms(new.text)
    )
    whole = lost_media or old is None
    if whole or text != new.text:
        _withdraw_approvals(tx, chat, {new.id})
        telltale = _telltale(tx, chat, removed, new.at)
        reworded = [] if whole else _reworded_exchanges(tx, chat, new, telltale)
        _retract(tx, chat, {new.id}, telltale, whole)
        for exchange, sources in reworded:
            remembering.remember(tx, chat, exchange, sources)


def _reworded_exchanges(
    tx: Tx, chat: Chat, question: Message, telltale: set[str]
) -> list[tuple[Memory, list[str]]]:
    """What to remember in place of the old wording, so that mending a typo costs no memory."""
    text = shorten(layout.spoken(question, chat.name_of), remembering.MAX_QUESTION_CHARS)
    return [
        (
            replace(memory, id=memories.new_id(), text=f"{text} (edited since the answer)", session=""),
            derivations.sources_of(tx, chat, "memory", memory.id),
        )
        for memory in memories.every(tx, chat)
        if memory.kind == "exchange"
        and memory.origin == question.id
        and telltale.isdisjoint(terms(memory.answer))
    ]


def forget_memory(tx: Tx, chat: Chat, memory: Memory) -> None:
    """The questions and answers that it came from go too, or the next turn would learn it again."""
    sources = derivations.sources_of(tx, chat, "memory", memory.id)
    merged = _marked(MEMORY_PREFIX, sources)
    remembering.discard(tx, chat, [memory.id, *merged])
    for question in filter(None, [memory.origin, *_marked(QUESTION_PREFIX, sources)]):
        delete_message(tx, chat, question, still_posted=True)
    telltale = _telltale(tx, chat, terms(memory.text), memory.at)
    _retract(tx, chat, set(map(memory_source, [memory.id, *merged])), telltale, whole=False)


def retract_author(tx: Tx, chat: Chat, ids: Iterable[str]) -> None:
    """What was made from their words, also from those that have expired."""
    sources = set(map(derivations.author_source, ids))
    was_heard = any(derivations.made_from(tx, chat, kind, sources) for kind in get_args(derivations.Kind))
    _retract(tx, chat, sources, set(), whole=True)
    if was_heard and (sessions := _live_sessions(tx, chat)):
        # Transcripts are in clear, and any may hold an expired message of theirs at second hand.
        _restart_sessions(tx, chat, sessions)
        ledger.record(tx, chat, "forgot", counts={"items": 0, "sessions": len(sessions)})


def _marked(prefix: str, sources: Iterable[str]) -> list[str]:
    return [source.removeprefix(prefix) for source in sources if source.startswith(prefix)]


def _as_remembered(tx: Tx, chat: Chat, message_id: str) -> tuple[str, float]:
    """The text and time of a message that has left history, if it was a question."""
    for memory in memories.every(tx, chat):
        if memory.kind == "exchange" and memory.origin == message_id:
            return memory.text, memory.at
    return "", tx.now


def _words_drawn_from(tx: Tx, chat: Chat, message_id: str) -> list[str]:
    """What a picture or a document said, we know only from the answers that were given it."""
    shown_to = derivations.made_from(tx, chat, "turn", [message_id])
    posts = [id_ for id_, turn in messages.turns_of_our_posts(tx, chat).items() if turn in shown_to]
    answers = filter(None, (messages.get(tx, chat, id_) for id_ in posts))
    return [word for answer in answers for word in terms(answer.text)]


def _telltale(tx: Tx, chat: Chat, words: Iterable[str], since: float) -> set[str]:
    """Those of the words that nobody else has used, nor the agent before `since`."""
    if not (telltale := set(words)):
        return telltale
    for message in messages.recent(tx, chat, chat.settings.tier0_max_count):
        if message.author.kind != "self" or message.at < since:
            telltale.difference_update(terms(message.text))
    for memory in memories.every(tx, chat):
        if memory.at < since:
            telltale.difference_update(terms(f"{memory.text} {memory.answer}"))
    for job in jobs.every(tx, chat).values():
        if chat.clock.service_time(job.task.made_at) < since - _SAME_TURN_SECONDS:
            telltale.difference_update(terms(f"{job.task.title} {job.task.description}"))
    return telltale


def _retract(tx: Tx, chat: Chat, sources: set[str], telltale: set[str], whole: bool) -> None:
    """With `whole`, all that was made from the sources goes. Otherwise only what repeats a telltale word."""
    shown_to = derivations.made_from(tx, chat, "turn", sources)
    derived = derivations.made_from(tx, chat, "memory", sources)
    if not (shown_to or derived or derivations.made_from(tx, chat, "session", sources)):
        return

    def is_tainted(turn: str | None, words: str) -> bool:
        return (whole and turn in shown_to) or not telltale.isdisjoint(terms(words))

    held = memories.every(tx, chat)
    doomed = {each.id for each in held if each.origin in sources or is_tainted(None, each.agents_words)}
    # What only shared memory still has cannot be read here, so it goes on suspicion.
    doomed |= derived if whole else derived - {each.id for each in held}
    remembering.discard(tx, chat, sorted(doomed))
    origins = cancelling.withdraw(tx, chat, lambda task: is_tainted(None, task.words))
    gone = {*sources, *map(memory_source, doomed), *_retract_our_words(tx, chat, sources, is_tainted)}
    sessions = derivations.made_from(tx, chat, "session", gone | origins) & _live_sessions(tx, chat)
    _restart_sessions(tx, chat, sessions)
    ledger.record(tx, chat, "forgot", counts={"items": len(gone), "sessions": len(sessions)})


def _retract_our_words(
    tx: Tx, chat: Chat, sources: set[str], is_tainted: Callable[[str | None, str], bool]
) -> list[str]:
    """Answers, delivered or on their way, questions back and parked calls. Returns the ids of the first."""
    turn_of = messages.turns_of_our_posts(tx, chat)
    # Nothing said before the sources were first shown can repeat them.
    first_shown = turns.earliest(tx, derivations.made_from(tx, chat, "turn", sources))
    lately = tx.now - chat.settings.tier0_ttl_seconds
    lines = messages.ours(tx, chat, chat.clock.service_time(min(first_shown, lately)) - _CLOCK_SLACK)
    deleted = [line.id for line in lines if line.id in turn_of and is_tainted(turn_of[line.id], line.text)]
    for message_id in deleted:
        messages.delete(tx, chat, message_id, still_posted=True)
    for post in outbox.unsent(tx, chat):
        origin, answer = (memory.origin, memory.answer) if (memory := post.draft.memory) else ("", "")
        if post.draft.line and (origin in sources or is_tainted(post.turn, f"{post.draft.line} {answer}")):
            outbox.keep_nothing_of(tx, chat, post)
    clarifying.withdraw(tx, chat, is_tainted)
    ledger.drop_calls(tx, chat, (), lambda shown: is_tainted(None, shown))
    approving.cancel(
        tx, chat, lambda each: is_tainted(None, " ".join(map(str, each.call.arguments.values())))
    )
    return deleted


def _live_sessions(tx: Tx, chat: Chat) -> set[str]:
    return set(lanes.sessions(tx, chat).values())


def _restart_sessions(tx: Tx, chat: Chat, tainted: set[str]) -> None:
    """A turn that is running in one starts again, unless it has had an effect."""
    lanes.retire(tx, chat.id, sorted(tainted))
    for turn in turns.unfinished(tx, chat):
        if turn.started and turns.session_of(tx, turn.id) in tainted and not lifecycle.requeue(tx, turn.id):
            lifecycle.interrupt_for_withdrawal(tx, chat, turn)


def _delete_media(tx: Tx, chat: Chat, message_id: str, keep: Collection[str]) -> bool:
    doomed = [
        record.encrypted.file
        for record in media.of_messages(tx, chat, [message_id])
        if record.encrypted.attachment.id not in keep
    ]
    for file in doomed:
        media.delete(tx, file)
    return bool(doomed)


def _withdraw_approvals(tx: Tx, chat: Chat, ids: set[str]) -> None:
    approving.cancel(tx, chat, lambda approval: not ids.isdisjoint(approval.call.question.sources))
    ledger.drop_calls(tx, chat, ids)


def _open_cards(tx: Tx, chat: Chat) -> dict[str, Target]:
    """The reminders and questions back whose buttons people can see, by outbox id."""
    cards = {
        job.task.card: target_of(chat, job.task) for job in jobs.every(tx, chat).values() if job.task.card
    }
    for turn in turns.unfinished(tx, chat):
        if turn.state == State.ASKING and (asked := turn.question.clarification):
            cards |= {post["id"]: turn.question.target for post in outbox.of_turn(tx, asked.asked_by)[-1:]}
    can_close = chat.capabilities.buttons and chat.capabilities.edits
    return {post: target for post, target in cards.items() if can_close and outbox.message_id(tx, post)}


def clear(tx: Tx, chat: Chat, seq: int, at: float) -> Chat:
    """Forget everything up to inbox item `seq`, said at `at`. What came after it is carried over."""
    old = chat
    later_items = inbox.waiting_after(tx, old, seq, at)
    later_lines = [
        line
        for line in messages.recent(tx, old, chat.settings.tier0_max_count)
        if line.at > at and line.author.kind != "self"
    ]
    cards = _open_cards(tx, old)
    lanes.retire(tx, old.id, [*lanes.sessions(tx, old).values(), EARLIER_SESSIONS])
    shared_records.doom_project(tx, old)
    lifecycle.clear(tx, old)
    for file in media.files_of(tx, old):
        tx.remove_media_file(file)
    tx.discard(chat.workspace)

    in_progress, waiting = drafts.every(tx, old), approvals.unsettled(tx, old).values()
    chat = chat.with_row(chats.start_epoch(tx, old, at))
    approving.close_cards(tx, chat, waiting)
    for post, target in cards.items():
        outbox.add(
            tx, chat, outbox.Draft(replace(target, notice=True), chat.phrase("card_cleared"), replaces=post)
        )
    for shown in in_progress:
        if outbox.message_id(tx, shown.post):
            drafts.close(tx, chat, shown, chat.phrase("progress_stopped"))
    if chat.enabled:
        for item in later_items:
            inbox.put_back(tx, chat, item)
        for line in later_lines:
            expires_at = tx.now + chat.settings.keep_seconds
            messages.add(tx, [messages.row(tx, chat, line, expires_at)])
            media.want(tx, chat, line)
    return chat
