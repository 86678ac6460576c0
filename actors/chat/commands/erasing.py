"""Commands that make a chat forget, and that switch it off and on."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace

import trio

from ....platforms.port import NotStored, Target
from ...memory.shared import SharedMemory
from ...model.chat import Chat, ChatRow
from ...model.wording import inline
from ...outbox import posting
from ...store import chats, expiry, inbox, lanes, media, memories
from ...store.database import Store
from ...store.transaction import Tx
from ...turns.replies import recording_notice
from .. import forgetting
from ..purging import Purger
from .call import Call

_STOP_WAIT_SECONDS = 10


@dataclass(frozen=True, slots=True)
class Erased:
    """Our own part of a clear is done. The reply waits for what lies outside our store."""

    chat: Chat
    before: ChatRow
    target: Target
    phrase: str
    # The names of the encrypted files that it had.
    files: tuple[str, ...]


def forget(call: Call) -> str:
    chat, wanted = call.chat, call.one_argument()
    memory = next((memory for memory in memories.every(call.tx, chat) if memory.id == wanted), None)
    if memory is None:
        return chat.phrase("memory_unknown", id=inline(wanted, 40))
    forgetting.forget_memory(call.tx, chat, memory)
    call.record("memory_forget", memory.id)
    return chat.phrase("memory_forgotten", id=memory.id)


def clear(call: Call) -> Erased:
    return _erase(call, call.chat, "cleared")


def disable(call: Call) -> Erased:
    return _erase(
        call, call.chat.with_row(chats.update(call.tx, call.chat, switch="off", noticed=False)), "disabled"
    )


def _erase(call: Call, chat: Chat, what: str) -> Erased:
    call.record(what)
    # A native command that an earlier release queued has no date.
    at = call.event.at or inbox.received_at(call.tx, call.seq)
    files = tuple(media.files_of(call.tx, chat))
    cleared = forgetting.clear(call.tx, chat, call.seq, at)
    return Erased(cleared, chat, chat.target_of(call.event), what, files)


def enable(call: Call) -> None:
    chat = call.chat.with_row(chats.update(call.tx, call.chat, switch="on", noticed=False))
    call.record("enabled")
    text = "\n\n".join([chat.phrase("enabled"), *recording_notice(call.tx, chat)])
    target = chat.target_of(call.event)
    # Everyone must see this one, even if the command was private.
    posting.notify(
        call.tx, chat, Target(target.chat, direct=target.direct) if target.private else target, text
    )


async def report_clear(
    store: Store,
    purger: Purger,
    shared_memory: SharedMemory | None,
    erased: Erased,
    stopping: Iterable[trio.Event],
) -> None:
    """Erase what lies outside our store, and tell the chat what is left."""
    chat = erased.chat
    with trio.move_on_after(_STOP_WAIT_SECONDS):
        for turn_over in stopping:
            await turn_over.wait()
    with suppress(NotStored):  # Housekeeping tries again.
        await store.run_between_commits(expiry.empty_log)
    await purger.purge()
    left = await _files_left(store, erased)
    records = chat.phrase("left_records", days=max(chat.policy.settings.audit_days, expiry.RECORD_DAYS))
    left += [chat.phrase("left_chat"), records, chat.phrase("left_logs")]
    if chat.settings.profile_memory:
        left.append(chat.phrase("left_profile_memory"))
    if shared_memory:
        left += await shared_memory.left_after_clear(erased.before, chat.reply_language)

    def reply(tx: Tx) -> None:
        waits = lanes.unscrubbed(tx, chat)
        remaining = [chat.phrase("left_transcripts"), *left] if waits else left
        headline = chat.phrase(erased.phrase)
        if _key_is_destroyed(tx, erased.before):
            headline += f" {chat.phrase('key_destroyed')}"
        else:
            remaining = [chat.phrase("left_key"), *remaining]
        lines = [
            headline,
            "",
            chat.phrase("not_erased"),
            *(f"- {item}" for item in remaining),
        ]
        current = chat.with_row(chats.get(tx, chat.id))
        posting.notify(tx, current, erased.target, "\n".join(lines))

    await store.insist(reply)


async def _files_left(store: Store, erased: Erased) -> list[str]:
    """Tries once more, since a stopped turn may have written late, and names what is still there."""
    before = erased.before
    await store.wait_for_removals()
    places = {
        "left_workspace": [store.folders.workspace(before.id, epoch + 1) for epoch in range(before.epoch)],
        "left_files": [store.folders.media / file for file in erased.files],
    }
    left = []
    for what, paths in places.items():
        gone = [await store.remove(path) for path in paths]
        if not all(gone):
            left.append(erased.chat.phrase(what))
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
