import json

import pytest
from hermes_troupe.platforms.feishu import render
from hermes_troupe.platforms.port import ApprovalCard, QuestionCard

TABLE = "| city | n |\n| --- | --- |\n| 上海 | 1 |"


def test_tables_stay_markdown_and_code_gets_its_own_row():
    rows = render.rich(f"{TABLE}\n\n```c\n#include <atomic>\n\n```\nDone.").body["zh_cn"]["content"]
    assert [node["text"] for [node] in rows] == [TABLE, "```c\n#include <atomic>\n\n```", "Done."]


def test_as_plain_text_a_table_is_aligned():
    assert "city | n\n---- | -\n上海 | 1" in render.plain(TABLE).body["text"]


@pytest.mark.parametrize(
    "ping", ['<at user_id="all"></at>', "<AT id=all>", "< at\nid=ou_1>", "`<at id=all>`", "@_all"]
)
@pytest.mark.parametrize("form", [render.rich, render.plain])
def test_no_form_has_a_live_mention(form, ping):
    content = json.dumps(form(ping).body, ensure_ascii=False)
    assert content.count("\u2060") == 1
    assert json.dumps(ping)[1:-1] in content.replace("\u2060", "")


@pytest.mark.parametrize("unit", ["a", "上", "🎉", '"\\', "\x01", "```\nx\n```\n", "<at "])
def test_every_part_fits_a_request_with_its_buttons(unit):
    text = unit * (20_000 // len(unit))
    parts = render.split(text)
    assert "".join("".join(parts).split()) == "".join(text.split())
    options = QuestionCard("q", "?", tuple("上" * 66 for _ in range(render.MAX_OPTIONS)))
    for content in (*map(render.rich, parts), *(render.card(part, options) for part in parts)):
        assert len(json.dumps(content.fields(), ensure_ascii=False).encode()) < 30_000 - 200


def test_a_card_shows_a_command_to_the_letter():
    command = "rm -rf **/*.log <font color=red>[x](y)</font> &amp;"
    asking = ApprovalCard("a1", "terminal", command, (), 0)
    words, buttons = render.card(f"**Ben** asks:\n```\n{command}\n```\n1. Say `yes`\n2. Or no", asking).body[
        "elements"
    ]
    assert words["text"] == {"tag": "plain_text", "content": f"Ben asks:\n{command}\n1. Say yes\n2. Or no"}
    assert [button["value"]["verdict"] for button in buttons["actions"]] == ["approve", "deny"]


def test_a_streamed_answer_is_a_card_of_the_schema_that_the_vendor_streams():
    card = render.streamed("# Plan").body
    assert (card["schema"], card["body"]["elements"]) == ("2.0", [{"tag": "markdown", "content": "# Plan"}])
