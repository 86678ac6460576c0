"""A turn's draft: the one message that shows its progress. The latest text wins, until the turn ends."""

from dataclasses import dataclass, replace
from typing import Literal

from ...platforms.port import Target
from ..model.chat import Chat
from ..store import outbox
from ..store.outbox import Draft
from ..store.transaction import Tx

_OVERTAKEN = "a later text took its place"


@dataclass(frozen=True, slots=True)
class Shown:
    turn: str
    post: str
    latest: str
    edits: int
    target: Target


def show(tx: Tx, chat: Chat, turn: str, target: Target, text: str, live: Literal["steps", "text"]) -> None:
    """Where posts cannot be edited, only the first text is posted. The last edit is saved for the end."""
    can, draft = chat.capabilities, Draft(replace(target, notice=True), text, live=live)
    shown = _get(tx, chat, turn)
    if shown is None or (shown.latest == shown.post and outbox.drop_unsent(tx, chat, shown.post, _OVERTAKEN)):
        post = outbox.add(tx, chat, draft if can.edits else replace(draft, live=None))
        body = tx.encrypt(chat, "drafts", turn, draft.target)
        tx.run("INSERT OR REPLACE INTO drafts VALUES (?, ?, ?, ?, 0, ?)", turn, chat.id, post, post, body)
        return
    edits = shown.edits - outbox.drop_unsent(tx, chat, shown.latest, _OVERTAKEN)
    if edits < can.edits - 1 or (live == "text" and can.streams and can.edits):
        latest = outbox.add(tx, chat, replace(draft, replaces=shown.post))
        tx.run("UPDATE drafts SET latest = ?, edits = ? WHERE id = ?", latest, edits + 1, turn)


def give_way(tx: Tx, chat: Chat, turn: str, draft: Draft) -> Draft:
    """Have `draft`, the first post at a turn's end, take the place of its progress message if it can."""
    if (shown := _get(tx, chat, turn)) is None:
        return draft
    if draft.pings or draft.question or draft.approval:  # An edit notifies nobody.
        close(tx, chat, shown, chat.phrase("progress_below"))
        return draft
    return replace(draft, replaces=shown.post, or_post=True) if _take(tx, chat, shown) else draft


def close(tx: Tx, chat: Chat, shown: Shown, text: str) -> None:
    if _take(tx, chat, shown):
        outbox.add(tx, chat, Draft(shown.target, text, replaces=shown.post))


def close_ended(tx: Tx, chat: Chat) -> None:
    """For the turns that ended with nothing to say, however they ended."""
    for shown in every(tx, chat):
        state = tx.value("SELECT state FROM turns WHERE id = ?", shown.turn)
        if state not in ("started", "queued"):
            close(tx, chat, shown, chat.phrase("progress_done" if state == "done" else "progress_stopped"))


def forget(tx: Tx, chat: Chat, message_id: str) -> None:
    """Someone has deleted a message. If it was a draft, the answer must not go there."""
    query = """DELETE FROM drafts WHERE conversation = ?
               AND (SELECT message FROM outbox WHERE outbox.id = post) = ?"""
    tx.run(query, chat.id, message_id)


def every(tx: Tx, chat: Chat) -> list[Shown]:
    rows = tx.all("SELECT * FROM drafts WHERE conversation = ?", chat.id)
    return [
        Shown(row["id"], row["post"], row["latest"], row["edits"], target)
        for row, target in tx.decrypt_all(chat, "drafts", rows, Target)
    ]


def _get(tx: Tx, chat: Chat, turn: str) -> Shown | None:
    return next((shown for shown in every(tx, chat) if shown.turn == turn), None)


def _take(tx: Tx, chat: Chat, shown: Shown) -> bool:
    """End the draft. Says whether there is a message to overwrite."""
    tx.run("DELETE FROM drafts WHERE id = ?", shown.turn)
    never_sent = outbox.drop_unsent(tx, chat, shown.post, _OVERTAKEN)
    outbox.drop_unsent(tx, chat, shown.latest, _OVERTAKEN)
    return bool(chat.capabilities.edits) and not never_sent
