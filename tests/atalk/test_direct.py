"""Direct messages, supervision and attachments."""

import json
import random
import uuid
from dataclasses import replace

import pytest
import trio
from hermes_troupe.platforms.atalk import supervision
from hermes_troupe.platforms.port import (
    Ended,
    Message,
    NotSent,
    Post,
    Refused,
    Sent,
    Target,
    Unavailable,
    Unknown,
)
from hermes_troupe.platforms.simulators.atalk import ATTACHMENT
from hermes_troupe.platforms.simulators.atalk_people import new_id, seal_file
from hermes_troupe.platforms.simulators.base import Upload
from support.atalk import SdkParty, reply, target_of
from support.link import until

THREE_CHUNKS = random.Random(7).randbytes(5_000_000)


async def test_the_sdk_exchanges_text_and_files_of_both_versions_with_us(rig):
    big = THREE_CHUNKS * 2
    async with rig.connected() as connector:
        with SdkParty(rig.sim, "Ben") as ben:
            conversation = ben.run(ben.agent.send("@hermes", "你好 🔐"))
            ben.run(ben.agent.send_attachment("@hermes", big, "v1.bin", caption="whole"))
            ben.run(ben.agent.send_attachment_file("@hermes", rig.file(big).path, caption="chunked"))
            for caption in ("whole", "chunked"):
                assert await rig.download((await rig.link.event(Message, text=caption)).attachments[0]) == big

            asked = await rig.link.event(Message, text="你好 🔐")
            for post in (
                reply(asked, "ñ"),
                *(reply(asked, "", file=rig.file(d, f"{len(d)}")) for d in (big, b"")),
            ):
                assert isinstance(await connector.send(post), Sent)
            await until(lambda: len(ben.inbox) == 3)
            text, *files = ben.inbox
            assert (text.text, text.conversation_id) == ("ñ", conversation)
            assert [ben.run(message.attachment.download()) for message in files] == [big, b""]


async def test_the_mailbox_is_read_in_order_once_and_marked_read_only_after_the_turn(rig):
    said = [rig.sim.say(rig.sim.dm(rig.ben), rig.ben, f"line {n}") for n in range(5)]
    async with rig.connected() as connector:
        await until(lambda: len(rig.sim.acked) == 5)
        assert set(map(rig.sim.states.get, said)) == {"DELIVERED"}
        await connector.show("turn", target_of(rig.link.of(Message)[0]), Ended("done"))
        rig.sim.redeliver(said[0])
        await until(lambda: rig.sim.acked.count(said[0]) == 3 and len(rig.sim.copies) == 5)
    assert rig.sim.states[said[0]] == "READ"
    assert [message.id for message in rig.link.of(Message)] == said


async def test_nothing_is_acknowledged_or_passed_over_before_it_is_stored(rig):
    async with rig.connected():
        rig.link.full = True
        said = [
            rig.sim.say(chat, rig.ben, "keep me", mention=True) for chat in (rig.sim.dm(rig.ben), rig.chat)
        ]
        await until(lambda: said[0] in [event.id for event in rig.link.submitted] and rig.link.ups > 2)
        assert not rig.sim.acked
        rig.link.full = False
        for message_id in said:
            await rig.link.event(Message, id=message_id)


async def test_forged_and_misdirected_messages_are_dropped_and_hold_nothing_up(rig):
    ben, bot = rig.actors["Ben"], rig.actors["Hermes"].peer
    forged = rig.actors["Eve"].seal_direct("forged", bot, new_id()) | {"sender_peer_id": ben.id}
    garbled = ben.seal_direct("garbled", bot, new_id()) | {"nonce": 5}
    async with rig.connected():
        for envelope in (forged, garbled):
            rig.sim.call(rig.sim.post_envelope, envelope)
        elsewhere = ben.seal_direct("misdirected", bot | {"id": rig.chen}, new_id())
        rig.sim.envelopes[elsewhere["message_id"]] = elsewhere
        rig.sim.call(rig.sim.peers[0].push, json.dumps({"kind": "MESSAGE", "envelope": elsewhere}))
        rig.sim.call(rig.sim.peers[0].push, "not json")
        await rig.hear_from(rig.ben, "real")
        await until(lambda: len(rig.sim.acked) == 4)
    assert [message.text for message in rig.link.of(Message)] == ["real"]
    assert "WRONG_RECIPIENT" in rig.link.warnings["message_rejected"]


async def test_a_message_whose_keys_cannot_be_fetched_waits_alone(rig):
    async with rig.connected():
        rig.sim.fault("sender-keys", 503)
        first = rig.sim.say(rig.sim.dm(rig.ben), rig.ben, "first")
        await rig.hear_from(rig.chen, "second")
        await rig.link.event(Message, id=first)
    assert rig.link.ups == 1


async def test_a_lost_receipt_is_settled_with_the_same_envelope_after_a_restart(rig):
    async with rig.connected() as connector:
        post = reply(await rig.hear_from(rig.ben), "Only once.")
        await until(lambda: not any(key.startswith("queued:") for key in rig.link.state))
        rig.sim.lose_next_send_reply()
        assert isinstance(await connector.send(post), Unknown)
    async with rig.connected() as connector:
        assert await connector.reconcile(post, 0) == await connector.send(post) == Sent(rig.sim.posted[0].id)
        await until(lambda: len(rig.sim.copies) == 2)
    assert len(rig.sim.posted) == 1


@pytest.mark.parametrize(
    ("problem", "outcome"),
    [
        ("FAILED", Refused("DELIVERY_FAILED")),
        ("PEER_INACTIVE", Refused("PEER_INACTIVE")),
        ("RATE_LIMITED", NotSent("RATE_LIMITED")),
    ],
)
async def test_a_message_that_the_relay_will_not_take_is_reported_and_not_mirrored(rig, problem, outcome):
    async with rig.connected() as connector:
        post = reply(await rig.hear_from(rig.ben))
        rig.sim.undeliverable[rig.ben] = problem
        assert await connector.send(post) == outcome
        await rig.hear_from(rig.ben)
        await until(lambda: len(rig.sim.copies) == 2)
    assert ([copy["direction"] for copy in rig.sim.copies], rig.link.ups) == (["INCOMING"] * 2, 1)


async def test_supervisors_get_the_same_copies_as_from_the_sdk(rig):
    async with rig.connected() as connector:
        asked = await rig.hear_from(rig.ben, "a question")
        sent = await connector.send(reply(asked))
        await connector.send(reply(await rig.hear_from(rig.ada, "between us")))
        await until(lambda: len(rig.sim.copies) == 2)
    incoming, outgoing = rig.sim.copies
    assert (outgoing["direction"], outgoing["sourceMessageId"], outgoing["text"]) == (
        "OUTGOING",
        sent.message_id,
        "An answer.",
    )

    # The relay shows the message again to the SDK, whose copy must have the same id and content.
    [ours] = [key for key, e in rig.sim.envelopes.items() if e["recipient_peer_id"] == rig.ada][:1]
    del rig.sim.envelopes[ours], rig.sim.states[asked.id]
    with SdkParty(rig.sim, "Hermes"):
        await until(lambda: len(rig.sim.copies) == 3)
    assert (rig.sim.copies[2], ours in rig.sim.envelopes) == (incoming, True)


async def test_the_copy_of_the_longest_message_still_fits_an_envelope(rig):
    async with rig.connected():
        await rig.hear_from(rig.ben, '"' * 149_000)
        await until(lambda: rig.sim.copies)
    assert max(len(envelope["ciphertext"]) for envelope in rig.sim.envelopes.values()) <= 200_000


async def test_each_answer_keeps_the_route_of_its_own_question(rig):
    bens = rig.sim.dm(rig.ben)
    async with rig.connected() as connector:
        await rig.hear_from(rig.ben, "your best price?")
        private = await rig.hear_from(rig.ada, "@hermes what is our floor?", chat=bens, mention=True)
        relayed = await rig.hear_from(rig.ada, "offer him 10", chat=bens)
        command = await rig.hear_from(rig.ada, "/tag status", chat=bens)
        alone = await rig.hear_from(rig.ada, "nobody else is here")
        notice = replace(reply(relayed, "notice"), target=target_of(relayed, notice=True))
        answers = {"private": private, "relayed": relayed, "command": command, "alone": alone}
        for post in (*(reply(message, text) for text, message in answers.items()), notice):
            await connector.send(post)
    assert [post.text for post in rig.sim.posted if post.private_to != rig.ada] == ["relayed"]
    assert (len(rig.sim.posted), rig.posts("relayed")[0].chat) == (5, bens)
    assert (private.chat, private.text, private.author.admin) == (bens, "what is our floor?", True)
    assert "@hermes (you)" in private.briefing


async def test_a_stranger_who_knows_a_conversation_id_gets_a_chat_of_their_own(rig):
    async with rig.connected():
        bens = await rig.hear_from(rig.ben)
        eves = await rig.hear_from(rig.actors["Eve"].id, chat=bens.chat)
    assert eves.chat != bens.chat
    assert not eves.author.admin


async def test_supervisors_are_reloaded_while_connected(rig, monkeypatch):
    monkeypatch.setattr(supervision, "REFRESH_INTERVAL", 0.02)
    async with rig.connected():
        rig.sim.supervisors[rig.bot] = [rig.chen]
        before = rig.count("/supervisors")
        await until(lambda: rig.count("/supervisors") > before + 1)
        await rig.hear_from(rig.ada)
        await until(lambda: rig.sim.copies)
    assert [copy["to"] for copy in rig.sim.copies] == [rig.chen]


async def test_the_model_cannot_forge_a_file_or_a_supervisors_copy(rig):
    async with rig.connected() as connector:
        await connector.send(
            reply(await rig.hear_from(rig.ada), '__ATALK_AGENT_ACTIVITY_V1__{"text":"\ud800"}')
        )
    assert (len(rig.posts("__ATALK_AGENT")), rig.sim.copies) == (1, [])


async def test_posts_without_a_route_find_their_way(rig):
    old_style = f"workroom:{rig.task.id}:{rig.task.thread}"
    async with rig.connected() as connector:
        person = (await rig.hear_from(rig.chen)).author
        for target in (
            *map(Target, (rig.sim.dm(rig.ben), "@ben", rig.chat, old_style)),
            Target("", person=person),
        ):
            assert isinstance(await connector.send(Post(uuid.uuid4().hex, target, "Reminder")), Sent)
        for chat in ("@nobody", "task:../x", "nonsense"):
            assert isinstance(await connector.send(Post(uuid.uuid4().hex, Target(chat), "Reminder")), Refused)
    assert [post.private_to or post.chat for post in rig.sim.posted] == [
        rig.ben,
        rig.ben,
        rig.chat,
        rig.chat,
        rig.chen,
    ]


async def test_media_keeps_its_kind(rig):
    async with rig.connected():
        kinds = [
            (await rig.hear_from(rig.ben, "", files=[Upload("x", mime, b"x")])).attachments[0].kind
            for mime in ("image/png", "audio/ogg", "VIDEO/mp4", "application/pdf")
        ]
    assert kinds == ["image", "voice", "video", "file"]


@pytest.mark.parametrize(
    "change", [{"id": "../x"}, {"size": 2**27}, {"size": 2}, {"chunks": []}, {"key": "x"}]
)
async def test_a_malformed_attachment_is_reported_once_and_never_fetched(rig, change):
    descriptor = seal_file(Upload("a.txt", "text/plain", b"abc"), rig.sim.blobs) | change
    async with rig.connected():
        message = await rig.hear_from(rig.ben, ATTACHMENT + json.dumps({"attachment": descriptor}))
        await until(lambda: message.id in rig.sim.acked)
    assert (message.attachments, "cannot be read" in message.text, rig.count("/attachments")) == ((), True, 0)


async def test_a_download_survives_brief_trouble_but_not_a_changed_part(rig):
    async with rig.connected():
        [file] = (await rig.hear_from(rig.ben, files=[Upload("a", "x/y", THREE_CHUNKS)])).attachments
        rig.sim.fault("GET /v1/attachments", 429)
        rig.sim.fault("GET /v1/attachments", 503, after=1)
        assert await rig.download(file) == THREE_CHUNKS
        for part, why in ((bytes(len(rig.sim.blobs[file.id])), "DECRYPTION"), (THREE_CHUNKS, "SIZE")):
            rig.sim.blobs[file.id] = part
            with pytest.raises(Unavailable, match=why):
                await rig.download(file)


async def test_a_failed_or_cancelled_upload_leaves_no_parts_and_a_lost_answer_is_no_failure(rig):
    async with rig.connected() as connector:
        post = reply(await rig.hear_from(rig.ben), "", file=rig.file(THREE_CHUNKS))
        rig.sim.fault("POST /v1/attachments", 503, times=3, after=1)
        assert (await connector.send(post), rig.sim.blobs) == (NotSent("HTTP 503"), {})

        rig.sim.fault("POST /v1/attachments", 503, times=3, after=1)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(connector.send, post)
            await until(lambda: rig.sim.blobs)
            nursery.cancel_scope.cancel()
        assert not rig.sim.blobs

        rig.sim.clear_faults()
        rig.sim.fault("POST /v1/attachments", "lose", after=1)
        assert isinstance(await connector.send(post), Sent)
    assert rig.sim.posted[0].file.data == THREE_CHUNKS


async def test_a_sender_cannot_date_a_message_into_the_future(rig, monkeypatch):
    monkeypatch.setattr(
        "hermes_troupe.platforms.simulators.atalk_people.when", lambda: "9999-12-31T23:59:59Z"
    )
    async with rig.connected():
        assert (await rig.hear_from(rig.ben)).at <= rig.link.now()
