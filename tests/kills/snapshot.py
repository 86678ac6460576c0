"""What a dead gateway left on disk. Read from a copy, so that recovery is left to the next gateway."""

import shutil
import sqlite3
from contextlib import closing
from dataclasses import dataclass, field

_COLUMNS = {
    "messages": "id",
    "inbox": "id, state",
    "turns": "id, message, state, reason, starts, effects",
    "outbox": "id, turn, state, reason",
    "jobs": "id, state",
    "media": "file, state",
    "unindexed": "line",
    "audit": "seq, outcome, approver",
}


@dataclass
class Snapshot:
    """Rows as dicts, each with its platform and chat."""

    tables: dict = field(default_factory=dict)

    def rows(self, table, column="state", *values):
        return [row for row in self.tables.get(table, ()) if not values or row[column] in values]

    def in_state(self, table, *states):
        return self.rows(table, "state", *states)

    def stored_ids(self):
        return {(row["chat"], row["id"]) for table in ("messages", "inbox") for row in self.rows(table)}


def take(data, scratch):
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir()
    for file in data.glob("troupe.db*"):
        shutil.copy(file, scratch)
    return read(scratch / "troupe.db")


def read(database):
    with closing(sqlite3.connect(database)) as db:
        db.execute("BEGIN")
        assert db.execute("PRAGMA quick_check").fetchall() == [("ok",)]
        db.row_factory = sqlite3.Row
        chats = "(SELECT id AS conversation, platform, chat FROM conversations)"
        return Snapshot(
            {
                table: [
                    dict(row)
                    for row in db.execute(
                        f"SELECT platform, chat, {columns} FROM {table} JOIN {chats} USING (conversation) "
                        f"ORDER BY {table}.rowid"
                    )
                ]
                for table, columns in _COLUMNS.items()
            }
        )
