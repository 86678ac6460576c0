"""What happens because time passes, so that a silent chat still forgets and still runs its jobs."""

import logging
import shutil
import time
from collections.abc import Awaitable, Callable, Mapping

import trio

from .agent import NotErased
from .registry import Doorbell
from .store import conversations, housekeeping, lanes, media, memories
from .store.transaction import Tx
from .venue import Services

log = logging.getLogger(__name__)
TIDY_SECONDS = 60
DEEP_TIDY_SECONDS = 3600
# A stopped turn's thread may still write its transcript, so each purge is done twice.
SECOND_PURGE_SECONDS = 120
PURGE_RETRY_SECONDS = 20
# Younger files may be on their way to a row.
_STRAY_FILE_SECONDS = 1800


class Timekeeper:
    def __init__(self, services: Services, trim: Callable[[], Awaitable[None]]) -> None:
        self.doorbell = Doorbell()
        self._services = services
        self._trim = trim
        self._tidy_at = self._deep_tidy_at = 0.0

    async def run(self) -> None:
        store = self._services.store
        await store.insist(self._on_start)
        async with trio.open_nursery() as nursery:
            while True:
                expired, due = await store.insist(
                    lambda tx: (housekeeping.expire(tx), housekeeping.wake_alarmed(tx))
                )
                if expired or not 0 < self._tidy_at - store.now() <= TIDY_SECONDS:
                    await self._tidy()
                purges = await store.insist(lanes.purges_due)
                if purges and not nursery.child_tasks:
                    nursery.start_soon(purge, self._services)
                # Never long, since the wall clock may jump.
                await self.doorbell.wait(min(max((due or float("inf")) - store.now(), 1), TIDY_SECONDS))

    def _on_start(self, tx: Tx) -> None:
        lanes.hurry(tx)
        for conversation in conversations.every(tx):
            if venue := self._services.venues.get(conversation.platform):
                memories.limit_age(tx, conversation, venue.policy.of(conversation.chat).tier1_ttl_seconds)

    async def tidy(self) -> None:
        await self._trim()
        await self._services.store.run_between_commits(housekeeping.empty_log)

    async def _tidy(self) -> None:
        store = self._services.store
        await store.insist(housekeeping.drop_orphaned_media)
        if not 0 < self._tidy_at - store.now() <= TIDY_SECONDS:
            self._tidy_at = store.now() + TIDY_SECONDS
            await self.tidy()
        if not 0 < self._deep_tidy_at - store.now() <= DEEP_TIDY_SECONDS:
            self._deep_tidy_at = store.now() + DEEP_TIDY_SECONDS
            await store.insist(housekeeping.drop_old_records)
            in_use = await store.insist(media.files_in_use)
            await store.offload(lambda: self._remove_stray_files(in_use))
            cleared = await store.insist(conversations.epochs_of_cleared)
            await store.offload(lambda: self._remove_old_workspaces(cleared))

    def _remove_old_workspaces(self, epochs: Mapping[int, int]) -> None:
        """A crash may have cut a clear short, or a tool that was still running may have written since."""
        for conversation, epoch in epochs.items():
            for earlier in range(1, epoch):
                shutil.rmtree(
                    self._services.store.folders.workspace(conversation, earlier), ignore_errors=True
                )

    def _remove_stray_files(self, in_use: set[str]) -> None:
        for path in self._services.store.folders.media.iterdir():
            if path.name not in in_use and path.stat().st_mtime < time.time() - _STRAY_FILE_SECONDS:
                path.unlink(missing_ok=True)


async def purge(services: Services) -> None:
    """Erase the agent's transcripts of retired sessions."""
    store, agent = services.store, services.agent
    async with services.purging:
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
