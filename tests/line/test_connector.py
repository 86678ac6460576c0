"""What is particular to chatmux, over real sockets."""

import time
import uuid
from contextlib import suppress
from dataclasses import replace

import pytest
import trio
from hermes_troupe.platforms.kit.nursery import open_helpers
from hermes_troupe.platforms.line import database, sender
from hermes_troupe.platforms.port import (
    Deleted,
    Echo,
    Edited,
    Message,
    NeedsOperator,
    NotSent,
    Outage,
    Person,
    Post,
    Refused,
    Sent,
    Target,
    Unavailable,
    Unknown,
)
from hermes_troupe.platforms.simulators.base import Posted, Upload
from hermes_troupe.platforms.simulators.line import US, LineSimulator
from hermes_troupe.platforms.simulators.line_mcp import Tool
from support.conformance import PICTURE, Rig
from support.link import PATIENCE, until

ROOM = f"line:r{7:032}"


@pytest.fixture
def rig(tmp_path):
    with LineSimulator(chats=3, sends_per_minute=5) as sim:
        yield Rig(sim, tmp_path)


def words(text):
    return {"type": "text", "text": text}


def post_to(chat, text="Hello."):
    return Post(uuid.uuid4().hex, Target(chat), text)


def options(rig, **changes):
    return {key: value for key, value in (rig.sim.settings | changes).items() if value}


def sql(rig, statement):
    rig.sim.call(rig.sim.store.db.execute, statement)


def calls(rig, tool):
    return [arguments for name, arguments in rig.sim.calls if name == tool]


# Where it connects


@pytest.mark.parametrize(
    "url",
    [
        "http://localhost:7717/mcp",
        "http://chatmux.invalid/mcp",
        "http://192.0.2.1/mcp",
        "http://127.0.0.1.invalid",
        "http://127.0.0.1:77177/mcp",
    ],
)
def test_only_a_numeric_loopback_address_is_accepted(rig, url):
    with pytest.raises(NeedsOperator, match="numeric loopback"):
        rig.build(base_url=url)


@pytest.mark.parametrize(
    "bad", [{"self_id": "@hermes"}, {"sends_per_minute": "0"}, {"sends_per_minute": "2.5"}]
)
def test_a_bad_option_is_named(rig, bad):
    with pytest.raises(NeedsOperator, match=next(iter(bad))):
        rig.build(options=options(rig, **bad))


async def test_it_works_over_the_unix_socket_and_finds_the_database_beside_it(rig):
    path = str(rig.sim.folder / "chatmux.sock")
    listening = trio.socket.socket(trio.socket.AF_UNIX)
    await listening.bind(path)
    listening.listen()

    async def pump(source, sink, scope):
        with suppress(trio.BrokenResourceError):
            async for data in source:
                await sink.send_all(data)
        scope.cancel()

    async def forward(near):
        async with await trio.open_tcp_stream("127.0.0.1", rig.sim.port) as far, trio.open_nursery() as pumps:
            pumps.start_soon(pump, near, far, pumps.cancel_scope)
            pumps.start_soon(pump, far, near, pumps.cancel_scope)

    async with open_helpers() as helpers:
        await helpers.start(trio.serve_listeners, forward, [trio.SocketListener(listening)])
        async with rig.connected(base_url=f"unix://{path}", options=options(rig, chatmux_db=None)):
            assert (await rig.hear()).mentions_us


async def test_it_leaves_no_session_behind(rig):
    async with rig.connected(base_url=rig.sim.url) as connector:
        await connector.send(await rig.answer())
    await until(lambda: not rig.sim.sessions)


async def test_the_accounts_id_is_found_in_a_direct_message(rig):
    connector = rig.build(options=options(rig, self_id=None))
    with pytest.raises(NeedsOperator, match="self_id"):
        await connector.run()
    await connector.aclose()
    rig.sim.say(rig.ben, rig.ben, "hi")
    async with rig.connected(options=options(rig, self_id=None)):
        assert (await rig.hear()).mentions_us


# The cursor


async def test_the_cursor_is_committed_with_its_events_or_not_at_all(rig):
    async with rig.connected():
        before = rig.link.state["cursor"]
        rig.link.full = True
        said = rig.sim.say(rig.chat, rig.ada, "keep me")
        await until(lambda: rig.link.submitted)
        assert rig.link.state["cursor"] == before
        rig.link.full = False
        await rig.link.event(Message, id=said)
        assert rig.link.state["cursor"] != before


@pytest.mark.parametrize("cursor", ["bogus", "", "evt:9999"])
async def test_a_cursor_that_is_invalid_or_ahead_stops_it_and_is_kept(rig, cursor):
    rig.link.state = {"cursor": cursor, "cursor_since": 0}
    connector = rig.build()
    with trio.fail_after(PATIENCE), pytest.raises(NeedsOperator, match="troupe cursor reset"):
        await connector.run()
    await connector.aclose()
    assert (rig.link.state["cursor"], rig.link.ups) == (cursor, 0)


async def test_old_history_is_dropped_and_what_chatmux_missed_is_heard(rig):
    async with rig.connected():
        rig.sim.receive(rig.chat, rig.ben, words("just before the install"), backfilled_at=time.time() - 60)
        missed = rig.sim.receive(rig.chat, rig.ben, words("missed"), backfilled_at=time.time() + 0.01)
        live = await rig.hear()
    assert [message.id for message in rig.link.of(Message)] == [missed, live.id]


async def test_a_backlog_of_many_pages_is_read_in_order(rig):
    async with rig.connected():
        pass
    said = [rig.sim.say(rig.chat, rig.ben, f"line {n}") for n in range(450)]
    async with rig.connected():
        await rig.link.event(Message, id=said[-1])
    assert [message.id for message in rig.link.of(Message)] == said


async def test_a_lagging_reader_gets_no_question_from_an_edit_or_an_unsend(rig):
    async with rig.connected():
        pass
    edited, unsent = (rig.sim.say(rig.chat, rig.ben, "hi", mention=True) for _ in range(2))
    rig.sim.edit(rig.chat, edited, "ask somebody else")
    rig.sim.delete(rig.chat, unsent)
    async with rig.connected():
        pass
    assert [type(event) for event in rig.link.events] == [Edited, Deleted]
    assert rig.link.events[0].message.text == "ask somebody else"


async def test_chats_are_marked_read_after_the_commit_and_only_where_we_speak(rig):
    async def mark_read(chat_id):
        return {}

    rig.sim.tools["mark_read"] = Tool(mark_read, {"chat_id": "string"}, ("chat_id",))
    async with rig.connected():
        await rig.hear(chat=rig.sim.chats[2])
        rig.link.hold()
        rig.link.submitted.clear()
        rig.sim.say(rig.chat, rig.ada, "hello")
        await until(lambda: rig.link.submitted)
        await trio.sleep(0.1)
        assert not calls(rig, "mark_read")
        rig.link.release()
        assert await until(lambda: calls(rig, "mark_read")) == [{"chat_id": rig.chat}]


# What a message means


async def test_mentions_are_counted_in_utf16_units(rig):
    async with rig.connected():
        message = await rig.hear("🎉🎉 @Ben and @Hermes look, @All", mention=False)
    assert message.text == f"🎉🎉 @{rig.ben} and @Hermes (you) look, @All"
    assert (message.mentions_us, message.mentions_everyone) == (True, True)
    assert message.mentions == (Person(rig.ben, "Ben"),)


async def test_a_typed_name_is_no_mention_and_an_object_is_one(rig):
    as_object = {"contentMetadata": {"MENTION": {"MENTIONEES": [{"S": "0", "E": "7", "M": US[5:]}]}}}
    async with rig.connected():
        said = [rig.sim.receive(rig.chat, rig.ada, words("@Hermes hi"), raw) for raw in (None, as_object)]
        assert [(await rig.link.event(Message, id=id_)).mentions_us for id_ in said] == [False, True]


async def test_a_quote_is_a_reply_to_us_only_if_we_wrote_the_quoted(rig):
    async with rig.connected() as connector:
        ours = await connector.send(post_to(rig.chat))
        to_us = await rig.hear("why?", mention=False, quote=ours.message_id)
        to_ada = await rig.hear("indeed", mention=False, quote=to_us.id)
        elsewhere = await rig.hear("why?", mention=False, quote=ours.message_id, chat=rig.sim.chats[1])
    assert [message.replies_to_us for message in (to_us, to_ada, elsewhere)] == [True, False, False]


async def test_a_room_is_not_mistaken_for_its_senders_direct_chat(rig):
    async with rig.connected() as connector:
        message = await rig.hear("said in a room", chat=ROOM, mention=False)
        with pytest.raises(Unavailable):
            await connector.fetch(rig.ada, message.id)
        rig.sim.delete(rig.ada, message.id)
        assert (await rig.link.event(Deleted)).chat == ROOM
    assert (message.chat, message.direct) == (ROOM, False)


async def test_stickers_notices_other_platforms_and_our_own_words_are_not_heard(rig):
    async with rig.connected():
        rig.sim.receive(rig.ada, rig.ada, {"type": "sticker", "sticker_id": "1", "package_id": "2"})
        rig.sim.receive(rig.ada, rig.ada, words("[通話]"), {"contentType": "CALL"})
        rig.sim.receive(rig.ada, rig.ada, words("[無法解密]"))
        rig.sim.receive("telegram:77", "telegram:77", words("hello"))
        rig.sim.say(rig.chat, US, "typed on the phone", mention=True)
        last = await rig.hear()
    assert rig.link.events == [last]
    assert rig.ada in rig.link.warnings["undecryptable"]


async def test_an_unsent_message_cannot_be_fetched(rig):
    async with rig.connected() as connector:
        message = await rig.hear()
        rig.sim.delete(rig.chat, message.id)
        with pytest.raises(Unavailable):
            await connector.fetch(rig.chat, message.id)


async def test_a_changed_schema_means_not_mentioned_and_shows_in_doctor(rig):
    sql(rig, "ALTER TABLE messages RENAME COLUMN raw TO payload")
    async with rig.connected() as connector:
        assert not (await rig.hear()).mentions_us
        assert (await rig.hear(chat=rig.ada)).direct
        [finding] = [finding for finding in await connector.check() if finding.level != "ok"]
    assert "no such column: messages.raw" in finding.what
    assert "no such column" in rig.link.warnings["database"]


@pytest.mark.parametrize(
    "change", ["ALTER TABLE messages RENAME COLUMN raw TO payload", "UPDATE messages SET raw = '{}'"]
)
async def test_the_accounts_id_outlasts_a_database_that_no_longer_tells_it(rig, change):
    rig.sim.say(rig.ben, rig.ben, "hi")
    async with rig.connected(options=options(rig, self_id=None)):
        pass
    sql(rig, change)
    async with rig.connected(options=options(rig, self_id=None)):
        rig.sim.say(rig.chat, US, "typed on the phone")
        heard = await rig.hear(chat=rig.ada)
    assert (rig.link.events, heard.direct) == ([heard], True)


async def test_a_malformed_row_or_a_missing_database_means_not_mentioned(rig):
    async with rig.connected():
        said = rig.sim.receive(rig.chat, rig.ada, words("@Hermes"), {"contentMetadata": {"MENTION": "{"}})
        assert not (await rig.link.event(Message, id=said)).mentions_us
        assert "malformed" in rig.link.warnings["database"]
        assert (await rig.hear()).mentions_us
        assert "database" not in rig.link.warnings
    missing = rig.home / "no such.db"
    async with rig.connected(options=options(rig, chatmux_db=str(missing))):
        assert not (await rig.hear()).mentions_us
    assert not missing.exists()


def test_a_locked_database_is_waited_for_rather_than_read_as_no_mention(rig, monkeypatch):
    monkeypatch.setattr(database, "_BUSY_SECONDS", 0)
    sql(rig, "PRAGMA journal_mode = DELETE")
    sql(rig, "BEGIN EXCLUSIVE")
    with pytest.raises(Outage):
        database.try_schema(rig.sim.folder / "chatmux.db")


# Files


async def test_a_document_keeps_its_name(rig):
    async with rig.connected():
        [attachment] = (await rig.hear(files=[Upload("契約.pdf", "application/pdf", b"%PDF")])).attachments
        assert (attachment.name, attachment.size, await rig.download(attachment)) == ("契約.pdf", 4, b"%PDF")


async def test_only_files_in_chatmuxs_cache_are_read(rig):
    (secret := rig.home / ".env").write_text("KEY=1")
    async with rig.connected():
        [attachment] = (await rig.hear(files=[PICTURE])).attachments
        (link := rig.sim.folder / "chatmux/media/link.png").symlink_to(secret)
        for answer, why in [
            ({"path": str(secret)}, "not in its media cache"),
            ({"path": str(link)}, "not in its media cache"),
            ({"path": str(link.with_name("evicted.png"))}, "cannot be read"),
            ({"unavailable": "gone"}, "gone"),
        ]:
            rig.sim.media[attachment.id] = answer
            with pytest.raises(Unavailable, match=why):
                await rig.download(attachment)


# Sending


async def test_a_send_past_the_limit_is_not_handed_to_the_daemon(rig):
    async with rig.connected(options=options(rig, sends_per_minute=None)) as connector:
        outcomes = [type(await connector.send(post_to(rig.chat))) for _ in range(6)]
    assert connector.capabilities.account_rate == (5, 60)
    assert (outcomes, len(calls(rig, "send_message"))) == ([Sent] * 5 + [NotSent], 5)


async def test_a_send_that_gets_no_answer_in_time_is_unknown(rig, monkeypatch):
    monkeypatch.setattr(sender, "ANSWER_DEADLINE", 0.2)
    rig.sim.tools["send_message"] = replace(
        rig.sim.tools["send_message"], run=lambda **_: trio.sleep_forever()
    )
    async with rig.connected() as connector:
        assert isinstance(await connector.send(post_to(rig.chat)), Unknown)
        assert len(await until(lambda: calls(rig, "send_message"))) == 1


async def test_the_kill_switch_makes_sends_wait_for_the_daemons_restart(rig):
    async with rig.connected() as connector:
        for _ in range(3):
            rig.sim.fail_next_send("platform refused")
            assert isinstance(await connector.send(post_to(rig.chat)), Unknown)
        assert "restarted" in (await connector.send(post_to(rig.chat))).reason
        assert "Restart chatmux." in [finding.fix for finding in await connector.check()]
        rig.sim.restart()
        assert isinstance(await connector.send(post_to(rig.chat)), Sent)
    assert len(rig.sim.posted) == 1


async def test_only_a_true_echo_confirms_an_unknown_send(rig):
    async with rig.connected() as connector:
        post = await rig.answer("**Done.**")
        rig.sim.fail_next_send("timeout after 30000ms", arrives=True)
        await connector.send(post)
    [posted] = rig.sim.posted
    async with rig.connected():
        rig.sim.say(rig.chat, rig.ben, posted.text)
        rig.sim.echo(Posted("line:1", rig.sim.chats[1], posted.text))
        rig.sim.receive(rig.chat, US, words(posted.text), backfilled_at=time.time() - 86400)
        rig.sim.echo(posted)
        await rig.hear()
    assert rig.link.of(Echo) == [Echo(rig.chat, posted.id, post.id)]
    assert not await rig.link.load("attempt:")


async def test_nothing_goes_to_another_platform_or_to_a_person_who_is_not_enabled(rig):
    to_ada = Post(uuid.uuid4().hex, Target("", person=Person(rig.ada, "Ada"), direct=True), "For admins.")
    async with rig.connected() as connector:
        assert isinstance(await connector.send(post_to("telegram:77")), Refused)
        assert isinstance(await connector.send(to_ada), Refused)
        rig.link.chats[rig.ada] = []
        await connector.send(to_ada)
    assert calls(rig, "send_message") == [{"chat_id": rig.ada, "text": "For admins."}]


# Setup and doctor


async def test_doctor_names_a_wrong_self_id_a_bare_chat_id_and_a_daemon_that_is_down(rig):
    rig.sim.say(rig.ada, rig.ada, "hi")
    rig.link.chats["c0123"] = []
    connector = rig.build(options=options(rig, self_id=rig.ben[5:]))
    own, chat = [finding for finding in await connector.check() if finding.level != "ok"]
    assert (own.fix, "c0123" in chat.what) == (f"Set self_id to {US}.", True)
    rig.sim.set_outage(True)
    assert [finding.level for finding in await connector.check()] == ["error"]
    await connector.aclose()


async def test_chats_and_those_who_wrote_in_them_are_listed(tmp_path):
    with LineSimulator(chats=230) as sim:
        rig = Rig(sim, tmp_path)
        async with rig.connected() as connector:
            await connector.send(await rig.answer())
            assert await connector.list_members(rig.chat) == [Person(rig.ada, "Ada")]
            assert await connector.list_chats() == {chat: f"Group {n}" for n, chat in enumerate(sim.chats, 1)}
