"""Keeping one child running. An outage only backs off, while bugs use up an allowance."""

import logging
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Literal

import trio

from ...actors.model.faults import backoff, report
from ...platforms.port import NeedsOperator, NotStored, Outage

log = logging.getLogger(__name__)
State = Literal["connecting", "up", "down", "stopped"]
MAX_CRASHES = 5
CRASH_WINDOW_SECONDS = 600
# A run that lasted this long was no failed attempt, and backing off starts again.
STABLE_SECONDS = 30


@dataclass
class Health:
    name: str
    now: Callable[[], float]
    state: State = "connecting"
    reason: str = ""
    restarts: int = 0
    since: float = field(init=False)

    def __post_init__(self) -> None:
        self.since = self.now()

    def set(self, state: State, reason: str = "") -> None:
        if state != self.state:
            self.since = self.now()
            level = {"up": logging.INFO, "stopped": logging.ERROR}.get(state, logging.WARNING)
            log.log(level, "%s is %s%s", self.name, state, f": {reason}" if reason else "")
        self.state, self.reason = state, reason


async def supervise(
    health: Health, run: Callable[[], Awaitable[None]], max_crashes: int | None = MAX_CRASHES
) -> None:
    """Returns only when the child is stopped for good, with the reason in `health`."""
    crashes: deque[float] = deque(maxlen=max_crashes or 1)
    failures = 0
    while True:
        began = trio.current_time()
        try:
            await run()
            faults: list[BaseException] = [Outage("the connection ended")]
        except* Exception as error:  # noqa: BLE001 - also one that comes grouped with a cancellation
            faults = leaves(error)
        now = trio.current_time()
        if fatal := next((fault for fault in faults if isinstance(fault, NeedsOperator)), None):
            health.set("stopped", str(fatal))
            return
        if bug := next((fault for fault in faults if not isinstance(fault, Outage | NotStored)), None):
            report(f"{health.name} crashed", bug)
            crashes.append(now)
            if len(crashes) == max_crashes and now - crashes[0] < CRASH_WINDOW_SECONDS:
                health.set(
                    "stopped",
                    f"it crashed {max_crashes} times ({type(bug).__name__}); see the log, then restart",
                )
                return
        failures = 0 if health.state == "up" and now - began > STABLE_SECONDS else failures + 1
        health.set("down", f"a bug ({type(bug).__name__}); see the log" if bug else str(faults[0]))
        health.restarts += 1
        asked = max((fault.retry_after or 0 for fault in faults if isinstance(fault, Outage)), default=0)
        await trio.sleep(max(asked, backoff(failures, first=0.25)))


def leaves(error: BaseException) -> list[BaseException]:
    """The errors themselves, however nurseries have grouped them."""
    if isinstance(error, BaseExceptionGroup):
        return [leaf for inner in error.exceptions for leaf in leaves(inner)]
    return [error]
