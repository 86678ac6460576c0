"""Schedules as people type them, and when they are next due. Pure."""

import re
from datetime import datetime
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from croniter import CroniterError, croniter

MIN_INTERVAL_SECONDS = 60
_MAX_SECONDS = 10 * 366 * 86400
_DAYS = ("sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday")
_UNITS = {"seconds": 1, "minutes": 60, "mins": 60, "hours": 3600, "hrs": 3600, "days": 86400, "weeks": 604800}
_CALENDAR = re.compile(r"(daily|weekdays|weekly-([a-z]{3,9}))-(?:at-)?(\d{1,2}):(\d\d)", re.A)
_DURATION = re.compile(r"(\d{1,9})[- ]?([a-z]+)", re.A)
_CRON_FIELD = re.compile(r"[\w*,/#-]{1,80}", re.A)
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


def parse(text: str, now: float) -> tuple[str, ZoneInfo, str]:
    """`<schedule> <time zone> <description>`, with the schedule as `cron ...`, `every N` or `once T`."""
    for length in (5, 4, 3, 2, 1):
        words = text.split(maxsplit=length + 1)
        fields = " ".join(words[:length]).strip(_QUOTES).lower().replace("：", ":").split()
        if len(words) == length + 2 and _canonical(fields, ZoneInfo("UTC"), now):
            zone = zone_named(words[length])
            schedule = _canonical(fields, zone, now)
            if schedule and next_run(schedule, zone, now):
                return schedule, zone, words[-1].strip()
    raise BadSchedule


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
            return f"once {datetime.fromisoformat(' '.join(fields)).replace(tzinfo=zone).timestamp():.0f}"
        except (ValueError, OverflowError):
            return None
    return None


def next_run(schedule: str, zone: ZoneInfo, after: float) -> float | None:
    """None if it never runs again. However many runs were missed, this is the first after `after`."""
    form, _, value = schedule.partition(" ")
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
