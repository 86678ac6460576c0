"""What an answer costs in tokens, and how many come in a minute."""

import json
import os
import random
import time
from itertools import pairwise

from . import chatter
from .firehose import wait_for
from .rig import ANSWER, QUESTION, running
from .table import Result, shown

# Hermes's own estimate. Both sides are the same English and JSON, so the ratios hardly depend on it.
_CHARS_PER_TOKEN = 4
_LINES_PER_ANSWER = 8
_HERMES_SLOTS = 10
_ROUNDS = 6


def _as_read(request):
    """In the order in which providers cache it."""
    return "".join(
        json.dumps(part, ensure_ascii=False)
        for part in (*request.body.get("tools", ()), *request.body["messages"])
    )


def _converse(rig, questions):
    """In one thread, with three remarks in the channel before each question."""
    service, dice = rig.service, random.Random(0)
    chat, people = service.chats[1], list(service.people.values())
    asking = [line for line in chatter.LINES if line.endswith("?")]
    rig.model.script = lambda request: " ".join([*dice.choices(chatter.LINES, k=_LINES_PER_ANSWER), ANSWER])
    thread, requests = service.say(chat, people[0], chatter.text(dice)), []
    for number in range(1, questions + 1):
        for _ in range(3):
            service.say(chat, dice.choice(people), chatter.text(dice))
        rig.settle()
        rig.model.requests.clear()
        service.say(chat, dice.choice(people), dice.choice(asking), mention=True, thread=thread)
        wait_for(lambda number=number: _answers(service) == number, "the answer")
        requests.append(rig.model.requests[0])  # Any others are Hermes's reviews, which troupe switches off.
    return requests


def _answers(service):
    return sum(ANSWER in post.text for post in list(service.posted))


def _tokens(texts):
    return sum(map(len, texts)) / len(texts) / _CHARS_PER_TOKEN


def _cacheable(texts):
    repeated = (os.path.commonprefix(pair) for pair in pairwise(texts))  # noqa: RUF071 - these are no paths
    return sum(map(len, repeated)) / sum(map(len, texts[1:]))


def tokens(stores, sizes):
    requests = []
    for builtin in (False, True):
        with (
            stores.copied("slack", sizes.chats) as own,
            running(own, "slack", sizes.chats, builtin=builtin) as rig,
        ):
            requests.append(_converse(rig, sizes.questions))
    ours, theirs = ([_as_read(request) for request in each] for each in requests)
    our_words, their_words = (
        [json.dumps(one.messages, ensure_ascii=False) for one in each] for each in requests
    )
    yield Result(
        f"Input tokens for an answer, in a thread of {sizes.questions} "
        "questions, against the built-in adapter",
        [_tokens(ours) / _tokens(theirs)],
        "×",
        1,
        f"{_tokens(ours):,.0f} against {_tokens(theirs):,.0f}; "
        f"without the tools' schemas, {_tokens(our_words):,.0f} against {_tokens(their_words):,.0f}",
    )
    yield Result(
        "The share of them that does not repeat the previous request's prefix",
        [100 * (1 - _cacheable(ours))],
        "%",
        20,
        f"the built-in adapter's is {shown(100 * (1 - _cacheable(theirs)), '%')}",
    )


def _per_minute(rig, sizes):
    """Without the first and the last round of turns, in which the slots fill and empty."""
    service, began = rig.service, []

    def script(request):
        began.append(time.monotonic())
        time.sleep(sizes.model_seconds)
        return ANSWER

    rig.mention()
    rig.settle()
    service.posted.clear()
    rig.model.script = script
    count = (_ROUNDS + 2) * _HERMES_SLOTS
    for number in range(count):
        service.say(service.chats[number % sizes.busy_chats], service.people["Ada"], QUESTION, mention=True)
    wait_for(lambda: _answers(service) == count, "the answers", patience=count * sizes.model_seconds)
    return 60 * _ROUNDS * _HERMES_SLOTS / (began[-_HERMES_SLOTS] - began[_HERMES_SLOTS])


def busy(stores, sizes):
    with running(stores, "slack", sizes.chats) as rig:
        ours = _per_minute(rig, sizes)
    most = _HERMES_SLOTS * 60 / sizes.model_seconds
    yield Result(
        f"How far {sizes.busy_chats} busy chats, with a model that takes {sizes.model_seconds} s, "
        "fall short of the answers a minute that Hermes's turn slots allow",
        [100 * (1 - ours / most)],
        "%",
        10,
        f"{ours:.0f} of {most:.0f}",
    )
