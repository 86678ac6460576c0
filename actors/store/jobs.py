"""A chat's tasks: to-dos, reminders and background work, of which standing jobs are one kind."""

from dataclasses import dataclass

from ...platforms.port import Person
from ..model.chat import ChatRow
from .transaction import Tx


@dataclass(frozen=True, slots=True)
class Task:
    # What the agent is to do. Empty for a to-do or a reminder.
    description: str
    # Empty where nothing is due.
    schedule: str
    zone: str
    creator: Person
    route: str = ""
    title: str = ""
    assignee: Person | None = None
    note: str = ""
    # Where it was asked for, and by which message. A standing job has neither.
    thread: str | None = None
    origin: str = ""
    made_at: float = 0.0
    # The outbox id of its latest reminder, while that has buttons.
    card: str | None = None
    # What an interval is counted from. 0 for a standing job, which counts from its last run.
    first_due: float = 0.0

    @property
    def repeats(self) -> bool:
        return self.schedule.startswith(("cron", "every"))

    @property
    def words(self) -> str:
        return f"{self.title} {self.description} {self.note}"


@dataclass(frozen=True, slots=True)
class Job:
    id: str
    # Only an active one has an alarm. The others are draft, paused, open, done and cancelled.
    state: str
    # 0 where nothing is due.
    next_run: float
    task: Task

    @property
    def status(self) -> str:
        return self.state if self.state in ("done", "cancelled", "draft") else "open"


def add(tx: Tx, chat: ChatRow, job: Job) -> bool:
    body = tx.encrypt(chat, "jobs", job.id, job.task)
    tx.wake("housekeeping")
    query = "INSERT OR IGNORE INTO jobs VALUES (?, ?, ?, ?, ?, ?)"
    return bool(tx.run(query, job.id, chat.id, job.state, tx.now, job.next_run, body))


def every(tx: Tx, chat: ChatRow) -> dict[str, Job]:
    return _select(tx, chat, "1")


def due(tx: Tx, chat: ChatRow) -> list[Job]:
    return list(_select(tx, chat, "state = 'active' AND next_run <= ?", tx.now).values())


def get(tx: Tx, chat: ChatRow, job: str) -> Job | None:
    return _select(tx, chat, "id = ? AND state != 'draft'", job).get(job)


def save(tx: Tx, chat: ChatRow, job: Job) -> Job:
    body = tx.encrypt(chat, "jobs", job.id, job.task)
    tx.run("UPDATE jobs SET body = ?, at = ? WHERE id = ?", body, tx.now, job.id)
    update(tx, job.id, job.state, job.next_run)
    return job


def drop_closed(tx: Tx, chat: ChatRow, keep: int) -> None:
    query = """DELETE FROM jobs WHERE id IN (SELECT id FROM jobs WHERE conversation = ?
               AND state IN ('done', 'cancelled') ORDER BY at DESC LIMIT -1 OFFSET ?)"""
    tx.run(query, chat.id, keep)


def _select(tx: Tx, chat: ChatRow, where: str, *params: object) -> dict[str, Job]:
    """One that cannot be read is paused, or its alarm would ring for ever."""
    rows = tx.all(f"SELECT * FROM jobs WHERE conversation = ? AND {where} ORDER BY rowid", chat.id, *params)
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
