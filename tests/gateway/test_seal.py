"""Sealed and forgetful, on a real gateway whose profile has memory files and a memory provider."""

import json
import random
import re
import sqlite3
import threading
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from hermes_troupe.platforms.simulators.base import Upload
from hermes_troupe.platforms.simulators.model import Answer, Fail
from hermes_troupe.platforms.simulators.slack import SlackSimulator
from hermes_troupe.runtime.cli.demo.late_mention import SCREENSHOTS
from support.acts import ask_and_wait, calls, command
from support.journeys import Room
from support.stage import PATIENCE, Stage, tool_call

pytestmark = pytest.mark.gateway
SHARED = "CANARY-PROFILE|CANARY-USER|CANARY-PROVIDER"
RECORDING_PROVIDER = """
from pathlib import Path
from agent.memory_provider import MemoryProvider

def note(*args, **kwargs):
    with (Path(__file__).parent / "given.log").open("a") as log:
        print(args, kwargs, file=log)

class Recorder(MemoryProvider):
    name = "recorder"
    initialize = sync_turn = on_turn_start = on_memory_write = on_delegation = note
    queue_prefetch = on_session_end = on_pre_compress = note
    def is_available(self): return True
    def get_tool_schemas(self): return []
    def system_prompt_block(self): return "CANARY-PROVIDER in the prompt"
    def prefetch(self, *args, **kwargs):
        note(*args)
        return "CANARY-PROVIDER recalled"

def register(ctx):
    ctx.register_memory_provider(Recorder())
"""


def plant_shared_memory(home):
    (home / "memories").mkdir(exist_ok=True)
    (home / "memories/MEMORY.md").write_text("CANARY-PROFILE one\n§\nCANARY-PROFILE 二")
    (home / "memories/USER.md").write_text("CANARY-USER")


def files_with(stage, text):
    return [path for path in stage.gateway.home.rglob("*") if path.is_file() and text in path.read_bytes()]


@pytest.fixture(scope="module")
def stage():
    sim = SlackSimulator(chats=32)
    block = {
        "dms": sim.people["Ben"],
        "mandate": {"tools": ["delegate_task"]},
        "chats": {sim.chats[-1]: {"profile_memory": True}, sim.chats[-2]: {"tier1_max_count": 2}},
    }
    config = {"memory": {"provider": "recorder", "nudge_interval": 1}}
    operator = {"SLACK_ALLOWED_USERS": sim.people["Ada"]}
    with Stage(sim, block=block, config=config, credentials=operator, start=False) as stage:
        plant_shared_memory(stage.gateway.home)
        provider = stage.gateway.home / "plugins/recorder"
        provider.mkdir(parents=True)
        (provider / "__init__.py").write_text(RECORDING_PROVIDER)
        stage.start()
        yield stage


def test_a_note_saved_in_one_chat_is_recalled_there_and_nowhere_else(stage, fresh_room):
    here, there = fresh_room(), fresh_room()
    saved = ask_and_wait(
        here, here.ada, reply=calls("memory", action="add", target="memory", content="CANARY-1")
    )
    assert '"success": true' in saved.answer
    assert not re.search(f"CANARY-1|{SHARED}", ask_and_wait(there, there.chen).seen)
    recalled = ask_and_wait(here, here.ben, thread=here.say(here.chen, "new topic"))
    assert "CANARY-1" in recalled.seen
    assert "CANARY-1" not in (stage.gateway.home / "memories/MEMORY.md").read_text()


def test_no_chat_can_search_an_enabled_one(stage, fresh_room):
    dm, group, operators = (
        fresh_room(stage.sim.dm(stage.ben)),
        fresh_room(),
        fresh_room(stage.sim.dm(stage.ada)),
    )
    ask_and_wait(dm, dm.ben, "zebrafish CANARY-2")
    with closing(sqlite3.connect(stage.gateway.home / "state.db")) as db:
        ((session,),) = db.execute("SELECT DISTINCT session_id FROM messages WHERE content LIKE '%CANARY-2%'")
    for room in (group, operators):
        for arguments in ({"query": "zebrafish"}, {"session_id": session}, {}):
            search = ask_and_wait(room, room.ada, reply=calls("session_search", **arguments))
            assert '"success":' in search.answer
            assert "CANARY-2" not in search.seen
            assert session not in search.answer
    assert "CANARY-2" in ask_and_wait(dm, dm.ben, reply=calls("session_search", query="zebrafish")).answer


def test_nothing_passes_between_an_enabled_chat_and_a_memory_provider(stage, fresh_room):
    room, operators = fresh_room(), fresh_room(stage.sim.dm(stage.ada))
    note = calls("memory", action="add", target="user", content="CANARY-5")
    for _ in range(2):
        assert not re.search(SHARED, ask_and_wait(room, room.ben, "CANARY-5", reply=note).seen)
    outside = ask_and_wait(operators, operators.ada, "for the provider")
    assert set(re.findall(SHARED, outside.seen)) == set(SHARED.split("|"))
    given = stage.gateway.home / "plugins/recorder/given.log"
    stage.eventually(lambda: "for the provider" in given.read_text())
    assert "CANARY-5" not in given.read_text()
    # Hermes reviews the operator's chat in the background. That would resend a sealed one's transcript.
    assert all("Q" in request.user_text for request in stage.model.requests if "CANARY-5" in request.text)


def test_a_subagent_is_sealed_and_gated_too(stage, room):
    below = []

    def script(request):
        if "the errand" not in request.user_text:
            return room._script(request)
        below.append(request)
        return " ".join(request.tool_results) or tool_call(request, "terminal", command="echo ran")

    stage.model.script = script
    delegated = ask_and_wait(room, room.ben, reply=calls("delegate_task", goal="the errand"))
    assert "Denied" in delegated.answer
    assert "terminal" not in below[0].tool_names
    assert not re.search(SHARED, "".join(request.text for request in below))


def test_a_clear_leaves_no_trace_of_a_delegation_or_of_a_failed_request(stage, room):
    def script(request):
        if "it fails" in request.user_text or request.user_text.startswith("CANARY-7 is refused"):
            return Fail(400)
        return "CANARY-7 done" if request.user_text.startswith("CANARY-7") else room._script(request)

    stage.model.script = script
    assert "done" in ask_and_wait(room, room.ben, reply=calls("delegate_task", goal="CANARY-7")).answer
    ask_and_wait(room, room.ben, reply=calls("delegate_task", goal="CANARY-7 is refused"))
    assert "could not answer" in command(room, room.ben, "CANARY-7, and it fails")
    # Hermes would dump the refused request whole, with its images.
    assert not [path for path in files_with(stage, b"CANARY-7") if path.name.startswith("request_dump")]
    command(room, room.ada, "/tag admin clear")
    # Hermes logs the first words of a subagent's task, which the reply owns up to.
    assert {path.name for path in files_with(stage, b"CANARY-7")} <= {"agent.log"}


@pytest.mark.lengthy
def test_compaction_just_after_a_restart_gives_the_provider_nothing(stage, room):
    words = " ".join(f"word{number}" for number in range(3500))
    # Hermes 0.19 goes by its own estimate of the tokens, and 0.22 by what the model reports.
    stage.model.script = lambda request: Answer(room._script(request), input_tokens=60_000)
    for _ in range(9):
        ask_and_wait(room, room.ben, f"CANARY-8 {words}")
    stage.gateway.configure({"model": {"context_length": 70_000}, "compression": {"protect_last_n": 2}})
    stage.restart()
    before = len(stage.model.requests)
    ask_and_wait(room, room.ben)
    assert any("CANARY-8" in each.text and not each.tool_names for each in stage.model.requests[before:])
    assert stage.gateway.home / "plugins/recorder/given.log" not in files_with(stage, b"CANARY-8")


def test_profile_memory_opts_a_chat_in_to_the_files_but_not_to_the_provider(stage, fresh_room):
    room = fresh_room(stage.sim.chats[-1])
    note = ask_and_wait(
        room, room.ben, reply=calls("memory", action="add", target="user", content="likes tea")
    )
    assert set(re.findall(SHARED, note.seen)) == {"CANARY-PROFILE", "CANARY-USER"}
    assert "likes tea" in (stage.gateway.home / "memories/USER.md").read_text()


def test_the_hosts_model_merges_memories(stage, fresh_room):
    room = fresh_room(stage.sim.chats[-2])
    stage.model.script = lambda request: (
        "in brief" if "Merge these" in request.system else room._script(request)
    )
    for _ in range(3):
        ask_and_wait(room, room.ben)
    stage.eventually(lambda: "memory_merged" in stage.gateway.troupe("audit", room.chat).stdout)
    assert "in brief" in command(room, room.ben, "/tag memory")


def test_a_deleted_message_reaches_no_later_request(room):
    picture = Upload("code.png", "image/png", next(iter(SCREENSHOTS)).data)
    secret = room.say(room.ben, "code CANARY-3", files=[picture])
    used = ask_and_wait(
        room, room.ada, "what is the code in the picture above?", reply=lambda request: "CANARY-3"
    )
    assert "code CANARY-3" in used.seen
    assert used.requests[0].images
    room.sim.delete(room.chat, secret)
    for thread in (None, used.id):
        again = ask_and_wait(room, room.ada, "what is the code in the picture above?", thread=thread)
        assert "CANARY-3" not in again.seen
        assert not again.requests[0].images


def test_a_withdrawn_question_is_dropped_and_the_other_is_answered(stage, room):
    release = threading.Event()
    running = room.ask(room.ada, reply=lambda request: str(release.wait(PATIENCE)))
    withdrawn, kept = room.ask(room.ben), room.ask(room.ben)
    room.sim.delete(room.chat, withdrawn.id)
    command(room, room.ben, "/tag usage")
    release.set()
    room.answer(kept)
    assert (len(room.answers(running)), withdrawn.requests) == (1, [])


def test_a_clear_leaves_no_trace_in_requests_or_on_disk(stage, fresh_room):
    room, other = fresh_room(), fresh_room()
    ask_and_wait(other, other.ben, "CANARY-KEPT")
    first = ask_and_wait(room, room.ada, "CANARY-4", reply=lambda request: "CANARY-4")
    ask_and_wait(
        room, room.ben, "CANARY-4", thread=first.id, files=[Upload("a.txt", "text/plain", b"CANARY-4")]
    )
    reply = command(room, room.ada, "/tag admin clear")
    assert "could not erase" in reply
    assert "transcripts" not in reply
    assert files_with(stage, b"CANARY-4") == []
    assert files_with(stage, b"CANARY-KEPT")
    for _ in range(2):
        for person, thread in ((room.ada, None), (room.ben, first.id)):
            assert "CANARY-4" not in ask_and_wait(room, person, "what was it?", thread=thread).seen
        stage.restart()
    assert "CANARY-KEPT" in ask_and_wait(other, other.ben).seen


def test_a_clear_stops_a_running_turn_and_says_when_the_purge_must_wait(stage, fresh_room):
    room, busy, release = fresh_room(), fresh_room(), threading.Event()
    held = [
        chat.ask(chat.ben, text, reply=lambda request: str(release.wait(PATIENCE)))
        for chat, text in ((room, "CANARY-6"), (busy, "hi"))
    ]
    stage.eventually(lambda: all(question.requests for question in held))
    assert "next idle moment" in command(room, room.ada, "/tag admin clear")
    release.set()
    busy.answer(held[1])
    stage.restart()
    transcripts = lambda: b"".join(path.read_bytes() for path in stage.gateway.home.glob("state.db*"))  # noqa: E731
    stage.eventually(lambda: b"CANARY-6" not in transcripts())
    assert not room.answers(held[0])


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 2])
def test_nothing_crosses_chats_or_outlives_a_clear_in_a_random_day(stage, fresh_room, seed):
    chance, rooms = random.Random(seed), [fresh_room() for _ in range(3)]
    live, heard = {room.chat: set() for room in rooms}, 0
    steps = chance.sample(["restart", "clear", "chatter", "note", "search"], counts=[1, 3, 6, 6, 8], k=24)
    for number, step in enumerate(steps):
        room, canary = chance.choice(rooms), f"canary{seed}x{number}"
        person = chance.choice([room.ada, room.ben, room.chen])
        if step == "restart":
            stage.restart()
        elif step == "clear":
            command(room, room.ada, "/tag admin clear")
            live[room.chat].clear()
        elif step == "chatter":
            live[room.chat].add(canary)
            room.say(person, f"secret {canary}")
        else:
            live[room.chat].add(canary)
            note = calls("memory", action="add", target="memory", content=f"secret {canary}")
            reply = note if step == "note" else calls("session_search", query="secret")
            seen = set(re.findall(r"canary\d+x\d+", ask_and_wait(room, person, canary, reply=reply).seen))
            assert seen <= live[room.chat]
            heard += len(seen - {canary})
    assert heard


def test_jobs_keep_their_own_time_zone_and_run_with_the_chats_context(stage, room):
    def add(text):
        return command(room, room.ada, f"/tag standing add {text}")

    assert re.search(
        r"10:00 Asia/Shanghai = Fri \S+ 02:00 UTC", add("weekly-Friday-10:00 Asia/Shanghai report")
    )
    assert re.search(r"Mon \S+ 09:00 America/New_York", add("weekly-Monday-09:00 America/New_York report"))
    assert "Unknown time zone" in add("weekly-Friday-10:00 Mars/Base report")
    room.say(room.ben, "we picked the blue logo")
    stage.model.script = lambda request: "the digest"
    add(f"{datetime.now(UTC) + timedelta(seconds=8):%Y-%m-%dT%H:%M:%S} UTC write a digest")
    assert "Next run" in command(room, room.ada, "/tag standing confirm")
    assert stage.post("the digest").thread is None
    assert "blue logo" in stage.request("write a digest").user_text


@pytest.mark.parametrize(
    ("api", "mode"), [("anthropic", "anthropic_messages"), ("responses", "codex_responses")]
)
@pytest.mark.lengthy
def test_the_seal_and_the_evidence_hold_in_other_request_formats(api, mode):
    with Stage(SlackSimulator(), start=False) as stage:
        url = stage.model.url if api == "anthropic" else stage.model.base_url
        provider = {"name": "scripted", "base_url": url, "api_key": "unused", "api_mode": mode}
        stage.gateway.configure(
            {
                "model": {"provider": "custom:scripted", "base_url": url, "api_mode": mode},
                "custom_providers": [provider],
            }
        )
        plant_shared_memory(stage.gateway.home)
        stage.start()
        room = Room(stage, stage.chat)
        room.say(room.ben, "the demo moved to 15:00")
        question = ask_and_wait(room, room.ada, "when is the demo?", reply=calls("terminal", command="id"))
        assert {request.api for request in question.requests} == {api}
        assert all(request.text.count("moved to 15:00") == 1 for request in question.requests)
        assert not re.search(SHARED, json.dumps([request.body for request in question.requests]))
        assert "terminal" not in question.requests[0].tool_names
        assert "Denied" in question.answer
