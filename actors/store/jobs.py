"""Standing jobs: a chat's stored alarms."""

from dataclasses import dataclass

from ...platforms.port import Person
from ..model.chat import ChatRow
from .transaction import Tx


@dataclass(frozen=True, slots=True)
class Task:
    description: str
    schedule: str
    zone: str
    creator: Person
    route: str = ""


@dataclass(frozen=True, slots=True)
class Job:
    id: str
    state: str
    next_run: float
    task: Task


def add(tx: Tx, chat: ChatRow, job: Job) -> bool:
    body = tx.encrypt(chat, "jobs", job.id, job.task)
    tx.wake("housekeeping")
    query = "INSERT OR IGNORE INTO jobs VALUES (?, ?, ?, ?, ?, ?)"
    return bool(tx.run(query, job.id, chat.id, job.state, tx.now, job.next_run, body))


def every(tx: Tx, chat: ChatRow) -> dict[str, Job]:
    """One that cannot be read is paused, or its alarm would ring for ever."""
    rows = tx.all("SELECT * FROM jobs WHERE conversation = ? ORDER BY rowid", chat.id)
    found = {
        row["id"]: Job(row["id"], row["state"], row["next_run"], task)
        for row, task in tx.decrypt_all(chat, "jobs", rows, Task)
    }
    for row in rows:
        if row["id"] not in found and row["state"] == "active":
            update(tx, row["id"], "paused", row["next_run"])
    return found


def update(tx: Tx, job: str, state: str, next_run: float) -> None:
    tx.run("UPDATE jobs SET state = ?, next_run = ? WHERE id = ?", state, next_run, job)
    tx.wake("housekeeping")


def delete(tx: Tx, job: str) -> None:
    tx.run("DELETE FROM jobs WHERE id = ?", job)
