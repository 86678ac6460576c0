"""Appending events to a Task exactly once, whatever happens to the answer."""

from contextlib import aclosing

from ..port import Link
from .envelopes import open_group
from .payloads import Payload
from .relay import Relay
from .rows import DAY, Rows
from .tasks import Task
from .wire import Json

KEEP_SEALED = 7 * DAY


class Journal:
    """The relay refuses a known idempotency key with other bytes, so a request is stored, then sent."""

    def __init__(self, relay: Relay, link: Link) -> None:
        self._relay = relay
        self._link = link
        self._rows = Rows(link)

    async def append(self, task: Task, thread: str, event_id: str, key: str, payload: Payload) -> Json:
        """Returns the relay's record."""
        sealed = await self._rows.get(_row(task, event_id))
        if not sealed or sealed["epoch"] != task.workroom.current_key_epoch:
            if record := await self.find(task, event_id):
                return record
            sealed = {
                "body": task.seal(self._relay.me, thread, event_id, key, payload, self._link.now()),
                "epoch": task.workroom.current_key_epoch,
                "after": task.latest_event_sequence or 0,
            }
            await self._rows.save({_row(task, event_id): sealed}, KEEP_SEALED)
        return await self._relay.append_event(task.id, sealed["body"])

    async def find(self, task: Task, event_id: str) -> Json | None:
        """The record of an earlier attempt, if one got through."""
        if not (sealed := await self._rows.get(_row(task, event_id))):
            return None
        async with aclosing(self._relay.events(task.id, sealed["after"])) as pages:
            async for records in pages:
                for record in records:
                    match record:
                        case {"event": {"envelope": envelope}} if (
                            envelope == sealed["body"]["event"]["envelope"]
                        ):
                            return record
        return None

    async def sealed_content(self, task: Task, event_id: str) -> Json:
        """What an earlier attempt said, or nothing."""
        sealed, me = await self._rows.get(_row(task, event_id)), self._relay.me
        return open_group(sealed["body"]["event"]["envelope"], me.peer, me) if sealed else {}


def _row(task: Task, event_id: str) -> str:
    return f"event:{task.id}:{event_id}"
