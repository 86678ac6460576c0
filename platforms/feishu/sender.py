"""Posting and editing. Every try of one post, in whatever form and place, bears the same uuid."""

import math
from contextlib import suppress

from ..port import (
    Link,
    NeedsOperator,
    NotSent,
    NotStored,
    Outage,
    Outcome,
    Post,
    Refused,
    Sent,
    Target,
    Unknown,
)
from . import render, uploads
from .api import QUOTA_SPENT, Answer, Api, ApiError, path
from .doubts import SAFE_SECONDS, Doubts
from .history import History, is_topic
from .render import Content

# For so long, a card can be changed.
KEEP_CARDS = 14 * 86400.0

_STREAMED = "streamed"
_BAD_CONTENT = (230001, 230025, 230099)
# The message that was to be replied to, or its topic, is gone or takes no such reply.
_BAD_ANCHOR = (230011, 230019, 230071, 230072, 230110, 231003)
_NO_MORE_EDITS = (230072, 230075)

_Result = Answer | NotSent | Unknown | Refused


class Sender:
    def __init__(self, api: Api, history: History, doubts: Doubts, link: Link) -> None:
        self._api = api
        self._history = history
        self._doubts = doubts
        self._link = link

    async def send(self, post: Post) -> Outcome:
        if post.file and not 0 < post.file.size <= uploads.MAX_FILE_BYTES:
            return Refused(f"Feishu takes no empty files, and none over {uploads.MAX_FILE_BYTES >> 20} MiB")
        try:
            outcome = await (self._edit(post, post.replaces) if post.replaces else self._post_once(post))
        except ApiError as error:
            if error.code == QUOTA_SPENT:
                self._link.warn("feishu_quota", f"Nothing can be sent ({error})")
            return Refused(str(error))
        except Outage as outage:
            return NotSent(str(outage), outage.retry_after)
        except (NeedsOperator, NotStored) as error:
            return NotSent(str(error), retry_after=60)
        if isinstance(outcome, Sent):
            self._link.warn("feishu_quota", None)
            if post.card or post.live == "text":
                with suppress(NotStored):
                    await self._link.save(
                        {_card_key(outcome.message_id): bool(post.card) or _STREAMED}, KEEP_CARDS
                    )
        return outcome

    async def _post_once(self, post: Post) -> Outcome:
        if (doubted := await self._doubts.since(post)) is None:
            return await self._post(post)
        if self._link.now() - doubted >= SAFE_SECONDS:
            return await self._doubts.look_for(post, doubted) or await self._post(post)
        try:
            return await self._post(post)
        except ApiError:  # The objection may be to the repeat itself.
            if verdict := await self._doubts.look_for(post, doubted):
                return (
                    verdict
                    if isinstance(verdict, Sent)
                    else Refused("it may have arrived, and no repeat is taken")
                )
            raise

    async def _post(self, post: Post) -> Outcome:
        greet = _whom_to_greet(post.target)
        if post.file:
            content = await uploads.upload(self._api, post.file)
        else:
            content = render.of_post(post, greet)
        try:
            result = await self._place(post, content)
        except ApiError as error:
            if post.file or error.code not in _BAD_CONTENT:
                raise
            result = await self._place(post, render.plain(post.text, greet))
        return Sent(result.get("message_id") or "") if isinstance(result, dict) else result

    async def _place(self, post: Post, content: Content) -> _Result:
        """Under the question if it stands, else elsewhere in its topic, else in its chat."""
        target, body = post.target, {**content.fields(), "uuid": post.id}
        known = list(dict.fromkeys(filter(None, (target.reply_to, target.thread, target.route))))
        for anchor in sorted(known, key=is_topic):
            try:
                if message_id := await self._last_in(anchor) if is_topic(anchor) else anchor:
                    reply = {**body, "reply_in_thread": bool(target.thread)}
                    return await self._api.attempt("POST", path("messages/{}/reply", message_id), body=reply)
            except ApiError as error:
                if error.code not in _BAD_ANCHOR:
                    raise
        if target.thread:
            return Refused("its topic is gone, and it must not show in the main chat")
        kind, receiver = _receiver(target)
        body["receive_id"] = receiver
        return await self._api.attempt("POST", path("messages"), params={"receive_id_type": kind}, body=body)

    async def _last_in(self, topic: str) -> str | None:
        items = await self._history.latest(topic, math.inf)
        return next((item["message_id"] for item in items if not item.get("deleted")), None)

    async def _edit(self, post: Post, message_id: str) -> Outcome:
        url = path("messages/{}", message_id)
        try:
            if kind := (await self._link.load(_card_key(message_id))).get(_card_key(message_id)):
                card = render.streamed(post.text) if kind == _STREAMED else render.card(post.text, post.card)
                content = card.fields()["content"]
                result = await self._api.attempt("PATCH", url, body={"content": content})
            else:
                body = render.rich(post.text, _whom_to_greet(post.target)).fields()
                result = await self._api.attempt("PUT", url, body=body)
        except ApiError as error:
            if post.live or error.code not in _NO_MORE_EDITS + _BAD_CONTENT:
                raise
            return await self._post(post)  # Better said twice in part than never in full.
        return Sent(message_id) if isinstance(result, dict) else result


def _whom_to_greet(target: Target) -> str | None:
    """A reply shows its question, except inside a topic. An answer to a click shows only the card."""
    person = target.person
    is_loose = target.private or (target.thread and target.reply_to not in (None, target.thread))
    # Mentioning a bot would ask it a question.
    return person.id if person and is_loose and not target.direct and person.kind != "bot" else None


def _receiver(target: Target) -> tuple[str, str]:
    """Hermes's cron jobs may name a person where a chat is expected."""
    address = target.chat or (target.person.id if target.person else "")
    if address.startswith("feishu_user_id:"):
        return "user_id", address.partition(":")[2]
    by_prefix = {"oc_": "chat_id", "ou_": "open_id", "on_": "union_id"}
    return by_prefix.get(address[:3], "chat_id" if target.chat else "user_id"), address


def _card_key(message_id: str) -> str:
    return f"card:{message_id}:"
