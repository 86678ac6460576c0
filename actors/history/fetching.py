"""Fetching from the service what a question leans on and we lack: a quote, a forward's content, a thread."""

import logging
from collections.abc import Callable
from dataclasses import replace

import trio

from ...platforms.port import NETWORK_DEADLINE, Connector, Fetches, Message, Outage, ReadsHistory, Unavailable
from ..model.chat import MAX_MESSAGE_CHARS, Chat
from ..store import media, messages
from ..store.database import Store
from ..store.transaction import Tx
from . import keeping

log = logging.getLogger(__name__)
_THREAD_SECONDS = 10


class Fetcher:
    """For one turn. It notes what it could not get, so that the model can be told."""

    def __init__(
        self, chat: Chat, store: Store, connector: Connector, before_waiting: Callable[[], None]
    ) -> None:
        self.unreadable: set[str] = set()
        self.thread_is_incomplete = False
        self._chat = chat
        self._store = store
        self._connector = connector
        self._before_waiting = before_waiting

    async def message(self, message_id: str) -> bool:
        """Complete a message that we lack, or hold only in part. False if nothing new came."""
        chat, connector = self._chat, self._connector
        if not (isinstance(connector, Fetches) and await self._store.insist(self._lacks, message_id)):
            return False
        self._before_waiting()
        with trio.move_on_after(NETWORK_DEADLINE):
            try:
                await self._store.insist(self._keep, await connector.fetch(chat.external_id, message_id))
                return True
            except Unavailable as failure:
                log.info("%s: could not fetch message %s: %s", chat, message_id, failure)
        self.unreadable.add(message_id)
        return False

    async def thread(self, thread: str, before: float) -> None:
        """Always asked for, since some services never send a bot what other bots have replied."""
        chat, connector = self._chat, self._connector
        if not isinstance(connector, ReadsHistory):
            return
        self._before_waiting()
        self.thread_is_incomplete = True
        with trio.move_on_after(_THREAD_SECONDS):
            try:
                page = await connector.read_thread(chat.external_id, thread)
            except (Outage, Unavailable) as failure:
                log.info("%s: could not fetch thread %s: %s", chat, thread, failure)
                return
            # What came since is on its way through intake. Our recent posts were kept, or not, on delivery.
            lately = before - min(chat.settings.keep_seconds, chat.settings.tier0_ttl_seconds)
            earlier = [m for m in page.messages if m.at < (lately if m.author.kind == "self" else before)]
            await self._store.insist_in_slices(lambda tx, some: keeping.keep_fetched(tx, chat, some), earlier)
            self.thread_is_incomplete = bool(page.unreadable)

    def _lacks(self, tx: Tx, message_id: str) -> bool:
        stored = messages.get(tx, self._chat, message_id)
        return stored.partial if stored else not messages.was_deleted(tx, self._chat, message_id)

    def _keep(self, tx: Tx, message: Message) -> None:
        message = replace(message, text=message.text[:MAX_MESSAGE_CHARS], quoted=None, partial=False)
        if messages.replace(tx, self._chat, message, 0):
            media.want(tx, self._chat, message)
        else:
            keeping.keep_fetched(tx, self._chat, [message])
