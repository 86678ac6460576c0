"""Showing that the bot is at work: eyes on the question, and "is thinking..." under its thread."""

from contextlib import suppress
from typing import Any

from ..port import Ended, Progress, Started, Target
from .api import FAILURES, ApiError
from .pace import Pace
from .rules import BuiltinRules
from .workspaces import Workspaces


class Indicator:
    def __init__(self, workspaces: Workspaces, rules: BuiltinRules) -> None:
        self._workspaces = workspaces
        self._rules = rules
        # Removing a reaction is allowed 20 times a minute. Beyond that, turns go without one.
        self._pace = Pace(interval=4, burst=15)
        self._with_eyes: set[str] = set()
        self._forbidden: set[str] = set()

    async def show(self, turn: str, target: Target, progress: Progress) -> None:
        if target.private or not target.reply_to or not isinstance(progress, Started | Ended):
            return
        if isinstance(progress, Started):
            await self._set_status(target, "is thinking...")
            await self.mark_seen(turn, target)
        else:
            await self._set_status(target, "")
            if turn in self._with_eyes:
                self._with_eyes.remove(turn)
                await self._try(target, "reactions.remove", _eyes(target))

    async def mark_seen(self, turn: str, target: Target) -> None:
        is_wanted = (
            self._rules.reactions and target.reply_to and not target.private and turn not in self._with_eyes
        )
        if is_wanted and self._pace.take() and await self._try(target, "reactions.add", _eyes(target)):
            self._with_eyes.add(turn)

    async def _set_status(self, target: Target, status: str) -> None:
        if thread := self._rules.thread_for(target):
            args = {"channel_id": target.chat, "thread_ts": thread, "status": status}
            await self._try(target, "assistant.threads.setStatus", args)

    async def _try(self, target: Target, method: str, args: dict[str, Any]) -> bool:
        if method not in self._forbidden:
            with suppress(*FAILURES):
                try:
                    await (await self._workspaces.of_chat(target.chat)).api.call(method, **args)
                    return True
                except ApiError as error:
                    if error.code == "missing_scope":
                        self._forbidden.add(method)
                    # Left by a run that crashed, and still ours to remove.
                    return error.code == "already_reacted"
        return False


def _eyes(target: Target) -> dict[str, Any]:
    return {"channel": target.chat, "timestamp": target.reply_to, "name": "eyes"}
