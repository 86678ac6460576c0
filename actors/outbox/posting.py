"""Putting the bot's own words in a chat's outbox."""

from dataclasses import replace

from ...platforms.port import ApprovalCard, QuestionCard, Target
from ..model.chat import Chat
from ..store import outbox
from ..store.transaction import Tx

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
) -> str:
    """Queue a short text in as many parts as it takes. Returns the id of the last, which bears any card."""
    *parts, last = chat.split(text) or [text]
    for part in parts:
        outbox.add(tx, chat, outbox.Draft(target, part), turn)
        target = continuing(target)
    return outbox.add(tx, chat, outbox.Draft(target, last, approval=approval, question=question), turn)


def notify(tx: Tx, chat: Chat, target: Target, text: str, turn: str | None = None) -> None:
    """Queue a notice, unless the chat is only observed or far behind."""
    if chat.settings.mode == "active" and outbox.backlog(tx, chat) < MAX_BACKLOG:
        post(tx, chat, replace(target, notice=True), text, turn=turn)


def continuing(target: Target) -> Target:
    """The target for the later parts of one reply, which must not call on the asker again."""
    return target if target.private or target.direct or target.notice else replace(target, person=None)
