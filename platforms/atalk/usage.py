"""How much of a mandate's revision has been used. Only this agent counts it; the relay cannot."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from operator import add

from pydantic import Field

from .terms import Period, Request, Spend, SpendLimit, Terms, Volume
from .verdicts import volumes
from .wire import Count, Wire


class Tally(Wire):
    bucket: str
    amount_minor: Count


class Usage(Wire):
    volume: Volume = Volume()
    spend: dict[str, Tally] = Field(default_factory=dict)

    def spent(self, limit: SpendLimit, now: float) -> int:
        tally = self.spend.get(limit.key)
        return tally.amount_minor if tally and tally.bucket == bucket(limit.period, now) else 0

    def applied_to(self, request: Request, terms: Terms, now: float, *, charged: bool) -> Request:
        """The request with what was used before it. One that is `charged` already asks for nothing more."""
        spent = {
            limit.key: max(self.spent(limit, now), request.spend_used_minor_by_limit.get(limit.key, 0))
            for limit in terms.spend_limits
        }
        changes = {
            "volume_used": _merge(max, self.volume, request.volume_used),
            "spend_used_minor_by_limit": spent,
        }
        nothing_more = {
            "volume_delta": Volume(),
            "spend": request.spend and request.spend.model_copy(update={"amount_minor": 0}),
        }
        return request.model_copy(update=changes | nothing_more if charged else changes)

    def plus(self, volume: Volume, spend: Spend | None, terms: Terms, now: float) -> "Usage":
        tallies = {
            limit.key: Tally(
                bucket=bucket(limit.period, now), amount_minor=self.spent(limit, now) + spend.amount_minor
            )
            for limit in terms.spend_limits
            if spend and spend.currency == limit.currency
        }
        return Usage(volume=_merge(add, self.volume, volume), spend=self.spend | tallies)

    def met_end_conditions(self, terms: Terms, now: float) -> tuple[str, ...]:
        full = {metric for metric, maximum, total in volumes(terms, self.volume) if total >= maximum}
        dry = {
            limit.currency
            for limit in terms.spend_limits
            if self.spent(limit, now) >= max(1, limit.maximum_amount_minor)
        }
        return tuple(
            condition.id
            for condition in terms.end_conditions
            if (condition.type == "volume_exhausted" and condition.metric in full)
            or (condition.type == "budget_exhausted" and dry and condition.currency in (None, *dry))
        )


def bucket(period: Period, now: float) -> str:
    today = datetime.fromtimestamp(now, UTC).date()
    return {
        "mandate": "mandate",
        "month": f"{today:%Y-%m}",
        "week": str(today - timedelta(days=today.weekday())),
        "day": str(today),
    }[period]


def _merge(combine: Callable[[int, int], int], one: Volume, other: Volume) -> Volume:
    return Volume(
        messages=combine(one.messages, other.messages),
        files=combine(one.files, other.files),
        total_bytes=combine(one.total_bytes, other.total_bytes),
        actions=combine(one.actions, other.actions),
        custom={
            metric: combine(one.custom.get(metric, 0), other.custom.get(metric, 0))
            for metric in one.custom | other.custom
        },
    )
