import json
import math

import pytest
import trio
from hermes_troupe.platforms import port
from hermes_troupe.platforms.feishu import backfill
from hermes_troupe.platforms.kit.nursery import open_helpers
from hermes_troupe.platforms.port import Message, NeedsOperator, Outage
from hermes_troupe.platforms.simulators import feishu_wire
from hermes_troupe.platforms.simulators.feishu_chats import GUEST
from hermes_troupe.runtime.core.supervisor import Health, supervise
from support.conformance import PICTURE
from support.link import PATIENCE, until


def event_frame(payload, **headers):
    data = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
    return feishu_wire.frame(1, {"type": "event", "sum": "1", "seq": "0", **headers}, data)


# The socket


async def test_malformed_frames_and_events_cost_neither_the_socket_nor_the_next_message(rig):
    receive = {"event_type": "im.message.receive_v1"}
    payloads = [b"\xff", b"[" * 100_000, [], {"header": 7}, {"header": receive, "event": {"message": None}}]
    async with rig.connected():
        for frame in (
            *(b"", "text", b"\x20\x01\x2a\x02\xff\xff", event_frame({})[:-1], event_frame({}, sum="x")),
            feishu_wire.frame(0, {"type": "pong"}, b'{"PingInterval": "soon"}'),
            *map(event_frame, payloads),
        ):
            rig.sim.push(frame)
        await rig.hear("still here")
    assert (rig.link.ups, len(rig.link.events)) == (1, 1)


async def test_an_event_in_parts_and_one_of_no_interest_each_get_one_ack(rig):
    rig.sim.part_bytes = 101
    async with rig.connected():
        rig.sim.raise_event("im.message.reaction.created_v1", {})
        message = await rig.hear("上海" * 200)
        await until(lambda: message.id in rig.sim.acked)
    assert (message.text, rig.sim.acked) == ("上海" * 200, ["im.message.reaction.created_v1", message.id])


async def test_a_socket_that_answers_no_pings_is_given_up(rig):
    rig.sim.ping_seconds, rig.sim.answers_pings = 1, False
    connector = rig.build()
    with trio.fail_after(PATIENCE), pytest.raises(Outage, match="stopped answering pings"):
        await connector.run()
    await connector.aclose()
    assert rig.sim.pings == 2


async def test_half_an_hour_of_outage_only_backs_off(rig, mock_clock):
    mock_clock.rate = 1
    connector, health = rig.build(), Health("feishu", trio.current_time)
    rig.link.up = lambda: health.set("up")
    async with open_helpers() as helpers:
        helpers.start_soon(supervise, health, connector.run)
        await until(lambda: health.state == "up")
        rig.sim.set_outage(True)
        await until(lambda: health.state == "down")
        since = health.since
        mock_clock.autojump_threshold = 0.02
        await trio.sleep(1800)
        mock_clock.autojump_threshold = math.inf
        assert (health.state, health.since) == ("down", since)
        assert 20 < health.restarts < 75

        missed = rig.sim.say(rig.chat, rig.ben, "anyone?")
        rig.sim.set_outage(False)
        mock_clock.jump(60)
        await until(lambda: health.state == "up", timeout=90)
        await rig.link.event(Message, id=missed)
    await connector.aclose()


@pytest.mark.parametrize(
    ("code", "error"), [(1, Outage), (1000040343, Outage), (1000040350, Outage), (1000040344, NeedsOperator)]
)
async def test_a_refused_socket_is_retried_unless_only_the_operator_can_help(rig, code, error):
    rig.sim.fail_next("endpoint", code, 200)
    connector = rig.build()
    with pytest.raises(error):
        await connector.run()
    await connector.aclose()


@pytest.mark.parametrize("tagged", [True, False])
async def test_the_channel_tag_can_be_switched_off(rig, tagged):
    async with rig.connected(env=rig.sim.env | ({} if tagged else {"FEISHU_CHANNEL_TAG": "false"})):
        assert rig.sim.user_agent.endswith(" channel") == tagged


async def test_leaving_an_enabled_chat_shows_in_status_until_the_bot_is_back(rig):
    async with rig.connected():
        rig.sim.raise_event("im.chat.member.bot.deleted_v1", {"chat_id": rig.chat})
        await until(lambda: rig.chat in "".join(rig.link.warnings.values()))
        rig.sim.raise_event("im.chat.member.bot.added_v1", {"chat_id": rig.chat})
        await until(lambda: not rig.link.warnings)


async def test_leaving_is_judged_by_the_chats_that_are_enabled_by_then(rig):
    async with rig.connected():
        rig.link.chats = {"oc_enabled_since": []}
        for chat in (rig.chat, "oc_enabled_since"):
            rig.sim.raise_event("im.chat.member.bot.deleted_v1", {"chat_id": chat})
        assert list(await until(lambda: rig.link.warnings)) == ["feishu_left:oc_enabled_since"]


# Looking things up


async def test_another_chats_message_and_a_recalled_one_cannot_be_fetched(rig):
    async with rig.connected() as connector:
        elsewhere, recalled = await rig.hear(chat=rig.sim.chats[1]), await rig.hear()
        rig.sim.delete(rig.chat, recalled.id)
        for message_id in (elsewhere.id, recalled.id, "../chats"):
            with pytest.raises(port.Unavailable):
                await connector.fetch(rig.chat, message_id)


async def test_a_download_outlives_its_token(rig):
    async with rig.connected():
        [attachment] = (await rig.hear(files=[PICTURE])).attachments
        rig.sim.token = "t-new"
        assert await rig.download(attachment) == PICTURE.data


async def test_one_call_names_a_whole_chat(rig):
    async with rig.connected() as connector:
        await rig.hear()
        assert [await connector.name_of(person) for person in rig.sim.people.values()] == list(rig.sim.people)
        with pytest.raises(port.Unavailable):
            await connector.name_of(GUEST)
    assert rig.sim.calls.count("members") == 1


async def test_contacts_give_a_name_where_the_member_list_is_closed(rig):
    rig.sim.scopes ^= {"im:chat.members:read", "contact:user.base:readonly"}
    async with rig.connected() as connector:
        assert await connector.name_of((await rig.hear()).author.id) == "Ada"


# After an outage


async def test_topics_edits_recalls_guests_and_dms_are_caught_up_on(rig):
    sim, dm = rig.sim, rig.sim.dm(rig.ben)
    rig.link.chats[dm] = []
    async with rig.connected():
        root, edited, recalled = [await rig.hear(text) for text in ("root", "at 14:00", "oops")]
    sim.edit(rig.chat, edited.id, "at 15:00")
    sim.delete(rig.chat, recalled.id)
    in_topic = sim.say(rig.chat, GUEST, "in a topic", thread=root.id)
    alert = sim.publish(rig.chat, "cli_monitor", "text", {"text": "disk full"})
    direct = sim.say(dm, rig.ben, "psst")
    async with rig.connected():
        await rig.link.event(Message, id=direct, direct=True)
    assert (await rig.link.event(Message, id=in_topic, thread=root.id)).author.kind == "guest"
    assert (await rig.link.event(Message, id=alert, direct=False)).author.kind == "bot"
    assert [event.message.text for event in rig.link.of(port.Edited)] == ["at 15:00"]
    assert rig.link.of(port.Deleted) == [port.Deleted(rig.chat, recalled.id)]


async def test_an_active_topic_is_read_although_its_root_is_long_past(rig):
    root = rig.sim.say(rig.chat, rig.ada, "last month")
    for n in range(60):
        rig.sim.say(rig.chat, rig.ada, f"old {n}")
    async with rig.connected():
        rig.link.chats[rig.chat] = [root]
    missed = [rig.sim.say(rig.chat, rig.ben, f"missed {n}", thread=root) for n in range(70)]
    async with rig.connected():
        await rig.link.event(Message, id=missed[-1])
    assert [message.id for message in rig.link.of(Message)] == missed


async def test_a_quiet_chat_costs_one_call_and_an_unreadable_one_is_named(rig):
    rig.link.chats["oc_left"] = []
    async with rig.connected():
        pass
    rig.sim.calls.clear()
    async with rig.connected():
        await until(lambda: "oc_left" in rig.link.warnings.get("feishu_backfill", ""))
    assert [call for call in rig.sim.calls if call in ("history", "get", "chat")] == ["history"] * 3


async def test_catching_up_outlasts_a_rate_limit(rig):
    async with rig.connected():
        await rig.hear()
    missed = rig.sim.say(rig.chat, rig.ben, "missed")
    rig.sim.fail_next("history", 99991400, 429)
    async with rig.connected():
        await rig.link.event(Message, id=missed)


async def test_a_flapping_socket_stops_spending_the_quota_and_keeps_its_cursor(rig, monkeypatch):
    monkeypatch.setattr(backfill, "BURST_CALLS", 1)
    async with rig.connected():
        for ups in (2, 3):
            await until(lambda: "cursor:heard" in rig.link.state)
            del rig.link.state["cursor:heard"]
            rig.sim.drop_connections()
            await until(lambda ups=ups: rig.link.ups == ups)
        await until(lambda: "put off" in rig.link.warnings.get("feishu_backfill", ""))
        await rig.hear("live messages still come")
    assert rig.sim.calls.count("history") == 2
    assert "cursor:heard" not in rig.link.state
