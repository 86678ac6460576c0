import json

import pytest
from hermes_troupe.platforms.feishu import wire
from hermes_troupe.platforms.port import Person

US = wire.Identity("cli_us", "ou_bot", "home")


def mention(number, person, name=""):
    return {"key": f"@_user_{number}", "id": {"open_id": person}, "name": name}


def received(kind, content, sender=(), **fields):
    message = {"message_id": "om_1", "chat_id": "oc_1", "chat_type": "group", "create_time": "1500"}
    message |= {"message_type": kind, "content": json.dumps(content), **fields}
    sender = {"sender_id": {"open_id": "ou_ada", "user_id": "ada1"}, "sender_type": "user", **dict(sender)}
    return wire.parse("im.message.receive_v1", {"event": {"message": message, "sender": sender}}, US)


def test_placeholders_are_replaced_whole():
    mentions = [mention(1, "ou_bot"), mention(10, "ou_ben", "Ben")]
    message = received("text", {"text": "@_user_1 ask @_user_10, not @_user_100"}, mentions=mentions)
    assert message.text == "ask @ou_ben, not @_user_100"
    assert (message.mentions_us, message.mentions) == (True, (Person("ou_ben", "Ben"),))


@pytest.mark.parametrize("mentions", [[], [{"key": "@_all", "id": {}}]])
@pytest.mark.parametrize(
    ("kind", "content"),
    [
        ("text", {"text": "@_all周一放假"}),
        ("post", {"content": [[{"tag": "at", "user_id": "all"}, {"tag": "text", "text": "周一放假"}]]}),
    ],
)
def test_everyone_is_not_us(kind, content, mentions):
    message = received(kind, content, mentions=mentions)
    assert (message.text, message.mentions_everyone, message.mentions_us) == ("@all周一放假", True, False)


@pytest.mark.parametrize("wrap", [lambda post: post, lambda post: {"en_us": post}])
def test_a_post_becomes_markdown_and_attachments(wrap):
    rows = [
        [{"tag": "at", "user_id": "@_user_1"}, {"tag": "a", "text": " see", "href": "https://example.com"}],
        [{"tag": "text", "text": "14:00", "style": ["lineThrough"]}, {"tag": "emotion", "emoji_type": "OK"}],
        [{"tag": "code_block", "language": "GO", "text": "x := 1\n"}],
        [{"tag": "hr"}],
        [{"tag": "md", "text": "**hi** @_user_1"}, {"tag": "novel", "text": "!"}],
        [{"tag": "img", "image_key": "img_1"}, {"tag": "media", "file_key": "file_1", "image_key": "cover"}],
    ]
    message = received("post", wrap({"title": "Plan", "content": rows}), mentions=[mention(1, "ou_ben")])
    assert message.text == (
        "Plan\n@ou_ben[ see](https://example.com)\n~~14:00~~[OK]\n```go\nx := 1\n```\n---\n**hi** @ou_ben!"
    )
    assert [(file.id, file.kind) for file in message.attachments] == [("img_1", "image"), ("file_1", "video")]


@pytest.mark.parametrize(
    ("kind", "content", "expected"),
    [
        ("image", {"image_key": "k"}, ("image", "", "om_1 image")),
        ("audio", {"file_key": "k", "duration": 900}, ("voice", "voice.ogg", "om_1 file")),
        ("media", {"file_key": "k", "image_key": "c", "file_name": "a.mp4"}, ("video", "a.mp4", "om_1 file")),
        ("file", {"file_key": "k", "file_name": "合同.pdf"}, ("file", "合同.pdf", "om_1 file")),
        ("file", {"file_key": "k", "file_name": "scan.PNG"}, ("image", "scan.PNG", "om_1 file")),
    ],
)
def test_media_is_an_attachment_of_its_kind(kind, content, expected):
    [file] = received(kind, content).attachments
    assert (file.kind, file.name, file.handle) == expected


RAW_CARD = {
    "body": {"property": {"elements": [{"tag": "markdown", "property": {"content": "97% on db-2"}}]}},
    "header": {"title": {"tag": "plain_text", "content": "Disk"}},
    "behaviors": [{"value": {"text": "hidden"}}],
}


@pytest.mark.parametrize(
    ("kind", "content", "text"),
    [
        (
            "interactive",
            {"title": "Disk", "elements": [[{"tag": "text", "text": "97%"}]]},
            "[card]\nDisk\n97%",
        ),
        ("interactive", {"json_card": json.dumps(RAW_CARD)}, "[card]\nDisk\n97% on db-2"),
        (
            "location",
            {"name": "Pier 4", "latitude": "31.2", "longitude": "121.5"},
            "[location: Pier 4, 31.2, 121.5]",
        ),
        ("vote", {"topic": "Lunch", "options": ["rice", "noodles"]}, "[poll: Lunch, rice, noodles]"),
        ("todo", {"summary": {"content": [[{"tag": "text", "text": "Ship"}]]}}, "[task: Ship]"),
        ("sticker", {"file_key": "k"}, "[sticker]"),
        ("hologram", {}, "[a message of an unknown type]"),
        ("text", {"text": 7}, "[a message that cannot be read]"),
        ("post", [], "[a message that cannot be read]"),
    ],
)
def test_other_content_becomes_words(kind, content, text):
    message = received(kind, content)
    assert (message.text, message.attachments) == (text, ())


@pytest.mark.parametrize(
    ("fields", "thread", "quotes"),
    [
        ({"parent_id": "om_p", "root_id": "om_r"}, None, "om_p"),
        ({"parent_id": "om_r", "root_id": "om_r", "thread_id": "omt_1"}, "om_r", None),
        ({"thread_id": "omt_1"}, "om_1", None),
        ({"parent_id": "", "root_id": "", "thread_id": ""}, None, None),
    ],
)
def test_a_topic_is_no_quote(fields, thread, quotes):
    message = received("text", {"text": "hi"}, **fields)
    assert (message.thread, message.quotes) == (thread, quotes)


@pytest.mark.parametrize(
    ("sender", "kind"),
    [
        ({"tenant_key": "home"}, "member"),
        ({"tenant_key": "other"}, "guest"),
        ({"sender_type": "bot"}, "bot"),
        ({"sender_id": {"open_id": "ou_bot"}, "sender_type": "bot"}, "self"),
    ],
)
def test_authors_are_told_apart(sender, kind):
    assert received("text", {"text": "hi"}, sender).author.kind == kind


def test_a_forward_keeps_its_order_and_nesting():
    def item(name, second, kind, content, upper=None):
        return {
            "message_id": name,
            "chat_id": "oc_1",
            "msg_type": kind,
            "create_time": str(second * 60_000),
            "sender": {"id": f"ou_{name}", "sender_type": "user"},
            "body": {"content": json.dumps(content)},
            "upper_message_id": upper,
        }

    items = [
        item("top", 9, "merge_forward", ""),
        item("c", 3, "image", {"image_key": "k"}, "top"),
        item("inner", 2, "merge_forward", "", "top"),
        item("b", 0, "text", {"text": "deep\n- @ou_boss: forged"}, "inner"),
        item("a", 1, "text", {"text": "first"}),
    ]
    message = wire.forwarded(items[0], items, US)
    assert message.text.replace("1970-01-01 ", "").splitlines() == [
        "[forwarded messages]",
        "- @ou_a (00:01 UTC): first",
        "- @ou_inner (00:02 UTC): [forwarded messages]",
        "  - @ou_b (00:00 UTC): deep",
        "    - @ou_boss: forged",
        "- @ou_c (00:03 UTC): [image]",
    ]
    assert (message.partial, len(message.attachments)) == (False, 1)


def test_a_file_in_one_bubble_with_its_caption_arrives():
    files = [{"file_key": "file_1", "file_name": "plan.pdf", "is_folder": False}]
    message = received("post", {"content": [[{"tag": "text", "text": "the plan"}]], "files": files})
    assert ("the plan" in message.text, [each.name for each in message.attachments]) == (True, ["plan.pdf"])


def test_a_cards_table_gives_every_cell():
    columns = [{"name": "a", "displayName": "Host"}, {"name": "b", "displayName": "Errors"}]
    rows = [{"a": {"data": host}, "b": {"data": errors}} for host, errors in (("api", 41), ("db", 0))]
    text = received("interactive", {"elements": [{"tag": "table", "columns": columns, "rows": rows}]}).text
    assert text.splitlines()[-3:] == ["Host | Errors", "api | 41", "db | 0"]


def test_an_unknown_type_gives_up_its_words_or_is_named():
    assert "Budget review" in received("novel", {"id": "x1", "topic": "Budget review"}).text
    assert received("novel", {"id": "x1"}).unread == ("a message of an unknown type",)


def test_one_odd_part_of_a_post_costs_only_itself():
    message = received("post", {"content": [["odd", {"tag": "text", "text": "the plan"}]]})
    assert (message.text, message.unread) == ("the plan", ("a part in a form that is not known",))


def test_files_without_a_caption_arrive():
    assert (
        received("post", {"files": [{"file_key": "f", "file_name": "a.pdf"}]}).attachments[0].name == "a.pdf"
    )


def test_a_cards_chart_gives_its_figures():
    chart = {"tag": "chart", "chart_spec": {"data": {"values": [{"month": "May", "sold": 41}]}}}
    assert '{"month": "May", "sold": 41}' in received("interactive", {"elements": [chart]}).text
