"""A hermes-tag database and its Hermes cron entries, made row by row."""

import itertools
import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

TABLES = {
    "tier0_messages": "chat_id, message_id, text, author, thread_id, created_at, media_paths",
    "tier1_memories": "id INTEGER PRIMARY KEY, chat_id, summary, owner, trigger_message_id, asked_by, "
    "source_message_ids, status, confidence, created_at",
    "standing_jobs": "id, chat_id, description, schedule, timezone, cron_job_id, owner, status, created_at",
    "audit_events": "id INTEGER PRIMARY KEY, event, created_at, chat_id, detail",
}
_numbers = itertools.count(1)


def iso(at):
    return datetime.fromtimestamp(at, UTC).isoformat()


class TagFile:
    """Rows are an hour older than `now`, unless `age` says otherwise."""

    def __init__(self, path, home, platform, now, owner="UADA"):
        self.path, self.platform, self.now, self.owner = path, platform, now, owner
        self.cron_file = home / "cron" / "jobs.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        for table, columns in TABLES.items():
            self.run(f"CREATE TABLE {table}({columns})")

    def run(self, sql, *params):
        with closing(sqlite3.connect(self.path)) as db, db:
            db.execute(sql, params)

    def add(self, table, *row):
        self.run(f"INSERT INTO {table} VALUES ({','.join('?' * len(row))})", *row)

    def line(self, chat, text, *, age=3600, thread=None, picture=None, paths=()):
        message = f"old{next(_numbers)}"
        if picture:
            paths = [f"{self.path.name}.media/{message}-0.png"]
            (copy := self.path.parent / paths[0]).parent.mkdir(exist_ok=True)
            copy.write_bytes(picture)
        at = self.now - age
        self.add("tier0_messages", chat, message, text, self.owner, thread or message, at, json.dumps(paths))
        return message

    def memory(self, chat, summary, *, age=3600, sources=(), status="active"):
        """Returns the id of its question."""
        asked, owner = f"asked{next(_numbers)}", self.owner
        listed = json.dumps([asked, *sources])
        self.add(
            "tier1_memories", None, chat, summary, owner, asked, owner, listed, status, 1.0, self.now - age
        )
        return asked

    def event(self, chat, name, detail, age=3600):
        self.add("audit_events", None, name, age and self.now - age, chat, detail)

    def job(self, chat, description, schedule, zone="UTC", status="active", listed=True, **entry):
        """`entry` is laid over its cron entry. `run_at` makes it a one-off, and `gone` leaves it out."""
        number = next(_numbers)
        job, cron_id = f"job-{number}-{number:012x}", f"{number:012x}"
        if listed:
            row = (job, chat, description, schedule, zone, cron_id, self.owner, status, self.now - 3600)
            self.add("standing_jobs", *row)
        run_at, gone = entry.pop("run_at", None), entry.pop("gone", False)
        entry = {
            "id": cron_id,
            "name": description[:50],
            "prompt": description,
            "schedule": {"kind": "once", "run_at": iso(run_at)}
            if run_at
            else {"kind": "cron", "expr": schedule},
            "repeat": {"times": 1 if run_at else None, "completed": 0},
            "enabled": status == "active",
            "state": "scheduled" if status == "active" else status,
            "next_run_at": iso(run_at or self.now + 86400),
            "deliver": self.platform,
            "origin": {"platform": self.platform, "chat_id": chat, "timezone": zone},
            **entry,
        }
        entries = [*self.cron().values(), *([] if gone else [entry])]
        self.cron_file.parent.mkdir(exist_ok=True)
        self.cron_file.write_text(json.dumps({"jobs": entries}))
        return job, cron_id

    def cron(self):
        jobs = json.loads(self.cron_file.read_text())["jobs"] if self.cron_file.exists() else []
        return {entry["id"]: entry for entry in jobs}
