"""Posting: by the question's webhook while it lasts, else by the robot API.

A send with no answer can never be looked up, so another route is tried only after a definite refusal.
"""

import json
from collections import defaultdict, deque
from pathlib import PurePath

from ..kit import pings
from ..kit.builtin import BuiltinSettings
from ..port import File, Link, NeedsOperator, NotSent, NotStored, Outage, Outcome, Post, Refused, Sent
from . import render
from .addresses import Address, Addresses
from .api import RATE_LIMIT_SECONDS, Api, ApiError
from .cards import Cards
from .wire import Json, ping_id

# Beyond this, DingTalk silences a bot in the chat for ten minutes.
POSTS_PER_MINUTE = 20
_WINDOW_SECONDS = 61.0
_EXPIRY_MARGIN_SECONDS = 60.0
_PICTURES = ("image/png", "image/jpeg", "image/gif", "image/bmp")
_FORBIDDEN_BY_SETTING = "310000"


class Sender:
    def __init__(
        self, api: Api, addresses: Addresses, cards: Cards, link: Link, settings: BuiltinSettings
    ) -> None:
        self._api = api
        self._addresses = addresses
        self._cards = cards
        self._link = link
        self._home, self._home_webhook = settings.text("home_channel"), settings.text("webhook_url")
        if self._home_webhook and not api.is_webhook(self._home_webhook):
            raise NeedsOperator("DINGTALK_WEBHOOK_URL must start with https://oapi.dingtalk.com/")
        self._recent: defaultdict[str, deque[float]] = defaultdict(lambda: deque(maxlen=POSTS_PER_MINUTE))

    async def send(self, post: Post) -> Outcome:
        try:
            address = await self._addresses.of(post.target)
            if self._cards.owns(post.replaces):
                return await self._cards.fill(str(post.replaces), post)
            if wait := self._take_slot(address.group or address.staff or post.target.chat):
                return NotSent(f"DingTalk allows {POSTS_PER_MINUTE} posts a minute in one chat", wait)
            if post.file:
                return await self._send_file(post.file, address)
            return await self._cards.send(post, address) or await self._send_text(post, address)
        except ApiError as error:
            return Refused(str(error))
        except Outage as outage:
            return NotSent(str(outage), outage.retry_after)
        except (NeedsOperator, NotStored) as error:
            return NotSent(str(error), RATE_LIMIT_SECONDS)

    def _take_slot(self, chat: str) -> float:
        """0, or the seconds until one is free."""
        recent, now = self._recent[chat], self._link.now()
        if len(recent) == POSTS_PER_MINUTE and 0 <= now - recent[0] < _WINDOW_SECONDS:
            return recent[0] + _WINDOW_SECONDS - now
        recent.append(now)
        return 0

    async def _send_text(self, post: Post, address: Address) -> Outcome:
        route = address.route
        is_valid = route.expires_at - _EXPIRY_MARGIN_SECONDS > self._link.now()
        if is_valid and self._api.is_webhook(route.webhook):
            try:
                return await self._by_webhook(post, route.webhook, address.staff if address.group else "")
            except ApiError as error:
                if error.code == _FORBIDDEN_BY_SETTING:
                    raise
        # The API can notify nobody, so a name is all that ties the answer to its question.
        asker = post.target.person
        name = render.plain(asker.name)[:64] if asker and address.group else ""
        try:
            return await self._by_api(address, "sampleMarkdown", _markdown(post.text, name))
        except ApiError:
            # That webhook belongs to one fixed group, so only Hermes's posts to its home may use it.
            if post.turn or post.target.person or not (self._home_webhook and address.group == self._home):
                raise
        return await self._by_webhook(post, self._home_webhook, "")

    async def _send_file(self, file: File, address: Address) -> Outcome:
        if file.mime in _PICTURES:
            picture = {"photoURL": await self._api.upload(file, "image")}
            return await self._by_api(address, "sampleImageMsg", picture)
        media, suffix = await self._api.upload(file, "file"), PurePath(file.name).suffix
        fields = {"mediaId": media, "fileName": file.name, "fileType": suffix.lstrip(".").lower()}
        return await self._by_api(address, "sampleFile", fields)

    async def _by_webhook(self, post: Post, url: str, notify: str) -> Outcome:
        marked, fill = pings.mark(post)
        text = fill(_markdown(marked, notify)["text"], lambda person: f"@{ping_id(person)}")
        body: Json = {"msgtype": "markdown", "markdown": {"title": render.title(post.text), "text": text}}
        if notified := list(filter(None, dict.fromkeys([notify, *(ping_id(p.person) for p in post.pings)]))):
            body["at"] = {"atUserIds": notified}
        answer = await self._api.post_to_webhook(url, body)
        return Sent(post.id) if isinstance(answer, dict) else answer

    async def _by_api(self, address: Address, template: str, fields: Json) -> Outcome:
        body: Json = {
            "robotCode": address.route.robot or self._api.robot,
            "msgKey": template,
            "msgParam": json.dumps(fields, ensure_ascii=False),
        }
        if address.group:
            path, body["openConversationId"] = "/v1.0/robot/groupMessages/send", address.group
        elif address.staff:
            path, body["userIds"] = "/v1.0/robot/oToMessages/batchSend", [address.staff]
        else:
            return Refused("the recipient's staff id is unknown; publish the bot, and have them write to it")
        match answer := await self._api.attempt(path, body):
            case {"invalidStaffIdList": [_, *_]}:
                return Refused("DingTalk knows no such staff id")
            case {"flowControlledStaffIdList": [_, *_]}:
                return NotSent("rate limited", RATE_LIMIT_SECONDS)
            case dict():
                return Sent(str(answer.get("processQueryKey", "")))
            case _:
                return answer


def _markdown(text: str, addressee: str) -> Json:
    greeting = f"@{addressee}\n\n" if addressee else ""
    return {"title": render.title(text), "text": greeting + render.render(text)}
