"""What is particular to Slack, over real sockets."""

import uuid
from dataclasses import replace

import pytest
import trio
from hermes_troupe.platforms import port
from hermes_troupe.platforms.port import Message, NeedsOperator, NotSent, Person, Post, Refused, Sent, Target
from hermes_troupe.platforms.simulators.slack import SlackSimulator
from hermes_troupe.platforms.slack import app, sender
from hermes_troupe.platforms.slack.pace import Pace
from support.conformance import PICTURE, Rig
from support.link import until


@pytest.fixture
def rig(tmp_path):
    with SlackSimulator() as sim:
        yield Rig(sim, tmp_path)


def post(target, text="Hello.", **fields):
    return Post(uuid.uuid4().hex, target, text, **fields)


# The socket


async def test_a_refresh_opens_the_new_socket_before_the_old_one_closes(rig):
    async with rig.connected():
        old = rig.sim.peers[0]
        rig.sim.push({"type": "disconnect", "reason": "warning"})
        await rig.hear("on the old socket")
        await until(lambda: rig.sim.connections == 2)
        await rig.hear("on the new socket")
        rig.sim.call(old.drop)
        await until(lambda: rig.sim.connections == 1)
        await rig.hear("after the old one closed")
    assert (rig.link.ups, rig.link.warnings, rig.sim.calls_to("conversations.history")) == (1, {}, [])


async def test_what_falls_between_two_sockets_is_backfilled(rig):
    async with rig.connected():
        rig.sim.push({"type": "disconnect", "reason": "refresh_requested"})
        await rig.hear("the last on the old socket")
        rig.sim.drop_connections()
        await rig.hear("with no socket open")
    assert rig.sim.calls_to("conversations.history")


async def test_socket_mode_switched_off_needs_the_operator(rig):
    async def switch_off():
        async with rig.connected():
            rig.sim.push({"type": "disconnect", "reason": "link_disabled"})
            await trio.sleep(30)

    with pytest.raises(NeedsOperator, match="Socket Mode"):
        await switch_off()


@pytest.mark.parametrize("found_by", ["a send", "tokens_revoked", "app_uninstalled"])
async def test_a_revoked_bot_token_stops_the_connection_though_its_socket_is_open(rig, found_by):
    async def revoke():
        async with rig.connected() as connector:
            rig.sim.fail_next("auth.test", "token_revoked")
            if found_by in app.manifest()["settings"]["event_subscriptions"]["bot_events"]:
                payload = {"team_id": "T0TROUPE", "event": {"type": found_by}}
                rig.sim.push({"envelope_id": "e", "type": "events_api", "payload": payload})
            elif found_by == "a send":
                rig.sim.fail_next("chat.postMessage", "token_revoked")
                await connector.send(post(Target(rig.chat)))
            await trio.sleep(30)

    with pytest.raises(NeedsOperator, match="Slack rejects SLACK_BOT_TOKEN"):
        await revoke()


async def test_malformed_frames_do_not_end_the_connection(rig):
    async with rig.connected():
        for frame in ("{", "[]", "[" * 5000, {"envelope_id": "e", "type": "events_api", "payload": 7}):
            rig.sim.push(frame)
        await rig.hear()
    assert rig.link.ups == 1


async def test_a_second_consumer_is_warned_of(rig):
    async with rig.connected():
        other = Rig(rig.sim, rig.home)
        with trio.CancelScope() as leave:
            async with other.connected():
                leave.cancel()
    assert "slack_second_consumer" in other.link.warnings


# Back-fill


async def test_backfill_reads_pages_threads_and_edits(rig):
    rig.sim.page_size = 3
    async with rig.connected():
        far_root, near_root = await rig.hear("far"), await rig.hear("near")
    rig.link.chats[rig.chat] = [far_root.id]
    missed = [rig.sim.say(rig.chat, rig.ben, "x", thread=t) for t in (near_root.id, far_root.id, *[None] * 7)]
    rig.sim.edit(rig.chat, near_root.id, "near, edited")
    async with rig.connected():
        await rig.link.event(Message, id=missed[-1])
    assert [message.id for message in rig.link.of(Message)][-9:] == missed
    assert [edit.message.text for edit in rig.link.of(port.Edited)] == ["near, edited"]


async def test_a_newly_enabled_chat_is_not_backfilled(rig):
    async with rig.connected():
        pass
    rig.sim.say(newcomer := rig.sim.chats[5], rig.ben, "before it was enabled", mention=True)
    rig.link.chats = {newcomer: [], **rig.link.chats}
    for _ in range(2):
        missed = rig.sim.say(rig.chat, rig.ben, "missed")
        async with rig.connected():
            await rig.link.event(Message, id=missed)
    assert newcomer not in [message.chat for message in rig.link.of(Message)]


async def test_backfill_outlasts_a_rate_limit_and_an_unreadable_chat(rig):
    rig.link.chats = {"C0GONE": [], rig.chat: []}
    async with rig.connected():
        pass
    missed = rig.sim.say(rig.chat, rig.ben, "missed")
    rig.sim.fail_next("conversations.history", "ratelimited")
    async with rig.connected():
        await rig.link.event(Message, id=missed)
        assert "C0GONE" in await until(lambda: rig.link.warnings.get("slack_backfill"))


# Sending


async def test_an_answer_inside_a_thread_names_its_asker(rig):
    async with rig.connected() as connector:
        opening = await rig.answer()
        await connector.send(opening)
        await connector.send(post(replace(opening.target, reply_to="2.0")))
        await connector.send(
            post(replace(opening.target, reply_to="2.0", person=Person("U0BOT", kind="bot")))
        )
        assert (await rig.link.event(port.Echo, post=opening.id)).message_id == rig.sim.posted[0].id
    assert [each.pings for each in rig.sim.posted] == [(), (rig.ada,), ()]


async def test_a_command_is_answered_privately_even_after_its_address_expires(rig):
    async with rig.connected() as connector:
        rig.sim.command(rig.chat, rig.ben, "/tag status")
        command = await rig.link.event(port.Command, text="/tag status")
        target = Target(rig.chat, route=command.route, person=command.author, private=True)
        await connector.send(post(target))
        rig.sim.fail_next("response_url", "expired_url")
        await connector.send(post(target))
    assert [each.private_to for each in rig.sim.posted] == [rig.ben, rig.ben]
    assert len(rig.sim.calls_to("chat.postEphemeral")) == 1


async def test_an_admin_gets_a_dm_with_no_socket_open(rig):
    assert isinstance(await rig.build().send(post(Target("", person=Person(rig.ada)))), Sent)
    assert [each.chat for each in rig.sim.posted] == [rig.sim.dm(rig.ada)]


async def test_overwriting_a_card_removes_its_buttons(rig):
    connector, card = rig.build(), port.ApprovalCard("a1", "terminal", "ls", (), 0)
    sent = await connector.send(post(Target(rig.chat), card=card))
    await connector.send(post(Target(rig.chat), "Approved.", replaces=sent.message_id))
    assert [(each.text, each.buttons) for each in rig.sim.posted] == [("Approved.", ())]


@pytest.mark.parametrize(
    ("error", "outcome"),
    [
        ("is_archived", Refused),
        ("ratelimited", NotSent),
        ("token_revoked", NotSent),
        ("team_added_to_org", NotSent),
        ("internal_error", port.Unknown),
    ],
)
async def test_errors_inside_http_200_are_outcomes(rig, error, outcome):
    rig.sim.fail_next("chat.postMessage", error)
    result = await rig.build().send(post(Target(rig.chat)))
    assert isinstance(result, outcome)
    assert error in result.reason


async def test_a_post_is_found_by_its_text_where_metadata_is_refused(rig):
    connector, lost, tried_at = rig.build(), post(Target(rig.chat), "a < b\nat a.test 🎉"), rig.link.now()
    rig.sim.fail_next("chat.postMessage", "invalid_metadata_schema")
    rig.sim.lose_next_send_reply()
    await connector.send(lost)
    [arrived] = rig.sim.posted
    rig.sim.history[rig.chat][arrived.id]["text"] = "a &lt; b at <http://a.test|a.test> :tada:"
    assert await connector.reconcile(lost, tried_at) == Sent(arrived.id)
    by_a_fast_clock = await connector.reconcile(lost, tried_at + 60)
    assert isinstance(by_a_fast_clock, port.Unknown)


async def test_a_second_attempt_gets_its_own_time_to_show_in_the_history(rig, monkeypatch):
    monkeypatch.setattr(sender, "SETTLE_SECONDS", 0.01)
    connector, lost, now = rig.build(), post(Target(rig.chat)), rig.link.now()
    rig.link.clock = lambda: now
    rig.sim.fail_next("chat.postMessage", "internal_error")
    await connector.send(lost)
    assert isinstance(await connector.reconcile(lost, now - 60), NotSent)
    assert len(rig.sim.calls_to("conversations.history")) == 2


async def test_a_card_whose_blocks_are_refused_goes_out_as_text(rig):
    rig.sim.fail_next("chat.postMessage", "invalid_blocks")
    card = port.ApprovalCard("a1", "terminal", "ls", (), 0)
    await rig.build().send(post(Target(rig.chat), "Say /tag approve a1", card=card))
    assert [(each.text, each.buttons) for each in rig.sim.posted] == [("Say /tag approve a1", ())]


async def test_an_earlier_post_with_the_same_text_is_not_taken_for_a_lost_one(rig):
    connector = rig.build()
    await connector.send(post(Target(rig.chat)))
    assert isinstance(await connector.reconcile(post(Target(rig.chat)), rig.link.now() - 30), NotSent)


async def test_a_post_in_doubt_whose_thread_is_gone_holds_up_no_other(rig):
    outcome = await rig.build().reconcile(post(Target(rig.chat, thread="1000.000001")), 1000)
    assert outcome == port.Refused("its thread has been deleted")


async def test_an_unreadable_history_leaves_a_send_unknown(rig):
    rig.sim.fail_next("conversations.history", "missing_scope")
    assert isinstance(await rig.build().reconcile(post(Target(rig.chat)), 1000), port.Unknown)


async def test_an_upload_whose_reply_is_lost_is_found_after_a_restart(rig):
    (path := rig.home / "copy").write_bytes(b"words")
    lost = post(Target(rig.chat), "", file=port.File(path, "a.txt", "text/plain", "file", 5))
    rig.sim.lose_next_send_reply()
    assert isinstance(await rig.build().send(lost), port.Unknown)
    assert await rig.build().reconcile(lost, rig.link.now()) == Sent(rig.sim.posted[0].id)


async def test_the_pace_allows_a_burst_and_then_one_a_second(autojump_clock):
    pace, times = Pace(interval=1, burst=3), []
    for _ in range(5):
        await pace.wait()
        times.append(trio.current_time())
    assert times == [0, 0, 0, 1, 2]


# Files, names and lists


async def test_a_screenshot_in_a_shared_channel_is_an_image(rig):
    async with rig.connected():
        stub = {"id": rig.sim.store_file(PICTURE)["id"], "file_access": "check_file_info"}
        said = rig.sim.publish(rig.chat, {"user": rig.ben, "files": [stub]})
        [attachment] = (await rig.link.event(Message, id=said)).attachments
        assert (attachment.kind, attachment.name, attachment.mime) == ("image", "shot.png", "image/png")
        rig.sim.edit(rig.chat, said, "a caption")
        assert (await rig.link.event(port.Edited)).message.attachments == (attachment,)


async def test_a_file_stub_is_looked_up_again_and_a_login_page_is_no_file(rig):
    async with rig.connected():
        rig.sim.fail_next("files.info", "internal_error")
        stub = {"id": rig.sim.store_file(PICTURE)["id"], "file_access": "check_file_info"}
        said = rig.sim.publish(rig.chat, {"user": rig.ben, "files": [stub]})
        assert await rig.download((await rig.link.event(Message, id=said)).attachments[0]) == PICTURE.data
        [attachment] = (await rig.hear(files=[PICTURE])).attachments
        rig.sim.reject_credentials(True)
        with pytest.raises(port.Unavailable, match="files:read"):
            await rig.download(attachment)


async def test_the_token_goes_to_no_other_host(rig):
    async with rig.connected():
        with SlackSimulator() as elsewhere:
            said = rig.sim.publish(rig.chat, {"user": rig.ben, "files": [elsewhere.store_file(PICTURE)]})
            with pytest.raises(port.Unavailable, match="outside Slack"):
                await rig.download((await rig.link.event(Message, id=said)).attachments[0])


async def test_a_threads_root_can_be_fetched_until_it_is_deleted(rig):
    connector, root = rig.build(), rig.sim.alert(rig.chat, "disk 97%")
    assert (await connector.fetch(rig.chat, root)).text == "disk 97%"
    rig.sim.delete(rig.chat, root)
    with pytest.raises(port.Unavailable):
        await connector.fetch(rig.chat, root)


async def test_chats_and_members_are_listed_over_pages(rig):
    connector, rig.sim.page_size = rig.build(), 3
    assert list(await connector.list_chats()) == rig.sim.chats
    members = [(person.name, person.kind) for person in await connector.list_members(rig.chat)]
    assert members == [("Ada", "member"), ("Ben", "member"), ("Chen", "member"), ("Hermes", "self")]


# The working indicator, and checks


async def test_the_indicator_comes_and_goes_within_a_budget(rig):
    connector, target = rig.build(), Target(rig.chat, "1.0", "1.0")
    for turn in map(str, range(25)):
        await connector.show(turn, target, port.Started("?"))
        await connector.show(turn, target, port.Step("1", "web_search", "started"))
        await connector.show(turn, target, port.Ended("done"))
    statuses = [args.get("status", "") for args in rig.sim.calls_to("assistant.threads.setStatus")]
    assert statuses == ["is thinking...", ""] * 25
    assert 0 < len(rig.sim.calls_to("reactions.add")) == len(rig.sim.calls_to("reactions.remove")) <= 20


async def test_eyes_left_by_a_crash_are_removed_when_the_turn_ends(rig):
    connector, target = rig.build(), Target(rig.chat, reply_to="1.0")
    rig.sim.fail_next("reactions.add", "already_reacted")
    await connector.show("a", target, port.Started("?"))
    await connector.show("a", target, port.Ended("done"))
    assert [args["timestamp"] for args in rig.sim.calls_to("reactions.remove")] == ["1.0"]


async def test_a_missing_scope_is_tried_once(rig):
    connector = rig.build()
    rig.sim.fail_next("reactions.add", "missing_scope")
    for turn in "ab":
        await connector.show(turn, Target(rig.chat, reply_to="1.0"), port.Started("?"))
    assert len(rig.sim.calls_to("reactions.add")) == 1


async def test_an_app_made_from_the_manifest_passes_the_checks_with_no_socket(rig):
    rig.sim.scopes = ",".join(app.manifest()["oauth_config"]["scopes"]["bot"])
    assert {finding.level for finding in await rig.build().check()} == {"ok"}
    assert not rig.sim.connections


async def test_checks_name_a_missing_scope_and_a_chat_without_the_bot(rig):
    rig.sim.scopes = rig.sim.scopes.replace("files:read,", "")
    rig.link.chats["#general"] = []
    scope, chat = [finding for finding in await rig.build().check() if finding.level != "ok"]
    assert (scope.level, chat.level) == ("warning", "error")
    assert "files:read" in scope.what
    assert "#general" in chat.what


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"SLACK_BOT_TOKEN": "xapp-1"}, "SLACK_BOT_TOKEN must be a token that starts with xoxb-"),
        ({"SLACK_BOT_TOKEN": "xoxb-1, nonsense"}, "token 2 in SLACK_BOT_TOKEN"),
        ({"SLACK_APP_TOKEN": " "}, "SLACK_APP_TOKEN is not set"),
        ({"SLACK_MENTION_PATTERNS": "hey("}, "mention_patterns"),
    ],
)
def test_a_bad_variable_is_named(rig, changes, named):
    with pytest.raises(NeedsOperator, match=named):
        rig.build(env=rig.sim.env | changes)


# Hermes's own settings, for chats that are not enabled

CHATTER = Message("C1", "2.0", Person("U1"), "hey bot, hi", 2.0)
BOT = Person("B1", kind="bot")


@pytest.mark.parametrize(
    ("env", "changes", "answered"),
    [
        ({}, {}, False),
        ({}, {"mentions_us": True}, True),
        ({}, {"direct": True}, True),
        ({}, {"thread": "1.0", "replies_to_us": True}, True),
        ({}, {"mentions_us": True, "author": BOT}, False),
        ({"ALLOW_BOTS": "mentions"}, {"mentions_us": True, "author": BOT}, True),
        ({"STRICT_MENTION": "true"}, {"thread": "1.0", "replies_to_us": True}, False),
        ({"REQUIRE_MENTION": "false"}, {}, True),
        ({"REQUIRE_MENTION": "false", "REQUIRE_MENTION_CHANNELS": "C1"}, {}, False),
        ({"REQUIRE_MENTION": "false", "THREAD_REQUIRE_MENTION": "1"}, {"thread": "1.0"}, False),
        ({"FREE_RESPONSE_CHANNELS": "C0, C1"}, {}, True),
        ({"ALLOWED_CHANNELS": "C2"}, {"mentions_us": True}, False),
        ({"IGNORED_CHANNELS": "C1"}, {"mentions_us": True}, False),
        ({"DISABLE_DMS": "yes"}, {"direct": True}, False),
        ({"MENTION_PATTERNS": '["^HEY bot"]'}, {}, True),
    ],
)
def test_the_builtin_variables_decide_other_chats(rig, env, changes, answered):
    connector = rig.build(env=rig.sim.env | {f"SLACK_{name}": value for name, value in env.items()})
    assert connector.is_for_hermes(replace(CHATTER, **changes)) is answered


async def test_a_thread_that_the_bot_spoke_in_is_followed_after_a_restart(rig):
    await rig.build().send(post(Target(rig.chat, thread="1.0")))
    async with rig.connected() as connector:
        assert connector.is_for_hermes(replace(CHATTER, chat=rig.chat, thread="1.0"))
        assert not connector.is_for_hermes(replace(CHATTER, chat=rig.chat, thread="1.5"))


async def test_reply_in_thread_can_be_switched_off(rig):
    async with rig.connected(extra={"reply_in_thread": False}) as connector:
        await connector.send(await rig.answer())
    assert [(each.thread, each.pings) for each in rig.sim.posted] == [(None, (rig.ada,))]
