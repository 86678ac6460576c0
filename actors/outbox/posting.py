"""Putting the bot's own words in a chat's outbox."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from ...platforms.port import ApprovalCard, Person, Ping, QuestionCard, Target
from ..model.chat import Chat
from ..store import outbox, turns
from ..store.transaction import Tx
from . import drafts, mentions

# Past this many unsent posts in a chat, notices are dropped. Answers never are.
MAX_BACKLOG = 200


def post(
    tx: Tx,
    chat: Chat,
    target: Target,
    text: str,
    *,
    turn: str | None = None,
    approval: ApprovalCard | None = None,
    question: QuestionCard | None = None,
    calling: Iterable[Person] = (),
) -> str:
    """Queue a short text in as many parts as it takes. Returns the id of the last, which bears any card."""
    parts, pings = call_on(chat, target, chat.split(text) or [text], calling)
    posts = [outbox.Draft(continuing(target) if n else target, part) for n, part in enumerate(parts)]
    posts[-1] = replace(posts[-1], approval=approval, question=question, pings=pings)
    if turn and turns.has_ended(tx, turn):
        posts[0] = drafts.give_way(tx, chat, turn, posts[0])
    return [outbox.add(tx, chat, each, turn) for each in posts][-1]


def call_on(
    chat: Chat, target: Target, parts: Sequence[str], people: Iterable[Person]
) -> tuple[list[str], tuple[Ping, ...]]:
    """The parts with a last line that pings these people, and the last part's pings."""
    called = {person: chat.name_of(person) for person in people if person.kind != "bot"}
    if not called or target.direct or not chat.settings.mentions:
        return list(parts), ()
    line, pings = mentions.calling(called)
    joined = "\n\n".join([*parts[-1:], line])
    parts = [*parts[:-1], joined] if len(chat.split(joined)) == 1 else [*parts, line]
    shift = len(parts[-1]) - len(line)
    return parts, tuple(Ping(ping.person, ping.start + shift, ping.end + shift) for ping in pings)


def notify(tx: Tx, chat: Chat, target: Target, text: str, turn: str | None = None) -> None:
    """Queue a notice, unless the chat is only observed or far behind."""
    if chat.settings.mode == "active" and outbox.backlog(tx, chat) < MAX_BACKLOG:
        post(tx, chat, replace(target, notice=True), text, turn=turn)


def continuing(target: Target) -> Target:
    """The target for the later parts of one reply, which must not call on the asker again."""
    return target if target.private or target.direct or target.notice else replace(target, person=None)
