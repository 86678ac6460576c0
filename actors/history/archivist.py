"""For chats with `history_days`: opening their archives, and reading their past from the service."""

import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

import trio

from ...platforms.port import Connector, Outage, Page, ReadsHistory, Unavailable
from ..model.chat import Chat, Cleared
from ..model.faults import backoff
from ..store import archives
from ..store.archives import Archive
from ..store.database import Store
from ..store.transaction import Tx
from ..store.wakeups import WakeUp
from . import keeping

log = logging.getLogger(__name__)
# Between two calls. The strictest service allows 50 a minute, and questions need some.
PAUSE_SECONDS = 2.0
# A chat that failed, as one that the bot is not in yet, is tried again after this.
RETRY_SECONDS = 3600
_MAX_OUTAGES = 8


class Archivist:
    """For the chats of one platform. They take turns, a page each, so all get their latest days first."""

    def __init__(self, store: Store, connector: Connector, known_chats: Callable[[Tx], list[Chat]]) -> None:
        self.wakeup = WakeUp()
        self._store = store
        self._connector = connector
        self._known_chats = known_chats
        self._retry_at: dict[int, float] = {}

    async def run(self) -> None:
        while True:
            unread = await self.survey()
            due = [pair for pair in unread if self._retry_at.get(pair[0].id, 0) <= self._store.now()]
            for chat, archive in due:
                with suppress(Cleared):
                    await self._read_on(chat, archive)
            if not due:
                await self.wakeup.wait(RETRY_SECONDS if unread else float("inf"))

    async def survey(self) -> list[tuple[Chat, Archive]]:
        """Bring the archives in line with the settings. Returns those whose past is not all read."""
        return await self._store.insist(self._survey)

    def _survey(self, tx: Tx) -> list[tuple[Chat, Archive]]:
        unread = []
        for chat in self._known_chats(tx):
            if chat.is_broken:
                continue
            archives.keep(tx, chat, chat.settings.history_days if chat.enabled else None)
            if (archive := archives.get(tx, chat)) and archive.state != "complete":
                unread.append((chat, archive))
        return unread

    async def _read_on(self, chat: Chat, archive: Archive) -> None:
        store, service = self._store, self._connector
        if not isinstance(service, ReadsHistory):
            await store.insist(archives.update, chat, state="complete", reason="the service gives no past")
            return
        horizon = max(chat.cleared_at, chat.clock.service_time(store.now()) - chat.settings.keep_seconds)
        try:
            page = await self._keep(chat, partial(service.read_back, chat.external_id, archive.cursor))
        except Unavailable as failure:
            log.warning("%s: cannot read its past: %s", chat, failure)
            self._retry_at[chat.id] = store.now() + RETRY_SECONDS
            # The cursor may be what the service refuses. Reading a page twice stores nothing twice.
            await store.insist(archives.update, chat, state="failed", reason=str(failure), cursor=None)
            return
        unreadable = page.unreadable + (archive.unreadable if archive.cursor else 0)
        for thread in page.threads:
            try:
                replies = await self._keep(chat, partial(service.read_thread, chat.external_id, thread))
                unreadable += replies.unreadable
            except Unavailable:
                unreadable += 1
        reached = min((message.at for message in page.messages), default=archive.reached)
        is_done = page.cursor is None or (reached is not None and reached <= horizon)
        state = "complete" if is_done else "reading"
        progress = {"cursor": page.cursor, "reached": reached, "unreadable": unreadable}
        await store.insist(archives.update, chat, state=state, reason="", **progress)

    async def _keep(self, chat: Chat, read: Callable[[], Awaitable[Page]]) -> Page:
        for outages in range(_MAX_OUTAGES):
            await trio.sleep(PAUSE_SECONDS)
            try:
                page = await read()
            except Outage as outage:
                reason = str(outage)
                await trio.sleep(outage.retry_after or backoff(outages))
            else:
                await self._store.insist_in_slices(
                    lambda tx, some: keeping.keep_past(tx, chat, some), page.messages
                )
                return page
        raise Unavailable(reason)
