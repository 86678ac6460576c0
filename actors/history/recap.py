"""Whether a question asks what was said over some span, and which span. English and Chinese. Pure.

It need not be perfect: a question that it misses is still told how to read the history.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from itertools import chain

from ..model import calendar
from .evidence.patterns import Pattern, either
from .evidence.words import fold

_MAX_CHARS = 600
_SUMMARY = either(
    r"""summar\w+ sum_(?:\w+_){0,3}up re-?cap\w* tl;?dr run-?down lowdown digest gist highlights
    takeaways synopsis debrief round-?up wrap-?up action_items (?:key|main)_(?:points|decisions)
    minutes_(?:of|for|from) catch(?:ing)?[_-](?:\w+_)?up caught_up fill_\w+_in up_to_speed brief_(?:me|us)
    (?:short|quick)_version (?:i|we)_(?:\w+_)?miss(?:ed)?(?!_(?:the|my|a|an|you)\b) out_of_the_loop""",
    "总结 總結 汇总 匯總 回顾 回顧 概括 概述 归纳 歸納 梳理 摘要 纪要 紀要 要点 要點 "
    "复盘 小结 错过 錯過 漏掉 漏了 爬楼 捋",
)
_TALK = either(
    r"""discuss\w* decid\w+ decisions? agree\w* talk\w* said say(?:ing)? mention\w* posted wrote happen\w*
    going_on gone_on went_on c[ao]me_up brought_up raised covered conclu\w+ chat\w* conversations?""",
    "聊 讨论 討論 说 說 讲 講 提到 提了 发生 發生 决定 決定 定了 结论 結論 发了 發了 发言 商量 谈 談",
)
# These ask for a recap only together with a span.
_NEWS = either(
    r"""anything what'?s_new news updates? overview review progress status go_(?:over|through)
    walk_\w+_through messages where_(?:are_we|do_we_stand|did_we_land) about read""",
    "有什么 有什麼 有啥 整理 进展 進展 情况 情況 消息 重点 重點 同步",
)
_ASKS_WHAT = either(
    r"what\w* which who any\w* list tell give show everything all", "什么 什麼 啥 哪些 列 了些 吗 嗎"
)
_EVERYONE = either(
    r"""we people every(?:one|body) folks (?:the_)?team y'?all you_(?:all|guys) they here
    (?:this|the)_(?:chat|channel|room|group)
    what(?:'s|_has|_was|_is)?_(?:been_)?(?:happen\w+|going_on|discussed|decided|said)""",
    "大家 我们 我們 你们 你們 他们 群里 群裡 都 刚才 剛才 之前",
)
_A_DOCUMENT = either(
    r"""pdf docs? documents? files? attachments? articles? papers? links? pages? reports? images? screenshots?
    videos? spreadsheets? decks? slides logs? books? https?""",
    "文件 文档 文檔 附件 文章 链接 連結 论文 报告 報告 图片 圖片 截图 视频 表格 这本",
)
# "Summarise the history of Rome" is no recap, unless it names a span or the chat.
_OTHER_OBJECT = Pattern(
    r"summar\w+ (?:of )?(?!(?:please|pls|plz|it|this|that|all|what|for|things|so|between)\b)[a-z]"
)
_THE_CHAT = either(
    r"chat channel room group discussions? conversations? messages above so_far everything backlog",
    "群 聊天 讨论 討論 对话 對話 消息 上面 以上",
)
_THREAD = either("thread topic", "话题 話題 帖 讨论串 討論串 这串 楼里")
_SINCE_I_SPOKE = either(
    r"""(?:i|we)_(?:\w+_)?miss(?:ed)? (?:since|while|after|when)_(?:i|my)\b[^.?!]{0,40}
    i_(?:was|'ve_been|have_been)_(?:away|out|off|gone|asleep) i've_been_(?:away|out|off|gone)""",
    "我不在 我上次 我离开 我離開 我走 我休假 我请假 错过 錯過 我漏",
)
_SINCE = Pattern(r"(?:since|from|after|starting|between) (?:this |last |the )?$|(?:从|從|自)$")
_ONWARDS = Pattern(r"^.{0,6}(?:以[来來后]|到[现現]在|至今|之[后後]|起)|^ (?:and|to|until) (?:today|now)")
_SUBJECT = Pattern(
    r"(?<!talk)(?<!talked)(?<!talking) (?:about|regarding|concerning) (?=\w)|关于|關於|有关|有關"
)
_UP_TO = Pattern(r" (?:to|through|until|till|(and)) |到|至|([和跟])")
_LAST_SO_LONG = Pattern(
    rf"(?:last|past|previous|最近|过去|過去|近|前|这|這)的? ?(?:a )?({calendar.AMOUNT})? ?"
    r"(?:of )?(?:an? )?[个個]? ?"
    r"(minute|min|hour|hr|h\b|day|week|month|message|line|分钟|分鐘|小时|小時|钟头|天|周|週|星期|月|条|條)"
)
_PART_OF_DAY = {"morning|上午|早上|今早": (0, 12), "afternoon|下午": (12, 18), "evening|night|晚": (17, 30)}


@dataclass(frozen=True, slots=True)
class Recap:
    """With nothing set, the latest messages are meant."""

    since: datetime | None = None
    until: datetime | None = None
    thread: bool = False
    since_asker_spoke: bool = False
    # "The last 50 messages".
    count: int | None = None


def asked_for(question: str, now: datetime, names_someone: bool) -> Recap | None:
    """`now` is in the zone whose "today" is meant."""
    text = fold(question[:_MAX_CHARS]).replace("’", "'")
    # In "today's talk about the Friday release", Friday is not the span.
    head = before_subject(text)
    span = next(chain(_spans(head, now) if head else (), _spans(text, now)), None)
    asks_what = _ASKS_WHAT.occurs(text)
    if _SUMMARY.occurs(text):
        is_ours = span or names_someone or _THE_CHAT.occurs(text) or _EVERYONE.occurs(text)
        is_other = _A_DOCUMENT.occurs(text) or _OTHER_OBJECT.occurs(text)
        return (span or Recap()) if is_ours or not is_other else None
    if _TALK.occurs(text) and asks_what and (span or names_someone or _EVERYONE.occurs(text)):
        return span or Recap()
    is_about_the_chat = span and (
        span.thread or span.since_asker_spoke or span.count or _THE_CHAT.occurs(text)
    )
    is_bare = len(text.split()) <= 6 and len(text) <= 40 and not text.startswith("what about")
    return span if _NEWS.occurs(text) and (is_about_the_chat or is_bare) else None


def before_subject(question: str) -> str | None:
    """What comes before "about ...". None if the question names no subject."""
    text = fold(question[:_MAX_CHARS])
    return text[: match.start()] if (match := _SUBJECT.regex.search(text)) else None


def _spans(text: str, now: datetime) -> Iterator[Recap]:
    if match := _LAST_SO_LONG.regex.search(text):
        amount, unit = calendar.amount(match[1] or "1"), match[2]
        if unit in ("message", "line", "条", "條"):
            yield Recap(count=int(amount) if match[1] else None)
        elif match[1] or unit not in ("week", "month", "周", "週", "星期", "月", "天") or "past" in match[0]:
            yield Recap(since=now - timedelta(seconds=min(amount * calendar.seconds_in(unit), 4e8)))
    yield from _ranges(text, now)
    for match, since, until in _named_periods(text, now):
        is_open = _SINCE.occurs(text[: match.start()]) or _ONWARDS.occurs(text[match.end() :])
        if until - since == timedelta(days=1):
            for words, (first, last) in _PART_OF_DAY.items():
                if re.search(words, text):
                    since, until = since + timedelta(hours=first), since + timedelta(hours=last)
                    break
        yield Recap(since, None if is_open else until)
    if (clock := calendar.clock_in(text)) and _SINCE.occurs(text[: clock[0].start()]):
        since = datetime.combine(now.date(), clock[1], now.tzinfo)
        yield Recap(since - timedelta(days=since > now))
    if _SINCE_I_SPOKE.occurs(text):
        yield Recap(since_asker_spoke=True)
    if _THREAD.occurs(text):
        yield Recap(thread=True)


def _ranges(text: str, now: datetime) -> Iterator[Recap]:
    """Two periods with only "to" or "and" between them."""
    for joint in _UP_TO.regex.finditer(text):
        firsts = (
            each for each in _named_periods(text[: joint.start()], now) if each[0].end() == joint.start()
        )
        lasts = (each for each in _named_periods(text[joint.end() :], now) if each[0].start() <= 1)
        for (_, since, until), (_, last_since, last_until) in zip(firsts, lasts, strict=False):
            if joint[1] or joint[2]:
                yield Recap(min(since, last_since), max(until, last_until))
            else:  # Asked on a Wednesday, "Tuesday to Thursday" begins last week.
                yield Recap(since - timedelta(weeks=since > last_since), last_until)


def _named_periods(text: str, now: datetime) -> Iterator[tuple[re.Match[str], datetime, datetime]]:
    day, week = timedelta(days=1), timedelta(weeks=1)
    today = datetime.combine(now.date(), time(), now.tzinfo)
    monday, first = today - now.weekday() * day, today.replace(day=1)
    if named := calendar.weekday_in(text):
        match, weekday = named
        is_last_weeks = "上" in text[max(match.start() - 2, 0) : match.start()]
        back = now.weekday() + 7 - weekday if is_last_weeks else (now.weekday() - weekday) % 7
        back = back or 7 * ("last " + match[0] in text)
        yield match, today - back * day, today - (back - 1) * day
    if dated := calendar.date_in(text, now.date(), ahead=False):
        start = datetime.combine(dated[1], time(), now.tzinfo)
        yield dated[0], start, start + day
    for words, since, until in (
        ("day before yesterday|前天", today - 2 * day, today - day),
        ("yesterday|last night|overnight|昨", today - day, today),
        (
            "today|this (?:morning|afternoon|evening)|tonight|the day|今天|今日|今早|今晚|上午|下午",
            today,
            today + day,
        ),
        (
            "weekend|周末|週末",
            monday - 2 * day + week * (now.weekday() > 4),
            monday + week * (now.weekday() > 4),
        ),
        ("last week|上[个個]?(?:周|週|星期|礼拜)", monday - week, monday),
        ("(?:this|the) week|[本这這][个個]?(?:周|週|星期|礼拜)", monday, monday + week),
        ("last month|上[个個]?月", (first - day).replace(day=1), first),
        ("this month|[本这這][个個]?月", first, today + day),
    ):
        if found := re.search(words, text):
            yield found, since, until
