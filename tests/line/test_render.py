import pytest
from hermes_troupe.platforms.line import render
from hermes_troupe.platforms.port import Person, Post, Target


@pytest.mark.parametrize(
    ("markdown", "plain"),
    [
        ("# Plan\n\n**Ship** it *now*,\nwith `make`.", "Plan\n\nShip it now,\nwith make."),
        ("[the plan](https://example.com/a)", "the plan ( https://example.com/a )"),
        (
            "<https://example.com/上海> https://example.com/a_b_c",
            "https://example.com/上海 https://example.com/a_b_c",
        ),
        ("![](https://example.com/a.png)", "https://example.com/a.png"),
        ("- one\n  - inner\n- two", "• one\n  • inner\n• two"),
        ("9. nine\n10. ten\n    more", "9. nine\n10. ten\n    more"),
        ("```py\nif a:\n    b(**c)\n```", "if a:\n    b(**c)"),
        ("Sources:\n\n[1]: https://example.com/a", "Sources:\n\n[1]: https://example.com/a"),
        ("> quoted\n> twice", "> quoted\n> twice"),
        ("at ~~14:00~~ 15:00", "at ~14:00~ 15:00"),
        ("| a | b |\n|---|---|\n| 1 | 22 |", "a | b\n- | --\n1 | 22"),
        ("2 * 3 < 7 && <b>snake_case</b>", "2 * 3 < 7 && <b>snake_case</b>"),
    ],
)
def test_markdown_becomes_plain_text(markdown, plain):
    assert render.plain(markdown) == plain


def test_every_part_fits_with_its_askers_name_however_wide_its_characters():
    reply = "🎉" * 6000 + "\n\n" + "- [x](https://example.com/long/address)\n" * 400
    target = Target("line:c1", person=Person("line:u1", "🎉\n" * 200))
    texts = [render.text_of(Post("", target, part)) for part in render.split(reply)]
    assert max(len(text.encode("utf-16-le")) // 2 for text in texts) <= 5000
    bodies = "".join(text.partition("\n")[2] for text in texts)
    assert (bodies.count("🎉"), bodies.count("example.com")) == (6000, 400)
