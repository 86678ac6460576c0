import re

import pytest
from hermes_troupe.platforms.port import QuestionCard
from hermes_troupe.platforms.slack import cards, render
from hypothesis import given, settings
from hypothesis import strategies as st
from slack_sdk.models.blocks import Block


@pytest.mark.parametrize(
    ("markdown", "mrkdwn"),
    [
        ("**bold** *slanted* ~~gone~~ `a<b`", "*bold* _slanted_ ~gone~ `a&lt;b`"),
        ("# A **plan**\n\ntext", "*A plan*\n\ntext"),
        ("## Delete `*.pyc`, 2 * 3", "*Delete `*.pyc`, 2 * 3*"),
        ("Votes:\n\n[Ada]: yes\n[1]: https://a.test", "Votes:\n\n[Ada]: yes\n[1]: <https://a.test>"),
        ("- one\n  - two\n\n3. three", "• one\n    • two\n\n3. three"),
        ("> wise\n> words", "> wise\n> words"),
        ("```py\nif a & b:\n    **c**\n```", "```\nif a &amp; b:\n    **c**\n```"),
        ("1. run\n   ```\n   make\n   ```", "1. run\n    ```\nmake\n```"),
        ("[docs](https://a.test/?a=1&b=2|3)", "<https://a.test/?a=1&amp;b=2%7C3|docs>"),
        ("![a chart](https://a.test/c.png)", "<https://a.test/c.png|a chart>"),
        ("| a | bb |\n|-|-|\n| 1 | 2 |", "```\na | bb\n- | --\n1 | 2\n```"),
        ("请**注意**安全", "请\u200b*注意*\u200b安全"),
        ("snake_case_name and <b>tags</b>", "snake_case_name and &lt;b&gt;tags&lt;/b&gt;"),
        ("[x](!channel) &lt;!here&gt;", "x (!channel) &lt;!here&gt;"),
    ],
)
def test_markdown_becomes_mrkdwn(markdown, mrkdwn):
    assert render.mrkdwn(markdown) == mrkdwn


PIECES = [
    "<",
    ">",
    "!channel",
    "@U1",
    "&lt;",
    "&#60;",
    "[",
    "](",
    ")",
    "https://a.test",
    "|",
    "`",
    "```",
    "\n",
    "\\",
]


@settings(derandomize=True, deadline=None, max_examples=400)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_only_web_links_are_ever_tags(markdown):
    assert not re.search("<(?!https://)", render.mrkdwn(markdown))


@pytest.mark.parametrize("word", ["& ", "上海", "[a](https://a.test) "])
def test_parts_fit_an_update_after_escaping(word):
    assert max(len(render.mrkdwn(part).encode()) for part in render.split(word * 2100)) <= render.PART_BYTES


def test_cards_pass_slack_sdks_own_validation():
    [text, _] = render.split("word " * 1000)
    blocks = cards.card_blocks(text, QuestionCard("q1", "?", ("short", "long " * 500)), "<@U1> ")
    assert [block.to_dict()["type"] for block in Block.parse_all(blocks)] == ["section", "section", "actions"]
