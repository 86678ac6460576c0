"""`make bench-check`: what a message and a turn cost, in counts that no machine changes."""

import sqlite3
from collections import Counter

import pytest
from hermes_troupe.actors.store.database import Store
from support.world import BEN, CHEN

# Lower one when you have saved something. Raise one only for a reason, and give it in the commit.
BUDGETS = {
    None: {
        "message": {"commits": 1, "jobs": 1, "rows read": 0},
        "turn": {"commits": 8, "jobs": 19, "rows read": 550},
    },
    90: {
        "message": {"commits": 2, "jobs": 6, "rows read": 9},
        "turn": {"commits": 9, "jobs": 26, "rows read": 618},
    },
}


@pytest.fixture
def spent(monkeypatch):
    """A commit is a transaction that changed something, and so waits for the disk."""
    counts, commit, submit, read = Counter(), Store._commit, Store._submit, Store.read

    def counting(name, method):
        return lambda *args, **kwargs: counts.update([name]) or method(*args, **kwargs)

    def counted_commit(store, jobs):
        before = store._tx.db.total_changes
        commit(store, jobs)
        counts["commits"] += store._tx.db.total_changes != before

    monkeypatch.setattr(Store, "_commit", counted_commit)
    monkeypatch.setattr(Store, "_submit", counting("jobs", submit))
    monkeypatch.setattr(Store, "read", counting("jobs", read))
    monkeypatch.setattr(sqlite3, "Row", counting("rows read", sqlite3.Row))
    return counts


@pytest.mark.parametrize("history_days", [None, 90])
async def test_no_cost_has_grown(spent, world, history_days):
    await world.start(history_days=history_days)
    await world.submit(
        *(world.message(CHEN, f"line {n} on the budget", at=world.now() - 500 + n) for n in range(500))
    )
    # Between two rounds of housekeeping, and with the chat's first turn behind it.
    await world.settle(62)
    await world.ask(BEN, "hello")
    costs = {}
    for what, act in (("message", world.say), ("turn", world.ask)):
        spent.clear()
        await act(BEN, "what became of the budget?")
        costs |= {(what, name): count for name, count in spent.items()}
    print(
        f"\nhistory_days {history_days}:",
        *(f"\n  a {what}: {n} {name}" for (what, name), n in sorted(costs.items())),
    )
    assert {key: count for key, count in costs.items() if count > BUDGETS[history_days][key[0]][key[1]]} == {}


async def test_no_commit_trims_many_rows_however_they_are_spread(world, monkeypatch):
    chats = [f"C{number}" for number in range(200)]
    await world.start(enabled_chats=chats, tier0_max_count=1)
    said = [
        world.message(BEN, "hi", chat) for n, chat in enumerate(chats) for _ in range(60 if n < 20 else 1)
    ]
    await world.submit(*said)
    changes, commit = [], world.store._commit

    def counted(jobs):
        before = world.store._tx.db.total_changes
        commit(jobs)
        changes.append(world.store._tx.db.total_changes - before)

    monkeypatch.setattr(world.store, "_commit", counted)
    await world.tree.housekeeping.tidy()
    assert sum(changes) == 20 * 59
    assert max(changes) < 500
