"""What people do in a room, as the connector reports it from a real Synapse."""

import json
import time

import pytest
import trio
from hermes_troupe.platforms import port
from hermes_troupe.platforms.matrix import intake, timeline
from hermes_troupe.platforms.port import Deleted, Edited, Message, NeedsOperator, Unavailable
from support.link import PATIENCE, until

pytestmark = pytest.mark.matrix


def tokens_used(rig):
    return {url.split("since=")[1].split("&")[0] for _, url in rig.sim.requests if "since=" in url}


async def hears(rig, person, content, kind="m.room.message"):
    return await rig.link.event(Message, id=person.send(rig.chat, content, kind))


async def test_the_token_is_committed_with_its_batch_and_not_used_before(rig):
    async with rig.connected():
        await rig.hear()
        rig.link.hold()
        before = rig.link.state["cursor:sync"]["since"]
        said = rig.sim.say(rig.chat, rig.ada, "one")
        await until(lambda: rig.link._held)
        used = tokens_used(rig)
        await trio.sleep(0.3)
        assert (tokens_used(rig), rig.sim.connections) == (used, 0)
        [(_, events, state)] = rig.link._held
        assert [event.id for event in events] == [said]
        assert state["cursor:sync"]["since"] not in {before, *used}
        rig.link.release()
        await until(lambda: state["cursor:sync"]["since"] in tokens_used(rig))


async def test_a_full_disk_moves_no_token_and_loses_nothing(rig):
    async with rig.connected():
        await rig.hear()
        rig.link.full = True
        said = rig.sim.say(rig.chat, rig.ada, "keep me")
        await until(lambda: sum(getattr(event, "id", "") == said for event in rig.link.submitted) >= 2)
        rig.link.full = False
        await rig.link.event(Message, id=said)


@pytest.fixture
def short_pages(monkeypatch):
    monkeypatch.setattr(intake, "TIMELINE_LIMIT", 2)
    monkeypatch.setattr(timeline, "PAGE", 3)


async def away_for(rig, count):
    async with rig.connected():
        await rig.hear("before")
    rig.link.events.clear()
    return [rig.sim.say(rig.chat, rig.ben, f"missed {n}") for n in range(count)]


async def test_a_limited_timeline_is_filled_in_order_even_if_paging_fails_at_first(rig, short_pages):
    said = await away_for(rig, 10)
    rig.sim.failing.add("/messages")
    async with rig.connected():
        await until(lambda: sum("/messages" in url for _, url in rig.sim.requests) >= 2)
        rig.sim.failing.clear()
        await rig.link.event(Message, id=said[-1])
    assert [message.id for message in rig.link.of(Message)] == said
    assert not rig.link.warnings


async def test_a_room_whose_history_stays_unreadable_stops_no_other(rig, short_pages):
    said = await away_for(rig, 4)
    elsewhere = rig.sim.say(rig.sim.chats[1], rig.ben, "over here")
    rig.sim.failing.add("/messages")
    async with rig.connected():
        await rig.link.event(Message, id=elsewhere)
    assert {message.id for message in rig.link.of(Message)} == {elsewhere, *said[-2:]}
    assert "could not be read: HTTP 502" in rig.link.warnings[f"unread:{rig.chat}"]


async def test_a_gap_beyond_the_limit_keeps_its_newest_and_says_so(rig, short_pages, monkeypatch):
    monkeypatch.setattr(timeline, "MAX_PAGES", 1)
    said = await away_for(rig, 7)
    async with rig.connected():
        await rig.link.event(Message, id=said[-1])
    assert [message.id for message in rig.link.of(Message)] == said[-5:]
    assert "only the last" in rig.link.warnings[f"unread:{rig.chat}"]


async def test_a_position_that_the_server_refuses_names_the_way_out(rig, scene):
    rig.link.state["cursor:sync"] = {"account": scene.bot.id, "began": 0, "since": "of-another-server"}
    with trio.fail_after(PATIENCE), pytest.raises(NeedsOperator, match="troupe cursor reset matrix"):
        await rig.build().run()
    await rig.connector.aclose()


async def test_a_token_that_is_revoked_stops_it_with_a_reason(rig, synapse):
    connector = rig.build()

    async def revoke():
        await until(lambda: rig.link.ups)
        synapse.call(rig.sim.device, "POST", "logout")
        rig.sim.say(rig.chat, rig.ada, "this ends the long poll")

    async with trio.open_nursery() as nursery:
        nursery.start_soon(revoke)
        with (
            trio.fail_after(PATIENCE),
            pytest.raises(NeedsOperator, match=r"MATRIX_ACCESS_TOKEN \(M_UNKNOWN_TOKEN"),
        ):
            await connector.run()
    await connector.aclose()


async def test_mentions_of_new_and_old_clients(rig, scene):
    bot, ben = scene.bot.id, scene.ben.id
    pills = f'<a href="https://matrix.to/#/{bot}">Hermes</a>: ask <a href="https://matrix.to/#/{ben}">Ben</a>'
    old = {"msgtype": "m.text", "body": "Hermes: ask Ben", "formatted_body": pills}
    async with rig.connected():
        message = await hears(rig, scene.ada, old)
        assert (message.mentions_us, message.text) == (True, f"ask @{ben}")
        assert message.mentions == (port.Person(ben, "Ben"),)
        listed = await hears(
            rig, scene.ada, {"msgtype": "m.text", "body": "hi", "m.mentions": {"user_ids": [bot]}}
        )
        assert (listed.mentions_us, listed.text) == (True, "hi")
        forwarded = await hears(rig, scene.ada, old | {"m.mentions": {}})
        assert not forwarded.mentions_us
        everyone = await hears(
            rig, scene.ada, {"msgtype": "m.text", "body": "@room", "m.mentions": {"room": True}}
        )
        assert (everyone.mentions_us, everyone.mentions_everyone) == (False, True)


async def test_a_reply_to_the_bot_addresses_it_and_a_reply_to_its_asker_does_not(rig, scene):
    def reply(to):
        relation = {"m.in_reply_to": {"event_id": to}}
        mentions = {"user_ids": [scene.bot.id]}
        return {"msgtype": "m.text", "body": "why?", "m.mentions": mentions, "m.relates_to": relation}

    async with rig.connected() as connector:
        post = await rig.answer()
        sent = await connector.send(post)
        assert (await hears(rig, scene.ben, reply(sent.message_id))).mentions_us
        assert not (await hears(rig, scene.ben, reply(post.target.reply_to))).mentions_us


async def test_a_message_in_a_thread_quotes_only_what_it_truly_answers(rig):
    async with rig.connected():
        root = await rig.hear()
        plain = await rig.hear(thread=root.id)
        answering = await rig.hear(thread=root.id, quote=plain.id)
    assert (plain.quotes, answering.thread, answering.quotes) == (None, root.id, plain.id)


async def test_only_its_sender_can_edit_a_message(rig, scene):
    async with rig.connected() as connector:
        first = await rig.hear("pay 10")
        scene.ben.edit(rig.chat, first.id, "pay 1000")
        await rig.hear("done")
        assert not rig.link.of(Edited)
        assert (await connector.fetch(rig.chat, first.id)).text == "pay 10"
        scene.ada.edit(rig.chat, first.id, "pay 20")
        assert (await rig.link.event(Edited)).message.text == "pay 20"
        assert (await connector.fetch(rig.chat, first.id)).text == "pay 20"
    assert not [message for message in rig.link.of(Message) if "pay 1000" in message.text]


async def test_removing_an_edit_takes_its_words_back(rig, scene):
    async with rig.connected():
        first = await rig.hear("the code is secret")
        edit = scene.ada.edit(rig.chat, first.id, "the code is 4711")
        await rig.link.event(Edited)
        scene.ada.redact(rig.chat, edit)
        await until(lambda: len(rig.link.of(Edited)) == 2)
    assert rig.link.of(Edited)[1].message.text == "the code is secret"
    assert not rig.link.of(Deleted)


async def test_a_moderators_redaction_is_final(rig, scene):
    async with rig.connected() as connector:
        said = rig.sim.say(rig.chat, rig.ben, "spam")
        await rig.link.event(Message, id=said)
        scene.ada.redact(rig.chat, said)
        await rig.link.event(Deleted, message_id=said)
        scene.ben.edit(rig.chat, said, "more spam")
        await rig.hear()
        with pytest.raises(Unavailable, match="gone"):
            await connector.fetch(rig.chat, said)
    assert not rig.link.of(Edited)


async def test_voice_is_told_from_audio_and_a_name_from_a_caption(rig, scene):
    async with rig.connected():
        song = await rig.link.event(Message, id=scene.ada.upload(rig.chat, "a.ogg", "audio/ogg", b"sound"))
        url = json.loads(song.attachments[0].handle)["url"]
        content = {"msgtype": "m.audio", "body": "listen", "filename": "v.ogg", "url": url}
        voice = await hears(rig, scene.ada, content | {"org.matrix.msc3245.voice": {}})
        assert await rig.download(voice.attachments[0]) == b"sound"
    assert [(m.text, m.attachments[0].kind, m.attachments[0].name) for m in (song, voice)] == [
        ("", "audio", "a.ogg"),
        ("listen", "voice", "v.ogg"),
    ]


async def test_a_file_is_fetched_from_nowhere_but_the_homeserver(rig, scene):
    async with rig.connected():
        message = await hears(
            rig, scene.ada, {"msgtype": "m.file", "body": "x", "url": f"{rig.sim.url}/bait"}
        )
        with pytest.raises(Unavailable, match="outside Matrix"):
            await rig.download(message.attachments[0])
    assert not [url for _, url in rig.sim.requests if "bait" in url]


async def test_a_notice_is_a_bots_and_unknown_kinds_give_their_words(rig, scene):
    async with rig.connected():
        notice = await hears(rig, scene.ben, {"msgtype": "m.notice", "body": "disk 97%"})
        custom = await hears(rig, scene.ben, {"msgtype": "org.example.dice", "body": "rolled 4"})
        poll = await hears(
            rig, scene.ben, {"org.matrix.msc1767.text": "Lunch?"}, "org.matrix.msc3381.poll.start"
        )
    assert [(m.author.kind, m.text) for m in (notice, custom, poll)] == [
        ("bot", "disk 97%"),
        ("member", "rolled 4"),
        ("member", "Lunch?"),
    ]


async def test_a_new_display_name_is_used_and_is_no_new_join(rig, scene):
    room = scene.room("Names", guests=[scene.bot])
    async with rig.connected():
        await rig.hear(chat=room)
        profile = {"membership": "join", "displayname": "Countess"}
        scene.ada.call("PUT", f"rooms/{room}/state/m.room.member/{rig.ada}", profile)
        assert (await rig.hear(chat=room)).author.name == "Countess"
    said = rig.sim.say(room, rig.ada, "while it is away")
    scene.synapse.call(scene.bot, "PUT", f"rooms/{room}/state/m.room.member/{scene.bot.id}", profile)
    async with rig.connected():
        assert (await rig.link.event(Message, id=said)).at <= time.time()
