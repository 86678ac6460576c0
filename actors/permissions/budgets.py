"""Limits for a day or a month, reserved in the same transaction as the effect's intent."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta

from ...platforms.port import Person, Target
from ..model.chat import Chat
from ..model.mandate import Budget, Rights
from ..outbox import posting
from ..store import usage
from ..store.transaction import Tx

# What a model call costs is known only afterwards, so any room at all will do.
A_MODEL_CALL = {"tokens": 1, "usd": 1e-9}


def _period(period: str, now: float) -> tuple[float, float]:
    day = datetime.fromtimestamp(now, UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    start = day if period == "day" else day.replace(day=1)
    end = start + timedelta(days=1) if period == "day" else (start + timedelta(days=31)).replace(day=1)
    return start.timestamp(), end.timestamp()


def resets_at(chat: Chat, now: float, period: str = "day") -> str:
    return chat.moment(_period(period, now)[1])


def used(tx: Tx, chat: Chat, person: Person, budget: Budget) -> float:
    """How much of a budget is gone."""
    members = chat.policy.settings.groups.get(budget.group, ())
    spent = usage.spent(
        tx,
        chat.platform,
        _period(budget.period, tx.now)[0],
        chat=chat if budget.scope.endswith("chat") else None,
        people=None if budget.scope in ("chat", "platform") else [person.id, *members],
    )
    return spent.get(budget.metric, 0)


def figure(metric: str, amount: float) -> str:
    return f"${amount:,.2f}" if metric == "usd" else f"{amount:,.0f}"


def has_room(
    tx: Tx, chat: Chat, rights: Rights, person: Person, target: Target, wanted: Mapping[str, float]
) -> bool:
    """If not, the chat is told, once a day for each budget."""
    for budget in rights.budgets:
        if budget.metric in wanted and used(tx, chat, person, budget) + wanted[budget.metric] > budget.most:
            _tell(tx, chat, person, target, budget)
            return False
    return True


def _tell(tx: Tx, chat: Chat, person: Person, target: Target, budget: Budget) -> None:
    whose = budget.scope.removesuffix("_in_chat")
    if usage.first_today(tx, chat, "" if whose in ("chat", "platform") else person.id, budget.metric):
        text = chat.phrase(
            f"{whose}_budget_spent",
            period=chat.phrase(f"period_{budget.period}"),
            limit=figure(budget.metric, budget.most),
            metric=chat.phrase(f"metric_{budget.metric}"),
            resets=resets_at(chat, tx.now, budget.period),
        )
        posting.notify(tx, chat, target, text)
