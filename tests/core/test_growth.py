"""No text may stall the gateway: ten times as much costs about ten times as much."""

import re
from pathlib import Path

import pytest
from hermes_troupe.actors.history.evidence import cues, remarks
from hermes_troupe.actors.history.evidence.keywords import keywords
from hermes_troupe.actors.history.evidence.model import Line
from hermes_troupe.actors.model import layout
from hermes_troupe.actors.permissions import paths
from hermes_troupe.platforms.dingtalk import render as dingtalk
from hermes_troupe.platforms.feishu import render as feishu
from hermes_troupe.platforms.kit import markdown
from hermes_troupe.platforms.line import render as line
from hermes_troupe.platforms.port import Message, Person
from hermes_troupe.platforms.slack import render as slack
from hermes_troupe.runtime.tam import text as tam
from support.growth import is_linear, patterns_in, slow_text
from support.world import BEN

ROOT = Path(__file__).parents[2]
SOURCES = [
    path.relative_to(ROOT)
    for layer in ("runtime", "actors", "platforms")
    for path in (ROOT / layer).rglob("*.py")
    if not {"simulators", "demo"} & set(path.relative_to(ROOT).parts)
]


def test_every_regular_expression_is_linear():
    """To mend one, make its repeats possessive (`\\s*+`) or bounded (`{0,200}`)."""
    found = [(path, *each) for path in SOURCES for each in patterns_in(ROOT, path)]
    assert len(found) > 70
    slow = {f"{path}:{number}": slow_text(pattern, method) for path, number, pattern, method in found}
    assert not {place: text for place, text in slow.items() if text}


@pytest.mark.parametrize("source", [r"<(?=\s*/?\s*troupe)", r"(?s)<b>.*?</b>"])
def test_a_quadratic_expression_is_caught(source):
    assert slow_text(re.compile(source))


def repeated(unit):
    return lambda size: unit * (size // len(unit)) + "|"


MARKDOWN = {
    **{unit: repeated(unit) for unit in ("![", "[a](", "_a*", "`a``", "&#", "- ", "[a\n", "```\n")},
    "quotes that end early": repeated("> # a\nb\n"),
    "small tables": repeated("a|b\n-|-\n\n"),
    "deep emphasis": lambda size: "*a " * (size // 6) + "b* " * (size // 6),
    "one wide cell": lambda size: f"|{'a' * (size // 2)}|b|\n|-|-|\n" + "|a|b|\n" * (size // 12),
    "missing cells": lambda size: f"{'|a' * (size // 8)}|\n{'|-' * (size // 8)}|\n" + "a\n" * (size // 4),
    "one long link": lambda size: f"[a]: http://{'b' * (size // 2)}\n\n|a|\n|-|\n" + "|[a]|\n" * (size // 12),
}


@pytest.mark.parametrize("shape", MARKDOWN)
def test_markdown_costs_time_and_room_in_proportion(shape):
    def show(text):
        rendered = [slack.mrkdwn(text), line.plain(text), dingtalk.render(text), str(feishu.rich(text))]
        assert max(map(len, rendered)) < 12 * len(text)
        markdown.split(text, 200)

    assert is_linear(show, MARKDOWN[shape], 400)


def test_bounded_markdown_loses_no_word():
    assert line.plain(MARKDOWN["deep emphasis"](6000)).count("a") == 1000
    assert line.plain(MARKDOWN["missing cells"](800)).count("a") == 100 + 200
    assert line.plain("> a\n" + "b\n" * 30).count("b") == 30


@pytest.mark.parametrize(
    ("work", "make"),
    [
        (keywords, lambda size: "a" + "\u0301" * (size // 2) + "\u0316" * (size // 2)),
        (tam.cleaned, repeated("<troupe-context>")),
        (layout.item, lambda size: f"a <{' ' * size}b"),
    ],
)
def test_a_members_words_cost_in_proportion(work, make):
    assert is_linear(work, make, 4000)


def test_a_patch_costs_in_proportion(tmp_path):
    def confine(patch):
        paths.confine("patch", {"patch": patch}, tmp_path, lambda path: True)

    assert is_linear(confine, repeated("\n"), 4000)


def test_the_evidence_patterns_see_only_the_start_of_a_message():
    """They are not all linear, and need not be."""
    ask = Line("m1", "Ada", "convert 图 " * 4000 + "zebra", 0.0)
    assert len(remarks.gist(ask)) <= 400
    assert "zebra" not in cues.read_cues(ask, []).subject


def test_a_name_is_not_searched_for_further_ids():
    people = (Person("U10", "@U2 @U2"), Person("U2", "Ben"), Person("U1", "Ada"))
    message = Message("C1", "m1", people[0], "@U10, @U1 @U2 @U3", 0.0, mentions=people)
    assert layout.spoken(message, lambda person: person.name) == "@@U2 @U2, @Ada @Ben @U3"


async def test_a_long_reply_is_cut_up_outside_the_transaction(world):
    split, offloaded, in_transaction = world.service.split, [], []

    async def offload(work):
        offloaded.append(work)
        try:
            return work()
        finally:
            offloaded.pop()

    def measured(text):
        in_transaction.append(0 if offloaded else len(text))
        return split(text)

    await world.start(recording_notice=True)
    world.store.offload, world.service.split = offload, measured
    assert (await world.reply_to(BEN, "zebra " * 5000)).count("zebra") == 5000
    assert 0 < max(in_transaction) < 4000
