"""Daily limits, reserved in the same transaction as the effect's intent."""

from collections.abc import Mapping

from ...platforms.port import Person, Target
from ..model.chat import Chat
from ..model.mandate import Rights, Usage, exceeded
from ..outbox import posting
from ..store import ledger
from ..store.ledger import DAY
from ..store.transaction import Tx


def usage(tx: Tx, chat: Chat, person: Person) -> Usage:
    return {
        "chat": ledger.spent_in_chat(tx, chat),
        "person_in_chat": ledger.spent_in_chat(tx, chat, person.id),
        "person": ledger.spent_on_platform(tx, chat.platform, person.id),
    }


def resets_at(chat: Chat, now: float) -> str:
    return chat.moment((now // DAY + 1) * DAY)


def has_room(
    tx: Tx, chat: Chat, rights: Rights, person: Person, target: Target, wanted: Mapping[str, int]
) -> bool:
    """If not, the chat is told, once a day for each budget."""
    budget = exceeded(rights, usage(tx, chat, person), wanted) if rights.budgets else None
    if budget is None:
        return True
    whose = "" if budget.scope == "chat" else person.id
    if ledger.first_today(tx, chat, whose, budget.metric):
        text = chat.phrase(
            "person_budget_spent" if whose else "chat_budget_spent",
            limit=budget.per_day,
            metric=chat.phrase(f"metric_{budget.metric}"),
            resets=resets_at(chat, tx.now),
        )
        posting.notify(tx, chat, target, text)
    return False
