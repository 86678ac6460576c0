"""Which questions ask for a recap, and of what."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from hermes_troupe.actors.history.recap import Recap, asked_for

ZONE = ZoneInfo("Asia/Shanghai")
WEDNESDAY = datetime(2026, 3, 4, 15, 30, tzinfo=ZONE)


def at(day, hour=0, minute=0, month=3):
    return datetime(2026, month, day, hour, minute, tzinfo=ZONE)


TODAY, YESTERDAY = Recap(at(4), at(5)), Recap(at(3), at(4))
LAST_WEEK = Recap(at(23, month=2), at(2))
CASES = {
    TODAY: [
        "Summarise today",
        "what happened today?",
        "tl;dr of today pls",
        "Anything important today?",
        "which decisions were made today",
        "总结一下今天",
        "今天大家聊了什么",
        "今天群里有啥重要的",
        "summarise today's discussion about the Friday release",
        "总结今天关于周五发布的讨论",
    ],
    YESTERDAY: ["recap yesterday", "What did we talk about yesterday?", "昨天讨论了哪些事"],
    LAST_WEEK: ["What did we decide last week?", "上周定了什么"],
    Recap(at(4), at(4, 12)): ["give me the gist of this morning", "今天上午说了啥"],
    Recap(at(4, 13, 30)): [
        "sum up the last 2 hours",
        "what went on in the past two hours?",
        "最近两个小时聊了什么",
    ],
    Recap(at(4, 14, 30)): ["recap the last hour"],
    Recap(at(4, 9)): ["catch me up since 9am", "summarise between 9am and 11am"],
    Recap(at(2), at(4)): [
        "summarise Monday to Tuesday",
        "recap yesterday and Monday",
        "总结周一到周二的讨论",
    ],
    Recap(at(26, month=2), at(3)): ["what happened from Thursday through Monday?"],
    Recap(at(24, month=2), at(27, month=2)): ["summarise Tuesday to Thursday"],
    Recap(at(2)): ["what’s been going on since Monday?", "总结周一以来的讨论"],
    Recap(at(27, month=2), at(28, month=2)): [
        "what was agreed on Friday?",
        "summary of Feb 27",
        "上周五说了什么",
    ],
    Recap(thread=True): [
        "summarize this thread",
        "what's this thread about?",
        "概括一下这个话题",
        "summarise this thread about Monday's outage",
    ],
    Recap(since_asker_spoke=True): [
        "what did I miss?",
        "what did I miss about Friday's launch?",
        "fill me in on what happened since I last spoke",
        "I was away, anything new?",
        "我不在的时候发生了什么",
        "我错过了什么",
    ],
    Recap(count=50): ["summarise the last 50 messages", "总结最近50条消息"],
    Recap(): ["recap please", "bring me up to speed", "summarise the discussion", "帮我梳理一下", "tldr"],
    None: [
        "how full is the disk?",
        "summarise this PDF",
        "summarize the history of Rome",
        "what's the weather today?",
        "is the deploy done?",
        "I missed the bus, when is the next one?",
        "remind me today at 5",
        "总结一下这个文档",
        "今天天气怎么样",
    ],
}


@pytest.mark.parametrize(("question", "span"), [(q, span) for span, each in CASES.items() for q in each])
def test_the_span_that_a_question_means(question, span):
    assert asked_for(question, WEDNESDAY, names_someone=False) == span


@pytest.mark.parametrize("question", ["what did Ben say?", "Ben 都说了什么", "summarise Ben's points"])
def test_what_a_person_said(question):
    assert asked_for(question, WEDNESDAY, names_someone=True) == Recap()


@pytest.mark.parametrize("question", ["recap the last 999999999 months", "summary of 2026-13-45 at 99:99"])
def test_an_impossible_span_is_no_crash(question):
    assert asked_for(question + " in this chat", WEDNESDAY, names_someone=False)
