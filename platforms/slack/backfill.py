"""Reading what was said while no socket was open."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import trio

from ..kit.acks import stored
from ..kit.gaps import Gap, Gaps
from ..kit.nursery import open_helpers
from ..port import Edited, Event, Link, Message, Outage
from . import wire
from .api import ApiError, next_cursor
from .pace import Pace
from .text import Json
from .workspaces import Workspace, Workspaces

MAX_MESSAGES = 500
# Longer than a dead socket takes to be noticed, with room for a clock that differs from Slack's.
OVERLAP = 90.0

logger = logging.getLogger(__name__)


class Backfill:
    def __init__(self, workspaces: Workspaces, link: Link) -> None:
        self._workspaces = workspaces
        self._link = link
        # Each method allows about 50 calls a minute. Some are left for finding lost posts.
        self._paces: defaultdict[str, Pace] = defaultdict(lambda: Pace(interval=1.5, burst=40))
        self._gaps = Gaps(link, OVERLAP)
        self._unread: list[Gap] = []
        self._interrupted = trio.Event()

    async def prepare(self) -> None:
        """Call before the socket opens."""
        self._unread = await self._gaps.load()

    def note_gap(self) -> None:
        """A socket closed before its successor had opened."""
        self._interrupted.set()

    async def run(self) -> None:
        while True:
            self._interrupted = trio.Event()
            await self._catch_up()
            if not self._interrupted.is_set():
                async with open_helpers() as helpers:
                    helpers.start_soon(self._gaps.keep_closed)
                    await self._interrupted.wait()
            await self.prepare()

    async def _catch_up(self) -> None:
        failed = []
        for gap in self._unread:
            try:
                await self._read_chat(gap.chat, await self._link.threads(gap.chat), gap.start)
            except ApiError as error:
                failed.append(f"{gap.chat} ({error})")
        problem = f"Cannot read what was missed in {', '.join(failed[:5])}. Is the bot a member?"
        self._link.warn("slack_backfill", problem if failed else None)

    async def _read_chat(self, chat: str, threads: Sequence[str], oldest: float) -> None:
        workspace = await self._workspaces.of_chat(chat)
        # The first page reaches back past the gap, and so shows old messages that got replies or edits.
        items = await self._list(workspace, "conversations.history", oldest, channel=chat)
        latest = dict.fromkeys(threads, float("inf"))
        latest |= {item["ts"]: float(item.get("latest_reply", 0)) for item in items}
        for root in (root for root, at in latest.items() if at > oldest):
            try:
                args = {"channel": chat, "ts": root, "oldest": f"{oldest:.6f}"}
                items += await self._list(workspace, "conversations.replies", 0, **args)
            except ApiError as error:
                if error.code != "thread_not_found":
                    raise
        in_order = sorted({item["ts"]: item for item in items}.values(), key=lambda item: float(item["ts"]))
        if events := [
            await workspace.with_true_author(e) for e in _missed(chat, in_order, workspace.us, oldest)
        ]:
            await stored(self._link.submit(events))

    async def _list(self, workspace: Workspace, method: str, down_to: float, **args: str) -> list[Json]:
        items: list[Json] = []
        cursor = None
        while True:
            page = await self._page(workspace, method, cursor=cursor, **args)
            items += page["messages"]
            reached = items and float(items[-1]["ts"]) <= down_to
            if not (cursor := next_cursor(page)) or reached or len(items) >= MAX_MESSAGES:
                return items

    async def _page(self, workspace: Workspace, method: str, **args: str | None) -> dict[str, Any]:
        """Trouble here leaves the socket alone, which may be working well."""
        while True:
            await self._paces[method].wait()
            try:
                return await workspace.api.call(method, limit=200, include_all_metadata=True, **args)
            except Outage as outage:
                await trio.sleep(outage.retry_after or 2)


def _missed(chat: str, items: Sequence[Json], us: wire.Identity, oldest: float) -> Iterator[Event]:
    for item in items:
        try:
            event, edited_at = wire.said(chat, item, us), float(item.get("edited", {}).get("ts", 0))
        except wire.MALFORMED as error:
            logger.warning("Skipped a malformed Slack message (%s)", type(error).__name__)
            continue
        if event and float(item["ts"]) > oldest:
            yield event
        if isinstance(event, Message) and edited_at > oldest:
            yield Edited(chat, event, edited_at)
