"""Questions that the agent puts back to the asker. No turn waits for the answer.

The turn that asks ends. What is left to do stays as a turn in the state `asking`, which holds no slot and no
lane, outlasts a restart, and is queued once the asker has answered.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field, StringConstraints

from ...platforms.port import Choice, Message, QuestionCard
from ..model import layout
from ..model.slash import slash_command
from ..model.wording import storable
from ..store import turns
from ..store.transaction import Tx
from ..store.turns import Answer, Clarification, Query
from ..venue import Room

MAX_QUERIES = 5
MAX_OPTIONS = 4
NOTE = (
    "It is asked as soon as you end your turn, and you will be called again with the answer. "
    "End your turn now with NO_REPLY: nothing else that you write in it is shown."
)


def _label(choice: Any) -> Any:
    """Models often write a choice as an object."""
    keys = ("label", "description", "text", "title")
    return next(filter(None, map(choice.get, keys)), choice) if isinstance(choice, dict) else choice


_Words = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=4000)]


class _Query(BaseModel, coerce_numbers_to_str=True):
    question: _Words
    choices: (
        Annotated[list[Annotated[_Words, BeforeValidator(_label)]], Field(max_length=MAX_OPTIONS)] | None
    ) = None


class _Call(BaseModel):
    questions: Annotated[list[_Query], Field(min_length=1, max_length=MAX_QUERIES)]


def queries_in(arguments: Mapping[str, Any]) -> tuple[Query, ...]:
    """Read a `clarify` call, which holds one question or a list of them. Raises `ValidationError`."""
    call = _Call.model_validate({"questions": arguments.get("questions") or [arguments]})
    return tuple(
        Query(storable(each.question), tuple(map(storable, each.choices or ()))) for each in call.questions
    )


def known_answers(question: turns.Question, queries: Sequence[Query]) -> list[dict[str, str]]:
    """For a model that repeats its call. Empty unless all the queries have been answered."""
    known = dict(question.clarification.answered) if question.clarification else {}
    if not all(query in known for query in queries):
        return []
    return [{"question": query.text, "user_response": known[query].text} for query in queries]


def ask(tx: Tx, room: Room, turn: turns.Record, queries: Sequence[Query]) -> None:
    """End the turn with the first of its queries, and add the turn that goes on once all are answered."""
    if not turns.is_running(tx, turn.id, turn.starts):
        return
    turns.end(tx, turn.id, "done", "it asked back")
    earlier = turn.question.clarification or Clarification((), (), "", 0)
    unknown = (query for query in dict.fromkeys(queries) if query not in earlier.queries)
    clarification = replace(earlier, queries=(*earlier.queries, *unknown), asked_by=turn.id)
    question = replace(turn.question, approval=None, clarification=clarification)
    _put(tx, room, turns.add(tx, room.conversation, turn.lane, question, "asking"), question)


def take_answer(tx: Tx, room: Room, event: Message | Choice, lane: str | None) -> bool:
    """Give the event to the turn whose question it answers. `lane` is None unless it addressed us."""
    for turn in (
        turns.unfinished(tx, room.conversation) if turns.count(tx, room.conversation, "asking") else ()
    ):
        if turn.state == "asking" and (words := _answer_for(room, turn, event, lane)) is not None:
            so_far = _clarification_of(turn.question)
            answers = (*so_far.answers, Answer(words, event.id))
            question = replace(turn.question, clarification=replace(so_far, answers=answers))
            if len(answers) < len(so_far.queries):
                _put(tx, room, turn.id, question)
            else:
                turns.rephrase(tx, room.conversation, turn.id, question)
                turns.requeue(tx, turn.id)
            return True
    return False


def expire(tx: Tx, room: Room, unfinished: list[turns.Record]) -> bool:
    """End the turns whose questions have gone unanswered for too long. True if there were any."""
    lapsed = [
        turn
        for turn in unfinished
        if turn.state == "asking" and _clarification_of(turn.question).expires_at <= tx.now
    ]
    for turn in lapsed:
        turns.end(tx, turn.id, "failed", "its question got no answer within turn_timeout_seconds")
        room.notify(tx, turn.question.target, room.phrase("clarify_lapsed"), turn.id)
    return bool(lapsed)


def withdraw(tx: Tx, room: Room, is_tainted: Callable[[str | None, str], bool]) -> None:
    """End the turns whose queries may repeat something that was taken back."""
    for turn in turns.unfinished(tx, room.conversation):
        so_far = turn.question.clarification
        words = (" ".join([query.text, *query.options]) for query in so_far.queries) if so_far else ()
        if so_far and is_tainted(so_far.asked_by, " ".join(words)):
            turns.end(tx, turn.id, "interrupted", "a message that it used was withdrawn")
            room.notify(tx, turn.question.target, room.phrase("interrupted_by_withdrawal"))


def with_edited_answer(room: Room, question: turns.Question, edited: Message) -> turns.Question:
    so_far = _clarification_of(question)
    answers = tuple(
        Answer(_words_of(room, query, edited), edited.id) if answer.source == edited.id else answer
        for query, answer in so_far.answered
    )
    return replace(question, clarification=replace(so_far, answers=answers))


def _put(tx: Tx, room: Room, turn: str, question: turns.Question) -> None:
    so_far = _clarification_of(question)
    so_far = replace(so_far, expires_at=tx.now + room.settings.turn_timeout_seconds)
    turns.rephrase(tx, room.conversation, turn, replace(question, clarification=so_far))
    query = so_far.queries[len(so_far.answers)]
    listed = "\n".join(f"{number}. {option}" for number, option in enumerate(query.options, start=1))
    text = "\n\n".join(filter(None, [query.text, listed, room.phrase("clarify_hint")]))
    card = QuestionCard(_card_id(turn, so_far), query.text, query.options)
    room.post(tx, question.target, text, turn=so_far.asked_by, question=card)


def _answer_for(room: Room, turn: turns.Record, event: Message | Choice, lane: str | None) -> str | None:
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
    return _words_of(room, so_far.queries[len(so_far.answers)], event)


def _words_of(room: Room, query: Query, answer: Message) -> str:
    """A number stands for its option."""
    words = layout.spoken(answer, room.name_of)
    numbered = {str(number): option for number, option in enumerate(query.options, start=1)}
    return numbered.get(words.rstrip("."), words or "(the attached file)")


def _clarification_of(question: turns.Question) -> Clarification:
    assert question.clarification, "only a turn that asks back comes here"
    return question.clarification


def _card_id(turn: str, so_far: Clarification) -> str:
    """A click on an earlier card must not answer a later question."""
    return f"{turn[:16]}{len(so_far.answers)}"
