"""Reading a chat's past and its threads."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from ..port import MAX_THREAD_REPLIES, Message, Page
from . import wire
from .api import next_cursor
from .text import Json
from .workspaces import Workspace

PAGE = 200


async def read_back(workspace: Workspace, chat: str, cursor: str | None) -> Page:
    """Our cursor is a message's `ts`, since Slack's own ones expire."""
    read = partial(workspace.api.call, "conversations.history", channel=chat, latest=cursor, limit=PAGE)
    answer = await read()
    while not answer["messages"] and next_cursor(answer):  # A short page is not the end.
        answer = await read(cursor=next_cursor(answer))
    items = answer["messages"]
    messages, unreadable = _read(workspace, chat, items)
    oldest = min((item["ts"] for item in items), key=float) if next_cursor(answer) else None
    return Page(messages, oldest, [item["ts"] for item in items if item.get("reply_count")], unreadable)


async def read_thread(workspace: Workspace, chat: str, thread: str) -> Page:
    """Slack gives the oldest first, so a very long thread is read through for its end."""
    items = await workspace.api.items("conversations.replies", "messages", channel=chat, ts=thread)
    messages, unreadable = _read(workspace, chat, items[-MAX_THREAD_REPLIES:])
    return Page(messages, unreadable=unreadable)


def _read(workspace: Workspace, chat: str, items: Sequence[Json]) -> tuple[list[Message], int]:
    said, messages = [item for item in items if wire.is_said(item)], []
    for item in said:
        with suppress(*wire.MALFORMED):
            messages.append(wire.message(chat, item, workspace.us))
    return messages, len(said) - len(messages)
