"""Reading messages back: one by its id, the latest of a chat or topic, or a page of the past."""

from contextlib import suppress
from typing import Any

from ..port import MAX_THREAD_REPLIES, Message, Page, Unavailable
from . import wire
from .api import Answer, Api, path

MAX_MESSAGES = 500
PAGE = 50

# Without it, a card comes as a rendering that may have none of its words.
_WHOLE_CARDS = {"card_msg_content_type": "raw_card_content"}


class History:
    def __init__(self, api: Api) -> None:
        self._api = api

    async def message(self, chat: str, message_id: str, us: wire.Identity) -> Message:
        item, items = await self._get(message_id)
        # The bot can read all its chats, and one must not be shown another's message.
        if item.get("deleted") or item.get("chat_id") != chat:
            raise Unavailable("the message is gone")
        return (
            wire.forwarded(item, items, us) if item["msg_type"] == "merge_forward" else wire.listed(item, us)
        )

    async def topic_under(self, root: str) -> str | None:
        item, _ = await self._get(root)
        return item.get("thread_id")

    async def latest(self, container: str, back_to: float) -> list[Answer]:
        """Newest first and in whole pages, which may reach further back. A chat's has no topic replies."""
        return await self._api.items(
            path("messages"), MAX_MESSAGES, lambda item: wire.seconds(item) <= back_to, **_listing(container)
        )

    async def read_back(self, chat: str, cursor: str | None, us: wire.Identity) -> Page:
        query = _listing(chat) | ({"page_token": cursor} if cursor else {})
        answer = await self._api.get(path("messages"), **query)
        items = answer.get("items") or []
        messages, unreadable = _read(chat, items, us)
        topics = [item["message_id"] for item in items if item.get("thread_id") and not item.get("root_id")]
        return Page(messages, answer["page_token"] if answer.get("has_more") else None, topics, unreadable)

    async def read_thread(self, chat: str, root: str, us: wire.Identity) -> Page:
        topic = root if is_topic(root) else await self.topic_under(root)
        items = (
            await self._api.items(path("messages"), MAX_THREAD_REPLIES, **_listing(topic)) if topic else []
        )
        messages, unreadable = _read(chat, items, us)
        return Page(messages, unreadable=unreadable)

    async def _get(self, message_id: str) -> tuple[Answer, list[Answer]]:
        items = (await self._api.get(path("messages/{}", message_id), **_WHOLE_CARDS)).get("items") or []
        return next((item for item in items if item["message_id"] == message_id), {}), items


def is_topic(some_id: str) -> bool:
    return some_id.startswith("omt_")


def _listing(container: str) -> dict[str, Any]:
    kind = "thread" if is_topic(container) else "chat"
    order = {"sort_type": "ByCreateTimeDesc", "page_size": PAGE}
    return {"container_id_type": kind, "container_id": container, **order, **_WHOLE_CARDS}


def _read(chat: str, items: list[Answer], us: wire.Identity) -> tuple[list[Message], int]:
    said = [
        item
        for item in items
        if item.get("chat_id") == chat and not item.get("deleted") and item.get("msg_type") != "system"
    ]
    messages = []
    for item in said:
        with suppress(*wire.MALFORMED):
            messages.append(wire.listed(item, us))
    return messages, len(said) - len(messages)
