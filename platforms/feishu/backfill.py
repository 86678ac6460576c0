"""Reading what was said while nothing was connected, without eating the tenant's monthly quota."""

import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import trio

from ..kit.acks import stored
from ..kit.gaps import Gap
from ..port import Deleted, Edited, Event, Link, Message, Outage
from . import wire
from .api import Answer, Api, ApiError, path
from .history import PAGE, History
from .people import People

MAX_TOPICS = 10
# A connection that keeps dropping may spend this many calls at once, and then so many a day.
BURST_CALLS = 300
DAILY_CALLS = 100
MAX_RETRY_SECONDS = 600.0

logger = logging.getLogger(__name__)


class Backfill:
    def __init__(self, api: Api, history: History, people: People, link: Link) -> None:
        self._api = api
        self._history = history
        self._people = people
        self._link = link
        self._paid_until = -math.inf

    async def read(self, gaps: Sequence[Gap], us: wire.Identity) -> None:
        await self._wait_for_allowance()
        unread = []
        for gap in gaps:
            try:
                events = await self._insist(gap, us)
            except ApiError as error:
                unread.append(f"{gap.chat} ({error})")
            except wire.MALFORMED as error:
                unread.append(f"{gap.chat} (a malformed answer, {type(error).__name__})")
            else:
                for event in events:
                    if isinstance(event, Message):
                        self._people.saw(event)
                await stored(self._link.submit(events))
        problem = f"Cannot read what was missed in {', '.join(unread[:5])}"
        self._link.warn("feishu_backfill", problem if unread else None)

    async def _wait_for_allowance(self) -> None:
        if (wait := self._paid_until - BURST_CALLS * 86400 / DAILY_CALLS - trio.current_time()) > 0:
            delay = f"Catching up is put off for {math.ceil(wait / 60)} min, to spare the quota of API calls"
            self._link.warn("feishu_backfill", delay)
            await trio.sleep(wait)

    def _spend(self, calls: int) -> None:
        self._paid_until = max(self._paid_until, trio.current_time()) + calls * 86400 / DAILY_CALLS

    async def _insist(self, gap: Gap, us: wire.Identity) -> list[Event]:
        """Trouble here leaves the connection alone, which may be working well."""
        pause = 1.0
        while True:
            try:
                return await self._missed(gap, us)
            except Outage as outage:
                await trio.sleep(max(outage.retry_after or 0, pause))
                pause = min(2 * pause, MAX_RETRY_SECONDS)

    async def _missed(self, gap: Gap, us: wire.Identity) -> list[Event]:
        # The first page reaches back past the gap, and so shows edits, recalls and topics of older messages.
        items = await self._latest(gap.chat, gap)
        for topic in await self._topics(gap, items):
            with suppress(ApiError):  # It was recalled whole.
                items += await self._latest(topic, gap)
        unique = {item["message_id"]: item for item in reversed(items)}.values()
        changed = sorted((item for item in unique if _has_changed(item, gap)), key=wire.seconds)
        if not changed:
            return []
        chat = await self._describe(gap.chat)
        if not us.tenant and chat.get("external"):
            us = replace(us, tenant="unknown")  # No event has named ours yet, so anyone may be a guest.
        return [event for item in changed for event in _events(item, gap, us, chat.get("chat_mode") == "p2p")]

    async def _latest(self, container: str, gap: Gap) -> list[Answer]:
        items = await self._history.latest(container, gap.start)
        self._spend(max(math.ceil(len(items) / PAGE), 1))
        return items

    async def _topics(self, gap: Gap, items: Sequence[Answer]) -> list[str]:
        """Those begun in the gap, then those lately active, then any others in sight."""
        seen = {item["message_id"]: item for item in items if item.get("thread_id")}
        new = [root for root, item in seen.items() if wire.seconds(item) > gap.start]
        older = [r for r in dict.fromkeys([*await self._link.threads(gap.chat), *seen]) if r not in new]
        topics = []
        for root in [*new, *older[:MAX_TOPICS]]:
            if root in seen:
                topics.append(seen[root]["thread_id"])
                continue
            self._spend(1)
            with suppress(ApiError):
                topics.append(await self._history.topic_under(root))
        return list(dict.fromkeys(filter(None, topics)))

    async def _describe(self, chat: str) -> Answer:
        """History items do not say whether their chat is a DM."""
        self._spend(1)
        with suppress(ApiError):
            return await self._api.get(path("chats/{}", chat))
        return {}


def _has_changed(item: Answer, gap: Gap) -> bool:
    if item.get("deleted"):
        return wire.seconds(item) > gap.enabled_at
    return max(wire.seconds(item), _edited_at(item)) > gap.start


def _edited_at(item: Answer) -> float:
    return wire.seconds(item, "update_time") if item.get("updated") else 0


def _events(item: Answer, gap: Gap, us: wire.Identity, direct: bool) -> Iterator[Event]:
    if item.get("deleted"):
        yield Deleted(gap.chat, item["message_id"])
        return
    try:
        message = wire.listed(item, us, direct)
    except wire.MALFORMED as error:
        logger.warning("Skipped a malformed Feishu message (%s)", type(error).__name__)
        return
    if message.author.kind == "self" or item["msg_type"] == "system":
        return
    if message.at > gap.start:
        yield message
    if _edited_at(item) > gap.start:
        yield Edited(gap.chat, message, _edited_at(item))
