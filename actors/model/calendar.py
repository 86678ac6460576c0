"""Amounts, days and clock times as people write them in English and Chinese. Pure. Text must be folded."""

import re
from contextlib import suppress
from datetime import date, time

WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_DIGITS = "零一二三四五六七八九"
_WORDS = {
    **{word: n for n, word in enumerate(("one", "two", "three", "four", "five", "six"), 1)},
    **{word: n for n, word in enumerate(("seven", "eight", "nine", "ten", "eleven", "twelve"), 7)},
    **dict.fromkeys(("half", "半"), 0.5),
    **dict.fromkeys(("couple", "few", "several", "几", "幾"), 3),
}
_UNITS = {
    **dict.fromkeys(("m", "min", "minute", "分", "分钟", "分鐘"), 60),
    **dict.fromkeys(("h", "hr", "hour", "小时", "小時", "钟头"), 3600),
    **dict.fromkeys(("d", "day", "天"), 86400),
    **dict.fromkeys(("w", "week", "周", "週", "星期"), 7 * 86400),
    **dict.fromkeys(("month", "月"), 30 * 86400),
}
_NUMBER = f"\\d{{1,9}}|[{_DIGITS}两兩十]{{1,3}}"
AMOUNT = f"{_NUMBER}|{'|'.join(_WORDS)}"
_WEEKDAY = (
    r"(?<![a-z])(mon|tue|wed|thu|fri|sat(?=urday)|sun(?=day))(?:[a-z]{0,4}days?|s|rs?)?(?![a-z])"
    r"|(?:周|週|星期|礼拜|禮拜)([一二三四五六日天])(?!共)"
)
_MONTH = f"({'|'.join(_MONTHS)})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?(?![a-z])"
_DAY = r"(?<![\d:])(\d\d?)(?:st|nd|rd|th)?(?![\d:]| ?[ap]m)"
_CLOCK = (
    r"(?<![\d-])(?P<hour>\d\d?)(?:[:.](?P<minute>\d\d))? ?(?P<half>[ap])\.?m\b\.?|(?P<noon>\bnoon|\bmidnight)"
    rf"|(?P<part>凌晨|早上|早晨|上午|中午|下午|傍晚|晚上|早|晚)?(?(part) ?)(?<![\d-])(?P<h>{_NUMBER})"
    rf"(?:[点點时時]钟?(?:(?P<past>半)|(?P<m>{_NUMBER})分?)?|:(?P<mm>\d\d))"
)


def amount(written: str) -> float:
    """Of a match for `AMOUNT`."""
    if written in _WORDS:
        return _WORDS[written]
    if written.isdecimal():
        return int(written)
    tens, has_ten, ones = written.replace("两", "二").replace("兩", "二").partition("十")
    if has_ten:
        return 10 * _DIGITS.find(tens[-1:] or "一") + max(_DIGITS.find(ones[:1] or "零"), 0)
    return _DIGITS.find(tens[-1])


def seconds_in(unit: str) -> int:
    return _UNITS[unit]


def weekday_in(text: str) -> tuple[re.Match[str], int] | None:
    """Monday is 0."""
    if not (match := re.search(_WEEKDAY, text)):
        return None
    if match[1]:
        return match, [day[:3] for day in WEEKDAYS].index(match[1])
    return match, min("一二三四五六日天".index(match[2]), 6)


def date_in(text: str, today: date, ahead: bool) -> tuple[re.Match[str], date] | None:
    """Without a year, the nearest such day ahead, or else behind."""
    year = None
    if match := re.search(
        r"(?:(\d{4})[-/年])(\d\d?)[-/月](\d\d?)[日号號]?|()(\d\d?)月(\d\d?)[日号號]?", text
    ):
        written, month_written, day_written = match.groups()[:3] if match[1] else match.groups()[3:]
        year, month, day = int(written) if written else None, int(month_written), int(day_written)
    elif match := re.search(f"(?<![a-z]){_MONTH} {_DAY}", text):
        month, day = _MONTHS.index(match[1]) + 1, int(match[2])
    elif match := re.search(f"{_DAY} (?:of )?{_MONTH}", text):
        month, day = _MONTHS.index(match[2]) + 1, int(match[1])
    else:
        return None
    with suppress(ValueError):
        found = date(year or today.year, month, day)
        if not year and (found < today if ahead else found > today):
            found = found.replace(year=today.year + (1 if ahead else -1))
        return match, found
    return None


def clock_in(text: str) -> tuple[re.Match[str], time] | None:
    if not (match := re.search(_CLOCK, text)):
        return None
    if match["noon"]:
        return match, time(12 if match["noon"] == "noon" else 0)
    if match["half"]:
        hour, minute = int(match["hour"]), int(match["minute"] or 0)
        hour = hour % 12 + 12 * (match["half"] == "p") if 0 < hour <= 12 else 24
    else:
        hour = int(amount(match["h"]))
        minute = 30 if match["past"] else int(amount(match["m"] or match["mm"] or "0"))
        is_after_noon = match["part"] in ("下午", "傍晚", "晚上", "晚") or (
            match["part"] == "中午" and hour < 6
        )
        hour += 12 * (is_after_noon and hour < 12)
    return (match, time(hour, minute)) if 0 <= hour < 24 and 0 <= minute < 60 else None
