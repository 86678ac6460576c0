"""Posts, as a real Synapse takes them and people's clients show them."""

import sys
import uuid
from contextlib import ExitStack
from dataclasses import replace

import pytest
import trio
from hermes_troupe.platforms import port
from hermes_troupe.platforms.port import Message, NotSent, Post, Refused, Sent, Target, Unknown
from lab.chats import MatrixChats, Scene
from lab.synapse import Synapse
from support.conformance import Rig
from support.link import until

pytestmark = pytest.mark.matrix


def in_history(scene, room, words):
    page = scene.ada.call("GET", f"rooms/{room}/messages", dir="b", limit=100)["chunk"]
    return [event for event in page if words in event["content"].get("body", "")]


def file(rig, data, name="v.ogg", mime="audio/ogg", kind="voice"):
    (path := rig.home / "copy").write_bytes(data)
    return port.File(path, name, mime, kind, len(data))


async def test_the_posts_id_is_its_transaction_id_and_its_echo_names_it(rig, scene):
    async with rig.connected() as connector:
        post = await rig.answer(f"Once {uuid.uuid4()}")
        rig.sim.lose_next_send_reply()
        assert isinstance(await connector.send(post), Unknown)
        echo = await rig.link.event(port.Echo, post=post.id)
        assert await connector.send(post) == Sent(echo.message_id)
    assert len(in_history(scene, rig.chat, post.text)) == 1


async def test_a_lost_reply_is_settled_when_the_server_no_longer_knows_the_transaction(rig, scene, tmp_path):
    """To Synapse, a new token makes an old transaction id new, as the passing of a day does."""
    async with rig.connected() as connector:
        post = await rig.answer(f"Once {uuid.uuid4()}")
        rig.sim.lose_next_send_reply()
        await connector.send(post)
    with MatrixChats(scene) as other_device:
        connector = Rig(other_device, tmp_path).build()
        [event] = in_history(scene, rig.chat, post.text)
        assert await connector.reconcile(post, rig.link.now()) == Sent(event["event_id"])
        other_device.failing.add("/messages")
        assert isinstance(await connector.reconcile(post, rig.link.now()), Unknown)
        await connector.send(post)
        await connector.aclose()
    assert len(in_history(scene, rig.chat, post.text)) == 2, "so sending again would have doubled it"


async def test_markdown_arrives_as_html_and_as_words(rig, scene):
    async with rig.connected() as connector:
        sent = await connector.send(await rig.answer("**Yes** <script>"))
    content = scene.ada.call("GET", f"rooms/{rig.chat}/event/{sent.message_id}")["content"]
    assert (content["body"], content["formatted_body"]) == (
        "**Yes** <script>",
        "<strong>Yes</strong> &lt;script&gt;",
    )


@pytest.mark.parametrize("unit", ["上海🎉", '"&<', "- a\n"], ids=["wide", "escaped", "list"])
async def test_the_largest_part_fits_an_event_also_as_an_edit(rig, unit):
    async with rig.connected() as connector:
        part, _, *_ = connector.split(unit * 3000)
        post = await rig.answer(part)
        sent = await connector.send(post)
        assert await connector.send(replace(post, id=uuid.uuid4().hex, replaces=sent.message_id)) == sent


async def test_an_answer_whose_thread_cannot_start_is_still_posted(rig):
    async with rig.connected() as connector:
        inner = await rig.hear(thread=(await rig.hear()).id)
        assert isinstance(
            await connector.send(Post(uuid.uuid4().hex, Target(rig.chat, inner.id), "Here.")), Sent
        )
    assert [post.thread for post in rig.sim.posted] == [None]


async def test_voice_goes_out_as_a_voice_message(rig, scene):
    async with rig.connected() as connector:
        sent = await connector.send(await rig.answer("", file=file(rig, b"sound")))
    content = scene.ada.call("GET", f"rooms/{rig.chat}/event/{sent.message_id}")["content"]
    assert (content["msgtype"], content["org.matrix.msc3245.voice"]) == ("m.audio", {})
    assert rig.sim.posted[0].file.data == b"sound"


async def test_it_types_until_the_last_turn_of_a_room_ends(rig, scene):
    def typing():
        return scene.ada.client.rooms[rig.chat].typing_users

    async with rig.connected() as connector:
        for turn in "ab":
            await connector.show(turn, Target(rig.chat), port.Started("?"))
        await until(lambda: typing() == [scene.bot.id])
        await connector.show("a", Target(rig.chat), port.Ended("done"))
        await trio.sleep(0.3)
        assert typing() == [scene.bot.id]
        await connector.show("b", Target(rig.chat), port.Ended("done"))
        await until(lambda: not typing())


async def test_a_reaction_decides_only_on_a_card_and_also_after_a_lost_reply_and_a_restart(rig, scene):
    card = port.ApprovalCard("a1b2", "terminal", "ls", (rig.ben,), rig.link.now() + 600)
    async with rig.connected() as connector:
        post = await rig.answer("May I?", card=card)
        plain = await connector.send(replace(post, id=uuid.uuid4().hex, card=None))
        rig.sim.lose_next_send_reply()
        await connector.send(post)
    shown = rig.sim.posted[-1]
    forged = scene.chen.send(rig.chat, {"msgtype": "m.text", "body": "Cake?", "hermes_troupe.post": post.id})
    for event, key in ((plain.message_id, "✅"), (forged, "✅"), (shown.id, "👍"), (shown.id, "❌\ufe0f")):
        scene.ben.react(rig.chat, event, key)
    async with rig.connected() as connector:
        await rig.hear()
        assert [(each.approval, each.approved) for each in rig.link.of(port.Decision)] == [("a1b2", False)]
        await connector.reconcile(post, rig.link.now())
        assert shown.buttons == ("Approve", "Deny")
        await connector.send(replace(post, id=uuid.uuid4().hex, text="Denied.", card=None, replaces=shown.id))
    assert (shown.text, shown.buttons) == ("Denied.", ())


async def test_without_the_extra_an_encrypted_room_gets_nothing_in_clear(rig, scene, monkeypatch):
    monkeypatch.setitem(sys.modules, "vodozemac", None)
    room = scene.room("Soon secret", guests=[scene.bot])
    rig.link.chats = {room: []}
    connector, target = rig.build(), Target(room)
    assert isinstance(await connector.send(Post(uuid.uuid4().hex, target, "Before.")), Sent)
    scene.ada.call("PUT", f"rooms/{room}/state/m.room.encryption/", {"algorithm": "m.megolm.v1.aes-sha2"})
    for post in (
        Post(uuid.uuid4().hex, target, "After."),
        Post(uuid.uuid4().hex, target, file=file(rig, b"x")),
    ):
        outcome = await connector.send(post)
        assert isinstance(outcome, Refused)
        assert "pip install 'hermes-troupe[matrix]'" in outcome.reason
    [error] = [finding for finding in await connector.check() if finding.level == "error"]
    await connector.aclose()
    assert room in error.what
    assert "hermes-troupe[matrix]" in error.fix
    assert [post.text for post in rig.sim.posted] == ["Before."]


async def test_nothing_is_posted_while_it_cannot_tell_whether_a_room_is_encrypted(rig):
    rig.sim.failing.add("m.room.encryption")
    connector = rig.build()
    assert isinstance(await connector.send(Post(uuid.uuid4().hex, Target(rig.chat), "Hm.")), NotSent)
    await connector.aclose()
    assert not rig.sim.posted


class TestOnAStrictServer:
    """One with a rate limit and a small upload limit, which works out whom each event notifies."""

    @pytest.fixture(scope="class")
    @classmethod
    def scene(cls):
        limit = {"per_second": 1, "burst_count": 6}
        with ExitStack() as stack:
            synapse = stack.enter_context(
                Synapse(rc_message=limit, max_upload_size="1K", push={"enabled": True})
            )
            yield Scene(synapse, stack, chats=1)

    async def test_the_model_cannot_ping_the_room_even_where_the_bot_has_the_power_to(self, rig, scene):
        def highlights():
            found = scene.ben.call("GET", "notifications", only="highlight")["notifications"]
            return [each["event"]["event_id"] for each in found]

        where = f"rooms/{rig.chat}/state/m.room.power_levels/"
        scene.ada.call("PUT", where, scene.ada.call("GET", where) | {"notifications": {"room": 0}})
        text = f"@room `@room` Ben {rig.ben} [Ben](https://matrix.to/#/{rig.ben})"
        connector = rig.build()
        assert isinstance(await connector.send(Post(uuid.uuid4().hex, Target(rig.chat), text)), Sent)
        await connector.aclose()
        loud = {"msgtype": "m.text", "body": "@room", "m.mentions": {"room": True}}
        control = scene.synapse.call(scene.bot, "PUT", f"rooms/{rig.chat}/send/m.room.message/1", loud)
        assert await until(highlights) == [control["event_id"]]

    async def test_a_file_that_is_too_large_is_refused_with_the_limit(self, rig):
        connector = rig.build()
        outcome = await connector.send(Post(uuid.uuid4().hex, Target(rig.chat), file=file(rig, bytes(2000))))
        await connector.aclose()
        assert outcome == Refused("the homeserver takes files of up to 1,024 bytes")

    async def test_waiting_as_long_as_the_server_asks_is_enough(self, rig, scene):
        connector = rig.build()
        for number in range(200):
            post = Post(uuid.uuid4().hex, Target(rig.chat), f"Post {number}.")
            if isinstance(outcome := await connector.send(post), NotSent):
                break
        assert 0 < outcome.retry_after <= 1
        assert not in_history(scene, rig.chat, post.text)
        await trio.sleep(outcome.retry_after + 0.01)
        assert isinstance(await connector.send(post), Sent)
        await connector.aclose()

    async def test_it_goes_on_across_a_restart_of_the_server(self, rig, scene):
        await trio.sleep(2)  # For the rate limit.
        async with rig.connected() as connector:
            post = Post(uuid.uuid4().hex, Target(rig.chat), "Across.")
            sent = await connector.send(post)
            await trio.to_thread.run_sync(scene.synapse.stop)
            await trio.to_thread.run_sync(scene.synapse.start)
            assert await connector.send(post) == sent
            back = scene.ada.call(
                "PUT", f"rooms/{rig.chat}/send/m.room.message/1", {"msgtype": "m.text", "body": "up"}
            )
            await rig.link.event(Message, id=back["event_id"])
        assert len(in_history(scene, rig.chat, "Across.")) == 1
