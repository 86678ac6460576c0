"""Commands that make a chat forget, and that switch it off and on."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

import trio

from ...platforms.port import Message, NotStored, Target
from ..delivery import recording_notice
from ..memory import forgetting
from ..store import housekeeping, inbox, lanes, memories
from ..store.transaction import Conversation, Tx
from ..timekeeper import purge
from ..venue import Room
from ..wording import inline
from .call import Call

_STOP_WAIT_SECONDS = 10


@dataclass(frozen=True, slots=True)
class Erased:
    """Our own part of a clear is done. The reply waits for what lies outside our store."""

    room: Room
    before: Conversation
    target: Target
    phrase: str


def forget(call: Call) -> str:
    room, wanted = call.room, call.one_argument()
    memory = next(
        (memory for memory in memories.every(call.tx, room.conversation) if memory.id == wanted), None
    )
    if memory is None:
        return room.phrase("memory_unknown", id=inline(wanted, 40))
    forgetting.forget_memory(call.tx, room, memory)
    call.record("memory_forget", memory.id)
    return room.phrase("memory_forgotten", id=memory.id)


def clear(call: Call) -> Erased:
    return _erase(call, call.room, "cleared")


def disable(call: Call) -> Erased:
    return _erase(call, call.room.updated(call.tx, switch="off", noticed=False), "disabled")


def _erase(call: Call, room: Room, what: str) -> Erased:
    call.record(what)
    at = call.event.at if isinstance(call.event, Message) else inbox.received_at(call.tx, call.seq)
    return Erased(
        forgetting.clear(call.tx, room, call.seq, at), room.conversation, room.target_of(call.event), what
    )


def enable(call: Call) -> None:
    room = call.room.updated(call.tx, switch="on", noticed=False)
    call.record("enabled")
    text = "\n\n".join([room.phrase("enabled"), *recording_notice(call.tx, room)])
    target = room.target_of(call.event)
    # Everyone must see this one, even if the command was private.
    room.notify(call.tx, Target(target.chat, direct=target.direct) if target.private else target, text)


async def report_clear(erased: Erased, stopping: Iterable[trio.Event]) -> None:
    room = erased.room
    with trio.move_on_after(_STOP_WAIT_SECONDS):
        for turn_over in stopping:
            await turn_over.wait()
    with suppress(NotStored):  # The timekeeper tries again.
        await room.store.run_between_commits(housekeeping.empty_log)
    await purge(room.services)
    left = [room.phrase("left_chat"), room.phrase("left_logs")]
    if room.settings.profile_memory:
        left.append(room.phrase("left_profile_memory"))
    if room.services.shared_memory:
        left += await room.services.shared_memory.left_after_clear(erased.before, room.language)

    def reply(tx: Tx) -> None:
        waits = lanes.unscrubbed(tx, room.conversation)
        remaining = [room.phrase("left_transcripts"), *left] if waits else left
        lines = [
            room.phrase(erased.phrase),
            "",
            room.phrase("not_erased"),
            *(f"- {item}" for item in remaining),
        ]
        current = room.services.room(tx, room.conversation.id) or room
        current.notify(tx, erased.target, "\n".join(lines))

    await room.store.insist(reply)
