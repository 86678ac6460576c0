"""Erasing the agent's transcripts of retired sessions."""

import logging

import trio

from ..model.agent import Agent, NotErased
from ..store import lanes
from ..store.database import Store

log = logging.getLogger(__name__)
# A stopped turn's thread may still write its transcript, so each purge is done twice.
SECOND_PURGE_SECONDS = 120
PURGE_RETRY_SECONDS = 20


class Purger:
    def __init__(self, store: Store, agent: Agent) -> None:
        self._store = store
        self._agent = agent
        self._lock = trio.Lock()

    async def purge(self) -> None:
        store, agent = self._store, self._agent
        async with self._lock:
            due = await store.insist(lanes.purges_due)
            if not due:
                return
            try:
                if await agent.delete_sessions(due) or not all(item.scrubbed for item in due):
                    await store.insist(lanes.postpone, due, PURGE_RETRY_SECONDS, scrubbed=False)
                    await agent.scrub()
                    await store.insist(lanes.postpone, due, SECOND_PURGE_SECONDS, scrubbed=True)
                else:
                    await store.insist(lanes.finish, due)
            except NotErased as why:
                log.info("erasing transcripts must wait: %s", why)
                await store.insist(lanes.postpone, due, PURGE_RETRY_SECONDS, scrubbed=False)
