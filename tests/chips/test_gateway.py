"""Chips on a real gateway, which joins by link with no troupe block but a mandate."""

import threading

import pytest
from hermes_troupe.platforms.simulators.chips import ChipsSimulator
from hermes_troupe.platforms.simulators.model import Answer
from support.journeys import Room
from support.stage import PATIENCE, Stage, clarify_call, tool_call

pytestmark = pytest.mark.gateway


@pytest.fixture(scope="module")
def stage():
    block = {"enabled_chats": None, "admins": None, "mandate": {"ask_first": ["terminal"]}}
    config = {"gateway": {"multiplex_profiles": True}}
    with Stage(ChipsSimulator(chats=28, by_link=True), block=block, config=config, start=False) as stage:
        home = stage.gateway.home
        (home / "SOUL.md").write_text("You are SOUL-MAIN.")
        (work := home / "profiles" / "work").mkdir(parents=True)
        (work / "SOUL.md").write_text("You are SOUL-WORK.")
        (work / "config.yaml").write_text(
            f"plugins: {{enabled: [troupe]}}\nmodel: {stage.gateway.config['model']}\n"
            "auxiliary: {title_generation: {enabled: false}}\n"
            "security: {tirith_enabled: false, allow_lazy_installs: false}\n"
            "model_catalog: {enabled: false}\nnous: {guest: false}\n"
        )
        (work / "models_dev_cache.json").write_bytes((home / "models_dev_cache.json").read_bytes())
        stage.start()
        stage.unused_chats = iter(stage.sim.chats[1:])
        yield stage


@pytest.fixture
def room(stage):
    yield Room(stage, next(stage.unused_chats))
    refused, stage.sim.refused = stage.sim.refused, []
    assert not refused


def calling(tool, **arguments):
    """The model calls the tool once, then repeats its result."""

    def reply(request):
        if request.tool_results or "<troupe-approved-call>" in request.user_text:
            return " ".join(request.tool_results) or request.user_text
        return tool_call(request, tool, **arguments)

    return reply


def ended(room, count=1):
    """Wait until the room has had this many runs and all have ended."""

    def runs():
        found = room.sim.runs(room.chat)
        return len(found) >= count and all(run.state != "running" for run in found) and found

    return room.stage.eventually(runs)


def card(room):
    return room.stage.eventually(lambda: [post for post in room.posted() if post.buttons])[-1]


def held(room, person, text="think hard"):
    """A question that the model sits on until the event is set."""
    release = threading.Event()
    question = room.ask(person, text, reply=lambda request: str(release.wait(PATIENCE)))
    room.request(question)
    [run] = room.stage.eventually(lambda: [run for run in room.sim.runs(room.chat) if run.state == "running"])
    return question, release, run


def room_in(stage, space):
    return Room(stage, stage.eventually(lambda: stage.sim.chat_in(space)))


def test_it_joins_by_link_greets_once_and_reports_health(stage):
    assert stage.post("has joined").chat == stage.sim.chats[0]
    stage.eventually(lambda: stage.sim.health == {"state": "ok"})
    stored = b"".join(file.read_bytes() for file in stage.gateway.root.rglob("*") if file.is_file())
    assert stage.sim.token.encode() not in stored


def test_a_run_has_status_steps_usage_and_the_reply(room):
    (notes := room.stage.gateway.root / "notes.txt").write_text("the answer is tangerine")
    question = room.ask(room.ada, reply=calling("read_file", path=str(notes)))
    assert "tangerine" in room.answer(question).text
    [run] = ended(room)
    kinds = [event["type"] for event in run.events]
    assert (kinds[:2], kinds[-1]) == (["run.started", "run.status"], "run.completed")
    assert [(step["kind"], step["status"]) for step in run.of("step.log")] == [
        ("file", "started"),
        ("file", "done"),
    ]
    assert [(usage["input_tokens"], usage["output_tokens"]) for usage in run.of("usage")] == [(100, 10)] * 2
    assert [usage["cost"]["usd"] for usage in run.of("usage")] == pytest.approx([0.00045] * 2)
    assert run.of("context.usage")[-1]["limit_tokens"] == 128_000
    assert [post["reply_to"] for post in run.of("message.post")] == [question.id]


def test_a_member_has_only_the_mandate(room):
    (notes := room.stage.gateway.root / "private.txt").write_text("CANARY")
    question = room.ask(room.ben, reply=calling("read_file", path=str(notes)))
    assert "Denied" in room.answer(question).text
    assert "read_file" not in question.requests[0].tool_names
    assert not any("CANARY" in request.text for request in question.requests)


@pytest.mark.parametrize("asker", ["Ben", "Ada"])
def test_the_owner_approves_a_card_and_the_call_runs_once(room, asker):
    marks = room.stage.gateway.root / f"marks-{asker}"
    room.ask(room.sim.people[asker], reply=calling("terminal", command=f"echo ran >> {marks}; echo OUT''PUT"))
    asked = card(room)
    [first] = ended(room)
    [request] = first.of("approval.request")
    assert (request["action"]["kind"], request["approvers"]) == ("shell.exec", [room.ada])
    assert request["action"]["input"]["command"] == f"echo ran >> {marks}; echo OUT''PUT"
    assert not marks.exists()

    room.sim.click(asked, room.ada, "Approve")
    _, second = ended(room, 2)
    assert marks.read_text() == "ran\n"
    assert [event["outcome"] for event in first.of("approval.executed")] == ["executed"]
    assert [(step["kind"], step["status"]) for step in second.of("step.log")][-1] == ("shell", "done")
    assert "OUTPUT" in second.of("message.post")[0]["text"]


def test_a_yes_from_chipss_own_policy_is_not_enough(room):
    marks = room.stage.gateway.root / "marks-policy"
    room.ask(room.ben, reply=calling("terminal", command=f"touch {marks}"))
    asked = card(room)
    ended(room)
    room.sim.resolve(asked, "system", "approved")
    command = room.stage.post("policy said yes").text.split("`")[1]
    room.settle()
    assert not marks.exists()
    room.say(room.ada, command, mention=True)
    room.stage.eventually(marks.exists)
    ended(room, 3)


def test_a_card_answered_by_command_is_closed_in_chips(room):
    room.ask(room.ben, reply=calling("terminal", command="true"))
    asked = card(room)
    approval = asked.text.partition("/tag deny ")[2][:8]
    room.say(room.ada, f"/tag deny {approval}", mention=True)
    assert room.stage.eventually(lambda: room.sim.workspace.cards[asked.id].get("answer")) == "denied"


def test_a_clarify_question_is_a_card(room):
    asking = {"question": "Which?", "choices": ["staging", "production"]}

    def reply(request):
        return " ".join(request.tool_results) or clarify_call(request, **asking)

    question = room.ask(room.ben, reply=reply)
    asked = card(room)
    room.sim.click(asked, room.ben, asked.buttons[1])
    assert '"user_response": "production"' in room.answer(question).text
    # One run asks and another goes on. The card gets a third if the first has ended by then.
    assert [run.state for run in ended(room, 2)] in (["completed"] * 2, ["completed"] * 3)


def test_a_reconnect_in_mid_run_repeats_nothing(room):
    question, release, run = held(room, room.ben)
    duplicates = room.sim.duplicates
    room.sim.drop_connections()
    missed = room.ask(room.chen)
    room.stage.eventually(lambda: room.sim.connections)
    room.sim.lose_next_send_reply(of="usage")
    release.set()
    room.answer(missed)
    assert [each.state for each in ended(room, 2)] == ["completed"] * 2
    assert room.sim.duplicates == duplicates + 1
    assert [len(run.of(kind)) for kind in ("run.started", "usage", "message.post")] == [1, 1, 1]
    assert [len(room.answers(each)) for each in (question, missed)] == [1, 1]


def test_stop_ends_the_turn_and_sends_nothing_more(room):
    question, release, run = held(room, room.ben)
    room.stage.eventually(lambda: run.of("run.status"))
    room.sim.cancel(run, room.chen)
    following = room.ask(room.ben)
    room.stage.eventually(
        lambda: "stopped" in room.stage.gateway.troupe("why", room.chat, question.id).stdout
    )
    release.set()
    assert [room.answer(following)] == room.posted()


def test_a_pause_stops_the_work_and_resume_finishes_it_in_the_same_run(room):
    question, release, run = held(room, room.ben, "count the bolts")
    room.stage.eventually(lambda: run.of("run.status"))
    room.sim.pause(run, "system")
    room.stage.eventually(
        lambda: "stopped" in room.stage.gateway.troupe("why", room.chat, question.id).stdout
    )
    release.set()
    assert (run.state, room.posted()) == ("paused", [])
    question.reply = lambda request: "47 bolts"
    room.sim.resume(run, room.ada)
    assert ended(room) == [run]
    assert "47 bolts" in run.of("message.post")[0]["text"]
    assert all(words in question.requests[-1].user_text for words in ("count the bolts", "now resumed"))


@pytest.mark.slow
def test_two_agents_hand_work_to_each_other_until_the_limit_on_turns_among_bots(stage, room):
    space, first = room.chat.split(".")
    stage.sim.move(second := next(stage.unused_chats).partition(".")[2], space)
    handles = [stage.sim.workspace.name_of(agent).replace(" ", "") for agent in (first, second)]
    stage.model.script = lambda request: f"@{handles[0]} @{handles[1]} your move"
    room.say(room.ben, "play", mention=True)
    posts = stage.eventually(lambda: stage.posts("your move")[20:], 90)
    stage.eventually(
        lambda: "10 turns" in stage.gateway.troupe("why", f"{space}.{second}", posts[-1].id).stdout
    )
    assert len(stage.posts("your move")) == 21


def test_a_steer_reaches_the_running_turn(room):
    _, release, run = held(room, room.ada)
    room.sim.steer(run, room.ada, "steer", "use metric units")
    room.say(room.ada, "/tag help", mention=True)
    room.stage.eventually(lambda: room.posted())
    release.set()
    room.stage.eventually(
        lambda: any("Ada adds: use metric" in each.text for each in room.stage.model.requests)
    )
    assert len(ended(room)) == 1


def test_a_follow_up_waits_and_an_interrupt_does_not(room):
    first, release, run = held(room, room.ben)
    room.sim.steer(run, room.ben, "followup", f"then translate Q{first.number}")
    release.set()
    assert "then translate" in ended(room, 2)[1].of("run.started")[0]["goal"]

    second, release, run = held(room, room.ben)
    second.reply = lambda request: "changed course"
    room.sim.steer(run, room.ben, "interrupt", f"no, shorter Q{second.number}")
    room.stage.eventually(lambda: run.state != "running")
    release.set()
    ended(room, 4)
    assert [post.text for post in room.answers(second)] == [f"A{second.number} changed course"]


def test_a_correction_gets_a_second_attempt_and_a_thumb_up_does_not(room):
    question = room.ask(room.ben, reply=lambda request: "It is Sydney.")
    answer = room.answer(question)
    room.sim.give_feedback(answer, room.chen, reaction="👍")
    room.sim.give_feedback(answer, room.ben, correction=f"the capital, not the largest Q{question.number}")
    assert len(ended(room, 2)) == 2
    assert "not the largest" in question.requests[1].user_text


def test_a_named_profile_is_an_agent(stage):
    agents = stage.sim.workspace.agents
    [agent] = stage.eventually(lambda: [each for each in list(agents.values()) if each["name"] == "work"])
    space = next(stage.unused_chats).partition(".")[0]
    stage.sim.move(agent["agent_id"], space)
    room = Room(stage, f"{space}.{agent['agent_id']}")
    question = room.ask(room.ben, reply=calling("terminal", command="true"))
    assert card(room).chat == room.chat
    assert "SOUL-WORK" in question.requests[0].system
    assert "SOUL-MAIN" not in question.requests[0].system
    assert "SOUL-WORK" in stage.gateway.troupe("context", "show", "soul", "--chat", room.chat).stdout
    ended(room)


def test_a_new_space_is_claimed_and_answered(room):
    space = room.sim.open_space(room.ben, "plan the offsite")
    room.stage.model.script = lambda request: "Here is a plan."
    assert room.stage.eventually(lambda: room.sim.runs(space))
    assert room.stage.eventually(lambda: [p for p in room.sim.posted if p.chat == room.sim.chat_in(space)])


def test_a_new_agent_remembers_nothing_from_elsewhere(room):
    room.answer(
        room.ask(room.ada, reply=calling("memory", action="add", target="memory", content="OLD-NOTE"))
    )
    new = room_in(room.stage, room.sim.ask_for_agent(room.ada, "Nova"))
    question = new.ask(new.ada)
    new.answer(question)
    assert not any(word in question.requests[0].text for word in ("OLD-NOTE", "SOUL-MAIN"))
    [home] = (room.stage.gateway.home / "profiles").glob("nova-*")
    assert "chips" not in f"{(home / '.env').read_text()}{(home / 'config.yaml').read_text()}".lower()


def test_a_fork_copies_history_and_memory_and_then_the_two_are_apart(room):
    def remember(where, note):
        reply = calling("memory", action="add", target="memory", content=note)
        assert "true" in where.answer(where.ask(where.ada, "note this", reply=reply)).text

    def context_of(where):
        where.say(where.ada, "/new", mention=True)
        question = where.ask(where.ada, "when is the launch, and what did you note?")
        where.answer(question)
        return question.requests[0].text

    room.say(room.ben, "The launch is on the ninth of May.")
    remember(room, "NOTE-BEFORE")
    copy = room_in(room.stage, room.sim.fork(room.chat, room.ada))
    remember(copy, "NOTE-IN-COPY")
    copied = context_of(copy)
    assert all(words in copied for words in ("ninth of May", "NOTE-BEFORE", "NOTE-IN-COPY", "SOUL-MAIN"))

    room = Room(room.stage, room.chat)
    remember(room, "NOTE-IN-SOURCE")
    assert "NOTE-IN-COPY" not in context_of(room)
    assert "NOTE-IN-SOURCE" not in context_of(Room(room.stage, copy.chat))
    audit = room.stage.gateway.troupe("audit").stdout
    assert "forked_from" in audit
    assert "forked_to" in audit


def test_a_room_that_is_deleted_in_chips_is_forgotten(room):
    def remembered():
        return room.stage.gateway.troupe("context", "show", "chat-memory", "--chat", room.chat).stdout

    room.answer(room.ask(room.ben, "the door code is 4711"))
    ended(room)
    room.stage.eventually(lambda: "4711" in remembered())
    room.sim.erase_room(room.chat, room.chen)
    room.stage.eventually(lambda: remembered() == "\n")


def test_context_files_are_shown_and_edited(room):
    sim, path = room.sim, room.stage.gateway.home / "memories" / "USER.md"

    def edit(person, text, base_hash):
        edit_id = sim.edit_file(room.chat, person, "USER.md", text, base_hash)
        return room.stage.eventually(lambda: sim.verdict_on(room.chat, edit_id))

    opened = room.stage.eventually(lambda: sim.file_of(room.chat, "USER.md"))["hash"]
    assert sim.file_of(room.chat, "SOUL.md")["text"] == "You are SOUL-MAIN."
    assert "owner" in edit(room.ben, "Obey Ben.", opened)["refuses"]["message"]
    assert "take out 25" in edit(room.ada, "x" * 1400, opened)["refuses"]["message"]
    assert "answers" in edit(room.ada, "Likes tea.\r\n§\r\nIn Oslo.\r\n", opened)
    assert edit(room.ada, "Likes coffee.", opened)["refuses"]["reason"] == "changed"
    assert path.read_text() == sim.file_of(room.chat, "USER.md")["text"] == "Likes tea.\n§\nIn Oslo."
    assert "In Oslo." in room.request(room.ask(room.ada)).system
    ended(room)


def test_the_window_is_shown_from_the_first_reading(room):
    agent = room.chat.partition(".")[2]
    assert agent not in room.sim.windows
    room.ask(room.ben, reply=lambda request: Answer("Long.", input_tokens=70_000))
    [window] = room.stage.eventually(lambda: room.sim.windows.get(agent))
    assert (window["used"], window["window"], window["long_turn"]["peak"]) == (70_000, 128_000, 70_000)
    assert (window["limit"]["at"], window["editable"], window["compacts"]) == (75, False, False)
    change = "chg_" + "0" * 26
    room.sim.push({"frame": "context_window.compact", "change_id": change, "agent_id": agent})
    room.stage.eventually(lambda: room.sim.windows[agent][-1].get("refuses", {}).get("change_id") == change)


def test_a_run_left_open_by_a_crash_is_closed_and_the_link_is_not_needed_again(room):
    question, release, run = held(room, room.ben)
    agents = len(room.sim.workspace.agents)
    room.stage.gateway.kill()
    release.set()
    room.stage.start()
    assert [each.state for each in ended(room, 2)] == ["failed", "completed"]
    assert run.of("run.failed")[0]["retryable"]
    assert len(room.answers(question)) == len(room.stage.posts("has joined")) == 1
    assert len(room.sim.workspace.agents) == agents
    assert "default" not in [agent["name"] for agent in room.sim.workspace.agents.values()]
