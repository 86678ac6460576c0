"""Settling a send that got no answer.

For an hour Feishu delivers a uuid at most once, so repeating the send is safe. The time of the first
try is stored, since an outage may push the repeat past that hour. Then only the history can tell.
"""

import re

from ..port import Link, NotSent, Outage, Outcome, Post, Sent, Unknown
from . import wire
from .api import Answer, ApiError
from .history import MAX_MESSAGES, History, is_topic

# Leaves time for an upload before the hour is over.
SAFE_SECONDS = 45 * 60.0
CLOCK_SKEW = 60.0
KEEP_SECONDS = 2 * 86400.0


class Doubts:
    def __init__(self, history: History, link: Link, app_id: str) -> None:
        self._history = history
        self._link = link
        self._us = wire.Identity(app_id, app_id)

    async def reconcile(self, post: Post, first_tried_at: float) -> Outcome:
        if post.replaces:
            return NotSent("an edit is safe to repeat")
        await self._link.save({_key(post): first_tried_at}, KEEP_SECONDS)
        age = self._link.now() - first_tried_at
        if age < SAFE_SECONDS:
            return NotSent("its uuid makes it safe to repeat", retry_after=min(age / 4, 60))
        try:
            verdict = await self.look_for(post, first_tried_at)
        except Outage as outage:
            return NotSent(f"cannot read the history yet: {outage}", retry_after=60)
        if isinstance(verdict, Unknown):
            await self._link.save({_key(post): None})  # From here on, sending again is the operator's call.
        return verdict or NotSent("not in the chat's history")

    async def since(self, post: Post) -> float | None:
        """When it was first tried, if that try may have arrived."""
        return (await self._link.load(_key(post))).get(_key(post))

    async def look_for(self, post: Post, first_tried_at: float) -> Sent | Unknown | None:
        """None if it certainly is not there. Raises `Outage`."""
        earliest = first_tried_at - CLOCK_SKEW
        try:
            if not (container := await self._container(post)):
                return Unknown("there is no history to look in")
            items = await self._history.latest(container, earliest)
            ours = [item for item in items if self._may_be(post, item, earliest)]
            if found := next((item for item in ours if self._is(post, item)), None):
                return Sent(found["message_id"])
        except (ApiError, *wire.MALFORMED) as error:
            return Unknown(
                f"cannot read the history: {error if isinstance(error, ApiError) else 'malformed'}"
            )
        # Feishu gives a post back in another form than it was sent in, so any of ours may be this one.
        return Unknown("it cannot be told from other posts") if ours or len(items) >= MAX_MESSAGES else None

    async def _container(self, post: Post) -> str | None:
        target = post.target
        if not target.thread:
            return target.chat if target.chat.startswith("oc_") else None
        known = next(filter(is_topic, (target.route, target.thread)), None)
        return known or await self._history.topic_under(target.thread)

    def _may_be(self, post: Post, item: Answer, earliest: float) -> bool:
        parent = item.get("parent_id") if not post.target.thread else None
        return (
            item["sender"].get("id") == self._us.app_id
            and wire.seconds(item) >= earliest
            and (not parent or parent in (post.target.reply_to, post.target.route))
        )

    def _is(self, post: Post, item: Answer) -> bool:
        if item.get("deleted"):
            return False
        message = wire.listed(item, self._us)
        if post.file:
            return [file.name for file in message.attachments] == [post.file.name]
        text = re.sub(r"^@\S+\n", "", message.text)  # Less our mention of the asker.
        return bool(words := _letters(post.text)) and words == _letters(text)


def _letters(text: str) -> str:
    return re.sub(r"[\W_]", "", text)


def _key(post: Post) -> str:
    return f"doubt:{post.id}"
