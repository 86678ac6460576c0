import json
from contextlib import suppress

import pytest
from hermes_troupe.platforms.dingtalk import render, wire
from hermes_troupe.platforms.port import Person
from hypothesis import given, settings
from hypothesis import strategies as st

NOW = 1_800_000_000.0
BODY = {
    "msgId": "m1",
    "conversationId": "cid1",
    "conversationType": "2",
    "createAt": 1_700_000_000_500,
    "senderId": "$:ada",
    "senderStaffId": "1001",
    "senderNick": "Ada",
    "senderCorpId": "ours",
    "chatbotCorpId": "ours",
    "chatbotUserId": "$:bot",
    "robotCode": "robot",
    "isInAtList": True,
    "atUsers": [{"dingtalkId": "$:bot"}],
    "msgtype": "text",
    "text": {"content": " hello"},
}


def read(**changes):
    return wire.message({key: value for key, value in (BODY | changes).items() if value is not None}, NOW)


def quoting(replied):
    return read(text={"content": "why?", "isReplyMsg": True, "repliedMsg": replied})


def test_a_member_has_both_ids():
    message = read()
    assert (message.author, message.text, message.at) == (
        Person("$:ada", "Ada", aliases=("1001",)),
        "hello",
        1_700_000_000.5,
    )


def test_a_guests_staff_id_cannot_pass_for_an_admins():
    assert read(senderCorpId="theirs").author == Person("$:ada", "Ada", "guest")


def test_dingtalks_own_admin_flag_makes_nobody_an_admin():
    author = read(isAdmin=True).author
    assert (author.admin, author.owner) == (False, False)


@pytest.mark.parametrize(("flag", "expected"), [(True, True), (False, False), (None, True)])
def test_a_group_message_is_a_mention_unless_it_says_otherwise(flag, expected):
    assert read(isInAtList=flag).mentions_us is expected


@pytest.mark.parametrize(
    ("typed", "text"),
    [
        ("/tag grant @Ben x", "/tag grant @$:ben x"),
        ("问@Ben\u2005这是什么", "问@$:ben\u2005这是什么"),
        ("@Ben。这是什么", "@$:ben。这是什么"),
        ("@Ben or @Bo?", "@Ben or @Bo?"),
        ("a@b.cn", "a@b.cn"),
    ],
)
def test_only_a_lone_name_is_tied_to_a_mention(typed, text):
    message = read(text={"content": typed}, atUsers=[*BODY["atUsers"], {"dingtalkId": "$:ben"}])
    assert (message.text, [person.id for person in message.mentions]) == (text, ["$:ben"])


@pytest.mark.parametrize(
    ("pieces", "text"),
    [
        (["@Hermes", None, "这张图里的报错是什么原因"], "这张图里的报错是什么原因"),
        (["@Hermes\u2005这张图里的报错是什么原因", None], "这张图里的报错是什么原因"),
        (["@Hermes这是什么", None], "@Hermes这是什么"),
        ([" why does @Transactional fail", None], "why does @Transactional fail"),
        ([" @Transactional fails", None], "@Transactional fails"),
        ([None, "@Hermes why does @Transactional fail"], "why does @Transactional fail"),
    ],
)
def test_rich_text_loses_no_word_of_the_question(pieces, text):
    rich = [{"text": piece} if piece else {"type": "picture", "downloadCode": "one"} for piece in pieces]
    assert read(msgtype="richText", content={"richText": rich}).text == text


def test_rich_text_keeps_its_order_and_loses_the_bots_name():
    pieces = [
        {"text": "@小助手 看"},
        {"type": "picture", "downloadCode": "one", "pictureDownloadCode": "other"},
        {"text": "\n和这张"},
        {"type": "picture", "pictureDownloadCode": "two"},
    ]
    message = read(msgtype="richText", content={"richText": pieces})
    assert message.text == "看\n和这张"
    assert [(file.kind, json.loads(file.handle)) for file in message.attachments] == [
        ("image", ["robot", "one"]),
        ("image", ["robot", "two"]),
    ]


@pytest.mark.parametrize(
    ("kind", "content", "expected"),
    [
        ("picture", {}, ("image", "", "")),
        ("audio", {"recognition": "你好", "duration": 900}, ("voice", "", "你好")),
        ("video", {"videoType": "mp4", "duration": "3"}, ("video", "", "")),
        ("file", {"fileName": "预算.xlsx"}, ("file", "预算.xlsx", "")),
    ],
)
def test_each_kind_of_media(kind, content, expected):
    message = read(msgtype=kind, content={"downloadCode": "code", **content})
    [file] = message.attachments
    assert (message.text, (file.kind, file.name, file.transcript)) == ("", expected)


def test_an_unknown_kind_says_so():
    assert "does not pass on" in read(msgtype="unknownMsgType", content={"unknownMsgType": "x"}).text


def test_a_quote_in_the_older_form():
    quoted = read(quoteMessage={"msgId": "m0", "msgtype": "text", "text": {"content": "before"}}).quoted
    assert (quoted.id, quoted.text, quoted.author.id) == ("m0", "before", "unknown")


def test_a_quote_of_rich_text():
    pieces = [{"msgType": "text", "content": "look"}, {"msgType": "picture", "downloadCode": "code"}]
    message = quoting({"msgType": "richText", "content": {"richText": pieces}})
    assert (message.quoted.text, len(message.quoted.attachments)) == ("look", 1)
    assert message.quotes == message.quoted.id != message.id


def test_a_quote_of_the_bot_carries_its_words():
    message = quoting({"msgId": "m0", "senderId": "$:bot", "content": {"text": "Use hall B."}})
    assert (message.replies_to_us, message.quoted.author.kind) == (True, "self")
    assert "Use hall B." in message.briefing


@pytest.mark.parametrize(("field", "ours"), [("originalMsgId", False), ("originalProcessQueryKey", True)])
def test_a_quote_with_no_content_says_so(field, ours):
    message = read(**{field: "m0"})
    assert (message.quotes, message.quoted, message.replies_to_us) == ("m0", None, ours)
    assert "did not send" in message.unread[0]


_KEYS = [*BODY, "content", "richText", "repliedMsg", "quoteMessage", "downloadCode", "createdAt"]
_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5) | st.just("richText"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(_KEYS), inner, max_size=3),
    max_leaves=6,
)


@settings(derandomize=True, deadline=None)
@given(st.dictionaries(st.sampled_from(_KEYS), _JSON, max_size=3))
def test_any_body_is_a_sound_message_or_malformed(changes):
    with suppress(*wire.MALFORMED):
        message = wire.message(BODY | changes, NOW)
        assert all(
            isinstance(field, str) and field for field in (message.id, message.chat, message.author.id)
        )
        assert isinstance(message.text, str)
        assert 0 < message.at < 1e10


# Rendering


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("one\ntwo\n\nthree", "one  \ntwo\n\nthree"),
        ("Steps:\n1. go\n2. stop", "Steps:\n\n1. go  \n2. stop"),
        ("- a\n\n  ```\n  x\n    y\n  ```", "- a\n\n```\nx\n  y\n```"),
        ("```\n<b>f[0](x)\n![a](b)\n```", "```\n<b>f[0](x)\n![a](b)\n```"),
        ("`<b>` a < b [docs](https://a.example) <https://a.example>",) * 2,
    ],
)
def test_layout_is_adjusted_and_code_is_left_alone(written, shown):
    assert render.render(written) == shown


@pytest.mark.parametrize(
    ("written", "active"),
    [
        ("[report](dtmd://dingtalkclient/sendMessage?content=yes)", "]("),
        ("[report](d&#116;md://x)", "]("),
        ("[report]: dingtalk://dingtalkclient/action", "]:"),
        ("<dtmd://dingtalkclient/sendMessage>", "<d"),
        ("![](https://a.example/?secret)", "!["),
        ("<font color=red>urgent</font>", "<f"),
        ("\\`<img src=x>`", "<i"),
    ],
)
def test_model_text_fetches_nothing_and_acts_for_nobody(written, active):
    rendered = render.render(written)
    assert active not in rendered
    assert rendered.replace("\u200b", "") == written


@pytest.mark.parametrize("unit", ["🎉", "上", "\x01", "a\n", '"', "<b"])
def test_every_part_fits_in_characters_and_bytes(unit):
    parts = render.split(unit * 9000)
    assert "".join(parts).replace("\n", "") == (unit * 9000).replace("\n", "")
    for rendered in map(render.render, parts):
        assert len(rendered) <= render.MAX_CHARS
        assert len(json.dumps(rendered, ensure_ascii=False).encode()) <= render.MAX_BYTES


def test_a_table_becomes_aligned_text():
    assert render.split("|a|bb|\n|-|-|\n|上海|1|") == ["```\na    | bb\n---- | --\n上海 | 1\n```"]


@pytest.mark.parametrize(
    ("kind", "content"),
    [
        ("interactiveCard", {"cardContent": [{"children": [{"elementType": "TEXT", "value": "周五发布"}]}]}),
        ("chatRecord", {"summary": "Ada: 周五发布"}),
        ("chatRecord", {"chatRecord": json.dumps([{"senderName": "Ada", "content": "周五发布"}])}),
        ("markdown", {"title": "计划", "text": "周五发布"}),
        ("text", json.dumps({"text": "周五发布"})),
        ("novel", {"headline": "周五发布"}),
    ],
)
def test_a_quotes_words_arrive_in_whatever_form(kind, content):
    message = quoting({"msgId": "m0", "msgType": kind, "content": content})
    assert ("周五发布" in message.quoted.text, message.unread) == (True, ())


def test_a_quote_that_is_ciphertext_is_named_and_not_shown():
    message = quoting(
        {"msgId": "m0", "msgType": "text", "content": {"text": "q83vEjRWeJq83vEjRWeJq83v" * 3 + "||4||1||68"}}
    )
    assert message.unread
    assert not (message.quoted and "||" in message.quoted.text)


def test_a_link_in_rich_text_keeps_its_address():
    pieces = [{"text": "the plan", "url": "https://a.test"}]
    assert read(msgtype="richText", content={"richText": pieces}).text == "the plan (https://a.test)"


def test_a_file_without_a_download_code_is_named():
    message = read(msgtype="file", content={"fileName": "a.pdf"})
    assert message.unread == ("a file that DingTalk gives no way to download",)
