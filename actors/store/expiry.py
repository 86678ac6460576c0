"""Expiry, and the alarms that are due."""

import json

from . import lanes, usage
from .derivations import MEMORY_PREFIX
from .ledger import DAY
from .transaction import Tx

# Ids of handled events, turns and posts: longer than any service redelivers.
RECORD_DAYS = 7
IDLE_LANE_DAYS = 30
DRAFT_SECONDS = 3600


def expire(tx: Tx) -> int:
    """Cheap enough to run every second. Returns how many rows went."""
    tx.run("DELETE FROM jobs WHERE state = 'draft' AND at < ?", tx.now - DRAFT_SECONDS)
    tx.wake("indexer")
    return _expire_memories(tx) + sum(
        tx.run(f"DELETE FROM {table} WHERE expires_at <= ?", tx.now) for table in ("messages", "state")
    )


def _expire_memories(tx: Tx) -> int:
    """With the sessions whose transcripts hold them. Under a running turn they wait, recalled by none."""
    holders = tx.all(
        """SELECT DISTINCT l.conversation, l.session, EXISTS (
               SELECT 1 FROM turns t
               WHERE t.conversation = l.conversation AND t.state = 'started' AND t.lane = l.lane) AS busy
           FROM memories m CROSS JOIN lanes l ON l.conversation = m.conversation
           CROSS JOIN derivations d ON (d.conversation, d.kind, d.item, d.source)
                                     = (m.conversation, 'session', l.session, ? || m.id)
           WHERE m.expires_at <= ?""",
        MEMORY_PREFIX,
        tx.now,
    )
    for holder in holders:
        if not holder["busy"]:
            lanes.retire(tx, holder["conversation"], [holder["session"]])
    return tx.run(
        "DELETE FROM memories WHERE expires_at <= ? AND conversation NOT IN (SELECT value FROM json_each(?))",
        tx.now,
        json.dumps([holder["conversation"] for holder in holders if holder["busy"]]),
    )


def drop_orphaned_media(tx: Tx) -> None:
    orphans = tx.column(
        """DELETE FROM media
           WHERE NOT EXISTS (SELECT 1 FROM messages m WHERE m.conversation = media.conversation
                             AND m.id = media.message AND m.body IS NOT NULL)
           AND NOT EXISTS (SELECT 1 FROM turns t WHERE t.conversation = media.conversation
                           AND t.body IS NOT NULL AND t.message = media.message)
           RETURNING file"""
    )
    for file in orphans:
        tx.remove_media_file(file)


def drop_old_records(tx: Tx) -> None:
    cutoff = tx.now - RECORD_DAYS * DAY
    tx.run("DELETE FROM inbox WHERE at < ? AND state != 'waiting'", cutoff)
    tx.run("DELETE FROM outbox WHERE at < ? AND (body IS NULL OR state = 'held')", cutoff)
    tx.run(
        """DELETE FROM turns WHERE at < ? AND body IS NULL
           AND id NOT IN (SELECT turn FROM messages WHERE turn IS NOT NULL)""",
        cutoff,
    )
    tx.run("DELETE FROM approvals WHERE expires_at < ?", cutoff)
    tx.run("DELETE FROM jobs WHERE state IN ('done', 'cancelled') AND at < ?", cutoff)
    tx.run("DELETE FROM grants WHERE expires_at < ?", tx.now)
    tx.run("DELETE FROM usage WHERE day < ?", tx.now // DAY - usage.KEPT_DAYS)
    lanes.retire_idle(tx, tx.now - IDLE_LANE_DAYS * DAY)
    tx.run(
        """DELETE FROM derivations WHERE CASE kind
               WHEN 'session' THEN item NOT IN (SELECT session FROM lanes)
               WHEN 'turn' THEN item NOT IN (SELECT id FROM turns)
               ELSE (conversation, item) NOT IN (
                   SELECT conversation, id FROM memories
                   UNION SELECT conversation, id FROM shared_records) END"""
    )


def wake_alarmed(tx: Tx) -> float | None:
    """Wake the actors whose job or approval is due, and say when anything is due next."""
    alarms = tx.all(
        """SELECT conversation, next_run AS at FROM jobs WHERE state = 'active'
           UNION ALL SELECT conversation, expires_at FROM approvals WHERE body IS NOT NULL"""
    )
    for alarm in alarms:
        if alarm["at"] <= tx.now:
            tx.wake("actor", alarm["conversation"])
    others = tx.column(
        """SELECT min(expires_at) FROM messages UNION ALL SELECT min(due_at) FROM purges
           UNION ALL SELECT min(expires_at) FROM memories WHERE expires_at IS NOT NULL"""
    )
    times = [alarm["at"] for alarm in alarms if alarm["at"] > tx.now] + [
        at for at in others if at is not None
    ]
    return min(times, default=None)


def empty_log(tx: Tx) -> None:
    """Deleted rows linger in the write-ahead log until it is cut. Needs `run_between_commits`."""
    tx.all("PRAGMA wal_checkpoint(TRUNCATE)")
