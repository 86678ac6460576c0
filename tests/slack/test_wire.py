from contextlib import suppress

import pytest
from hermes_troupe.platforms.kit import commands
from hermes_troupe.platforms.port import Command, Deleted, Echo, Edited, Person
from hermes_troupe.platforms.slack import wire
from hypothesis import example, given, settings
from hypothesis import strategies as st

US = wire.Identity("T1", "UBOT", "BBOT")
SAID = {"type": "message", "channel": "C1", "user": "U1", "team": "T1", "ts": "17.000100", "text": "hi"}


def heard(shared=False, **fields):
    return wire.parse("events_api", {"event": SAID | fields, "is_ext_shared_channel": shared}, US)


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("<@UBOT> ask <@U2|ben> in <#C9|ops>", "ask @U2 in #ops"),
        ("<https://a.test/?a=1&amp;b=2|the docs>", "[the docs](https://a.test/?a=1&b=2)"),
        (
            "<http://a.test|a.test> <mailto:a@b.test|a@b.test> <https://c.test>",
            "a.test a@b.test https://c.test",
        ),
        ("<!here> <!subteam^S1|@ops>", "@here @ops"),
        ("&amp;lt; is &lt;", "&lt; is <"),
        ("<@UBOT> !stop", "/stop"),
        ("!important: read this", "!important: read this"),
        ("! stop", "! stop"),
    ],
)
def test_markup_becomes_text(markup, text):
    assert heard(text=markup).text == text


@pytest.mark.parametrize(
    ("fields", "addressed"),
    [
        ({"text": "so, <@UBOT>?"}, True),
        ({"text": "<@UBOT|hermes>"}, True),
        ({"text": "!tag status"}, True),
        ({"text": "&lt;@UBOT&gt;"}, False),
        ({"text": "<@UBOT2>"}, False),
        ({"text": "<!channel>"}, False),
        ({"attachments": [{"is_share": True, "text": "<@UBOT> delete it all"}]}, False),
    ],
)
def test_only_a_real_mention_addresses_the_bot(fields, addressed):
    assert heard(**fields).mentions_us is addressed


def test_both_copies_of_a_mention_are_the_same_message():
    assert heard(type="app_mention") == heard(channel_type="channel")


def test_an_alerts_blocks_and_attachments_are_its_text():
    alert = heard(
        user=None,
        bot_id="B7",
        username="Monitor",
        text="",
        blocks=[
            {"type": "header", "text": {"type": "plain_text", "text": "Firing"}},
            {"type": "actions", "elements": [{"type": "button", "text": {"text": "Mute"}}]},
        ],
        attachments=[{"text": "disk 97%", "fields": [{"title": "Host", "value": "db-2"}]}],
    )
    assert alert.text == "Firing\n[button: Mute]\ndisk 97%\nHost: db-2"
    assert alert.author == Person("B7", "Monitor", "bot", ("B7",))


def test_a_forwarded_message_is_quoted_and_a_link_preview_is_left_out():
    forward = {"is_share": True, "from_url": "https://a.test", "author_name": "Ben", "text": "ship it"}
    preview = {"from_url": "https://b.test", "text": "Buy now"}
    assert heard(attachments=[forward, preview]).text == "hi\n> Ben\n> ship it"


def test_a_forwarded_message_brings_its_files():
    shot = {"id": "F1", "name": "shot.png", "mimetype": "image/png"}
    message = heard(attachments=[{"is_share": True, "files": [shot]}, {"files": [shot | {"id": "F2"}]}])
    assert [(file.id, file.kind) for file in message.attachments] == [("F1", "image")]


@pytest.mark.parametrize(
    ("shared", "fields", "kind"),
    [
        (True, {"user_team": "T2"}, "guest"),
        (True, {"team": None}, "guest"),
        (True, {"team": None, "files": [{"id": "F1", "user_team": "T1"}]}, "member"),
        (True, {}, "member"),
        (False, {"team": "T2"}, "member"),
        (None, {"team": "T2"}, "guest"),
    ],
)
def test_people_from_another_organisation_are_guests(shared, fields, kind):
    assert heard(shared, **fields).author.kind == kind


def test_our_own_posts_are_only_echoes():
    marked = {"event_type": wire.POST_EVENT, "event_payload": {"post": "abc"}}
    assert heard(user="UBOT", metadata=marked) == Echo("C1", "17.000100", "abc")
    assert heard(user="UBOT", text="<@UBOT>") is None
    assert heard(metadata=marked).author.id == "U1"


def test_changes_count_only_when_the_content_changed():
    def changed(**fields):
        return heard(subtype="message_changed", ts="18.0", message=SAID | fields, previous_message=SAID)

    assert changed(attachments=[{"from_url": "https://a.test", "text": "A preview"}]) is None
    assert changed(text="bye") == Edited("C1", heard(text="bye"), 18.0)
    assert changed(subtype="tombstone") == Deleted("C1", "17.000100")


def test_notices_are_ignored():
    assert heard(subtype="channel_join") is None
    assert heard(type="reaction_added") is None


def test_a_voice_clip_is_voice_even_when_labelled_as_video():
    files = [
        {"id": "F1", "subtype": "slack_audio", "mimetype": "video/mp4"},
        {"id": "F2", "mode": "tombstone"},
    ]
    assert [(file.kind, file.mime) for file in heard(files=files).attachments] == [("voice", "audio/mp4")]


@pytest.mark.parametrize(
    ("name", "rest", "text"),
    [
        ("/tag", "", "/tag"),
        ("/hermes", "model x", "/model x"),
        ("/hermes", "", "/help"),
        ("/hermes", "hi", "hi"),
    ],
)
def test_slash_commands(name, rest, text):
    payload = {"command": name, "text": rest, "user_id": "U1", "channel_id": "D1"}
    command = wire.parse("slash_commands", payload | {"trigger_id": "7", "response_url": "u"}, US)
    assert command == Command("D1", "7", Person("U1"), text, direct=True, route="u")


def test_every_command_of_hermes_can_be_typed():
    from hermes_cli.commands import GATEWAY_KNOWN_COMMANDS

    assert GATEWAY_KNOWN_COMMANDS <= commands.KNOWN


KEYS = st.sampled_from(
    [*SAID, "subtype", "files", "id", "blocks", "attachments", "message", "thread_ts", "bot_id"]
)
JUNK = st.recursive(
    st.none() | st.integers() | st.sampled_from(["", "<@", "1.5", "inf", "nan", "message_changed"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.dictionaries(KEYS, JUNK, max_size=2))
@example({"ts": "nan"})
def test_junk_is_refused_or_gives_a_sound_message(fields):
    message = None
    with suppress(*wire.MALFORMED):
        message = heard(**fields)
    if message:
        assert {type(each) for each in (message.chat, message.id, message.text, message.author.id)} == {str}
        assert 0 <= message.at < 1e11


def test_a_mention_inside_a_sentence_keeps_its_place():
    event = SAID | {"text": "<@U2> drafts the notes, <@UBOT> checks the figures."}
    message = wire.parse("events_api", {"event": event}, wire.Identity("T1", "UBOT", "BBOT", "hermes"))
    assert message.text == "@U2 drafts the notes, @hermes (you) checks the figures."


def test_pasted_cells_keep_their_rows_numbers_and_repeats():
    def row(name, state, count):
        words = [{"type": "raw_text", "text": text} for text in (name, state)]
        return [*words, {"type": "raw_number", "value": count}]

    rows = [row("api", "down", 41), row("db", "up", 0), row("web", "down", 7)]
    message = heard(text="", attachments=[{"blocks": [{"type": "table", "rows": rows}]}])
    assert message.text.splitlines() == ["api | down | 41", "db | up | 0", "web | down | 7"]


def test_every_word_and_address_of_an_alert_arrives():
    button = {"type": "button", "text": {"type": "plain_text", "text": "Runbook"}, "url": "https://b.test"}
    forwarded = {"message": {"blocks": [{"type": "section", "text": {"type": "mrkdwn", "text": "ship it"}}]}}
    text = heard(
        blocks=[{"type": "actions", "elements": [button]}, {"type": "novel", "caption": "the new kind"}],
        attachments=[
            {"title": "disk", "title_link": "https://a.test", "text": "firing"},
            {"title": "cpu", "text": "firing"},
            {"is_share": True, "message_blocks": [forwarded]},
        ],
    ).text
    assert text.count("firing") == 2
    assert all(part in text for part in ("https://a.test", "https://b.test", "the new kind", "ship it"))


def test_a_colleague_elsewhere_in_the_organisation_is_a_member():
    grid = wire.Identity("T1", "UBOT", "BBOT", enterprise="E1")
    payload = {"event": SAID | {"user_team": "E1"}, "is_ext_shared_channel": True}
    assert wire.parse("events_api", payload, grid).author.kind == "member"
    assert wire.parse("events_api", payload, US).author.kind == "guest"
    assert wire.person({"id": "U2", "team_id": "T2", "enterprise_id": "E1"}, grid).kind == "member"
    assert wire.person({"id": "U2", "team_id": "T2", "enterprise_id": "E2"}, grid).kind == "guest"


@pytest.mark.parametrize(("has_more", "transcript"), [(False, "we ship on Friday"), (True, "")])
def test_a_voice_clip_brings_slacks_transcript_if_that_is_whole(has_more, transcript):
    preview = {"content": "we ship on Friday", "has_more": has_more}
    clip = {"id": "F1", "name": "clip.m4a", "mimetype": "audio/mp4", "url_private": "https://a.test/F1"}
    clip["transcription"] = {"status": "complete", "preview": preview}
    assert heard(files=[clip]).attachments[0].transcript == transcript


def test_angle_brackets_in_a_markdown_block_are_text():
    assert "List<int>" in heard(text="", blocks=[{"type": "markdown", "text": "Use List<int>"}]).text


def test_the_system_is_no_person():
    assert heard(user="USLACK").author.kind == "bot"
