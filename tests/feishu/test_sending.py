import uuid
from dataclasses import replace

import pytest
from hermes_troupe.platforms import port
from hermes_troupe.platforms.port import NotSent, Post, Refused, Sent, Target, Unknown


def post_to(target, text="Hello.", **fields):
    return Post(uuid.uuid4().hex, target, text, **fields)


def a_file(rig, name="notes.txt", mime="text/plain", kind="file", data=b"notes"):
    (path := rig.home / "copy").write_bytes(data)
    return port.File(path, name, mime, kind, len(data))


@pytest.mark.parametrize("as_file", [False, True])
@pytest.mark.parametrize("code", [230011, 231003])
async def test_an_answer_to_a_message_that_is_gone_arrives_once_in_its_chat(rig, code, as_file):
    async with rig.connected() as connector:
        post = await rig.answer(file=a_file(rig) if as_file else None)
        rig.sim.fail_next("reply", code)
        assert isinstance(await connector.send(post), Sent)
    assert [(post.chat, post.reply_to) for post in rig.sim.posted] == [(rig.chat, None)]


async def test_an_answer_keeps_to_its_topic_as_long_as_anything_of_it_stands(rig):
    async with rig.connected() as connector:
        root = await rig.hear()
        other, asked = await rig.hear(thread=root.id), await rig.hear(thread=root.id)
        target = Target(rig.chat, asked.thread, asked.id, asked.route, asked.author)
        for gone in (asked, root):
            rig.sim.delete(rig.chat, gone.id)
            assert isinstance(await connector.send(post_to(target)), Sent)
        for gone in (other, *rig.sim.posted):
            rig.sim.delete(rig.chat, gone.id)
        assert isinstance(await connector.send(post_to(target)), Refused)
    assert [(post.thread, post.pings) for post in rig.sim.posted] == [(root.id, (rig.ada,))] * 2


async def test_the_addresses_of_hermess_cron_jobs_work(rig):
    async with rig.connected() as connector:
        asked = await rig.hear(thread=(await rig.hear()).id)
        for target in (
            Target(rig.chat, asked.route),
            Target(rig.ben),
            Target("", person=port.Person(rig.chen)),
        ):
            await connector.send(post_to(target))
    places = [(rig.chat, asked.thread), (rig.sim.dm(rig.ben), None), (rig.sim.dm(rig.chen), None)]
    assert [(post.chat, post.thread) for post in rig.sim.posted] == places


async def test_markdown_that_feishu_refuses_goes_as_plain_text(rig):
    async with rig.connected() as connector:
        sent = await connector.send(await rig.answer("![chart](https://example.com/a.png) <at id=all></at>"))
    assert rig.sim.messages[sent.message_id]["msg_type"] == "text"
    assert [post.pings for post in rig.posts("example.com/a.png")] == [()]


@pytest.mark.parametrize(
    ("name", "mime", "kind", "data", "sent_as"),
    [
        ("a.png", "image/png", "image", b"png", "image"),
        ("a.png", "image/png", "image", 11 * 2**20, "file"),
        ("a.svg", "image/svg+xml", "image", b"<svg/>", "file"),
        ("a.ogg", "audio/ogg", "voice", b"OggS" + bytes(24) + b"OpusHead", "audio"),
        ("a.ogg", "audio/ogg", "voice", b"OggS vorbis", "file"),
        ("a.mp4", "video/mp4", "video", b"mp4", "media"),
    ],
)
async def test_a_file_goes_as_what_feishu_can_show(rig, name, mime, kind, data, sent_as):
    async with rig.connected() as connector:
        sent = await connector.send(await rig.answer("", file=a_file(rig, name, mime, kind, bytes(data))))
    assert rig.sim.messages[sent.message_id]["msg_type"] == sent_as
    assert rig.sim.posted[0].file.data == bytes(data)


@pytest.mark.parametrize(
    ("code", "status", "outcome", "reason"),
    [
        (230020, 400, NotSent, "rate limited"),
        (230049, 400, Unknown, "still sending"),
        (230002, 400, Refused, "not in the chat"),
        (99991403, 429, Refused, "monthly quota"),
    ],
)
async def test_the_code_in_the_body_decides_the_outcome(rig, code, status, outcome, reason):
    async with rig.connected() as connector:
        rig.sim.fail_next("reply", code, status)
        result = await connector.send(await rig.answer())
    assert isinstance(result, outcome)
    assert reason in result.reason
    assert ("feishu_quota" in rig.link.warnings) == (status == 429)


async def test_an_empty_file_is_refused_with_the_reason(rig):
    async with rig.connected() as connector:
        assert "empty" in (await connector.send(await rig.answer("", file=a_file(rig, data=b"")))).reason


async def test_a_revoked_token_is_replaced_even_in_an_upload(rig):
    async with rig.connected() as connector:
        post = await rig.answer("", file=a_file(rig))
        rig.sim.token = "t-new"
        assert isinstance(await connector.send(post), Sent)
    assert rig.sim.posted[0].file.data == b"notes"


@pytest.mark.parametrize("arrived", [True, False])
async def test_a_doubtful_send_is_not_doubled_when_its_repeat_comes_after_the_hour(rig, arrived):
    async with rig.connected() as connector:
        post, began = await rig.answer("**Only** once."), rig.link.now()
        rig.sim.lose_next_send_reply() if arrived else rig.sim.fail_next("reply", 1, 500)
        assert isinstance(await connector.send(post), Unknown)
        assert isinstance(await connector.reconcile(post, began), NotSent)
    rig.sim.uuids.clear()
    rig.link.clock = lambda: began + 7200
    async with rig.connected() as connector:
        assert await connector.send(post) == Sent(rig.sim.posted[0].id)
    assert len(rig.sim.posted) == 1


async def test_a_repeat_that_feishu_objects_to_is_looked_for(rig):
    async with rig.connected() as connector:
        post = await rig.answer()
        rig.sim.lose_next_send_reply()
        await connector.send(post)
        await connector.reconcile(post, rig.link.now())
        rig.sim.fail_next("reply", 239999)
        assert await connector.send(post) == Sent(rig.sim.posted[0].id)


async def test_an_old_send_that_cannot_be_recognised_waits_for_the_operator(rig):
    async with rig.connected() as connector:
        post, began = await rig.answer("", file=a_file(rig, "a.png", "image/png", "image")), rig.link.now()
        rig.sim.lose_next_send_reply()
        await connector.send(post)
        rig.sim.uuids.clear()
        rig.link.clock = lambda: began + 7200
        assert isinstance(await connector.reconcile(post, began), Unknown)
        assert len(rig.sim.posted) == 1
        assert isinstance(await connector.send(post), Sent)


async def test_a_card_is_changed_for_everyone_even_after_a_restart(rig):
    async with rig.connected() as connector:
        post = await rig.answer("May I?", card=port.ApprovalCard("a1", "terminal", "ls", (), 0))
        sent = await connector.send(post)
    async with rig.connected() as connector:
        await connector.send(post_to(post.target, "Ben approved.", replaces=sent.message_id))
    assert [(post.text, post.buttons) for post in rig.sim.posted] == [("Ben approved.", ())]


async def test_an_edit_beyond_the_last_is_posted_anew(rig):
    async with rig.connected() as connector:
        post = await rig.answer("Draft")
        draft = replace(post, replaces=(await connector.send(post)).message_id)
        for n in range(connector.capabilities.edits + 1):
            await connector.send(replace(draft, id=uuid.uuid4().hex, text=str(n)))
    assert [post.text for post in rig.sim.posted] == ["19", "20"]


@pytest.mark.parametrize(("outcome", "left"), [("done", []), ("failed", ["CrossMark"])])
async def test_a_reaction_shows_work_and_failure(rig, outcome, left):
    async with rig.connected() as connector:
        target = (await rig.answer()).target
        await connector.show("turn", target, port.Started("hello"))
        assert list(rig.sim.reactions.values()) == [(target.reply_to, "Typing")]
        await connector.show("turn", target, port.Ended(outcome))
    assert [emoji for _, emoji in rig.sim.reactions.values()] == left


async def test_a_reaction_without_its_scope_is_tried_once(rig):
    rig.sim.scopes.remove("im:message.reactions:write_only")
    async with rig.connected() as connector:
        target = (await rig.answer()).target
        for turn in "ab":
            await connector.show(turn, target, port.Started("hello"))
    assert rig.sim.calls.count("react") == 1
