"""Questions that the agent puts back to the asker. No turn waits for the answer.

The turn that asks ends. What is left to do stays as a turn in the state `asking`, which holds no slot and no
lane, outlasts a restart, and is queued once the asker has answered.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from ...platforms.port import Choice, Message, QuestionCard
from ..model import layout
from ..model.chat import Chat
from ..model.slash import slash_command
from ..outbox import posting
from ..store import messages, turns
from ..store.transaction import Tx
from ..store.turns import Answer, Clarification, Query
from . import lifecycle
from .lifecycle import State


def ask(tx: Tx, chat: Chat, turn: turns.Record, queries: Sequence[Query]) -> None:
    """End the turn with the first of its queries, and add the turn that goes on once all are answered."""
    if not turns.is_running(tx, turn.id, turn.starts):
        return
    lifecycle.end(tx, turn.id, State.DONE, "it asked back")
    earlier = turn.question.clarification or Clarification((), (), "", 0)
    unknown = (query for query in dict.fromkeys(queries) if query not in earlier.queries)
    clarification = replace(earlier, queries=(*earlier.queries, *unknown), asked_by=turn.id)
    question = replace(turn.question, approval=None, clarification=clarification)
    _put(tx, chat, lifecycle.add(tx, chat, turn.lane, question, State.ASKING), question)


def take_answer(tx: Tx, chat: Chat, event: Message | Choice, lane: str | None) -> bool:
    """Give the event to the turn whose question it answers. `lane` is None unless it addressed us."""
    if not turns.count(tx, chat, State.ASKING):
        return False
    if isinstance(event, Message):  # Its edit or its deletion may have overtaken it.
        if messages.was_deleted(tx, chat, event.id):
            return False
        event = replace(event, text=(messages.get(tx, chat, event.id) or event).text)
    for turn in turns.unfinished(tx, chat):
        if turn.state == State.ASKING and (words := _answer_for(chat, turn, event, lane)) is not None:
            so_far = _clarification_of(turn.question)
            answers = (*so_far.answers, Answer(words, event.id))
            question = replace(turn.question, clarification=replace(so_far, answers=answers))
            if len(answers) < len(so_far.queries):
                _put(tx, chat, turn.id, question)
            else:
                lifecycle.rephrase(tx, chat, turn.id, question)
                lifecycle.requeue(tx, turn.id)
            return True
    return False


def expire(tx: Tx, chat: Chat, unfinished: list[turns.Record]) -> bool:
    """End the turns whose questions have gone unanswered for too long. True if there were any."""
    lapsed = [
        turn
        for turn in unfinished
        if turn.state == State.ASKING and _clarification_of(turn.question).expires_at <= tx.now
    ]
    for turn in lapsed:
        lifecycle.end(tx, turn.id, State.FAILED, "its question got no answer within turn_timeout_seconds")
        posting.notify(tx, chat, turn.question.target, chat.phrase("clarify_lapsed"), turn.id)
    return bool(lapsed)


def withdraw(tx: Tx, chat: Chat, is_tainted: Callable[[str | None, str], bool]) -> None:
    """End the turns whose queries may repeat something that was taken back."""
    for turn in turns.unfinished(tx, chat):
        so_far = turn.question.clarification
        words = (" ".join([query.text, *query.options]) for query in so_far.queries) if so_far else ()
        if so_far and is_tainted(so_far.asked_by, " ".join(words)):
            lifecycle.interrupt_for_withdrawal(tx, chat, turn)


def with_edited_answer(chat: Chat, question: turns.Question, edited: Message) -> turns.Question:
    so_far = _clarification_of(question)
    answers = tuple(
        Answer(_words_of(chat, query, edited), edited.id) if answer.source == edited.id else answer
        for query, answer in so_far.answered
    )
    return replace(question, clarification=replace(so_far, answers=answers))


def _put(tx: Tx, chat: Chat, turn: str, question: turns.Question) -> None:
    so_far = _clarification_of(question)
    so_far = replace(so_far, expires_at=tx.now + chat.settings.turn_timeout_seconds)
    lifecycle.rephrase(tx, chat, turn, replace(question, clarification=so_far))
    query = so_far.queries[len(so_far.answers)]
    listed = "\n".join(f"{number}. {option}" for number, option in enumerate(query.options, start=1))
    text = "\n\n".join(filter(None, [query.text, listed, chat.phrase("clarify_hint")]))
    card = QuestionCard(_card_id(turn, so_far), query.text, query.options)
    posting.post(tx, chat, question.target, text, turn=so_far.asked_by, question=card)


def _answer_for(chat: Chat, turn: turns.Record, event: Message | Choice, lane: str | None) -> str | None:
    """Only the asker answers. Inside the question's thread they need not mention us."""
    question, so_far = turn.question, _clarification_of(turn.question)
    if event.author.id != question.message.author.id:
        return None
    if isinstance(event, Choice):
        return event.answer if event.question == _card_id(turn.id, so_far) else None
    in_its_thread = event.thread is not None and event.thread == question.target.thread
    if lane is None:
        is_meant = in_its_thread and not event.mentions
    else:
        its_lane = turns.CHAT_LANE if question.job else turn.lane
        is_meant = in_its_thread or lane == its_lane or event.hidden != "nothing"
    if not is_meant or not (event.text.strip() or event.attachments) or slash_command(event.text)[0]:
        return None
    return _words_of(chat, so_far.queries[len(so_far.answers)], event)


def _words_of(chat: Chat, query: Query, answer: Message) -> str:
    """A number stands for its option."""
    words = layout.spoken(answer, chat.name_of)
    numbered = {str(number): option for number, option in enumerate(query.options, start=1)}
    return numbered.get(words.rstrip("."), words or "(the attached file)")


def _clarification_of(question: turns.Question) -> Clarification:
    assert question.clarification, "only a turn that asks back comes here"
    return question.clarification


def _card_id(turn: str, so_far: Clarification) -> str:
    """A click on an earlier card must not answer a later question."""
    return f"{turn[:16]}{len(so_far.answers)}"
