"""Hermes's own transcripts: telling which are sealed, and erasing them. All of it blocks."""

import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from hermes_state import SessionDB

from ...actors.model.agent import NotErased, Purge
from ...actors.model.sessions import EARLIER_SESSIONS, is_sealed
from . import profiles

_ALL = 1_000_000
_MAX_ANCESTORS = 1000
# Without one of these, a sealed transcript would pass for somebody else's: searchable, and never erased.
_ROW_KEYS = {"id", "source", "chat_id", "thread_id", "session_key", "parent_session_id", "message_count"}


class UnknownRows(Exception):
    """Hermes describes its sessions in a form that we cannot read."""


def _databases(read_only: bool = False) -> Iterator[tuple[Path, Any]]:
    for home in profiles.homes():
        if (home / "state.db").exists():
            with closing(SessionDB(db_path=home / "state.db", read_only=read_only)) as db:
                yield home, db


def _session_name(row: Mapping[str, Any]) -> str:
    """Our name for the session, which Hermes keeps as its thread; empty if it is not ours."""
    if missing := _ROW_KEYS - row.keys():
        raise UnknownRows(f"Hermes's sessions have no {', '.join(sorted(missing))}; upgrade hermes-troupe")
    for place in (row["thread_id"], *str(row["session_key"]).split(":")):
        if is_sealed(place):
            return str(place)
    return ""


def sealed_among(
    session_ids: Sequence[str], is_enabled: Callable[[str, str], bool], or_unknown: bool = False
) -> set[str]:
    """Those that belong to an enabled conversation, or descend from one that does. Raises `UnknownRows`."""
    sealed, unknown = set(), set(session_ids)
    for _, db in _databases(read_only=True):
        for session_id in session_ids:
            if row := db.get_session(session_id):
                unknown.discard(session_id)
            for _ in range(_MAX_ANCESTORS):
                if not row:
                    break
                if _session_name(row) or is_enabled(str(row.get("source")), str(row.get("chat_id"))):
                    sealed.add(session_id)
                    break
                row = row.get("parent_session_id") and db.get_session(row["parent_session_id"])
    return sealed | unknown if or_unknown else sealed


def delete(purges: Sequence[Purge], forget: Callable[[str], None]) -> int:
    deleted = 0
    try:
        for home, db in _databases():
            doomed = _doomed(db, purges)
            # Forgetting a session opens an empty one in its place, which goes too.
            for key in {
                row["session_key"] for row in doomed if row.get("session_key") and row.get("message_count")
            }:
                forget(key)
            deleted += sum(bool(row.get("message_count")) for row in doomed)
            for row in _doomed(db, purges):
                db.delete_session(row["id"], sessions_dir=home / "sessions")
            if _doomed(db, purges):
                raise NotErased("Hermes kept a transcript that it was told to delete")
    except UnknownRows as problem:
        raise NotErased(str(problem)) from None
    except (sqlite3.Error, OSError, RuntimeError) as error:
        raise NotErased(f"Hermes's database refused: {type(error).__name__}") from None
    return deleted


def _doomed(db: Any, purges: Sequence[Purge]) -> list[Mapping[str, Any]]:
    names = {purge.session for purge in purges} - {EARLIER_SESSIONS}
    chats = {(p.chat.platform, p.chat.external_id) for p in purges if p.session == EARLIER_SESSIONS}
    rows = db.search_sessions(limit=_ALL)
    doomed = {
        row["id"]: row
        for row in rows
        if (name := _session_name(row)) in names
        or (not name and (row["source"], row.get("chat_id")) in chats)
    }
    # Compaction and delegation make descendants that carry no name of ours.
    while children := {
        row["id"]: row for row in rows if row.get("parent_session_id") in doomed and row["id"] not in doomed
    }:
        doomed |= children
    return list(doomed.values())


def scrub() -> None:
    """Deleted text stays in the search index, in free pages and in the log until these are rewritten."""
    try:
        for home, db in _databases():
            db.vacuum()
            with closing(sqlite3.connect(home / "state.db")) as connection:
                (busy, *_) = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
            if busy:
                raise NotErased("Hermes's database is being read")
    except (sqlite3.Error, OSError, RuntimeError) as error:
        raise NotErased(f"Hermes's database refused: {type(error).__name__}") from None
