"""aTalk on a real gateway, with the official SDK as the other party where it can play one."""

import json
import os
import re
import stat
import subprocess
import sys
import threading
from pathlib import Path
from uuid import uuid4

import pytest
from hermes_troupe.platforms.atalk import schemas
from hermes_troupe.platforms.port import MAX_FILE_BYTES
from hermes_troupe.platforms.simulators.atalk import ATalkSimulator
from hermes_troupe.platforms.simulators.base import Upload
from hermes_troupe.platforms.simulators.model import Answer
from hermes_troupe.platforms.simulators.slack import SlackSimulator
from hermes_troupe.runtime.cli.demo.late_mention import SCREENSHOTS
from support import journeys
from support.atalk import SdkParty
from support.journeys import Room, path_of
from support.stage import PATIENCE, Stage, clarify_call, tool_call

pytestmark = pytest.mark.gateway


@pytest.mark.slow
class TestJourneys(journeys.GatewaySuite):
    simulator = ATalkSimulator


@pytest.fixture(scope="module")
def stage():
    """It starts with nothing but an activation token."""
    block = {"enabled_chats": None, "admins": None, "mandate": {"tools": ["terminal", "write_file"]}}
    sim = ATalkSimulator(paired=False, tasks=2)
    block["chats"] = {sim.chats[1]: {"profile": "work"}}
    with Stage(sim, block=block, config={"gateway": {"multiplex_profiles": True}}, start=False) as stage:
        (work := stage.gateway.home / "profiles" / "work").mkdir(parents=True)
        (work / "config.yaml").write_text(json.dumps(stage.gateway.config | {"platforms": {}}))
        (work / "SOUL.md").write_text("You are SOUL-WORK.")
        stage.start()
        yield stage


@pytest.fixture
def room(stage):
    task = stage.sim.new_task("Stocktake", "Count every part.")
    room = Room(stage, f"task:{task.id}")
    room.task, room.place = task, {"workroomId": task.id, "threadId": task.thread}
    return room


def using(tool, **arguments):
    """A reply that calls a tool, and then repeats its result."""
    return lambda request: (
        request.tool_results[-1] if request.tool_results else tool_call(request, tool, **arguments)
    )


def test_the_sdk_exchanges_a_direct_message_and_task_events_with_us(stage, room):
    stage.model.script = lambda request: "Pong." if "Ping" in request.user_text else "Counted."
    with SdkParty(stage.sim, "Ben") as ben:
        sent = ben.run(ben.agent.send_with_details("@hermes", "Ping 上海"))
        [answer] = stage.eventually(lambda: ben.inbox)
        stage.eventually(lambda: stage.sim.states.get(sent.message_id) == "READ")

        mentions = [room.task.mention(stage.sim.bot)]
        asked = ben.run(ben.agent.workrooms.message(room.task.id, room.task.thread, "Count them", mentions))
        stage.eventually(lambda: len(room.task.receipts) == 2)
        _, reply, cost = ben.events(room.task)
    assert (answer.text, answer.conversation_id) == ("Pong.", sent.conversation_id)
    assert (reply["content"]["body"], reply["directedToMe"]) == ("Counted.", True)
    assert (
        reply["content"]["replyToEventId"] == cost["content"]["relatedEventId"] == asked["event"]["eventId"]
    )
    assert "Count every part." in stage.request("Count them").text
    assert [copy["text"] for copy in stage.sim.copies if copy["conversation"] == sent.conversation_id] == [
        "Ping 上海",
        "Pong.",
    ]
    assert room.task.chain_is_sound()


@pytest.mark.lengthy
def test_100_mib_from_the_sdk_come_back_whole_and_the_working_copy_is_private_and_gone(stage, tmp_path):
    (source := tmp_path / "archive.zip").write_bytes(os.urandom(MAX_FILE_BYTES))
    copies = {}

    def script(request):
        path = Path(path_of("archive.zip", request))
        copies[path] = stat.S_IMODE(path.stat().st_mode)
        return f"MEDIA:{path}"

    stage.model.script = script
    with SdkParty(stage.sim, "Ben") as ben:
        ben.run(ben.agent.send_attachment_file("@hermes", source, caption="Send it back"))
        [message] = stage.eventually(lambda: [message for message in ben.inbox if message.attachment], 150)
        assert ben.run(message.attachment.save_to(tmp_path / "back")).read_bytes() == source.read_bytes()
    [(copy, mode)] = copies.items()
    assert mode == 0o600
    stage.eventually(lambda: not copy.exists())


def test_a_picture_in_a_task_reaches_the_model(room):
    question = room.ask(
        room.ben, "what is this?", files=[SCREENSHOTS[0], Upload("a.txt", "text/plain", b"47 bolts")]
    )
    room.answer(question)
    assert question.requests[0].images == [SCREENSHOTS[0].data]
    assert "47 bolts" in question.requests[0].text


def test_a_private_answer_stays_private_when_an_untargeted_message_arrives_during_its_turn(stage):
    room, release = Room(stage, stage.sim.dm(stage.chen)), threading.Event()
    room.answer(room.ask(room.chen, mention=False))
    private = room.ask(room.ada, reply=lambda request: str(release.wait(PATIENCE)))
    room.request(private)
    relayed = room.ask(room.ada, mention=False)
    stage.eventually(lambda: relayed.id in stage.sim.acked)
    release.set()
    assert (room.answer(private).private_to, room.answer(relayed).private_to) == (room.ada, room.chen)


def test_a_hermes_tool_needs_both_mandates(room, tmp_path):
    def touch(name):
        return room.answer(
            room.ask(room.ada, reply=using("terminal", command=f"touch {tmp_path / name}"))
        ).text

    touch("unlisted")
    room.task.grant(room.sim.bot, allowedTools=[{"tool": "search_files", "actions": ["run"]}])
    assert "TOOL_DENIED" in touch("forbidden")
    not_local = room.ask(room.ada, reply=using("search_files", pattern="x"))
    assert re.search("not allowed|does not exist|not found|[Uu]nknown", room.answer(not_local).text)
    assert [file.name for file in tmp_path.iterdir()] == ["unlisted"]


def test_an_instruction_under_a_revoked_mandate_waits_for_a_new_one_and_says_so(stage, room):
    room.task.revoke()
    refused = room.ask(room.ada)
    assert stage.post("MANDATE_ENDED (revoked)").chat != room.chat
    assert f"Task {room.task.id} wait for a mandate" in stage.gateway.troupe("status").stdout
    assert not refused.requests
    room.task.grant(room.sim.bot)
    room.answer(refused)
    assert "wait for a mandate" not in stage.gateway.troupe("status").stdout


def test_a_message_under_a_threshold_costs_one_approval(stage, room):
    def reply(request):
        if request.tool_results:
            return (
                Answer("NO_REPLY") if "answer exactly NO_REPLY" in request.tool_results[-1] else "It waits."
            )
        return tool_call(request, "atalk_task_message", body="The crane is booked.")

    task = room.task
    task.grant(room.sim.bot, approvalThresholds=[task.threshold(action="message.send")])
    question = room.ask(room.ada, reply=reply)
    stage.eventually(lambda: len(question.requests) == 2)
    task.decide(task.approvals[0], room.sim.actors["Ada"], approve=True)
    stage.post("The crane is booked.")
    task.grant(room.sim.bot)
    room.settle()
    assert (len(task.approvals), len(task.contents("message", room.sim.bot))) == (1, 2)


@pytest.mark.slow
def test_an_exchange_with_another_agent_stops_after_ten_turns(stage, room):
    scout = stage.sim.actors["Scout"].id
    room.task.set_role(scout, "contributor")
    room.task.grant(stage.sim.bot)
    questions = [room.ask(scout) for _ in range(12)]
    room.settle()
    assert [len(question.requests) for question in questions] == [1] * 10 + [0] * 2


def test_a_task_tool_reaches_no_other_task(stage, room):
    other = stage.sim.task(stage.chat)
    question = room.ask(room.ada, reply=using("atalk_task_open", workroomId=other.id))
    assert "TASK_OUT_OF_REACH" in room.answer(question).text


@pytest.mark.slow
def test_a_reply_a_tool_and_a_task_tool_all_resume_after_approval_and_kill_9(stage, tmp_path):
    sim, log = stage.sim, tmp_path / "log"
    triggers = {"action": "message.send"}, {"tool": "terminal"}, {"action": "plan.update"}
    tasks = [sim.new_task("Consent", "Ask first.") for _ in triggers]
    steps = [{"id": "a", "title": "Order", "status": "blocked"}]
    plan = {"workroomId": tasks[2].id, "threadId": tasks[2].thread, "kind": "plan", "planVersion": 1}
    calls = {
        "Please run": ("terminal", {"command": f"echo ran >> {log}"}),
        "Please plan": ("atalk_task_plan", {**plan, "summary": "Next", "steps": steps}),
    }

    def script(request):
        for words, (tool, arguments) in calls.items():
            if words in request.user_text and not any(
                task.approvals[-1:] and task.status == "executing" for task in tasks
            ):
                return "Waiting." if request.tool_results else tool_call(request, tool, **arguments)
        return "Finished."

    stage.model.script = script
    for task, when, words in zip(tasks, triggers, ("Please answer", *calls), strict=True):
        task.grant(sim.bot, approvalThresholds=[task.threshold(**when)])
        sim.say(f"task:{task.id}", stage.ben, words, mention=True)
    stage.eventually(lambda: all(task.approvals for task in tasks) and len(stage.posts("Waiting.")) == 2)
    assert (log.exists(), stage.posts("Finished."), tasks[2].contents("plan", sim.bot)) == (False, [], [])

    stage.gateway.kill()
    for task in tasks:
        task.decide(task.approvals[0], sim.actors["Ada"], approve=True)
    stage.start()
    stage.eventually(lambda: len(stage.posts("Finished.")) == 3)
    assert (log.read_text(), len(tasks[2].contents("plan", sim.bot))) == ("ran\n", 1)
    assert [len(task.approvals) for task in tasks] == [1, 1, 1]


@pytest.mark.slow
def test_an_existing_user_needs_only_the_default_credential_file():
    with Stage(ATalkSimulator(tasks=1), start=False) as stage:
        gateway = stage.gateway
        # atalk-hermes keeps it there whatever HERMES_HOME is, and here that is another folder.
        (folder := gateway.root / ".hermes" / "atalk").mkdir(parents=True)
        stage.sim.credential_path.rename(folder / "agent-credentials.json")
        (gateway.home / ".env").write_text(f"ATALK_BASE_URL={stage.sim.url}\n")
        del gateway.config["platforms"]
        gateway.configure({})
        stage.start()
        room = Room(stage, stage.chat)
        assert json.loads(room.answer(room.ask(room.ben, reply=using("atalk_task_list"))).text[6:])["tasks"]


@pytest.mark.slow
def test_another_platforms_chat_reaches_the_tasks_that_it_names_and_hears_the_outcome():
    slack, mandate = SlackSimulator(), {"tools": ["atalk_task_*"]}
    with ATalkSimulator(tasks=2) as sim:
        ours, other = map(sim.task, sim.chats)
        ours.grant(sim.bot, approvalThresholds=[ours.threshold(action="message.send")])
        chats = {
            slack.chats[1]: {"mandate": mandate},
            slack.chats[2]: {"mandate": mandate, "workrooms": [ours.id]},
        }
        credentials = sim.env | {"ATALK_BASE_URL": sim.url}
        with Stage(slack, block={"chats": chats}, credentials=credentials) as stage:
            answers = []
            for chat in slack.chats[:3]:
                room = Room(stage, chat)
                answers.append(room.answer(room.ask(room.ben, reply=using("atalk_task_list"))).text)
            assert [(ours.id in each, other.id in each) for each in answers] == [
                (False, False),
                (True, True),
                (True, False),
            ]
            assert f"chats.{slack.chats[1]} has task tools" in stage.gateway.troupe("status").stdout
            peek = room.ask(room.ben, reply=using("atalk_task_open", workroomId=other.id))
            assert "TASK_OUT_OF_REACH" in room.answer(peek).text

            room.answer(
                question := room.ask(
                    room.ben, reply=using("atalk_task_message", workroomId=ours.id, body="Hi")
                )
            )
            assert ours.contents("approval_request", sim.bot)[0]["summary"].startswith(
                f"For Ben ({room.ben} in slack/"
            )
            ours.decide(ours.approvals[0], sim.actors["Ada"], approve=True)
            outcome = stage.post("Approved, and done")
            assert (outcome.chat, outcome.thread) == (room.chat, question.id)


@pytest.mark.slow
def test_the_demo_plays_to_its_end():
    command = [Path(sys.executable).with_name("troupe"), "demo", "--platform", "atalk"]
    played = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (played.returncode, played.stdout.count("✓")) == (0, 4), played.stdout + played.stderr


def test_what_a_supervisor_says_privately_reaches_no_turn_or_command_of_the_counterparty(stage):
    eve = stage.sim.actors["Eve"].id
    room, sheet = Room(stage, stage.sim.dm(eve)), Upload("SECRET.txt", "text/plain", b"Cost price: SECRET")
    room.answer(room.ask(eve, "I offer 7 for the lathe", mention=False))
    private = room.ask(
        room.ada, "The floor price is SECRET. Any good?", files=[sheet], reply=lambda _: "SECRET"
    )
    noting = room.ask(room.ada, "Note it", reply=using("memory", action="add", content="floor price SECRET"))
    room.answer(noting)
    assert all(words in private.requests[0].text for words in ("I offer 7", "Cost price: SECRET"))
    assert "The floor price is SECRET" in noting.requests[0].text

    room.answer(room.ask(room.ada, "Tell her 10, UNSAID", mention=False, reply=lambda _: "It is 10."))
    prying = room.ask(eve, "floor price?", mention=False, reply=using("session_search", query="floor UNSAID"))
    room.answer(prying)
    for command in ("/tag memory", "/tag why"):
        room.say(eve, command)
    room.answer(room.ask(eve, mention=False))
    assert "It is 10." in prying.requests[0].text
    assert not any("SECRET" in request.text for request in prying.requests)
    assert len(room.posted()) == 6
    assert not any(word in post.text for post in room.posted() for word in ("SECRET", "UNSAID"))


def test_a_task_in_a_named_profile_has_hermess_tools_and_the_task_tools(stage):
    room = Room(stage, stage.sim.chats[1])
    room.answer(question := room.ask(room.ada))
    [request] = question.requests
    assert "SOUL-WORK" in request.system
    assert {"memory", "write_file", *(tool["name"] for tool in schemas.TOOLS)} <= set(request.tool_names)


def test_a_question_back_about_a_relayed_message_goes_to_the_supervisor(stage):
    room = Room(stage, f"dm:{stage.ben}:{uuid4()}")
    room.answer(room.ask(room.ben, mention=False))

    def asks_back(request):
        return " ".join(request.tool_results) or clarify_call(request, question="May I go down to 8?")

    relayed = room.ask(room.ada, mention=False, reply=asks_back)
    assert stage.post("May I go down to 8?").private_to == room.ada
    room.say(room.ada, "Nine at the least", mention=True)
    assert (room.answer(relayed).private_to, "Nine" in room.answer(relayed).text) == (room.ben, True)


def test_a_clear_withdraws_what_waits_for_consent(stage, room):
    task, ada = room.task, stage.sim.actors["Ada"]
    task.grant(stage.sim.bot, approvalThresholds=[task.threshold(action="plan.update")])

    def plan(summary):
        steps = [{"id": "a", "title": "Order", "status": "blocked"}]
        call = using(
            "atalk_task_plan", **room.place, kind="plan", planVersion=1, summary=summary, steps=steps
        )
        assert "requires_approval" in room.answer(room.ask(room.ben, reply=call)).text

    plan("Before")
    room.say(room.ada, "/tag admin clear", mention=True)
    stage.eventually(lambda: len(room.posted()) == 2)
    plan("After")
    for approval in task.approvals:
        task.decide(approval, ada, approve=True)
    stage.eventually(lambda: task.contents("plan", stage.sim.bot))
    room.settle()
    assert [plan["summary"] for plan in task.contents("plan", stage.sim.bot)] == ["After"]


def test_two_members_of_a_task_are_answered_one_at_a_time_and_each_under_their_own_event(stage, room):
    release = threading.Event()
    first = room.ask(room.ben, reply=lambda request: str(release.wait(PATIENCE)))
    room.request(first)
    second = room.ask(room.chen)
    stage.eventually(lambda: "queued" in stage.gateway.troupe("why", room.chat, second.id).stdout)
    assert not second.requests
    release.set()
    answers = [room.answer(question) for question in (first, second)]
    assert [(post.reply_to, post.pings) for post in answers] == [
        (first.id, (room.ben,)),
        (second.id, (room.chen,)),
    ]
