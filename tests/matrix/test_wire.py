"""Events and Markdown, with no server."""

import json
from html.parser import HTMLParser

import pytest
from hermes_troupe.platforms.kit import http
from hermes_troupe.platforms.matrix import connector, render, text, wire
from hermes_troupe.platforms.matrix.api import path
from hermes_troupe.platforms.port import Message, NeedsOperator, Person, Setup
from hypothesis import given, settings
from hypothesis import strategies as st
from support.link import RecordingLink

US, ADA, AL = "@hermes:x.org", "@ada:x.org", "@al:x.org"
PLACE = wire.Place("!r", "!r", US, 2000.0, {US: "Hermes", ADA: "Ada", AL: "Al"})
ENV = {"MATRIX_HOMESERVER": "http://127.0.0.1:1", "MATRIX_ACCESS_TOKEN": "t"}


def read(content, **fields):
    event = {"event_id": "$1", "sender": ADA, "type": "m.room.message", "origin_server_ts": 1_000_000}
    return wire.message(PLACE, event | {"content": content} | fields)


def pill(person, label):
    return f'<a href="https://matrix.to/#/{person}">{label}</a>'


@pytest.mark.parametrize(
    ("body", "markup", "words"),
    [
        ("Hermes: why?", pill(US, "Hermes"), "why?"),
        ("Hermes: why?", pill("%40hermes%3Ax.org", "Hermes"), "why?"),
        ("Hermes: why?", "<A HREF='matrix:u/hermes:x.org?action=chat'>Hermes</A>", "why?"),
        (f"[Hermes](https://matrix.to/#/{US}) why?", pill(US, "Hermes"), "why?"),
        (f"{US} why?", "", "why?"),
        ("ask Hermes about Hermes Agent", pill(US, "Hermes"), "ask @Hermes (you) about Hermes Agent"),
        ("R&D: 为什么", pill(US, "R&amp;D"), "为什么"),
        ("Hermes: Also ask Al.", pill(US, "Hermes") + pill(AL, "Al"), f"Also ask @{AL}."),
        ("Hermes: !tag status", pill(US, "Hermes"), "/tag status"),
        ("Hermes: !important", pill(US, "Hermes"), "!important"),
    ],
)
def test_our_mention_is_taken_out_and_others_become_ids(body, markup, words):
    message = read({"msgtype": "m.text", "body": body, "formatted_body": markup})
    assert (message.mentions_us, message.text) == (True, words)


@pytest.mark.parametrize("body", ["Hermes is slow today", f"{US}.evil.com", f"{US}anic"])
def test_a_name_or_a_longer_id_is_no_mention(body):
    assert not read({"msgtype": "m.text", "body": body}).mentions_us


def test_the_copy_that_begins_a_reply_is_dropped_with_its_mentions():
    message = read(
        {
            "msgtype": "m.text",
            "body": f"> <{US}> the secret\n> more\n\nI agree\n> my own quote",
            "formatted_body": f"<mx-reply>{pill(US, US)} the secret</mx-reply>I agree",
            "m.relates_to": {"m.in_reply_to": {"event_id": "$0"}},
        }
    )
    assert (message.text, message.quotes, message.mentions_us) == ("I agree\n> my own quote", "$0", False)


def test_emotes_places_and_stickers_are_read():
    assert read({"msgtype": "m.emote", "body": "waves"}).text == "* waves"
    assert read({"msgtype": "m.location", "body": "Here", "geo_uri": "geo:1,2"}).text == "Here (geo:1,2)"
    assert read({"body": "cat", "url": "mxc://x.org/a"}, type="m.sticker").attachments[0].kind == "image"


def test_a_sender_cannot_date_a_message_far_ahead():
    assert read({"body": "hi"}, origin_server_ts=10**15).at == PLACE.now + wire.CLOCK_SKEW


KEYS = st.sampled_from(
    [
        *("body", "msgtype", "formatted_body", "m.mentions", "user_ids", "room", "m.relates_to", "rel_type"),
        *("event_id", "m.in_reply_to", "url", "file", "filename", "info", "size", "mimetype", "m.text"),
    ]
)
LEAVES = st.sampled_from(
    [None, True, 7, "", "m.image", "m.location", "m.thread", "$0", US, "@\ud800", "\ud800"]
)
VALUES = st.recursive(
    LEAVES, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner), max_leaves=8
)


@settings(deadline=None, max_examples=150)
@given(st.dictionaries(KEYS, VALUES))
def test_any_content_gives_nothing_or_a_message_that_can_be_stored(content):
    if message := read({"body": "hi"} | content):
        strings = [message.text, *message.unread, *(person.id for person in message.mentions)]
        strings += [each.name + each.mime + each.handle + each.id for each in message.attachments]
        assert all(each.encode().decode() == each for each in strings)


@pytest.mark.timeout(60)
@pytest.mark.parametrize(
    "unit", ["<a ", "<a href=", '<a href="https://matrix.to/#/@', "<!--", "> <\n", "a ", pill(AL, "a a")]
)
def test_hostile_text_far_beyond_an_events_size_is_still_read(unit):
    """Anything quadratic would take hours."""
    flood = unit * (3_000_000 // len(unit))
    reply = {"m.in_reply_to": {"event_id": "$0"}}
    message = read({"body": f"{flood}\nend", "formatted_body": flood, "m.relates_to": reply})
    assert message.text.endswith("end")
    assert len(message.mentions) <= text.MAX_MENTIONS


def tags(markup):
    found, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, dict(attributes)))
    parser.feed(markup)
    return found


@pytest.mark.parametrize(
    ("markdown", "html"),
    [
        ("*a* ~~b~~ `<c>`\nd", "<em>a</em> <del>b</del> <code>&lt;c&gt;</code><br>d"),
        ("a\n\n3. b", '<p>a</p><ol start="3"><li>b</li></ol>'),
        ('```py" x="\n1 < 2\n```', '<pre><code class="language-py">1 &lt; 2\n</code></pre>'),
        ("![chart](https://x.org/a.png)", '<a href="https://x.org/a.png">chart</a>'),
        ("[1]: https://x.org", '[1]: <a href="https://x.org">https://x.org</a>'),
        ("| a | b |\n|-|-|\n| 1 | 2 |", "<pre><code>a | b\n- | -\n1 | 2\n</code></pre>"),
    ],
)
def test_markdown_becomes_html(markdown, html):
    assert render.content(markdown)["formatted_body"] == html


@pytest.mark.parametrize(
    "hostile",
    [
        '<img src="mxc://x/y"> <mx-reply>x</mx-reply>',
        "[x](javascript:alert(1)) [x](matrix:u/ada:x.org) ![x](mxc://x/y)",
        f"[Ada](https://matrix.to/#/{ADA}) <https://MATRIX.to/#/%40ada:x.org>",
        "@room @ROOM &#64;room \\@room",
    ],
)
def test_the_model_can_neither_embed_nor_ping(hostile):
    content = render.content(hostile)
    assert tags(content["formatted_body"]) == []
    assert "@room" not in (content["body"] + content["formatted_body"]).lower()
    assert content["m.mentions"] == {}


def test_a_greeted_persons_name_stays_text():
    content = render.content("hi", Person(ADA, "<b>@room"))
    assert [tag for tag, _ in tags(content["formatted_body"])] == ["a"]
    assert "@room" not in content["body"]


def test_parts_are_measured_in_bytes_and_lose_nothing():
    parts = render.split("上海 & " * 10_000, 15_000)
    assert max(len(json.dumps(render.content(part), ensure_ascii=False).encode()) for part in parts) < 40_010
    assert "".join(parts).count("上海") == 10_000


def test_an_id_cannot_name_another_endpoint():
    assert path("rooms", "..", "a/b?c") == "rooms/%2E%2E/a%2Fb%3Fc"


@pytest.mark.parametrize(
    ("env", "named"),
    [
        (ENV | {"MATRIX_ACCESS_TOKEN": "", "MATRIX_PASSWORD": "p"}, "A password is not used"),
        (ENV | {"MATRIX_ACCESS_TOKEN": "令牌"}, "MATRIX_ACCESS_TOKEN"),
        (ENV | {"MATRIX_HOMESERVER": "matrix.org"}, "MATRIX_HOMESERVER"),
        (ENV | {"MATRIX_MAX_MESSAGE_LENGTH": "long"}, "MATRIX_MAX_MESSAGE_LENGTH"),
        (ENV | {"MATRIX_PROXY": "socks5://127.0.0.1:1"}, "SOCKS"),
    ],
)
def test_a_bad_variable_is_named(env, named):
    with pytest.raises(NeedsOperator, match=named):
        connector.build(Setup(env), RecordingLink())


@pytest.mark.parametrize(
    ("variables", "fields", "passes"),
    [
        ({}, {}, False),
        ({}, {"mentions_us": True}, True),
        ({}, {"text": "/status"}, True),
        ({"ALLOWED_ROOMS": "!other"}, {"mentions_us": True}, False),
        ({"ALLOWED_ROOMS": "!other"}, {"direct": True}, True),
        ({"FREE_RESPONSE_ROOMS": "!a, !r"}, {}, True),
        ({"REQUIRE_MENTION": "false"}, {}, True),
        ({}, {"thread": "$ours"}, True),
        ({"THREAD_REQUIRE_MENTION": "true"}, {"thread": "$ours"}, False),
        ({}, {"direct": True, "author": Person(ADA, kind="bot")}, False),
        ({"PROCESS_NOTICES": "true"}, {"direct": True, "author": Person(ADA, kind="bot")}, True),
        ({}, {"direct": True, "author": Person("@_irc_ada:x.org")}, False),
        ({"IGNORE_USER_PATTERNS": "^@ada:"}, {"direct": True}, False),
    ],
)
async def test_other_chats_follow_the_variables_of_hermess_adapter(variables, fields, passes):
    link = RecordingLink()
    link.state["thread:$ours"] = 1.0
    built = connector.build(Setup(ENV | {f"MATRIX_{name}": value for name, value in variables.items()}), link)
    await built._rules.load_threads()
    message = {"chat": "!r", "id": "$1", "author": Person(ADA), "text": "hi", "at": 0.0} | fields
    assert built.is_for_hermes(Message(**message)) is passes


@pytest.mark.parametrize(
    ("body", "is_for_us"),
    [("!tag admin clear", True), ("/tag approve 1f", True), ("!tagged", False), ("!help", False)],
)
def test_only_our_own_command_needs_no_mention(body, is_for_us):
    assert read({"body": body}).mentions_us is is_for_us


def test_an_address_that_only_starts_like_a_ping_stays_whole():
    assert render.content("ops@room5.example")["body"] == "ops@room5.example"


@pytest.mark.parametrize(
    ("written", "is_one"),
    [
        ("HTTP://127.0.0.1:8008", True),
        ("http://127.0.0.1:80o8", False),
        ("example.org", False),
        ("https://", False),
    ],
)
def test_a_homeserver_is_an_address_however_it_is_typed(written, is_one):
    assert http.is_address(written) is is_one
