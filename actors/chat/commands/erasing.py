"""Commands that make a chat forget, and that switch it off and on."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace

import trio

from ....platforms.port import NotStored, Target
from ....runtime.core.housekeeping import purge
from ...model.wording import inline
from ...store import expiry, inbox, lanes, media, memories
from ...store.transaction import ChatRow, Tx
from ...turns.replies import recording_notice
from ...venue import Room
from .. import forgetting
from .call import Call

_STOP_WAIT_SECONDS = 10


@dataclass(frozen=True, slots=True)
class Erased:
    """Our own part of a clear is done. The reply waits for what lies outside our store."""

    room: Room
    before: ChatRow
    target: Target
    phrase: str
    # The names of the sealed files that it had.
    files: tuple[str, ...]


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
    # A native command that an earlier release queued has no date.
    at = call.event.at or inbox.received_at(call.tx, call.seq)
    files = tuple(media.files_of(call.tx, room.conversation))
    cleared = forgetting.clear(call.tx, room, call.seq, at)
    return Erased(cleared, room.conversation, room.target_of(call.event), what, files)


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
        await room.store.run_between_commits(expiry.empty_log)
    await purge(room.services)
    left = await _files_left(erased)
    left += [room.phrase("left_chat"), room.phrase("left_records"), room.phrase("left_logs")]
    if room.settings.profile_memory:
        left.append(room.phrase("left_profile_memory"))
    if room.services.shared_memory:
        left += await room.services.shared_memory.left_after_clear(erased.before, room.language)

    def reply(tx: Tx) -> None:
        waits = lanes.unscrubbed(tx, room.conversation)
        remaining = [room.phrase("left_transcripts"), *left] if waits else left
        headline = room.phrase(erased.phrase)
        if _key_is_destroyed(tx, erased.before):
            headline += f" {room.phrase('key_destroyed')}"
        else:
            remaining = [room.phrase("left_key"), *remaining]
        lines = [
            headline,
            "",
            room.phrase("not_erased"),
            *(f"- {item}" for item in remaining),
        ]
        current = room.services.room(tx, room.conversation.id) or room
        current.notify(tx, erased.target, "\n".join(lines))

    await room.store.insist(reply)


async def _files_left(erased: Erased) -> list[str]:
    """Tries once more, since a stopped turn may have written late, and names what is still there."""
    store, before = erased.room.store, erased.before
    await store.wait_for_removals()
    places = {
        "left_workspace": [store.folders.workspace(before.id, epoch + 1) for epoch in range(before.epoch)],
        "left_files": [store.folders.media / file for file in erased.files],
    }
    left = []
    for what, paths in places.items():
        gone = [await store.remove(path) for path in paths]
        if not all(gone):
            left.append(erased.room.phrase(what))
    return left


def _key_is_destroyed(tx: Tx, before: ChatRow) -> bool:
    """Tries once more, also with any key that an earlier clear had to leave."""
    failures = 0
    for epoch in range(1, before.epoch + 1):
        try:
            tx.keyring.destroy(replace(before, epoch=epoch).key_name)
        except OSError:
            failures += 1
    return not failures
