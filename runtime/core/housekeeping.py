"""What happens because time passes, so that a silent chat still forgets and still runs its jobs."""

import logging
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress

import trio

from ...actors.history import retention
from ...actors.model.chat import ChatRow, Policy
from ...actors.store import chats, expiry, lanes, ledger, media, memories
from ...actors.store.database import Store
from ...actors.store.removal import remove_tree
from ...actors.store.transaction import Tx
from ...actors.store.wakeups import WakeUp

log = logging.getLogger(__name__)
TIDY_SECONDS = 60
DEEP_TIDY_SECONDS = 3600
# Younger files may be on their way to a row.
_STRAY_FILE_SECONDS = 1800


class Housekeeping:
    """Expires rows and rings alarms. It starts before any platform does, so it is given all `policies`."""

    def __init__(
        self,
        store: Store,
        purge: Callable[[], Awaitable[None]],
        policies: Mapping[str, Policy],
        trim: Callable[[], Awaitable[None]],
    ) -> None:
        self._policies = policies
        self.wakeup = WakeUp()
        self._store = store
        self._purge = purge
        self._trim = trim
        self._tidy_at = self._deep_tidy_at = 0.0

    async def run(self) -> None:
        store = self._store
        await store.insist(lanes.hurry)
        # Before anything expires, or a limit that was raised would come too late.
        await self.apply_limits()
        async with trio.open_nursery() as nursery:
            while True:
                expired, due = await store.insist(lambda tx: (expiry.expire(tx), expiry.wake_alarmed(tx)))
                if expired or not 0 < self._tidy_at - store.now() <= TIDY_SECONDS:
                    await self._tidy()
                purges = await store.insist(lanes.purges_due)
                if purges and not nursery.child_tasks:
                    nursery.start_soon(self._purge)
                # Never long, since the wall clock may jump.
                await self.wakeup.wait(min(max((due or float("inf")) - store.now(), 1), TIDY_SECONDS))

    async def apply_limits(self) -> None:
        """Make the age limits hold for what is stored already."""
        store = self._store
        await store.insist(retention.apply_to_messages, self._policies)
        await store.insist_in_slices(self._apply_age_limits, await store.insist(chats.every))

    def _apply_age_limits(self, tx: Tx, known: Sequence[ChatRow]) -> None:
        for chat in known:
            if (policy := self._policies.get(chat.platform)) and chat.external_id not in policy.broken:
                memories.limit_age(tx, chat, policy.of(chat.external_id).tier1_ttl_seconds)

    async def tidy(self) -> None:
        await self._trim()
        await self._store.run_between_commits(expiry.empty_log)

    async def _tidy(self) -> None:
        store = self._store
        await store.insist(expiry.drop_orphaned_media)
        if not 0 < self._tidy_at - store.now() <= TIDY_SECONDS:
            self._tidy_at = store.now() + TIDY_SECONDS
            await self.tidy()
        if not 0 < self._deep_tidy_at - store.now() <= DEEP_TIDY_SECONDS:
            self._deep_tidy_at = store.now() + DEEP_TIDY_SECONDS
            await store.insist(expiry.drop_old_records)
            days = {name: policy.settings.audit_days for name, policy in self._policies.items()}
            await store.insist(ledger.drop_old, days)
            in_use = await store.insist(media.files_in_use)
            await store.offload(lambda: self._remove_stray_files(in_use))
            await store.insist(self._discard_old_workspaces)

    def _discard_old_workspaces(self, tx: Tx) -> None:
        """A crash may have cut a clear short, or a tool that was still running may have written since."""
        for chat, epoch in chats.epochs_of_cleared(tx).items():
            for earlier in range(1, epoch):
                tx.discard(self._store.folders.workspace(chat, earlier))

    def _remove_stray_files(self, in_use: set[str]) -> None:
        for path in self._store.folders.media.iterdir():
            with suppress(FileNotFoundError):  # It was discarded meanwhile.
                if path.name not in in_use and path.lstat().st_mtime < time.time() - _STRAY_FILE_SECONDS:
                    remove_tree(path)
