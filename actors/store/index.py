"""The search index: for each keyed hash of a term, the lines that hold it.

It is a plain table and not FTS5, which keeps a deleted row's terms in its segments until they are merged.
"""

import json
import sqlite3
import struct
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, Self

from .migrations import migrate

_HASH_BITS = 32
# Set in the terms that stand for a line's author, so that a chat's speakers can be listed.
_SPEAKER = 1 << _HASH_BITS
_CHAT_SHIFT = _HASH_BITS + 1
_HASH = struct.Struct("<I")
# How many messages chat ?1 holds, with those whose expiry is still to be carried out.
LINES_OF_CHAT = """coalesce((SELECT lines FROM archives WHERE conversation = ?1),
                            (SELECT count(*) FROM messages WHERE conversation = ?1 AND body IS NOT NULL))"""


@dataclass(frozen=True, slots=True)
class Scope:
    """Which lines are meant. Times are the service's, and `speakers` are ids."""

    since: float = 0.0
    until: float = float("inf")
    thread: str | None = None
    speakers: tuple[str, ...] = ()
    # A message that is no part of the answer, such as the question itself.
    without: str = ""

    @property
    def is_whole(self) -> bool:
        return self == Scope(without=self.without)


class Index:
    """One chat's part of the index. `digest` is keyed, and gives hex digits."""

    def __init__(
        self, db: sqlite3.Connection, chat_id: int, digest: Callable[[bytes], str], now: float
    ) -> None:
        self._db = db
        self._chat = chat_id
        self._digest = digest
        self._now = now
        self._terms: dict[str, int] = {}

    @classmethod
    def in_memory(cls) -> Self:
        """For a history that is short enough to be indexed for one search."""
        db = sqlite3.connect(":memory:", isolation_level=None)
        migrate(db)
        return cls(db, 0, lambda term: sha256(term).hexdigest(), 0)

    def close(self) -> None:
        self._db.close()

    def add_line(self, line: int, message_id: str, at: float, thread: str | None) -> None:
        """Only in memory. The store's lines are its messages."""
        self._db.execute(
            """INSERT OR IGNORE INTO messages (seq, conversation, id, at, thread, expires_at, body)
               VALUES (?, 0, ?, ?, ?, 1, x'')""",
            (line, message_id, at, thread),
        )

    def postings(self, line: int, speaker: str, weights: Mapping[str, int]) -> list[tuple[int, int, int]]:
        """The rows for `write` or `replace`. The first stands for the speaker."""
        terms = [(self._term(word), line, weight) for word, weight in weights.items()]
        return [(self._term(speaker) | _SPEAKER, line, 0), *terms]

    def write(self, postings: Iterable[tuple[int, int, int]]) -> None:
        self._db.execute(
            """INSERT OR IGNORE INTO postings SELECT json_extract(value, '$[0]'), json_extract(value, '$[1]'),
               json_extract(value, '$[2]') FROM json_each(?)""",
            (json.dumps(sorted(postings)),),
        )

    def replace(self, postings: Mapping[int, list[tuple[int, int, int]]]) -> None:
        """By line. A removed message's number may have gone to another chat's, so each names its chat."""
        query = "DELETE FROM indexed_lines WHERE line IN (SELECT value FROM json_each(?)) RETURNING *"
        old = [
            (chat << _CHAT_SHIFT | hashed | (0 if place else _SPEAKER), line)
            for line, chat, hashes in self._all(query, json.dumps(list(postings)))
            for place, (hashed,) in enumerate(_HASH.iter_unpack(hashes))
        ]
        self._db.executemany("DELETE FROM postings WHERE term = ? AND line = ?", old)
        self._db.executemany(
            "INSERT INTO indexed_lines VALUES (?, ?, ?)",
            [
                (line, self._chat, b"".join(_HASH.pack(term % _SPEAKER) for term, _, _ in rows))
                for line, rows in postings.items()
                if rows
            ],
        )
        self.write(row for rows in postings.values() for row in rows)

    def size(self) -> int:
        return int(self._all(f"SELECT {LINES_OF_CHAT}", self._chat)[0][0])

    def holders(self, words: Collection[str]) -> dict[str, int]:
        """How many lines hold each word."""
        query = "SELECT (SELECT count(*) FROM postings WHERE term = value) FROM json_each(?)"
        counts = self._all(query, json.dumps([self._term(word) for word in words]))
        return {word: count for word, (count,) in zip(words, counts, strict=True)}

    def best(self, worth: Mapping[str, float], scope: Scope, limit: int) -> dict[int, float]:
        """The lines in scope whose words are worth the most, with that worth."""
        within, params = self._within(scope)
        scored = """SELECT line, sum(weight * value) AS score
                    FROM json_each(?) CROSS JOIN postings ON term = CAST(key AS INTEGER)
                    GROUP BY line ORDER BY score DESC, line DESC LIMIT ?"""
        query = f"""SELECT line, score FROM ({scored}) CROSS JOIN messages ON seq = line
                    WHERE {within} ORDER BY score DESC, at DESC LIMIT ?"""
        terms = json.dumps({self._term(word): value for word, value in worth.items()})
        return dict(self._all(query, terms, limit + 1 if scope.is_whole else -1, *params, limit))

    def holding(self, word: str, lines: Collection[int]) -> list[int]:
        query = "SELECT line FROM json_each(?) CROSS JOIN postings ON term = ? AND line = value"
        return [line for (line,) in self._all(query, json.dumps(list(lines)), self._term(word))]

    def around(self, lines: Collection[int], width: int) -> dict[int, tuple[list[int], list[int]]]:
        """The lines before and after each of these, nearest first."""
        side = """(SELECT json_group_array(seq) FROM (
                       SELECT seq FROM messages WHERE conversation = ?1 AND body IS NOT NULL
                       AND at {0}= m.at AND (at {0} m.at OR seq {0} m.seq)
                       ORDER BY at {1}, seq {1} LIMIT ?3))"""
        query = f"""SELECT m.seq, {side.format("<", "DESC")}, {side.format(">", "ASC")}
                    FROM json_each(?2) CROSS JOIN messages m ON m.seq = value"""
        rows = self._all(query, self._chat, json.dumps(list(lines)), width)
        return {line: (json.loads(before), json.loads(after)) for line, before, after in rows}

    def among(self, lines: Collection[int], scope: Scope) -> set[int]:
        """Those of the lines that are in scope."""
        within, params = self._within(scope)
        query = f"SELECT seq FROM json_each(?) CROSS JOIN messages ON seq = value WHERE {within}"
        return {line for (line,) in self._all(query, json.dumps(list(lines)), *params)}

    def in_order(self, scope: Scope, limit: int, skip: int = 0, latest_first: bool = False) -> list[int]:
        within, params = self._within(scope)
        way = "DESC" if latest_first else "ASC"
        query = f"SELECT seq FROM messages WHERE {within} ORDER BY at {way}, seq {way} LIMIT ? OFFSET ?"
        return [line for (line,) in self._all(query, *params, limit, skip)]

    def count(self, scope: Scope) -> int:
        if scope.is_whole:
            query = "SELECT 1 FROM messages WHERE conversation = ? AND id = ? AND body IS NOT NULL"
            return self.size() - len(self._all(query, self._chat, scope.without))
        within, params = self._within(scope)
        return int(self._all(f"SELECT count(*) FROM messages WHERE {within}", *params)[0][0])

    def a_line_of_each_speaker(self) -> list[int]:
        """It hops from one speaker's term to the next, and so reads one row for each."""
        first = self._chat << _CHAT_SHIFT | _SPEAKER
        query = """WITH RECURSIVE hop(found) AS (
                       SELECT ?1 - 1
                       UNION ALL SELECT (SELECT min(term) FROM postings WHERE term > found AND term < ?2)
                       FROM hop WHERE found IS NOT NULL)
                   SELECT (SELECT max(line) FROM postings WHERE term = found) FROM hop WHERE found >= ?1"""
        return [line for (line,) in self._all(query, first, first + _SPEAKER)]

    def _within(self, scope: Scope) -> tuple[str, list[object]]:
        # A plus keeps SQLite off an index: that of expiry visits every chat, and a thread has a better one.
        where = f"""{"+" if scope.thread else ""}conversation = ? AND body IS NOT NULL AND +expires_at > ?
                   AND at >= ? AND at < ? AND messages.id != ?"""
        params: list[object] = [self._chat, self._now, scope.since, scope.until, scope.without]
        if scope.thread:
            where += """ AND seq IN (SELECT seq FROM messages WHERE conversation = ? AND thread = ?
                                     UNION SELECT seq FROM messages WHERE conversation = ? AND id = ?)"""
            params += [self._chat, scope.thread] * 2
        if scope.speakers:
            marks = ",".join("?" * len(scope.speakers))
            where += f" AND EXISTS (SELECT 1 FROM postings WHERE term IN ({marks}) AND line = seq)"
            params += [self._term(speaker) | _SPEAKER for speaker in scope.speakers]
        return where, params

    def _term(self, word: str) -> int:
        if word not in self._terms:
            hashed = int(self._digest(word.encode(errors="replace"))[:8], 16)
            self._terms[word] = self._chat << _CHAT_SHIFT | hashed
        return self._terms[word]

    def _all(self, query: str, *params: object) -> list[tuple[Any, ...]]:
        with closing(self._db.cursor()) as cursor:
            cursor.row_factory = None
            return cursor.execute(query, params).fetchall()
