"""Taking back a message or a memory, with everything that was made from it.

What a turn made goes with any message that the turn was shown. Later words of the agent may repeat it at
second hand; they go if they use a word that only the withdrawn text had brought into the conversation.
"""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace

from ...platforms.port import Edited, Message
from ..history.evidence.words import terms
from ..memory import remembering
from ..model import layout
from ..model.wording import shorten
from ..permissions import approvals as approving
from ..store import chats, derivations, inbox, lanes, ledger, media, memories, messages, outbox, turns
from ..store.derivations import MEMORY_PREFIX, QUESTION_PREFIX, memory_source
from ..store.memories import Memory
from ..store.transaction import Tx
from ..turns import clarifying
from ..venue import Room


def delete_message(tx: Tx, room: Room, message_id: str) -> None:
    conversation = room.conversation
    old = messages.get(tx, conversation, message_id)
    messages.delete(tx, conversation, message_id)
    inbox.discard(tx, conversation, message_id, "withdrawn")
    lost_media = _delete_media(tx, room, message_id, keep=())
    for turn in turns.unfinished(tx, conversation):
        if message_id in turn.question.sources:
            turns.end(tx, turn.id, "withdrawn")
    _withdraw_approvals(tx, room, message_id)
    text, since = (old.text, old.at) if old else _as_remembered(tx, room, message_id)
    words = [*terms(text), *(_words_drawn_from(tx, room, message_id) if lost_media else ())]
    _retract(tx, room, {message_id}, _telltale(tx, room, words, since), whole=True)


def edit_message(tx: Tx, room: Room, edit: Edited) -> None:
    conversation, new = room.conversation, edit.message
    old = messages.get(tx, conversation, new.id)
    if old is None:
        # It overtook its original, or the original has expired.
        expires_at = min(room.venue.our_time(new.at), tx.now) + room.settings.tier0_ttl_seconds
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
        elif new.id in turn.question.sources:
            turns.rephrase(tx, conversation, turn.id, clarifying.with_edited_answer(room, turn.question, new))
    # An edit may be a redaction, so what it took out is followed like a deletion.
    text = old.text if old else _as_remembered(tx, room, new.id)[0]
    removed = {*terms(text), *(_words_drawn_from(tx, room, new.id) if lost_media else ())} - set(
        terms(new.text)
    )
    whole = lost_media or old is None
    if whole or text != new.text:
        _withdraw_approvals(tx, room, new.id)
        telltale = _telltale(tx, room, removed, new.at)
        reworded = [] if whole else _reworded_exchanges(tx, room, new, telltale)
        _retract(tx, room, {new.id}, telltale, whole)
        for exchange, sources in reworded:
            remembering.remember(tx, room, exchange, sources)


def _reworded_exchanges(
    tx: Tx, room: Room, question: Message, telltale: set[str]
) -> list[tuple[Memory, list[str]]]:
    """What to remember in place of the old wording, so that mending a typo costs no memory."""
    text = shorten(layout.spoken(question, room.name_of), remembering.MAX_QUESTION_CHARS)
    return [
        (
            replace(memory, id=memories.new_id(), text=f"{text} (edited since the answer)", session=""),
            derivations.sources_of(tx, room.conversation, "memory", memory.id),
        )
        for memory in memories.every(tx, room.conversation)
        if memory.kind == "exchange"
        and memory.origin == question.id
        and telltale.isdisjoint(terms(memory.answer))
    ]


def forget_memory(tx: Tx, room: Room, memory: Memory) -> None:
    """The questions and answers that it came from go too, or the next turn would learn it again."""
    sources = derivations.sources_of(tx, room.conversation, "memory", memory.id)
    merged = _marked(MEMORY_PREFIX, sources)
    remembering.discard(tx, room, [memory.id, *merged])
    for question in filter(None, [memory.origin, *_marked(QUESTION_PREFIX, sources)]):
        delete_message(tx, room, question)
    telltale = _telltale(tx, room, terms(memory.text), memory.at)
    _retract(tx, room, set(map(memory_source, [memory.id, *merged])), telltale, whole=False)


def _marked(prefix: str, sources: Iterable[str]) -> list[str]:
    return [source.removeprefix(prefix) for source in sources if source.startswith(prefix)]


def _as_remembered(tx: Tx, room: Room, message_id: str) -> tuple[str, float]:
    """The text and time of a message that has left Tier-0, if it was a question."""
    for memory in memories.every(tx, room.conversation):
        if memory.kind == "exchange" and memory.origin == message_id:
            return memory.text, memory.at
    return "", tx.now


def _words_drawn_from(tx: Tx, room: Room, message_id: str) -> list[str]:
    """What a picture or a document said, we know only from the answers that were given it."""
    shown_to = derivations.made_from(tx, room.conversation, "turn", [message_id])
    posts = [
        id_ for id_, turn in messages.turns_of_our_posts(tx, room.conversation).items() if turn in shown_to
    ]
    answers = filter(None, (messages.get(tx, room.conversation, id_) for id_ in posts))
    return [word for answer in answers for word in terms(answer.text)]


def _telltale(tx: Tx, room: Room, words: Iterable[str], since: float) -> set[str]:
    """Those of the words that nobody else has used, nor the agent before `since`."""
    if not (telltale := set(words)):
        return telltale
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
    shown_to = derivations.made_from(tx, conversation, "turn", sources)
    derived = derivations.made_from(tx, conversation, "memory", sources)
    if not (shown_to or derived or derivations.made_from(tx, conversation, "session", sources)):
        return

    def is_tainted(turn: str | None, words: str) -> bool:
        return (whole and turn in shown_to) or not telltale.isdisjoint(terms(words))

    held = memories.every(tx, conversation)
    doomed = {each.id for each in held if each.origin in sources or is_tainted(None, each.agents_words)}
    # What only shared memory still has cannot be read here, so it goes on suspicion.
    doomed |= derived if whole else derived - {each.id for each in held}
    remembering.discard(tx, room, sorted(doomed))
    gone = {*sources, *map(memory_source, doomed), *_retract_our_words(tx, room, sources, is_tainted)}
    sessions = _restart_sessions(tx, room, gone)
    ledger.record(tx, conversation, "forgot", counts={"items": len(gone), "sessions": sessions})


def _retract_our_words(
    tx: Tx, room: Room, sources: set[str], is_tainted: Callable[[str | None, str], bool]
) -> list[str]:
    """Answers, delivered or on their way, questions back and parked calls. Returns the ids of the first."""
    conversation = room.conversation
    turn_of = messages.turns_of_our_posts(tx, conversation)
    lines = messages.recent(tx, conversation, room.settings.tier0_max_count)
    deleted = [line.id for line in lines if line.id in turn_of and is_tainted(turn_of[line.id], line.text)]
    for message_id in deleted:
        messages.delete(tx, conversation, message_id)
    for post in outbox.unsent(tx, conversation):
        origin, answer = (memory.origin, memory.answer) if (memory := post.draft.memory) else ("", "")
        if post.draft.line and (origin in sources or is_tainted(post.turn, f"{post.draft.line} {answer}")):
            outbox.keep_nothing_of(tx, conversation, post)
    clarifying.withdraw(tx, room, is_tainted)
    approving.cancel(
        tx, room, lambda each: is_tainted(None, " ".join(map(str, each.call.arguments.values())))
    )
    return deleted


def _restart_sessions(tx: Tx, room: Room, gone: set[str]) -> int:
    """A turn that is running in one starts again, unless it has had an effect."""
    conversation = room.conversation
    current = set(lanes.sessions(tx, conversation).values())
    tainted = derivations.made_from(tx, conversation, "session", gone) & current
    lanes.retire(tx, conversation.id, sorted(tainted))
    for turn in turns.unfinished(tx, conversation):
        if turn.started and turns.session_of(tx, turn.id) in tainted and not turns.requeue(tx, turn.id):
            turns.end(tx, turn.id, "interrupted", "a message that it used was withdrawn")
            room.notify(tx, turn.question.target, room.phrase("interrupted_by_withdrawal"))
    return len(tainted)


def _delete_media(tx: Tx, room: Room, message_id: str, keep: Collection[str]) -> bool:
    doomed = [
        record.encrypted.file
        for record in media.every(tx, room.conversation)
        if record.message == message_id and record.encrypted.attachment.id not in keep
    ]
    for file in doomed:
        media.delete(tx, file)
    return bool(doomed)


def _withdraw_approvals(tx: Tx, room: Room, message_id: str) -> None:
    approving.cancel(tx, room, lambda approval: message_id in approval.call.question.sources)


def clear(tx: Tx, room: Room, seq: int, at: float) -> Room:
    """Forget everything up to inbox item `seq`, said at `at`. What came after it is carried over."""
    old = room.conversation
    later_items = inbox.waiting_after(tx, old, seq, at)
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
    tx.discard(room.workspace)

    room = Room(room.venue, chats.start_epoch(tx, old, at))
    if room.enabled:
        for item in later_items:
            inbox.put_back(tx, room.conversation, item)
        for line in later_lines:
            expires_at = tx.now + room.settings.tier0_ttl_seconds
            messages.add(tx, [messages.row(tx, room.conversation, line, expires_at)])
            media.want(tx, room.conversation, line)
    return room
