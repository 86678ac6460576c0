"""Schedules as people type them, and when they are next due. Pure."""

import re
from datetime import datetime, time
from functools import cache
from itertools import pairwise
from zoneinfo import ZoneInfo, available_timezones

from croniter import CroniterError, croniter

from . import timing
from .timing import BadTime, Written
from .wording import moment

MIN_INTERVAL_SECONDS = 60
_MAX_SECONDS = 10 * 366 * 86400
_DAYS = ("sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday")
_UNITS = {"seconds": 1, "minutes": 60, "mins": 60, "hours": 3600, "hrs": 3600, "days": 86400, "weeks": 604800}
_CALENDAR = re.compile(r"(daily|weekdays|weekly-([a-z]{3,9}))-(?:at-)?(\d{1,2}):(\d\d)", re.A)
_DURATION = re.compile(r"(\d{1,9})[- ]?([a-z]+)", re.A)
_CRON_FIELD = re.compile(r"[\w*,/#-]{1,80}", re.A)
_MEANT_AS_ZONE = re.compile(r"[A-Z][A-Za-z]+/[\w/+-]+|[A-Z]{1,3}[SD]T|(?:UTC|GMT)[+-]\S+")
_UTC = ZoneInfo("UTC")
_QUOTES = "\"'`“”‘’"


class BadSchedule(Exception):
    pass


class BadZone(Exception):
    pass


def duration(text: str) -> int | None:
    """Seconds in `30m`, `2 hours` and the like."""
    match = _DURATION.fullmatch(text.strip().lower())
    unit = match and next((seconds for name, seconds in _UNITS.items() if name.startswith(match[2])), None)
    return int(match[1]) * unit if match and unit and 0 < int(match[1]) * unit <= _MAX_SECONDS else None


def zone_named(name: str) -> ZoneInfo:
    if name.lower() not in _zones():
        raise BadZone(name)
    return ZoneInfo(_zones()[name.lower()])


@cache
def _zones() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones()}


def parse(text: str, now: float, default: ZoneInfo = _UTC) -> tuple[str, ZoneInfo, str]:
    """`<schedule> [<time zone>] <description>`, with the schedule as `cron ...`, `every N` or `once T`."""
    for length in (5, 4, 3, 2, 1):
        words = text.split(maxsplit=length)
        fields = " ".join(words[:length]).strip(_QUOTES).lower().replace("：", ":").split()
        if len(words) == length + 1 and _canonical(fields, _UTC, now):
            zone, description = _zone_and_rest(words[-1], default)
            schedule = _canonical(fields, zone, now)
            break
    else:
        zone, description = _zone_and_rest(
            timing.read(text, datetime.fromtimestamp(now, default).date())[1], default
        )
        schedule = _as_people_write(text, datetime.fromtimestamp(now, zone))
    if schedule and not re.match(r"$|-\S", description) and _is_possible(schedule, zone, now):
        return schedule, zone, description
    raise BadSchedule


def _zone_and_rest(text: str, default: ZoneInfo) -> tuple[ZoneInfo, str]:
    first, *rest = text.split(maxsplit=1) or [""]
    if first.lower() in _zones() or _MEANT_AS_ZONE.fullmatch(first):
        return zone_named(first), "".join(rest).strip()
    return default, text.strip()


def _as_people_write(text: str, now: datetime) -> str | None:
    """In a standing job, a bare "Friday 9am" is every Friday."""
    written, _ = timing.read(text, now.date())
    if written.repeats or (written.weekdays and not written.which):
        return timing.as_schedule(written, datetime.combine(now.date(), time(9)))
    return None if written == Written() else f"once {timing.next_moment(written, now):.0f}"


def _is_possible(schedule: str, zone: ZoneInfo, now: float) -> bool:
    form, _, value = schedule.partition(" ")
    if form == "every":
        return MIN_INTERVAL_SECONDS <= int(value) <= _MAX_SECONDS
    return next_run(schedule, zone, now) is not None


def due_at(text: str, zone: ZoneInfo, now: float) -> float:
    """One moment ahead, from ISO 8601 or from words. Raises `BadTime`."""
    local = datetime.fromtimestamp(now, zone)
    written, rest = timing.read(text, local.date())
    try:
        if seconds := duration(text):
            due = now + seconds
        elif rest or written.repeats or written == Written():
            exact = datetime.fromisoformat(text)
            due = exact.timestamp() if exact.tzinfo else timing.on_the_clock(exact, zone)
        else:
            due = timing.next_moment(written, local)
    except (ValueError, OverflowError):
        raise BadTime("due cannot be read; write it as 2030-01-31T09:00, or as `in 20m`") from None
    if due <= now:
        raise BadTime(f"due is in the past: it is {moment(now, zone)} now")
    if due > now + _MAX_SECONDS:
        raise BadTime("due is more than ten years ahead")
    return due


def repeating(text: str, zone: ZoneInfo, now: float, first: float | None) -> str:
    """A schedule that repeats. What it leaves out is taken from its first time, else is 09:00 today."""
    local = datetime.fromtimestamp(first or now, zone)
    written, rest = timing.read(text, local.date())
    if written.interval and (written.clock or written.weekdays or written.day):
        raise BadTime("an interval takes no day or time: give the first time as due, and repeat `every 2w`")
    if (written.repeats or written.weekdays) and not rest:
        schedule = timing.as_schedule(written, local if first else datetime.combine(local.date(), time(9)))
    else:
        schedule = _canonical(text.lower().split(), zone, now) or ""
    if schedule.startswith(("cron", "every")) and _is_possible(schedule, zone, now):
        return schedule
    raise BadTime("repeat cannot be read; write daily, weekdays 9:00, every Friday 9am, every 2h, or cron")


def shortest_gap(schedule: str, zone: ZoneInfo, now: float) -> float:
    """Among its next runs."""
    runs = [next_run(schedule, zone, now) or now]
    while len(runs) < 25 and (following := next_run(schedule, zone, runs[-1])):
        runs.append(following)
    return min((later - earlier for earlier, later in pairwise(runs)), default=float("inf"))


def _canonical(fields: list[str], zone: ZoneInfo, now: float) -> str | None:
    joined = "-".join(fields)
    if len(fields) == 5 and all(map(_CRON_FIELD.fullmatch, fields)) and croniter.is_valid(" ".join(fields)):
        return f"cron {' '.join(fields)}"
    if match := _CALENDAR.fullmatch(joined):
        form, day, hour, minute = match.groups()
        named = [str(number) for number, name in enumerate(_DAYS) if day and name.startswith(day)]
        days = {"daily": ["*"], "weekdays": ["1-5"]}.get(form, named)
        return (
            f"cron {int(minute)} {int(hour)} * * {days[0]}"
            if days and int(hour) < 24 and int(minute) < 60
            else None
        )
    if joined.startswith("every-"):
        seconds = duration(joined.removeprefix("every-")) or 0
        return f"every {seconds}" if seconds >= MIN_INTERVAL_SECONDS else None
    if len(fields) == 1 and (seconds_from_now := duration(joined)):
        return f"once {now + seconds_from_now:.0f}"
    if len(fields) <= 2 and re.fullmatch(r"\d{4}-\d\d-\d\d[t ]\d\d:\d\d(:\d\d)?", " ".join(fields), re.A):
        try:
            return f"once {timing.on_the_clock(datetime.fromisoformat(' '.join(fields)), zone):.0f}"
        except (ValueError, OverflowError):
            return None
    return None


def next_run(schedule: str, zone: ZoneInfo, after: float) -> float | None:
    """None if it never runs again. However many runs were missed, this is the first after `after`."""
    form, _, value = schedule.partition(" ")
    if not form:
        return None
    if form == "every":
        return after + int(value)
    if form == "once":
        return float(value) if after < float(value) <= after + _MAX_SECONDS else None
    # On the wall clock, so that 09:00 stays 09:00 across a clock change, and a repeated hour runs once.
    times = croniter(value, datetime.fromtimestamp(after, zone).replace(tzinfo=None))
    try:
        while (due := times.get_next(datetime).replace(tzinfo=zone).timestamp()) <= after:
            pass
    except CroniterError:
        return None
    return float(due)


def describe(schedule: str) -> str:
    form, _, value = schedule.partition(" ")
    if form != "every":
        return value if form == "cron" else form
    size, unit = next(
        (size, unit)
        for size, unit in ((86400, "d"), (3600, "h"), (60, "m"), (1, "s"))
        if int(value) % size == 0
    )
    return f"every {int(value) // size}{unit}"
