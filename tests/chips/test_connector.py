"""What is particular to Chips, against its simulator over real sockets."""

import random
import uuid
from contextlib import aclosing
from dataclasses import replace

import pytest
import trio
from hermes_troupe.platforms import port
from hermes_troupe.platforms.chips import bodies
from hermes_troupe.platforms.chips import connector as chips
from hermes_troupe.platforms.chips.joining import CAPABILITIES
from hermes_troupe.platforms.port import Ended, Message, NeedsOperator, Refused, Sent, Spent, Started, Step
from hermes_troupe.platforms.simulators.chips import ChipsSimulator
from support.conformance import PICTURE, Rig
from support.link import until


@pytest.fixture
def rig(tmp_path):
    with ChipsSimulator(chats=2) as sim:
        yield Rig(sim, tmp_path)


async def run_once(rig, env, host=None):
    connector = chips.build(port.Setup(env), rig.link, host)
    try:
        with trio.fail_after(30):
            await connector.run()
    finally:
        await connector.aclose()


# Joining


async def test_a_link_is_spent_once_and_greets_once(rig):
    env = {"CHIPS_JOIN_LINK": f" {rig.sim.join_link}/\n"}
    for _ in range(2):
        async with rig.connected(env=env):
            await until(lambda: rig.posts("has joined") and "greeting" not in rig.link.state)
            await rig.hear()
    assert len(rig.sim.posted) == 1
    assert not rig.sim.refused


async def test_a_link_is_not_spent_on_a_broken_setup(rig):
    class Broken:
        async def trouble(self):
            return "Hermes has no model yet"

    env = {"CHIPS_JOIN_LINK": rig.sim.join_link}
    with pytest.raises(NeedsOperator, match="no model yet"):
        await run_once(rig, env, Broken())
    rig.link.full = True
    with pytest.raises(port.Outage, match="could not be kept"):
        await run_once(rig, env)
    [finding] = await (connector := rig.build(env=env)).check()
    await connector.aclose()
    assert (finding.level, rig.sim.link_spent) == ("warning", False)


async def test_a_spent_link_is_named_and_its_secret_is_not(rig):
    rig.sim.link_spent = True
    with pytest.raises(NeedsOperator, match="CHIPS_JOIN_LINK: it has been used") as refusal:
        await run_once(rig, {"CHIPS_JOIN_LINK": rig.sim.join_link})
    assert rig.sim.link_secret not in str(refusal.value)


@pytest.mark.parametrize("allowed", [True, False])
async def test_joining_by_code_shows_the_code_until_someone_decides(rig, allowed):
    async def decide():
        await until(lambda: rig.sim.join_request.get("code", "?") in rig.link.warnings.get("join", ""))
        rig.sim.join_request["allowed"] = allowed

    env = {"CHIPS_URL": rig.sim.url}
    async with trio.open_nursery() as nursery:
        nursery.start_soon(decide)
        if allowed:
            async with rig.connected(env=env):
                await until(lambda: rig.posts("has joined"))
        else:
            with pytest.raises(NeedsOperator, match="denied"):
                await run_once(rig, env)
    assert rig.sim.join_request["wants"] == list(CAPABILITIES)
    assert "join" not in rig.link.warnings


@pytest.mark.parametrize(
    ("env", "named"),
    [
        ({"CHIPS_JOIN_LINK": "abc123"}, "CHIPS_JOIN_LINK"),
        ({"CHIPS_URL": "chips.example"}, "CHIPS_URL"),
        ({"CHIPS_HARNESS_TOKEN": "t"}, "CHIPS_URL"),
        ({"CHIPS_URL": "http://127.0.0.1:1", "CHIPS_HARNESS_TOKEN": "t"}, "CHIPS_HARNESS_ID"),
    ],
)
def test_a_malformed_variable_is_named(rig, env, named):
    with pytest.raises(NeedsOperator, match=named):
        rig.build(env=env)


async def test_doctor_tries_the_token_without_a_socket(rig):
    connector = rig.build()
    assert [finding.level for finding in await connector.check()] == ["ok"]
    rig.sim.reject_credentials(True)
    assert [(finding.level, "join again" in finding.fix) for finding in await connector.check()] == [
        ("error", True)
    ]
    await connector.aclose()
    assert not rig.link.ups


# Hearing


async def test_pings_are_answered_and_what_is_unknown_or_malformed_is_passed_over(rig):
    async with rig.connected():
        rig.sim.push({"frame": "something.new"})
        rig.sim.emit("something.new", rig.chat, rig.ada)
        rig.sim.emit("message.new", rig.chat, rig.ada, text="CANARY")
        rig.sim.push({"frame": "ping", "ts": 7})
        assert (await rig.hear("half \ud83d")).text == "half ?"
        await until(lambda: rig.sim.pongs == [7])
    assert rig.link.warnings == {"protocol": "skipped an event whose from, message_id had an unknown form"}
    assert rig.link.ups == 1


async def test_the_cursor_never_passes_what_was_not_stored(rig):
    async with rig.connected():
        await rig.hear()
        rig.link.full = True
        said = rig.sim.say(rig.chat, rig.ben, "keep me", mention=True)
        await until(lambda: rig.link.ups > 1)
        rig.link.full = False
        await rig.link.event(Message, id=said, mentions_us=True)


async def test_falling_behind_resumes_from_the_cursor(rig):
    async with rig.connected():
        await rig.hear()
        rig.sim.push({"frame": "error", "code": "too_far_behind", "message": "resume"})
        said = [rig.sim.say(rig.chat, rig.ben, f"line {n}") for n in range(600)]
        await rig.link.event(Message, id=said[-1])
    assert [message.id for message in rig.link.of(Message)[1:]] == said


async def test_only_the_harnesss_owner_is_the_owner(rig):
    async with rig.connected() as connector:
        assert (ada := (await rig.hear()).author).owner
        assert (connector.is_owner(ada.id), connector.is_owner(rig.ben)) == (True, False)
        assert not (await rig.link.event(Message, id=rig.sim.say(rig.chat, rig.ben, "hi"))).author.owner
        rig.sim.emit(
            "harness.transferred",
            rig.chat,
            "system",
            harness_id=rig.sim.workspace.harness,
            to_owner_id=rig.ben,
        )
        assert not (await rig.hear()).author.owner
        assert (connector.is_owner(ada.id), connector.is_owner(rig.ben)) == (False, True)


async def test_no_turn_starts_before_the_owner_is_known(rig):
    target = port.Target(rig.chat)
    with pytest.raises(port.Outage, match="who owns"):
        await (unconnected := rig.build()).may_start(target)
    await unconnected.aclose()
    async with rig.connected() as connector:
        assert await connector.may_start(target) == port.Permitted()


async def test_two_agents_in_a_room_are_two_chats_and_one_turn(rig):
    space, other = rig.chat.partition(".")[0], rig.sim.chats[1].partition(".")[2]
    async with rig.connected():
        rig.sim.move(other, space)
        asked = await rig.hear()
    heard = {message.chat: message.mentions_us for message in rig.link.of(Message) if message.id == asked.id}
    assert heard == {rig.chat: True, f"{space}.{other}": False}


async def test_without_the_agents_capability_the_harness_itself_talks(rig):
    rig.sim.workspace.capabilities = []
    async with rig.connected() as connector:
        post = await rig.answer("As myself.")
        assert isinstance(await connector.send(post), Sent)
    assert post.target.chat == rig.chat.partition(".")[0]
    assert not rig.sim.refused


async def test_an_edit_keeps_the_messages_files(rig):
    async with rig.connected():
        first = await rig.hear("a chart", files=[PICTURE])
        rig.sim.edit(rig.chat, first.id, "@Hermes the chart")
        edited = (await rig.link.event(port.Edited)).message
    assert (edited.text, edited.attachments) == ("the chart", first.attachments)


@pytest.mark.parametrize(
    ("by", "decision", "approved"), [("Ada", "edited", False), ("system", "approved", True)]
)
async def test_a_verdict_survives_a_restart_and_is_taken_for_no_more_than_it_is(rig, by, decision, approved):
    async with rig.connected() as connector:
        card = port.ApprovalCard("a1", "my-Tool", "", ("chips-policy",), 9e12)
        await connector.send(await rig.answer("May I?", card=card))
    rig.sim.resolve(rig.sim.posted[-1], rig.sim.people.get(by, by), decision)
    async with rig.connected():
        verdict = await rig.link.event(port.Decision, approval="a1")
    assert verdict.approved == approved
    assert not (approved and (verdict.author.owner or verdict.author.admin or verdict.verified))
    assert not rig.sim.refused


async def test_only_the_askers_thumb_down_gets_a_second_attempt(rig):
    """The owner's thumb must not run a member's refused request again with the owner's tools."""
    async with rig.connected() as connector:
        asked = await rig.link.event(Message, id=rig.sim.say(rig.chat, rig.ben, "rm it", mention=True))
        target = port.Target(rig.chat, reply_to=asked.id, person=asked.author)
        await connector.send(port.Post("p1", target, "Denied."))
        for person in (rig.ada, rig.ben):
            rig.sim.give_feedback(rig.sim.posted[-1], person, reaction="👎🏽")
        await rig.link.event(Message, quotes="p1")
    assert [message.author.id for message in rig.link.of(Message) if message.quotes == "p1"] == [rig.ben]


async def test_a_question_that_someone_else_answers_is_put_to_the_asker_again(rig):
    async with rig.connected() as connector:
        post = await rig.answer("Which?", card=port.QuestionCard("q", "Which?", ("a", "b")), turn="t1")
        await connector.show("t1", post.target, Started("choose"))
        await connector.send(post)
        rig.sim.click(rig.sim.posted[0], rig.ben, "a")
        [again] = await until(lambda: rig.sim.posted[1:])
        rig.sim.click(again, rig.ada, "b")
        await rig.link.event(port.Choice)
    assert [(choice.question, choice.answer) for choice in rig.link.of(port.Choice)] == [("q", "b")]


async def test_an_agent_is_heard_and_answers_in_its_rooms_threads_also_after_a_restart(rig):
    async with rig.connected():
        thread = rig.sim.open_thread(rig.chat, rig.ada)
        asked = await rig.hear(chat=thread)
    async with rig.connected() as connector:
        assert (await rig.hear(chat=thread, mention=False)).chat == thread
        assert isinstance(await connector.send(port.Post("p1", port.Target(asked.chat), "Here.")), Sent)
    assert [post.chat for post in rig.sim.posted] == [thread]


# Saying


async def test_a_run_outlasts_an_outage_and_arrives_whole_and_in_order(rig):
    async with rig.connected() as connector:
        post = replace(await rig.answer("Done."), turn="t1")
        rig.sim.set_outage(True)
        spent = Spent("m", 9, 1, usd=0.02)
        for progress in (Started("🎉" * 3000), Step("s1", "web_search", "started"), spent):
            await connector.show("t1", post.target, progress)
        assert isinstance(await connector.send(post), port.NotSent)
        rig.sim.set_outage(False)
        await until(lambda: rig.sim.connections)
        assert isinstance(await connector.send(post), Sent)
        await connector.show("t1", post.target, Ended("done"))
    [run] = rig.sim.runs(rig.chat)
    told = [event.get("status", event["type"]) for event in run.events if event["type"] != "run.status"]
    assert told == ["run.started", "started", "usage", "message.post", "failed", "run.completed"]
    assert run.of("usage")[0]["cost"] == {"usd": 0.02, "estimated": True}
    assert not rig.sim.refused
    assert not await rig.link.load("run:")


async def test_an_approved_call_that_never_ran_is_reported_as_skipped(rig):
    async with rig.connected() as connector:
        post = await rig.answer("May I?", card=port.ApprovalCard("a1", "terminal", "ls", (), 9e12))
        await connector.send(post)
        await connector.show("t2", post.target, Started("go on", approval="a1"))
        await connector.show("t2", post.target, Ended("done"))
    assert [event["outcome"] for event in rig.sim.runs(rig.chat)[0].of("approval.executed")] == ["skipped"]


async def test_words_for_a_room_that_the_agent_has_left_go_nowhere(rig):
    async with rig.connected() as connector:
        post = await rig.answer("For this room only.")
        rig.sim.move(rig.chat.partition(".")[2], None)
        await rig.hear(chat=rig.sim.chats[1])
        assert await connector.send(post) == Refused("the agent has left the room")
    assert not rig.sim.refused


async def test_an_answer_to_a_deleted_question_still_arrives(rig):
    async with rig.connected() as connector:
        post = await rig.answer("Still here.")
        rig.sim.delete(rig.chat, post.target.reply_to)
        assert isinstance(await connector.send(post), Sent)
    assert [each.reply_to for each in rig.posts("Still here.")] == [None]


async def test_mentions_are_broken_and_code_is_not(rig):
    async with rig.connected() as connector:
        await connector.send(
            await rig.answer("@Ada (@ben) **@all** _@Chen_\n```\n@dataclass\n```\nben@x.org")
        )
    [post] = rig.sim.posted
    assert post.pings == (rig.ada,)
    assert post.text.endswith("```\n@dataclass\n```\nben@x.org")


async def test_a_question_with_one_option_or_five_is_asked_in_words(rig):
    async with rig.connected() as connector:
        for options in (("yes",), tuple("abcde")):
            await connector.send(await rig.answer("Which?", card=port.QuestionCard("q", "Which?", options)))
    assert [(post.text, post.buttons) for post in rig.sim.posted] == [("Which?", ())] * 2


async def test_a_large_file_goes_in_pieces_and_one_over_the_limit_is_refused(rig):
    (path := rig.home / "big").write_bytes(data := random.Random(3).randbytes(9 * 2**20))
    file = port.File(path, "big.bin", "application/octet-stream", "file", len(data))
    async with rig.connected() as connector:
        post = await rig.answer("", file=file)
        assert isinstance(await connector.send(post), Sent)
        rig.sim.max_file_bytes = 2**20
        assert "payload_too_large" in (await connector.send(replace(post, id=uuid.uuid4().hex))).reason
    assert [post.file.data == data for post in rig.sim.posted] == [True]


async def test_a_damaged_download_is_refused(rig):
    async with rig.connected():
        [attachment] = (await rig.hear(files=[PICTURE])).attachments
        rig.sim.workspace.files[attachment.id] = replace(PICTURE, data=b"other")
        with pytest.raises(port.Unavailable, match="digest"):
            await rig.download(attachment)


@pytest.mark.parametrize(
    ("tool", "command", "kind", "irreversible"),
    [
        ("terminal", "git log --format=%h\nls farm", "shell.exec", False),
        ("terminal", "cd build && /bin/rm -rf .", "shell.exec", True),
        ("terminal", "git -C app push", "shell.exec", True),
        ("execute_code", "", "tool.call_execute_code", True),
        ("write_file", "", "tool.call_write_file", True),
        ("web_search", "", "tool.call_web_search", False),
    ],
)
def test_an_approval_says_what_chipss_rules_read(tool, command, kind, irreversible):
    card = port.ApprovalCard("a1", tool, "shown", (), 9e12, command=command)
    action = bodies.approval("apr", card, "May I?", None, 0)["action"]
    assert (action["kind"], action.get("irreversible", False)) == (kind, irreversible)
    assert action["input"].get("command", "") == command


def with_a_colleague(rig):
    """Returns the chat of a second agent in the room, Hermes 2."""
    space, other = rig.chat.partition(".")[0], rig.sim.chats[1].partition(".")[2]
    rig.sim.move(other, space)
    return f"{space}.{other}"


async def test_an_answer_hands_work_to_an_agent_also_after_a_restart_and_a_notice_does_not(rig):
    colleague = with_a_colleague(rig)
    async with rig.connected():
        post = await rig.answer("@Hermes2 please check, and tell @Ben and @all")
    async with rig.connected() as connector:
        await connector.send(port.Post("n1", replace(post.target, notice=True), "@Hermes2 in a notice"))
        await connector.send(post)
        handed = await rig.link.event(Message, chat=colleague, mentions_us=True)
    assert (handed.author.kind, handed.text[:12]) == ("bot", "please check")
    assert [post.pings for post in rig.sim.posted] == [(), ()]


def test_a_handle_that_may_reach_a_person_hands_nothing_over():
    handles = bodies.handles_for_hand_offs(["Ada Bot", "Scout", "Night Owl"], ["Ada", "Scout Finch"])
    assert handles == {"adabot", "scout", "nightowl", "night"}


async def test_the_agent_learns_once_that_its_hand_off_was_held(rig):
    rig.sim.workspace.holding.add(with_a_colleague(rig).partition(".")[0])
    async with rig.connected() as connector:
        post = await rig.answer("@Hermes2 over to you")
        assert await connector.send(post) == Sent(post.id)
        assert ["Chips held" in (await rig.hear()).briefing for _ in range(2)] == [True, False]


@pytest.mark.parametrize("on_the_socket", [True, False])
async def test_nothing_of_a_run_is_written_for_as_long_as_chips_asks(rig, on_the_socket):
    async def throttled(connector):
        rig.sim.throttle_next_send(90)
        outcome = await connector.send(port.Post("p1", target := port.Target(rig.chat), "Hello"))
        await connector.show("t1", target, Started("next"))
        assert (outcome.retry_after, rig.sim.runs(rig.chat)) == (90, [])

    if on_the_socket:
        async with rig.connected() as connector:
            await throttled(connector)
    else:
        async with aclosing(rig.build()) as connector:
            await throttled(connector)


async def test_a_paused_run_outlasts_a_restart_and_goes_on_with_its_askers_rights(rig):
    async with rig.connected() as connector:
        asked = await rig.link.event(Message, id=rig.sim.say(rig.chat, rig.ben, "count", mention=True))
        target = port.Target(rig.chat, reply_to=asked.id, person=asked.author)
        await connector.show("t1", target, Started("count"))
        [run] = rig.sim.runs(rig.chat)
        rig.sim.pause(run, "system")
        await rig.link.event(port.Command, text="/stop")
        await connector.show("t1", target, Ended("stopped"))
    async with rig.connected() as connector:
        assert run.state == "paused"
        rig.sim.resume(run, rig.ada)
        again = await rig.link.event(Message, quotes=asked.id)
        for progress in (Started(again.text), Ended("done")):
            await connector.show("t2", port.Target(rig.chat, route=again.route), progress)
    assert again.author == asked.author
    assert (rig.sim.runs(rig.chat), run.state, rig.sim.refused) == ([run], "completed", [])
    assert not [key for key in rig.link.state if key.startswith(("run:", "paused:"))]
