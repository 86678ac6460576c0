"""What needs an operator just now. Alerts, status and doctor all say the same, and none holds chat text."""

import shutil
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ...actors.model.chat import ChatRow, Policy
from ...actors.model.phrases import phrase
from ...actors.store import chats, inbox, outbox, turns, usage
from ...actors.store.transaction import Tx

FAILURES_IN_A_ROW = 3
LOW_DISK_BYTES = 500 * 2**20


@dataclass(frozen=True)
class Trouble:
    # Its phrases are `alert_<kind>`, and that with `_fix` and `_over`.
    kind: str
    # Whose admins it concerns. Empty for all.
    platform: str = ""
    chat: str = ""
    details: Mapping[str, object] = field(default_factory=dict)

    @property
    def key(self) -> str:
        return f"{self.kind}:{self.platform}:{self.chat}"

    def say(self, part: str = "", language: str = "en") -> str:
        where = f"{self.platform}/{self.chat}".strip("/")
        return phrase(language, f"alert_{self.kind}{part}", where=where, **self.details)


def in_store(tx: Tx, policies: Mapping[str, Policy]) -> list[Trouble]:
    """Alerts that could not be delivered are left out, or each would raise the next."""
    posts = Counter((each["state"], each["platform"]) for each in outbox.undelivered(tx) if each["chat"])
    posts += Counter((each["state"], each["platform"]) for each in inbox.open_items(tx))
    return [
        *_failing_models(tx, policies),
        *(
            Trouble(state, platform, details={"count": count})
            for (state, platform), count in posts.items()
            if state in ("held", "refused", "quarantined")
        ),
        *(Trouble("unpriced", name) for name, policy in policies.items() if _is_unpriced(tx, name, policy)),
    ]


def on_disk(data: Path, was_low: bool = False) -> list[Trouble]:
    """It is over only at twice the mark, or a disk that hovers there would raise one alert after another."""
    free = shutil.disk_usage(data).free
    return [Trouble("disk", details={"free": free // 2**20})] if free < LOW_DISK_BYTES * (1 + was_low) else []


def _failing_models(tx: Tx, policies: Mapping[str, Policy]) -> Iterator[Trouble]:
    """A chat with a model of its own can fail while the others are answered."""
    if reason := _keeps_failing(tx, None):
        yield Trouble("model", details={"reason": reason})
        return
    for platform, policy in policies.items():
        for name, own in policy.settings.chats.items():
            known = chats.find(tx, platform, name) if own.model or own.profile else None
            if known and (reason := _keeps_failing(tx, known)):
                yield Trouble("chat_model", platform, name, {"reason": reason})


def _keeps_failing(tx: Tx, chat: ChatRow | None) -> str | None:
    latest = turns.latest_results(tx, FAILURES_IN_A_ROW, chat)
    has_failed = [state for state, _ in latest] == ["failed"] * FAILURES_IN_A_ROW
    return latest[0][1].removeprefix(turns.REFUSED) if has_failed else None


def _is_unpriced(tx: Tx, platform: str, policy: Policy) -> bool:
    settings = policy.settings
    limits = [
        settings.total_limits,
        *(m.limits for each in settings.layers() for m in (each.mandate, *each.people.values())),
    ]
    if all(each.usd_per_day is None and each.usd_per_month is None for each in limits):
        return False
    spent = usage.spent(tx, platform, tx.now - 7 * 86400)
    return spent.get("tokens", 0) > spent.get("priced_tokens", 0)
