"""Each lane's session with the agent, and the sessions that wait to be erased."""

from collections.abc import Iterable

from ..model.agent import Purge
from ..model.chat import ChatRow
from ..model.sessions import fresh_name
from . import chats
from .transaction import Tx


def use(tx: Tx, chat: ChatRow, lane: str) -> tuple[str, bool]:
    """The lane's session, and whether it is a fresh one."""
    tx.require_current(chat)
    fresh = fresh_name()
    session: str = tx.value(
        """INSERT INTO lanes (conversation, lane, session, used_at) VALUES (?, ?, ?, ?)
           ON CONFLICT (conversation, lane) DO UPDATE SET used_at = excluded.used_at RETURNING session""",
        chat.id,
        lane,
        fresh,
        tx.now,
    )
    return session, session == fresh


def sessions(tx: Tx, chat: ChatRow) -> dict[str, str]:
    rows = tx.all("SELECT lane, session FROM lanes WHERE conversation = ?", chat.id)
    return {row["lane"]: row["session"] for row in rows}


def retire(tx: Tx, chat_id: int, names: Iterable[str]) -> None:
    """No later turn continues these sessions, whether or not erasing them succeeds."""
    for session in names:
        tx.run("DELETE FROM lanes WHERE session = ?", session)
        tx.run(
            "INSERT OR REPLACE INTO purges (conversation, session, due_at) VALUES (?, ?, ?)",
            chat_id,
            session,
            tx.now,
        )
        tx.wake("housekeeping")


def retire_idle(tx: Tx, before: float) -> None:
    for row in tx.all("SELECT conversation, session FROM lanes WHERE used_at < ?", before):
        retire(tx, row["conversation"], [row["session"]])


def purges_due(tx: Tx) -> list[Purge]:
    rows = tx.all("SELECT * FROM purges WHERE due_at <= ?", tx.now)
    return [Purge(chats.get(tx, row["conversation"]), row["session"], row["scrubbed"]) for row in rows]


def postpone(tx: Tx, purges: Iterable[Purge], seconds: float, scrubbed: bool) -> None:
    for purge in purges:
        query = "UPDATE purges SET due_at = ?, scrubbed = ? WHERE conversation = ? AND session = ?"
        tx.run(query, tx.now + seconds, scrubbed, purge.chat.id, purge.session)


def finish(tx: Tx, purges: Iterable[Purge]) -> None:
    for purge in purges:
        query = "DELETE FROM purges WHERE conversation = ? AND session = ? AND scrubbed"
        tx.run(query, purge.chat.id, purge.session)


def hurry(tx: Tx) -> None:
    tx.run("UPDATE purges SET due_at = ?", tx.now)


def unscrubbed(tx: Tx, chat: ChatRow) -> bool:
    return bool(tx.value("SELECT 1 FROM purges WHERE conversation = ? AND NOT scrubbed", chat.id))
