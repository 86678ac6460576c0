"""Staying inside Slack's rate limits, which allow short bursts."""

import math

import trio


class Pace:
    """One call every `interval` seconds, after a first `burst`."""

    def __init__(self, interval: float, burst: int) -> None:
        self._interval = interval
        self._credit = interval * (burst - 1)
        self._spent_until = -math.inf

    async def wait(self) -> None:
        due = self._spent_until - self._credit
        self._spend()
        if due > trio.current_time():
            await trio.sleep_until(due)

    def take(self) -> bool:
        """Spend a call if one is free just now."""
        if self._spent_until - self._credit > trio.current_time():
            return False
        self._spend()
        return True

    def _spend(self) -> None:
        self._spent_until = max(self._spent_until, trio.current_time()) + self._interval
