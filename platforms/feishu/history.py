"""Reading messages back: one by its id, or the latest of a chat or topic."""

from ..port import Message, Unavailable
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
            path("messages"),
            MAX_MESSAGES,
            lambda item: wire.seconds(item) <= back_to,
            container_id_type="thread" if is_topic(container) else "chat",
            container_id=container,
            sort_type="ByCreateTimeDesc",
            page_size=PAGE,
            **_WHOLE_CARDS,
        )

    async def _get(self, message_id: str) -> tuple[Answer, list[Answer]]:
        items = (await self._api.get(path("messages/{}", message_id), **_WHOLE_CARDS)).get("items") or []
        return next((item for item in items if item["message_id"] == message_id), {}), items


def is_topic(some_id: str) -> bool:
    return some_id.startswith("omt_")
