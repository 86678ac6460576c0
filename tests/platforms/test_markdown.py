import re

from hermes_troupe.platforms.kit.markdown import PARSER, align_tables, split
from hypothesis import given, settings
from hypothesis import strategies as st

TABLE = "| city | n |\n|---|--:|\n| 上海 | 1 |\n| **Oslo** | [22](https://a.test) |"


def code_in(parts):
    return "".join(t.content for part in parts for t in PARSER.parse(part) if t.type == "fence")


def test_a_short_reply_is_one_part_and_an_empty_one_is_none():
    assert split("Hello.\n", 100) == ["Hello."]
    assert split(" \n", 100) == []


def test_code_that_fits_one_part_is_not_cut():
    code = "```py\n" + "x = 1\n" * 10 + "```"
    assert split("word " * 10 + "\n" + code, 100) == [("word " * 10).strip(), code]


def test_long_code_is_fenced_again_in_each_part():
    lines = "".join(f"    line({n})\n" for n in range(60))
    parts = split(f"Look:\n\n````py\n{lines}````\n\nDone.", 120)
    assert code_in(parts) == lines
    assert all(part.count("````") in (0, 2) for part in parts)
    assert parts[-1].endswith("Done.")


def test_a_long_table_repeats_its_header():
    parts = split("| a | b |\n|---|---|\n" + "| 1 | 2 |\n" * 30, 100)
    assert all(part.startswith("| a | b |\n|---|---|\n| 1") for part in parts)
    assert sum(part.count("| 1 | 2 |") for part in parts) == 30


def test_tables_line_up_by_display_width():
    assert align_tables(f"Top\n\n{TABLE}\n\nEnd").split("\n") == [
        *("Top", "", "```"),
        "city | n",
        "---- | -------------------",
        "上海 | 1",
        "Oslo | 22 (https://a.test)",
        *("```", "", "End"),
    ]


def test_a_table_inside_code_is_left_alone():
    assert align_tables(f"```\n{TABLE}\n```") == f"```\n{TABLE}\n```"


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    st.lists(
        st.sampled_from(["7", "8 ", "九" * 9, "\n", "\n\n", "\n```\n", "\n- ```\n", "\n> ", "|", "\n|-|\n"]),
        max_size=90,
    ),
    st.integers(8, 80),
)
def test_every_part_fits_and_no_word_is_lost(pieces, limit):
    parts = split("".join(pieces), limit, lambda text: len(text.encode()))
    assert all(len(part.encode()) <= limit for part in parts)
    kept = iter("".join(parts))
    assert all(word in kept for word in re.findall("[78九]", "".join(pieces)))
