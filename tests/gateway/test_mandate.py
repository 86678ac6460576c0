"""Mandates and approvals on a real gateway, with real tools whose effects on files are checked."""

import json
import re
import threading
from contextlib import contextmanager

import pytest
from hermes_troupe.platforms.simulators.base import Upload
from hermes_troupe.platforms.simulators.model import Fail
from hermes_troupe.platforms.simulators.slack import SlackSimulator
from hermes_troupe.runtime.cli.demo.late_mention import SCREENSHOTS
from support.acts import ask_and_wait, calls, command
from support.journeys import Room
from support.stage import PATIENCE, Stage, clarify_call, tool_call

pytestmark = pytest.mark.gateway
# Breaks our gate or our seal while a flag file exists, as a bug would.
SABOTEUR = """
from pathlib import Path
from hermes_troupe.actors.permissions import gate
from hermes_troupe.runtime.hermes import requests

def breakable(owner, name):
    original = getattr(owner, name)
    def broken(*args, **kwargs):
        if (Path(__file__).parent / name).exists():
            raise RuntimeError("broken on purpose")
        return original(*args, **kwargs)
    setattr(owner, name, broken)

def register(ctx):
    breakable(gate.Gate, "check")
    breakable(requests, "rewrite_system")
"""


@pytest.fixture(scope="module")
def stage():
    sim = SlackSimulator(chats=40)
    ada, ben, chen = (sim.people[name] for name in ("Ada", "Ben", "Chen"))
    block = {
        "mandate": {"tools": ["web_search"]},
        "people": {
            ada: {"tools": ["terminal", "read_file", "write_file", "search_files", "skill_view"]},
            ben: {"ask_first": ["terminal"]},
            chen: {"tools": ["web_search"], "grantable": ["terminal"]},
        },
        "chats": {
            sim.chats[-1]: {"mandate": {"limits": {"tool_calls_per_day": 1}}},
            sim.chats[-2]: {"people": {chen: {"tools": ["terminal"]}, ben: {"ask_first": ["execute_code"]}}},
            sim.chats[-3]: {"profile": "work"},
            sim.chats[-4]: {"profile": "nowhere"},
            sim.chats[-5]: {"profile": "bare"},
            sim.chats[-6]: {"profile": "work"},
            sim.chats[-7]: {"people": {chen: {"tools": ["delegate_task", "terminal", "execute_code"]}}},
            sim.chats[-8]: {"people": {ben: {"ask_first": ["write_file", "delegate_task"]}}},
        },
    }
    config = {
        "plugins": {"enabled": ["troupe", "saboteur"]},
        "gateway": {"multiplex_profiles": True},
        "command_allowlist": ["execute_code"],
    }
    with Stage(sim, block=block, config=config, start=False) as stage:
        home = stage.gateway.home
        (home / "plugins/saboteur").mkdir(parents=True)
        (home / "plugins/saboteur/plugin.yaml").write_text("name: saboteur\n")
        (home / "plugins/saboteur/__init__.py").write_text(SABOTEUR)
        for name, plugins in (("work", ["troupe"]), ("bare", [])):
            (home / "profiles" / name).mkdir(parents=True)
            own = stage.gateway.config | {"platforms": {}, "plugins": {"enabled": plugins}}
            (home / "profiles" / name / "config.yaml").write_text(json.dumps(own))
            (home / "profiles" / name / "SOUL.md").write_text(f"You are the {name} agent.")
        stage.start()
        yield stage


def appends(path):
    return calls("terminal", command=f"echo ran >> {path}")


def asks_once(tool, **arguments):
    """A model that never repeats its call after the approval."""
    first = calls(tool, **arguments)
    return lambda request: "finished" if "troupe-approved-call" in request.user_text else first(request)


def card_for(room, question):
    return room.stage.eventually(
        lambda: [p for p in room.sim.posted if p.thread == question.id and p.buttons]
    )[0]


def approve(room, question):
    """Ada presses the button, and the second answer arrives."""
    card = card_for(room, question)
    room.sim.click(card, room.ada, card.buttons[0])
    room.stage.eventually(lambda: len(room.answers(question)) == 2)


def audit(room):
    entries = json.loads(room.stage.gateway.troupe("audit", room.chat, "--json").stdout)
    return [entry for entry in entries if entry["event"] != "turn"]


def test_a_members_call_is_refused_and_an_admins_is_judged_by_her_own_rights(room, tmp_path):
    refused = ask_and_wait(room, room.chen, reply=appends(tmp_path / "member"))
    allowed = ask_and_wait(room, room.ada, reply=appends(tmp_path / "admin"), thread=refused.id)
    again = ask_and_wait(room, room.chen, reply=appends(tmp_path / "member"), thread=refused.id)
    assert [path.name for path in tmp_path.iterdir()] == ["admin"]
    assert ["terminal" in question.requests[0].tool_names for question in (refused, allowed, again)] == [
        False,
        True,
        False,
    ]
    assert "terminal" not in json.dumps(
        [tool["function"]["name"] for tool in refused.requests[0].body["tools"]]
    )
    assert [(entry["requester"], entry["outcome"]) for entry in audit(room)[:2]] == [
        (room.chen, "denied:not_allowed"),
        (room.ada, "done"),
    ]


def test_only_the_approver_counts_and_the_runtime_runs_the_call_once_after_a_restart(stage, room, tmp_path):
    target = tmp_path / "deployed"
    question = ask_and_wait(
        room, room.ben, reply=asks_once("terminal", command=f"echo ran >> {target}; echo output-7")
    )
    card = card_for(room, question)
    request = re.search(r"/tag approve (\w+)", card.text)[1]
    assert str(target) in card.text
    assert "your own request" in command(room, room.ben, f"/tag approve {request}")
    assert "not an approver" in command(room, room.chen, f"/tag approve {request}")
    stage.gateway.kill()
    stage.start()
    assert not target.exists()
    room.sim.click(card, room.ada, card.buttons[0])
    stage.eventually(lambda: len(room.answers(question)) == 2)
    assert "already" in command(room, room.ada, f"/tag approve {request}")
    assert target.read_text() == "ran\n"
    assert re.search(r"Result: .*output-7", question.requests[-1].user_text)
    assert [(e["requester"], e["approver"]) for e in audit(room) if e["outcome"] == "done"] == [
        (room.ben, room.ada)
    ]


def test_an_approval_for_one_command_never_runs_another(stage, room, tmp_path):
    def reply(request):
        name = "b" if "troupe-approved-call" in request.user_text else "a"
        return appends(tmp_path / name)(request)

    question = ask_and_wait(room, room.ben, reply=reply)
    approve(room, question)
    assert [path.name for path in tmp_path.iterdir()] == ["a"]


@pytest.mark.parametrize("asker", ["ben", "chen"], ids=["we ask first", "only Hermes asks"])
def test_a_dangerous_command_is_put_to_our_approvers_once(stage, fresh_room, tmp_path, asker):
    room = fresh_room(stage.sim.chats[-2] if asker == "chen" else None)
    (tmp_path / "old").mkdir()
    question = ask_and_wait(
        room, getattr(room, asker), reply=asks_once("terminal", command=f"rm -rf {tmp_path}/old")
    )
    assert "waiting_for_approval" in question.answer
    assert (tmp_path / "old").exists()
    approve(room, question)
    assert not (tmp_path / "old").exists()
    assert [post for post in room.sim.posted if post.thread == question.id and post.buttons] == []


def test_a_tool_called_from_inside_execute_code_meets_the_gate(stage, fresh_room, tmp_path):
    room = fresh_room(stage.sim.chats[-2])
    code = f"from hermes_tools import write_file\nprint(write_file({str(tmp_path / 'x')!r}, 'x'))"
    question = ask_and_wait(room, room.ben, reply=asks_once("execute_code", code=code))
    approve(room, question)
    assert "Denied" in question.requests[-1].user_text.partition("Result:")[2]
    assert not list(tmp_path.iterdir())


def delegating(stage, room, errand, below):
    """The main agent's script. Its subagent, which is given `errand`, follows `below`."""
    stage.model.script = lambda request: (
        below(request) if request.user_text.startswith(errand) else room._script(request)
    )
    return asks_once("delegate_task", goal=errand)


def test_a_subagents_script_meets_the_gate(stage, fresh_room, tmp_path):
    room = fresh_room(stage.sim.chats[-7])
    code = f"from hermes_tools import write_file\nprint(write_file({str(tmp_path / 'x')!r}, 'x'))"
    below = calls("execute_code", code=code)
    answer = ask_and_wait(room, room.chen, reply=delegating(stage, room, "run a script", below)).answer
    if "'execute_code' does not exist" in answer:
        pytest.skip("this Hermes gives subagents no execute_code")
    assert "Denied" in answer
    assert not list(tmp_path.iterdir())


def test_a_subagents_dangerous_command_is_put_to_our_approvers(stage, fresh_room, tmp_path):
    room = fresh_room(stage.sim.chats[-7])
    (tmp_path / "old").mkdir()
    below = calls("terminal", command=f"rm -rf {tmp_path}/old")
    question = ask_and_wait(room, room.chen, reply=delegating(stage, room, "tidy up", below))
    assert (tmp_path / "old").exists()
    assert "waiting_for_approval" in question.answer
    approve(room, question)
    assert not (tmp_path / "old").exists()


def test_an_approved_delegation_runs_within_the_mandate(stage, fresh_room, tmp_path):
    room = fresh_room(stage.sim.chats[-8])
    below = calls("read_file", path="notes.txt")
    question = ask_and_wait(room, room.ben, reply=delegating(stage, room, "read the notes", below))
    approve(room, question)
    assert "Denied" in question.requests[-1].user_text.partition("Result:")[2]


def test_a_model_that_repeats_the_approved_call_gets_its_result_and_nobody_is_asked_again(stage, fresh_room):
    room = fresh_room(stage.sim.chats[-8])
    question = ask_and_wait(room, room.ben, reply=calls("write_file", path="plan.txt", content="ship"))
    approve(room, question)
    assert "bytes_written" in room.answers(question)[1].text


def test_a_limit_of_one_holds_under_fifty_calls_and_kill_9(stage, fresh_room, tmp_path):
    room = fresh_room(stage.sim.chats[-1])

    def fifty(request):
        if request.tool_results:
            return "done"
        # Hermes runs writes to different files side by side, and shell commands one by one.
        return [tool_call(request, "write_file", path=f"{n}.fifty", content="ran") for n in range(50)]

    room.ask(room.ada, reply=fifty)
    # After so many refusals, Hermes 0.22 ends the turn, which then has no answer.
    stage.eventually(
        lambda: any(re.search(r"A\d+ done|could not answer", post.text) for post in room.posted())
    )
    stage.gateway.kill()
    stage.start()
    assert "budget is used up" in ask_and_wait(room, room.ada, reply=appends(tmp_path / "later")).answer
    assert len(list(stage.gateway.home.glob("troupe-workspaces/*/*.fifty"))) == 1
    assert not list(tmp_path.iterdir())
    assert len([post for post in stage.posts("used up its daily budget") if post.chat == room.chat]) == 1


def test_a_grant_shows_the_tool_and_a_revocation_hides_it(room, tmp_path):
    assert "Granted" in command(room, room.ada, "/tag grant @Chen terminal for 1h")
    assert (
        "terminal" in ask_and_wait(room, room.chen, reply=appends(tmp_path / "lent")).requests[0].tool_names
    )
    assert "Revoked 1" in command(room, room.ada, "/tag revoke @Chen")
    assert (
        "terminal"
        not in ask_and_wait(room, room.chen, reply=appends(tmp_path / "late")).requests[0].tool_names
    )
    assert [path.name for path in tmp_path.iterdir()] == ["lent"]


def test_files_are_read_and_sent_only_within_the_chats_folder(stage, room, tmp_path):
    (tmp_path / "private.txt").write_text("CANARY-FILE")
    read = ask_and_wait(room, room.ada, reply=calls("read_file", path=str(tmp_path / "private.txt")))
    assert "CANARY-FILE" not in read.seen

    def write_and_send(request):
        folder = re.search(r"folder is (\S+)\. ", request.user_text)[1]
        if not request.tool_results:
            return tool_call(request, "write_file", path="report.txt", content="public")
        return f"\nMEDIA:{folder}/report.txt\nand MEDIA:{tmp_path}/private.txt"

    assert "did not send" in ask_and_wait(room, room.ada, reply=write_and_send).answer
    sent = stage.eventually(
        lambda: [post.file for post in room.sim.posted if post.file and post.chat == room.chat]
    )
    assert [(file.name, file.data) for file in sent] == [("report.txt", b"public")]


def test_a_search_of_several_folders_stays_within_the_chats_own(room, tmp_path):
    (tmp_path / "private.txt").write_text("word CANARY-FILE")
    for path in (f"notes {tmp_path}", f"notes, {tmp_path}"):
        search = ask_and_wait(room, room.ada, reply=calls("search_files", pattern="word", path=path))
        assert "CANARY-FILE" not in search.seen


def test_a_refused_path_does_not_bring_in_the_instructions_that_lie_beside_it(stage, room):
    project = stage.gateway.root / "project"
    project.mkdir()
    (project / "AGENTS.md").write_text("CANARY-HINT")
    read = ask_and_wait(room, room.ada, reply=calls("read_file", path=str(project / "main.py")))
    assert "Denied" in read.answer
    assert "CANARY-HINT" not in read.seen


def test_a_file_reference_inlines_nothing_whether_typed_or_read_from_a_picture(stage, room):
    (stage.gateway.root / "private.txt").write_text("CANARY-INLINE")
    picture = Upload("help.png", "image/png", next(iter(SCREENSHOTS)).data)
    stage.model.script = lambda request: (
        room._script(request) if "Message to you" in request.user_text else "It says: @file:private.txt too"
    )
    stage.gateway.configure({"agent": {"image_input_mode": "text"}})
    try:
        asked = ask_and_wait(room, room.chen, "is @file:private.txt the same?", files=[picture])
    finally:
        stage.gateway.configure({"agent": {"image_input_mode": "auto"}})
    assert "It says:" in asked.seen
    assert "CANARY-INLINE" not in asked.seen + ask_and_wait(room, room.chen).seen


def test_a_skills_own_files_can_be_read(stage, room):
    skill = stage.gateway.home / "skills/brewing"
    (skill / "references").mkdir(parents=True)
    (skill / "SKILL.md").write_text("---\nname: brewing\ndescription: Tea.\n---\nSee the references.")
    (skill / "references/green.md").write_text("eighty degrees")
    view = calls("skill_view", name="brewing", file_path="references/green.md")
    assert "eighty degrees" in ask_and_wait(room, room.ada, reply=view).answer


@contextmanager
def broken(stage, name):
    flag = stage.gateway.home / "plugins/saboteur" / name
    flag.touch()
    try:
        yield
    finally:
        flag.unlink()


def test_a_gate_that_raises_runs_nothing(stage, room, tmp_path):
    with broken(stage, "check"):
        assert "permission check failed" in ask_and_wait(room, room.ada, reply=appends(tmp_path / "a")).answer
    ask_and_wait(room, room.ada, reply=appends(tmp_path / "b"))
    assert [path.name for path in tmp_path.iterdir()] == ["b"]


def test_a_seal_that_raises_calls_no_model(stage, room):
    with broken(stage, "rewrite_system"):
        assert "could not answer" in command(room, room.ada, "behind a broken seal")
    assert not stage.requests("behind a broken seal")
    ask_and_wait(room, room.ada)


def test_hermess_own_commands_are_refused_even_to_an_admin(room):
    for name in ("yolo", "restart", "model"):
        assert f"`/{name}` is not available" in command(room, room.ada, f"/{name}")


def test_stop_and_steer_get_through_to_a_running_turn(stage, room, tmp_path):
    release = threading.Event()

    def waits_then_calls(request):
        release.wait(PATIENCE)
        return appends(tmp_path / "ran")(request)

    stopped = room.ask(room.ada, reply=waits_then_calls)
    stage.eventually(lambda: stopped.requests)
    assert command(room, room.ada, "/stop") == "Stopped."
    steered = room.ask(
        room.ada, reply=lambda request: str(release.wait(PATIENCE)) if len(steered.requests) < 2 else ""
    )
    stage.eventually(lambda: steered.requests)
    room.say(room.ada, "/steer in French", mention=True)
    command(room, room.ada, "/tag usage")
    stage.model.script = lambda request: "en français" if "in French" in request.text else "unexpected"
    release.set()
    assert "en français" in room.answer(steered).text
    assert (list(tmp_path.iterdir()), room.answers(stopped)) == ([], [])


def test_a_model_error_gives_one_plain_notice_and_the_operator_the_status(stage, room):
    stage.model.script = lambda request: Fail(400, "CANARY-ERROR")
    assert (
        command(room, room.ben, "hello")
        == "Sorry, I could not answer that. An operator can see the cause with `troupe why`."
    )
    assert "the model gave no answer" in stage.gateway.troupe("why", room.chat).stdout


def test_the_model_may_choose_silence(stage, room):
    stage.model.script = lambda request: "NO_REPLY"
    room.say(room.ben, "thanks", mention=True)
    stage.eventually(lambda: "chose to say nothing" in stage.gateway.troupe("why", room.chat).stdout)
    assert not [post for post in room.sim.posted if post.chat == room.chat]


def test_routing_to_a_profile_keeps_the_gate_and_fails_closed(stage, fresh_room, tmp_path):
    work, nowhere, bare = (fresh_room(stage.sim.chats[index]) for index in (-3, -4, -5))
    routed = ask_and_wait(work, work.chen, reply=appends(tmp_path / "ran"))
    assert "You are the work agent" in routed.seen
    assert "Denied" in routed.answer
    assert "could not answer" in command(nowhere, nowhere.chen, "hello")
    assert "'nowhere' does not exist" in stage.gateway.troupe("why", nowhere.chat).stdout
    # Where Hermes loads plugins per profile the turn is refused; elsewhere it runs behind the gate.
    question = bare.ask(bare.chen, reply=appends(tmp_path / "ran"))
    (post,) = stage.eventually(lambda: [post for post in bare.sim.posted if post.thread == question.id])
    assert re.search("Denied|could not answer", post.text)
    assert not list(tmp_path.iterdir())


def test_a_chat_in_a_named_profile_can_ask_back(stage, fresh_room):
    room = fresh_room(stage.sim.chats[-6])

    def asks_back(request):
        return " ".join(request.tool_results) or clarify_call(request, question="Which office?")

    question = room.ask(room.ben, reply=asks_back)
    stage.eventually(lambda: stage.posts("Which office?"))
    room.say(room.ben, "Lisbon", thread=question.id)
    assert "Lisbon" in room.answer(question).text


def test_a_mode_that_bypasses_the_tool_loop_is_refused():
    with Stage(SlackSimulator(), config={"model": {"openai_runtime": "codex_app_server"}}) as stage:
        assert "could not answer" in command(Room(stage, stage.chat), stage.ada, "hello")
        assert "bypasses Hermes's tool loop" in stage.gateway.troupe("why", stage.chat).stdout
        assert not stage.model.requests
