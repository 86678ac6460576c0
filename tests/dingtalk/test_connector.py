"""What is particular to DingTalk, over real sockets."""

import json
import time
import uuid
from dataclasses import replace

import pytest
from hermes_troupe.platforms import port
from hermes_troupe.platforms.dingtalk import wire
from hermes_troupe.platforms.port import Message, NeedsOperator, NotSent, Person, Post, Refused, Sent, Target
from hermes_troupe.platforms.simulators.dingtalk import DingTalkSimulator
from hermes_troupe.platforms.simulators.dingtalk_api import CARD_TEMPLATE, STAFF
from support.conformance import PICTURE, Rig
from support.link import until

NO_SCOPE = "Forbidden.AccessDenied.AccessTokenPermissionDenied"
CARDS = {"card_template_id": CARD_TEMPLATE}


@pytest.fixture
def rig(tmp_path):
    with DingTalkSimulator() as sim:
        yield Rig(sim, tmp_path)


def post(target, text="Hello.", **fields):
    return Post(uuid.uuid4().hex, target, text, **fields)


def routes(rig):
    return [path.rpartition("/")[2] for path, _ in rig.sim.calls if "end" in path]


# The socket


async def test_a_planned_disconnect_overlaps_and_leaves_no_gap(rig):
    async with rig.connected():
        old = rig.sim.peers[0]
        rig.sim.signal("disconnect", {"reason": "routine"})
        await rig.hear("on the old socket")
        await until(lambda: rig.sim.connections == 2)
        for number in range(8):
            await rig.hear(f"on either socket {number}")
        rig.sim.call(old.drop)
        await until(lambda: rig.sim.connections == 1)
        await rig.hear("on the new socket")
    assert (rig.link.ups, list(rig.link.warnings)) == (1, ["dingtalk_only_mentions"])


async def test_a_gap_is_recorded_across_a_restart_and_forgotten_after_a_week(rig):
    for now, gaps in ((1_800_000_030, 0), (1_800_000_600, 1), (1_800_700_000, 1)):
        rig.link.clock = lambda now=now: now
        async with rig.connected():
            assert len(rig.link.state["stream:gaps"]) == gaps
        if now == 1_800_000_600:
            assert "2027-01-15 08:00:00 to 2027-01-15 08:10:00 UTC" in rig.link.warnings["dingtalk_gaps"]


async def test_the_ack_waits_for_the_commit_and_a_ping_does_not(rig):
    async with rig.connected():
        rig.link.hold()
        said = rig.sim.say(rig.chat, rig.ada, "hello", mention=True)
        ping = rig.sim.signal("ping", {"opaque": "abc"})
        answer = await until(lambda: rig.sim.answers.get(ping))
        assert (json.loads(answer["data"]), rig.sim.acked) == ({"opaque": "abc"}, [])
        rig.link.release()
        await until(lambda: rig.sim.acked == [said])


async def test_malformed_frames_cost_nothing(rig):
    bot = {"topic": wire.BOT_TOPIC, "messageId": "x"}
    frames = [[], {}, {"headers": 3}, {"headers": bot}, {"headers": bot, "data": "[]"}]
    async with rig.connected():
        for frame in ["", "{", b"\xff", "[" * 100_000, *map(json.dumps, frames)]:
            rig.sim.push(frame)
        await rig.hear("still here")
    assert (rig.link.ups, len(rig.link.events)) == (1, 1)


async def test_a_used_up_quota_is_an_outage_that_names_itself(rig):
    rig.sim.fail_next("connections/open", "Forbidden.AccessDenied.ApiCountLimitForOrg", 403)
    with pytest.raises(port.Outage, match="monthly API quota"):
        await rig.build().run()
    await rig.connector.aclose()


# Routes


async def test_an_answer_goes_by_webhook_and_notifies_its_asker(rig):
    async with rig.connected() as connector:
        await connector.send(await rig.answer())
    assert (routes(rig), rig.sim.posted[0].pings) == (["sendBySession"], (rig.ada,))


async def test_f16_an_expired_webhook_is_not_tried(rig):
    async with rig.connected() as connector:
        answer = await rig.answer()
        rig.link.clock = lambda: time.time() + 90 * 60
        outcome = await connector.send(answer)
    assert (routes(rig), outcome) == (["send"], Sent(rig.sim.posted[0].id))
    assert (rig.sim.posted[0].chat, rig.sim.posted[0].text) == (rig.chat, "@Ada\n\nAn answer.")


@pytest.mark.parametrize(
    ("errcode", "outcome", "posts"),
    [(300001, Sent, 1), (90030, Sent, 1), (310000, Refused, 0), (130101, NotSent, 0), (-1, port.Unknown, 0)],
)
async def test_an_error_inside_http_200_is_an_error(rig, errcode, outcome, posts):
    async with rig.connected() as connector:
        rig.sim.fail_next("sendBySession", errcode)
        assert isinstance(await connector.send(await rig.answer()), outcome)
    assert len(rig.sim.posted) == len(rig.sim.calls_to("groupMessages/send")) == posts


async def test_f16_after_a_restart_a_direct_chat_is_found_by_its_id_alone(rig):
    chat = rig.sim.dm(rig.ada)
    async with rig.connected():
        await rig.hear(chat=chat, mention=False)
    assert isinstance(await rig.build().send(post(Target(chat))), Sent)
    await rig.connector.aclose()
    assert [(each.chat, each.text) for each in rig.sim.posted] == [(chat, "Hello.")]


async def test_an_admin_is_reached_by_either_id(rig):
    async with rig.connected() as connector:

        async def tell(person):
            return await connector.send(post(Target("", person=Person(person), direct=True)))

        assert "staff id is unknown" in (await tell(rig.ada)).reason
        assert isinstance(await tell("nobody"), Refused)
        await rig.hear()
        await tell(rig.ada)
        await tell(STAFF[rig.ben])
    assert [each.chat for each in rig.sim.posted] == [rig.sim.dm(rig.ada), rig.sim.dm(rig.ben)]


async def test_a_webhook_at_another_address_is_never_called(rig):
    with DingTalkSimulator() as other:
        async with rig.connected() as connector:
            route = wire.Route(other.webhook(rig.chat, time.time() + 999), time.time() + 999).write()
            await connector.send(post(Target(rig.chat, route=route)))
    assert (other.calls, routes(rig)) == ([], ["send"])


async def test_a_stale_token_is_renewed_once(rig):
    async with rig.connected() as connector:
        for _ in range(2):
            await connector.send(post(Target(rig.chat)))
        rig.sim.tokens.clear()
        await connector.send(post(Target(rig.chat)))
    assert (len(rig.sim.posted), len(rig.sim.calls_to("accessToken"))) == (3, 2)


async def test_the_fixed_webhook_takes_only_hermess_posts_to_its_home(rig):
    home, other = rig.sim.chats[:2]
    env = {"DINGTALK_HOME_CHANNEL": home, "DINGTALK_WEBHOOK_URL": rig.sim.webhook(home, time.time() + 999)}
    outcomes = []
    async with rig.connected(env=rig.sim.env | env) as connector:
        for each in (post(Target(home)), post(Target(other)), post(Target(home), turn="t1")):
            rig.sim.fail_next("groupMessages/send", NO_SCOPE, 403)
            outcomes.append(type(await connector.send(each)))
    assert (outcomes, len(rig.sim.posted)) == ([Sent, Refused, Refused], 1)


async def test_the_21st_post_in_a_minute_waits_and_other_chats_do_not(rig):
    async with rig.connected() as connector:
        rig.link.clock = lambda: 1000.0
        outcomes = [await connector.send(post(Target(rig.chat))) for _ in range(21)]
        assert (len(rig.sim.posted), outcomes[-1].retry_after) == (20, 61)
        assert isinstance(await connector.send(post(Target(rig.sim.chats[1]))), Sent)
        rig.link.clock = lambda: 1061.0
        assert isinstance(await connector.send(post(Target(rig.chat))), Sent)


# Files, cards and reactions


async def test_a_picture_is_sent_as_one_even_with_a_stale_token(rig):
    (path := rig.home / "copy").write_bytes(PICTURE.data)
    file = port.File(path, PICTURE.name, PICTURE.mime, "image", len(PICTURE.data))
    async with rig.connected() as connector:
        rig.sim.fail_next("media/upload", 40014)
        await connector.send(await rig.answer("", file=file))
    assert rig.sim.calls_to("groupMessages/send")[0]["msgKey"] == "sampleImageMsg"
    assert rig.sim.posted[0].file == PICTURE


async def test_an_expired_download_code_is_unavailable(rig):
    async with rig.connected():
        [attachment] = (await rig.hear(files=[PICTURE])).attachments
        rig.sim.fail_next("download", "invalidParameter.downloadCode")
        with pytest.raises(port.Unavailable, match="downloadCode"):
            await rig.download(attachment)


async def test_a_card_is_delivered_once_and_can_be_overwritten(rig):
    async with rig.connected(extra=CARDS) as connector:
        draft = await rig.answer("Draft")
        rig.sim.fail_next("card/streaming", "system.error", 503)
        assert isinstance(await connector.send(draft), NotSent)
        sent = await connector.send(draft)
        await connector.send(replace(draft, id=uuid.uuid4().hex, text="Final", replaces=sent.message_id))
        await connector.send(post(Target("", person=Person(STAFF[rig.ben]))))
    assert connector.capabilities.edits
    assert [(each.chat, each.text, each.pings) for each in rig.sim.posted] == [
        (rig.chat, "Final", (rig.ada,)),
        (rig.sim.dm(rig.ben), "Hello.", ()),
    ]


async def test_a_template_that_fails_with_http_500_gives_way_to_a_plain_post(rig):
    async with rig.connected(extra=CARDS) as connector:
        for _ in range(2):
            rig.sim.fail_next("card/streaming", "unknownError", 500)
        assert isinstance(await connector.send(await rig.answer()), Sent)
    assert len(rig.posts("An answer.")) == 1
    assert "card_template_id" in rig.link.warnings["dingtalk_cards"]


async def test_a_bad_card_template_loses_no_answer(rig):
    async with rig.connected(extra={"card_template_id": "gone"}) as connector:
        await connector.send(await rig.answer())
    assert (len(rig.posts("An answer.")), connector.capabilities.edits) == (1, 0)
    assert "card_template_id" in rig.link.warnings["dingtalk_cards"]


@pytest.mark.parametrize(("outcome", "left"), [("done", ["🥳Done"]), ("failed", [])])
async def test_thinking_is_shown_and_taken_back(rig, outcome, left):
    async with rig.connected() as connector:
        target = (await rig.answer()).target
        await connector.show("t1", target, port.Started("hello"))
        assert rig.sim.reactions == {target.reply_to: ["🤔Thinking"]}
        await connector.show("t1", target, port.Ended(outcome))
    assert rig.sim.reactions == {target.reply_to: left}


# Settings


@pytest.mark.parametrize(
    ("extra", "fields", "expected"),
    [
        ({}, {}, True),
        ({"require_mention": True}, {}, False),
        ({"require_mention": "true", "free_response_chats": "cid0, cid1"}, {}, True),
        ({"require_mention": True, "mention_patterns": ["^小马"]}, {}, True),
        ({"allowed_chats": ["cid0"]}, {"mentions_us": True}, False),
        ({"allowed_chats": ["cid0"]}, {"direct": True}, True),
    ],
)
def test_the_built_in_adapters_rules_hold_in_other_chats(rig, extra, fields, expected):
    message = Message("cid1", "m1", Person("$:ada"), "小马你好", 0, **fields)
    assert rig.build(extra=extra).is_for_hermes(message) is expected


def test_a_fixed_webhook_elsewhere_is_refused_at_start(rig):
    with pytest.raises(NeedsOperator, match="DINGTALK_WEBHOOK_URL"):
        rig.build(extra={"webhook_url": "http://127.0.0.1:1/robot/send"})


async def test_credentials_may_stand_in_the_config_and_check_opens_no_socket(rig):
    client_id, secret = rig.sim.env.values()
    for written, level in ((f" {secret}\n", "ok"), ("wrong", "error")):
        connector = rig.build(env={}, extra={"client_id": client_id, "client_secret": written})
        assert {finding.level for finding in await connector.check()} == {level}
        await connector.aclose()
    assert not rig.sim.connections
