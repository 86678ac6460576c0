"""`clarify`: taking down what the agent wants to ask back. `turns/clarifying.py` asks it."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field, StringConstraints

from ..model.wording import storable
from ..store import turns
from ..store.turns import Query
from .call import Mistake, ToolCall, success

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


async def ask_back(call: ToolCall) -> str:
    queries = queries_in(call.arguments)
    if responses := known_answers(call.turn.question, queries):
        return success(responses=responses)
    if len(call.queries) + len(queries) > MAX_QUERIES:
        raise Mistake(f"at most {MAX_QUERIES} questions can be asked at once")
    call.queries.extend(queries)
    return success(status="will_be_asked", note=NOTE)
