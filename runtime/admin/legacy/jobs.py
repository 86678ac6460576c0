"""What becomes of a standing job. hermes-tag only listed it: the job itself is a Hermes cron entry."""

import json
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from pydantic import BaseModel, ValidationError

from ....actors.model import schedule
from ....actors.model.timing import BadTime
from ....actors.store.jobs import Job, Task
from ....platforms.port import Person
from .database import NotHermesTag, Standing

TAKEN_OVER = "taken over by troupe; see /tag standing list"
_UTC = ZoneInfo("UTC")


class Timing(BaseModel):
    run_at: datetime | None = None


class Entry(BaseModel):
    id: str
    enabled: bool = True
    state: str | None = None
    paused_reason: str | None = None
    schedule: Timing | str | None = None
    last_run_at: datetime | None = None
    origin: Any = None

    @property
    def is_ours(self) -> bool:
        """An import paused it, and may have been cut short before it stored the job."""
        return not self.enabled and self.paused_reason == TAKEN_OVER


# None where the home has no cron file at all.
Entries = Mapping[str, Entry] | None


class LeftOut(Exception):
    """The message says why."""


class Adopted(NamedTuple):
    job: Job
    note: str


def read_entries(home: Path) -> Entries:
    """Read here, since Hermes's own reader makes folders and repairs the file, as a dry run must not."""
    path = home / "cron" / "jobs.json"
    try:
        saved = json.loads(path.read_text("utf-8-sig"), strict=False)
        entries = map(Entry.model_validate, saved["jobs"] if isinstance(saved, dict) else saved)
        return {entry.id: entry for entry in entries}
    except FileNotFoundError:
        return None
    except (OSError, ValueError, KeyError, TypeError) as error:
        cause = "an entry is malformed" if isinstance(error, ValidationError) else error
        raise NotHermesTag(f"{path} cannot be read ({cause}), so a job might run twice") from None


def adopt(row: Standing, entries: Entries, now: float) -> Adopted:
    """Raises `LeftOut`."""
    entry = entries.get(row.cron_job_id) if entries else None
    if row.status not in ("active", "paused") or (entry and entry.state == "cancelled"):
        raise LeftOut("it was cancelled")
    when, zone, due = (_recurring if len(row.schedule.split()) == 5 else _one_off)(row, entry, now)
    runs = row.status == "active" and (entry.enabled or entry.is_ours if entry else entries is None)
    if entries is None:
        note = "this home has no Hermes cron file; if another home still runs the job, remove it there"
    elif row.status == "active" and not runs:
        note = f"its Hermes cron entry was {'paused' if entry else 'removed'}, so it is paused"
    else:
        note = ""
    task = Task(row.description, when, zone.key, Person(row.owner))
    return Adopted(Job(row.id, "active" if runs else "paused", due, task), note)


def _recurring(row: Standing, entry: Entry | None, now: float) -> tuple[str, ZoneInfo, float]:
    try:
        when, zone, _ = schedule.parse(f"{row.schedule} {schedule.zone_named(row.timezone).key} job", now)
    except schedule.BadZone:
        raise LeftOut(f"{row.timezone!r} is no time zone") from None
    except (schedule.BadSchedule, BadTime):
        raise LeftOut(f"{row.schedule!r} is no schedule") from None
    # Hermes went by its own clock, so today's 10:00 may have run already though it is not yet 10:00 here.
    ran = entry.last_run_at.replace(tzinfo=zone).timestamp() if entry and entry.last_run_at else now
    return when, zone, schedule.next_run(when, zone, max(now, ran)) or now


def _one_off(row: Standing, entry: Entry | None, now: float) -> tuple[str, ZoneInfo, float]:
    try:
        zone = schedule.zone_named(row.timezone)
    except schedule.BadZone:
        zone = _UTC
    if entry and isinstance(entry.schedule, Timing) and entry.schedule.run_at:
        due = entry.schedule.run_at.timestamp()
    elif seconds := schedule.duration(row.schedule):
        due = row.created_at + seconds
    else:
        try:
            written = datetime.fromisoformat(row.schedule)
        except ValueError:
            raise LeftOut(f"{row.schedule!r} is no schedule") from None
        due = written.replace(tzinfo=written.tzinfo or zone).timestamp()
    # Hermes removes a one-off that has run.
    if (entry.last_run_at or entry.state == "completed") if entry else due <= now:
        raise LeftOut("it was to run once, and that time has passed")
    return f"once {due:.0f}", zone, due


def still_running(entries: Entries, platform: str) -> set[str]:
    """Of all cron entries, only hermes-tag's name a time zone in their origin."""
    return {
        entry.id
        for entry in (entries or {}).values()
        if entry.enabled
        and isinstance(entry.origin, dict)
        and entry.origin.get("platform") == platform
        and "timezone" in entry.origin
    }
