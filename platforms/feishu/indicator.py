"""Showing that the bot is at work, with a reaction on the question."""

from contextlib import suppress

from ..port import Ended, Progress, Started, Target
from .api import FAILURES, NO_PERMISSION, Api, ApiError, path


class Indicator:
    def __init__(self, api: Api, enabled: bool) -> None:
        self._api = api
        self._enabled = enabled
        self._reactions: dict[str, str] = {}

    async def show(self, turn: str, target: Target, progress: Progress) -> None:
        if not (question := target.reply_to):
            return
        with suppress(*FAILURES):
            if isinstance(progress, Started):
                await self.mark_seen(turn, target)
            elif isinstance(progress, Ended):
                if reaction := self._reactions.pop(turn, None):
                    await self._api.call("DELETE", path("messages/{}/reactions/{}", question, reaction))
                if progress.outcome == "failed":
                    await self._react(question, "CrossMark")

    async def mark_seen(self, turn: str, target: Target) -> None:
        if target.reply_to and turn not in self._reactions:
            with suppress(*FAILURES):
                self._reactions[turn] = await self._react(target.reply_to, "Typing")

    async def _react(self, message_id: str, emoji: str) -> str:
        if not self._enabled:
            return ""
        body = {"reaction_type": {"emoji_type": emoji}}
        try:
            answer = await self._api.call("POST", path("messages/{}/reactions", message_id), body=body)
        except ApiError as error:
            # Refused calls count against the quota too.
            self._enabled = error.code not in NO_PERMISSION
            raise
        return answer.get("reaction_id") or ""
