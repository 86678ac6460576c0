"""The gauge and the context files on a real gateway."""

import json
import re
import threading

import pytest
from hermes_troupe.platforms.simulators.model import Answer
from hermes_troupe.platforms.simulators.slack import SlackSimulator
from support.journeys import Room
from support.stage import Stage, tool_call

pytestmark = pytest.mark.gateway


@pytest.fixture(scope="module")
def stage():
    sim = SlackSimulator()
    block = {
        "dms": ["everyone"],
        "recording_notice": False,
        "chats": {sim.chats[0]: {"profile_memory": True}},
    }
    config = {"compression": {"protect_last_n": 2, "protect_first_n": 0}}
    with Stage(sim, block=block, config=config, start=False) as stage:
        (stage.gateway.root / "AGENTS.md").write_text("PROJECT-RULES")
        stage.start()
        yield stage


def troupe(stage, *args, **options):
    done = stage.gateway.troupe(*args, "--json", **options)
    return done.stderr or json.loads(done.stdout)


def gauge_of(room):
    chats = troupe(room.stage, "status")["conversations"]
    return next(each["context"] for each in chats if each["chat"] == room.chat)


def test_the_gauge_counts_a_real_compaction_and_nothing_else(stage):
    room, prompts = Room(stage, stage.sim.dm(stage.ben)), []

    def turn(tokens, words="hello"):
        def script(request):
            if not request.tool_names:
                return "SUMMARY of the earlier talk."
            prompts.append(request.text)
            return Answer(f"Reply {len(prompts)}.", input_tokens=tokens)

        stage.model.script, before = script, len(room.posted())
        room.say(room.ben, words)
        return stage.eventually(lambda: room.posted()[before:])[0].text

    assert "No reading yet" in turn(0, "/tag context")
    turn(70_000)
    turn(9_000)
    gauge = gauge_of(room)
    assert (gauge["used"], gauge["window"], gauge["compactions"], gauge["peak"]) == (
        9_000,
        128_000,
        0,
        70_000,
    )

    # Hermes's own estimate of these passes its limit.
    for number in range(14):
        turn(8_000 * (number + 2), " ".join(f"w{number}x{n}" for n in range(4000)))
        if "SUMMARY of the earlier talk" in prompts[-1]:
            break
    assert "SUMMARY of the earlier talk" in prompts[-1]
    assert gauge_of(room)["compactions"] == 1
    report = turn(0, "/tag context")
    assert re.search(r"of 128,000 tokens.*Compactions: 1.*compacts at 75%", report, re.S)
    assert "1 compactions" in stage.gateway.troupe("status").stdout


def test_each_thread_has_its_own_gauge_and_a_fresh_start_empties_it(stage):
    room = Room(stage, stage.sim.chats[2])

    def said(words, thread, tokens=0):
        stage.model.script, before = lambda request: Answer("Noted.", input_tokens=tokens), len(room.posted())
        room.say(room.ben, words, mention=True, thread=thread)
        return stage.eventually(lambda: room.posted()[before:])[0].text

    first, second = (room.say(room.ben, topic) for topic in ("budget", "hiring"))
    said("hello", first, 70_000)
    said("hello", second, 5_000)
    said("more", first, 30_000)
    assert re.search(r"30,000 of.*long turn: 70,000", said("/tag context", first), re.S)
    assert "5,000 of" in said("/tag context", second)
    assert gauge_of(room)["used"] == 30_000
    said("/new", first)
    assert "No reading yet" in said("/tag context", first)


def test_an_edit_that_races_hermess_own_write_loses_nothing(stage):
    room, path = Room(stage, stage.sim.chats[0]), stage.gateway.home / "memories" / "MEMORY.md"

    def hermes_writes(action, **arguments):
        def reply(request):
            results = request.tool_results
            return (
                results[-1]
                if results
                else tool_call(request, "memory", action=action, target="memory", **arguments)
            )

        assert '"success": true' in room.answer(room.ask(room.ada, reply=reply)).text

    def save(opened, line):
        arguments = ("context", "edit", "MEMORY.md", "--from", "-", "--hash", opened["hash"])
        return troupe(stage, *arguments, input=f"{opened['text']}\r\n § \r\n{line}\r\n")

    def keep_trying():
        while "has changed" in save(troupe(stage, "context", "show", "MEMORY.md"), "by the operator"):
            pass

    opened = troupe(stage, "context", "show", "MEMORY.md")
    hermes_writes("add", content="first by Hermes")
    assert "has changed since it was opened" in save(opened, "too late")

    (operator := threading.Thread(target=keep_trying)).start()
    for number in range(3):
        hermes_writes("add", content=f"note {number}")
    operator.join()
    # Hermes refuses this in a file that is not in its own form.
    hermes_writes("remove", old_text="first by Hermes")
    assert sorted(path.read_text().split("\n§\n")) == ["by the operator", "note 0", "note 1", "note 2"]
    assert not list(path.parent.glob("*.bak*"))


def test_a_sealed_chat_is_shown_what_it_really_gets(stage):
    room = Room(stage, stage.sim.chats[1])
    question = room.ask(room.ben, "the door code is 4711")
    room.answer(question)
    listing = troupe(stage, "context", "list", "--chat", room.chat)
    assert [file["name"] for file in listing["files"]] == ["SOUL.md", "AGENTS.md", "chat-memory"]
    assert "PROJECT-RULES" in question.requests[0].system
    stage.eventually(
        lambda: "4711" in troupe(stage, "context", "show", "chat-memory", "--chat", room.chat)["text"]
    )
    assert "sealed" in troupe(stage, "context", "show", "MEMORY.md", "--chat", room.chat)
