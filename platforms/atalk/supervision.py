"""The agent's supervisors, and the copies that they get of its direct messages with anyone else."""

from contextlib import suppress

import trio

from ..port import Link, Outage, Refused, Sent
from . import texts
from .envelopes import seal_direct
from .mailbox import Mailbox
from .relay import Relay
from .rows import Rows
from .wire import Json, Peer, Rejected, stable_id

REFRESH_INTERVAL = 60.0
RESEND_INTERVAL = 10.0


class Supervision:
    def __init__(self, relay: Relay, mailbox: Mailbox, link: Link) -> None:
        self._relay = relay
        self._mailbox = mailbox
        self._link = link
        self._rows = Rows(link)
        self._queued = trio.Event()
        self.supervisors: dict[str, Peer] = {}

    async def refresh(self) -> None:
        try:
            self.supervisors = {peer.id: peer for peer in await self._relay.supervisors()}
        except Rejected as error:
            raise Outage(f"cannot list the supervisors ({error}); check ATALK_BASE_URL") from None

    async def keep_fresh(self) -> None:
        while True:
            await trio.sleep(REFRESH_INTERVAL)
            with suppress(Outage):
                await self.refresh()

    async def counterparty(self, conversation: str) -> Peer | None:
        stored = await self._rows.get(f"counterparty:{conversation}")
        return Peer.parse(stored) if stored else None

    def rows_for(self, envelope: Json, other: Peer, direction: texts.Direction, text: str) -> Json:
        """What to commit along with a message: its counterparty, and a sealed copy for each supervisor."""
        if other.id in self.supervisors:
            return {}
        me, conversation, source = self._relay.me, envelope["conversation_id"], envelope["message_id"]
        copy = texts.activity(me.peer, other, direction, source, envelope["timestamp"], text)
        rows = {f"counterparty:{conversation}": other.dump()}
        for supervisor in self.supervisors.values():
            copy_id = stable_id(f"{source}:{supervisor.id}:{direction}:activity")
            rows[f"queued:{copy_id}"] = seal_direct(
                me, supervisor, conversation, copy_id, copy, self._link.now()
            )
        return rows

    def wake(self) -> None:
        self._queued.set()

    async def send_queued(self) -> None:
        while True:
            self._queued = trio.Event()
            waiting = await self._rows.under("queued:")
            for envelope in sorted(waiting.values(), key=lambda envelope: envelope["timestamp"]):
                outcome = await self._mailbox.deliver(envelope)
                if isinstance(outcome, Refused):
                    self._link.warn("copy_refused", f"aTalk refused a supervisor's copy ({outcome.reason}).")
                if isinstance(outcome, Sent | Refused):
                    await self._rows.save({f"queued:{envelope['message_id']}": None})
            with trio.move_on_after(RESEND_INTERVAL if waiting else float("inf")):
                await self._queued.wait()
