"""Times as people write them, such as "Friday 9am", "in 20 minutes" or "每周五9点". Pure."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from . import calendar

_MAX_CHARS = 100
# A longer one would leave the calendar.
_MAX_DELAY = 100 * 365 * 86400
_FILLER = r"[\s,，、]+|(?:at|on|and|the)\b|的|和"
_UNIT = r"(minute|min|m|hour|hr|h|day|d|week|w)s?\b|(分钟|分鐘|小时|小時|天|周|星期)"
_SPAN = rf"({calendar.AMOUNT}|an?\b)? ?(?:an )?[个個]?(?:{_UNIT})"
_DAYS_AHEAD = {
    "today": 0,
    "tonight": 0,
    "tomorrow": 1,
    "今天": 0,
    "今": 0,
    "明天": 1,
    "明": 1,
    "后天": 2,
    "後天": 2,
}
_RHYTHMS = {
    r"(?:every |each )?(?:week|work)days?\b|每?[个個]?工作日": "weekdays",
    r"daily\b|(?:every|each) ?day\b|每[天日]|每(?=[早晚])": "daily",
    r"weekly\b|(?:every|each) week\b|每[个個]?(?:周|週|星期)(?![一二三四五六日天])": "weekly",
    r"monthly\b|(?:every|each) month\b|每[个個]?月": "monthly",
}


class BadTime(Exception):
    """Says what is wrong, to the model or in a phrase."""


@dataclass(slots=True)
class Written:
    """What was said of a time. Whatever is None was left out."""

    rhythm: str | None = None
    interval: float | None = None
    delay: float | None = None
    weekdays: list[int] = field(default_factory=list)
    # "This" or "next" Friday, which comes only once.
    which: str | None = None
    day: date | None = None
    day_of_month: int | None = None
    clock: time | None = None
    # "Tonight" and "晚上" put 9:30 in the evening, and 12:00 at the day's end.
    at_night: bool = False

    @property
    def repeats(self) -> bool:
        return bool(self.rhythm or self.interval)


def read(text: str, today: date) -> tuple[Written, str]:
    """The time that the text begins with, and the rest of the text."""
    # Folded letter by letter, so that places in it are places in the text.
    head = "".join(_fold(character) for character in text[:_MAX_CHARS])
    written, place, understood = Written(), 0, 0
    while True:
        if length := _take(head[place:], written, today):
            place = understood = place + length
        elif filler := re.match(_FILLER, head[place:]):
            place += filler.end()
        else:
            return written, text[understood:].lstrip(" ,，、:：").strip()


def _fold(character: str) -> str:
    if "！" <= character <= "～":
        character = chr(ord(character) - 0xFEE0)
    return character.lower() if character.isascii() else character


def _take(text: str, written: Written, today: date) -> int:
    """Note one piece, if the text begins with one that is not known yet. Returns its length."""
    for pattern, rhythm in _RHYTHMS.items():
        if not written.repeats and (match := re.match(pattern, text)):
            written.rhythm = rhythm
            return match.end()
    if not written.repeats and (
        match := re.match(f"hourly\\b|(?:every |每隔?){_SPAN}(?![一二三四五六日天])", text)
    ):
        written.interval = 3600 if match[0] == "hourly" else _seconds(match)
    elif written == Written() and (
        match := re.match(f"in {_SPAN}", text) or re.match(f"{_SPAN}[之以]?[后後]", text)
    ):
        written.delay = _seconds(match)
    elif match := re.match(r"(every|each|next|this) |([每下这這本])[个個]?(?=周|週|星期|礼拜)", text):
        if not _at_start(calendar.weekday_in, text[match.end() :]):
            return 0
        word = match[1] or match[2]
        written.rhythm = "weekly" if word in ("every", "each", "每") else None
        written.which = None if written.rhythm else word
    elif not written.day and (named := _at_start(calendar.weekday_in, text)):
        match = named[0]
        written.weekdays.append(named[1])
    elif not written.day and (
        match := re.match(r"(?:today|tonight|tomorrow)\b|[今明后後]天|[今明](?=[早晚])", text)
    ):
        written.day = today + timedelta(days=_DAYS_AHEAD[match[0]])
    elif not written.day and (
        dated := _at_start(lambda rest: calendar.date_in(rest, today, ahead=True), text)
    ):
        match, written.day = dated
    elif written.rhythm == "monthly" and (match := re.match(r"(\d\d?)(?:st|nd|rd|th|[日号號])", text)):
        written.day_of_month = int(match[1])
    elif written.clock is None and (timed := _at_start(calendar.clock_in, text)):
        match, written.clock = timed
    else:
        return 0
    written.at_night |= match[0].startswith(("tonight", "晚"))
    return match.end()


def _at_start(
    find: Callable[[str], tuple[re.Match[str], Any] | None], text: str
) -> tuple[re.Match[str], Any] | None:
    found = find(text)
    return found if found and found[0].start() == 0 else None


def _seconds(match: re.Match[str]) -> float:
    count = 1 if match[1] in (None, "a", "an") else calendar.amount(match[1])
    return count * calendar.seconds_in(match[2] or match[3])


def next_moment(written: Written, now: datetime) -> float:
    """The one moment that is meant. A day without a clock time means 09:00. Raises `BadTime`."""
    clock, day = written.clock or time(20 if written.at_night else 9), written.day or now.date()
    if written.delay is not None:
        if not written.clock or not 0 < written.delay < _MAX_DELAY or written.delay % 86400:
            return now.timestamp() + written.delay
        day += timedelta(seconds=written.delay)
    if written.at_night and 5 <= clock.hour < 12:
        clock = clock.replace(hour=clock.hour + 12)
    is_past_midnight = written.at_night and clock.hour <= 12
    if written.weekdays:
        ahead = (written.weekdays[0] - day.weekday()) % 7
        if written.which == "下":
            ahead = 7 - day.weekday() + written.weekdays[0]
        elif not ahead and (written.which == "next" or clock <= now.time()):
            ahead = 7
        day += timedelta(days=ahead)
    elif not (written.day or written.delay or is_past_midnight) and clock <= now.time():
        day += timedelta(days=1)
    if is_past_midnight:
        clock, day = clock.replace(hour=clock.hour % 12), day + timedelta(days=1)
    assert isinstance(now.tzinfo, ZoneInfo)
    return on_the_clock(datetime.combine(day, clock), now.tzinfo)


def on_the_clock(wall: datetime, zone: ZoneInfo) -> float:
    """Raises `BadTime` for a time that a clock change skips."""
    moment = wall.replace(tzinfo=zone)
    if moment.astimezone(UTC).astimezone(zone).replace(tzinfo=None) != wall:
        raise BadTime(f"{wall:%Y-%m-%d %H:%M} does not exist in {zone}, since the clocks go forward then")
    return moment.timestamp()


def as_schedule(written: Written, first: datetime) -> str:
    """A repeating time as `cron ...` or `every N`. What it leaves out is taken from `first`."""
    if written.interval:
        return f"every {written.interval:.0f}"
    clock, day, weekdays = written.clock or first.time(), "*", "*"
    if written.rhythm == "monthly":
        day = str(written.day_of_month or first.day).replace("31", "L")
    elif written.rhythm == "weekdays":
        weekdays = "1-5"
    elif written.rhythm != "daily":
        weekdays = ",".join(str((each + 1) % 7) for each in written.weekdays or [first.weekday()])
    return f"cron {clock.minute} {clock.hour} {day} * {weekdays}"
