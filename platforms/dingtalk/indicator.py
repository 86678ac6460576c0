"""Showing that the bot is at work: "Thinking" on the question, and "Done" once it is answered."""

from ..port import Ended, NeedsOperator, Outage, Progress, Started, Target
from . import wire
from .api import NO_SCOPE, Api, ApiError

THINKING, DONE = "🤔Thinking", "🥳Done"


class Indicator:
    def __init__(self, api: Api, enabled: bool) -> None:
        self._api = api
        self._enabled = enabled
        self._marked: set[str] = set()

    async def mark_seen(self, turn: str, target: Target) -> None:
        if turn not in self._marked:
            self._marked.add(turn)
            await self._react("reply", target, THINKING)

    async def show(self, turn: str, target: Target, progress: Progress) -> None:
        if isinstance(progress, Started):
            await self.mark_seen(turn, target)
        elif isinstance(progress, Ended):
            self._marked.discard(turn)
            await self._react("recall", target, THINKING)
            if progress.outcome == "done":
                await self._react("reply", target, DONE)

    async def _react(self, action: str, target: Target, words: str) -> None:
        if not (self._enabled and target.reply_to):
            return
        emotion = {"emotionId": "2659900", "emotionName": words, "text": words, "backgroundId": "im_bg_1"}
        body = {
            "robotCode": wire.Route.read(target.route).robot or self._api.robot,
            "openMsgId": target.reply_to,
            "openConversationId": target.chat,
            "emotionType": 2,
            "emotionName": words,
            "textEmotion": emotion,
        }
        try:
            await self._api.call(f"/v1.0/robot/emotion/{action}", body)
        except ApiError as error:
            self._enabled = error.code != NO_SCOPE
        except (NeedsOperator, Outage):
            return
