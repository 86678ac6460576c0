"""Stores in which every chat's buffer is full, written by the store's own code."""

import random
import sqlite3
import time
from contextlib import closing
from dataclasses import dataclass

import trio
from hermes_troupe.actors.model.settings import ChatSettings
from hermes_troupe.actors.store import chats, messages
from hermes_troupe.actors.store.database import Store
from hermes_troupe.actors.store.folders import Folders
from hermes_troupe.platforms.port import Message, Person

from . import chatter
from .firehose import wait_for

MASTER_KEY = "a key for made-up chatter, and nothing else"
FULL = ChatSettings().tier0_max_count
_INDEXING_SECONDS = 3600
_TTL = ChatSettings().tier0_ttl_seconds
_SECONDS_APART = 20
LONG_DAYS = 90


def fill(home, platform, names):
    trio.run(_fill, home, platform, names)


async def _fill(home, platform, names):
    dice, people = random.Random(0), [Person(id_) for id_ in chatter.AUTHORS[platform]]
    texts = [chatter.text(dice) for _ in range(5000)]

    def add_to_each(tx, at):
        rows = []
        for known in dice.sample(every, len(every)):
            id_ = chatter.message_id(platform, at, dice)
            message = Message(known.external_id, id_, dice.choice(people), dice.choice(texts), at)
            rows.append(messages.row(tx, known, message, at + _TTL))
        messages.add(tx, rows)

    with Store(Folders(home), MASTER_KEY, inline=True) as store:
        # Only to fill it quickly. The gateway opens it with its own settings.
        for pragma in ("synchronous = OFF", "cache_size = -1000000"):
            await store.run_between_commits(lambda tx, pragma=pragma: tx.all(f"PRAGMA {pragma}"))
        every = await store.run(lambda tx: [chats.ensure(tx, platform, chat) for chat in names])
        start = time.time() - FULL * _SECONDS_APART
        # The chats take turns, so that their rows lie as scattered as real traffic leaves them.
        for n in range(FULL):
            await store.run(add_to_each, start + n * _SECONDS_APART)
            if n % 25 == 24:
                await store.run_between_commits(lambda tx: tx.all("PRAGMA wal_checkpoint(TRUNCATE)"))


def lengthen(home, platform, chat, count):
    """Give one chat a past, as its back-fill would, and leave it to be indexed."""
    dice, people = random.Random(0), [Person(id_) for id_ in chatter.AUTHORS[platform]]

    def add(tx):
        known, rows = chats.ensure(tx, platform, chat), []
        for n in range(count):
            at = tx.now - (FULL + 100 + n) * _SECONDS_APART
            id_ = chatter.message_id(platform, at, dice)
            message = Message(chat, id_, dice.choice(people), chatter.varied_text(dice), at)
            rows.append(messages.row(tx, known, message, at + LONG_DAYS * 86400))
        messages.add(tx, rows)

    async def store_them():
        with Store(Folders(home), MASTER_KEY, inline=True) as store:
            await store.run(add)

    trio.run(store_them)


def _query(home, sql, *params):
    with closing(sqlite3.connect(f"file:{Folders(home).database}?mode=ro", uri=True)) as db:
        return [value for (value,) in db.execute(sql, params)]


def unindexed(home):
    return _query(home, "SELECT count(*) FROM unindexed")[0]


def wait_for_index(home):
    wait_for(lambda: time.sleep(0.1) or not unindexed(home), "the index", _INDEXING_SECONDS)


def archives(home):
    return _query(home, "SELECT count(*) FROM archives")[0]


def last_line(home):
    return _query(home, "SELECT max(seq) FROM messages")[0]


def kept_since(home, line):
    return _query(home, "SELECT count(*) FROM messages WHERE seq > ?", line)[0]


@dataclass(frozen=True)
class Contents:
    rows: int
    fullest_chat: int
    megabytes: float


def contents(home):
    sizes = _query(home, "SELECT count(*) FROM messages GROUP BY conversation")
    size = sum(file.stat().st_size for file in Folders(home).data.glob("*.db*"))
    return Contents(sum(sizes), max(sizes), size / 1e6)
