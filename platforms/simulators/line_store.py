"""chatmux's database, with the columns that its readers use. A change moves its row to the log's end."""

import json
import sqlite3
from pathlib import Path
from typing import Any

Json = dict[str, Any]

_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = OFF;
CREATE TABLE contacts (id INTEGER PRIMARY KEY, platform, platform_id UNIQUE, display_name);
CREATE TABLE chats (id INTEGER PRIMARY KEY, platform, platform_id UNIQUE, type, name);
CREATE TABLE messages (
    id INTEGER PRIMARY KEY, platform, platform_message_id, chat_id, sender_id, timestamp, content_type,
    content_text, raw, source, seq, edited_at, retracted_at, content_sticker_id, content_sticker_package_id,
    UNIQUE (chat_id, platform_message_id)
);
"""
_LOG = """SELECT messages.*, chats.platform_id AS chat, contacts.platform_id AS sender, display_name
          FROM messages JOIN chats ON chats.id = chat_id JOIN contacts ON contacts.id = sender_id"""


def bare(id_: str) -> str:
    return id_.partition(":")[2]


class ChatStore:
    """Ids are given and returned with their platform's prefix."""

    def __init__(self, path: Path) -> None:
        self.db = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        self.db.row_factory = sqlite3.Row
        self.db.executescript(_SCHEMA)

    @property
    def head(self) -> int:
        return int(self.db.execute("SELECT coalesce(max(seq), 0) FROM messages").fetchone()[0])

    def contact(self, person: str, name: str) -> int:
        return self._ensure("contacts", person, name)

    def chat(self, chat: str, name: str = "") -> int:
        return self._ensure("chats", chat, "direct" if bare(chat).startswith("u") else "group", name)

    def add(
        self, chat: str, id_: str, sender: str, at_ms: int, content: Json, raw: Json, source: str
    ) -> None:
        row = [chat.partition(":")[0], bare(id_), self.chat(chat), self.contact(sender, bare(sender)), at_ms]
        row += [content["type"], content.get("text"), json.dumps(raw), source, self.head + 1]
        self.db.execute(
            "INSERT OR IGNORE INTO messages VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, NULL, NULL, ?, ?)",
            [*row, content.get("sticker_id"), content.get("package_id")],
        )

    def rewrite(self, chat: str, id_: str, text: str | None, at_ms: int) -> None:
        """An edit, or with no text an unsend."""
        self.db.execute(
            f"""UPDATE messages SET content_text = ?, {"retracted_at" if text is None else "edited_at"} = ?,
                seq = ? WHERE chat_id = ? AND platform_message_id = ?""",
            [text, at_ms, self.head + 1, self.chat(chat), bare(id_)],
        )

    def events(self, after: int, limit: int) -> list[Json]:
        rows = self.db.execute(f"{_LOG} WHERE seq > ? ORDER BY seq LIMIT ?", [after, limit])
        return list(map(_event, rows))

    def chats(self) -> list[Json]:
        """The most recently active first."""
        listed = []
        for chat in self.db.execute("SELECT * FROM chats").fetchall():
            rows = self.db.execute(f"{_LOG} WHERE chat_id = ? ORDER BY timestamp", [chat["id"]]).fetchall()
            last = rows[-1] if rows else None
            listed.append(
                {
                    "id": f"{chat['platform']}:{chat['platform_id']}",
                    "type": chat["type"],
                    "name": chat["name"] or None,
                    "platform": chat["platform"],
                    "last_message": last
                    and {
                        "text": last["content_text"],
                        "timestamp": last["timestamp"],
                        "sender": last["display_name"],
                    },
                    "message_count": len(rows),
                }
            )
        return sorted(listed, key=lambda chat: -(chat["last_message"] or {"timestamp": 0})["timestamp"])

    def _ensure(self, table: str, id_: str, *details: str) -> int:
        values = [id_.partition(":")[0], bare(id_), *details]
        self.db.execute(f"INSERT OR IGNORE INTO {table} VALUES (NULL{', ?' * len(values)})", values)
        return int(
            self.db.execute(f"SELECT id FROM {table} WHERE platform_id = ?", [bare(id_)]).fetchone()[0]
        )


def _event(row: sqlite3.Row) -> Json:
    prefix = f"{row['platform']}:"
    content = {"type": row["content_type"], "text": row["content_text"]}
    if row["content_sticker_id"]:
        content |= {"sticker_id": row["content_sticker_id"], "package_id": row["content_sticker_package_id"]}
    return {
        "cursor": f"evt:{row['seq']}",
        "type": "unsend" if row["retracted_at"] else "edit" if row["edited_at"] else "message",
        "message": {
            "id": prefix + row["platform_message_id"],
            "chat_id": prefix + row["chat"],
            "sender": {"id": prefix + row["sender"], "display_name": row["display_name"]},
            "timestamp": row["timestamp"],
            "content": content,
            "edited_at": row["edited_at"],
            "retracted_at": row["retracted_at"],
        },
    }
