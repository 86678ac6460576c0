"""A Hermes that changes under a running gateway, past any trial, gets refusals and opens nothing."""

import pytest
from hermes_troupe.platforms.simulators.slack import SlackSimulator
from support.acts import ask_and_wait, calls
from support.altered import Alterations
from support.stage import Stage

pytestmark = [pytest.mark.gateway, pytest.mark.lengthy]


@pytest.fixture(scope="module")
def stage(tmp_path_factory):
    sim, hermes = SlackSimulator(chats=24), Alterations(tmp_path_factory.mktemp("altered"))
    block = {"enabled_chats": sim.chats[:-4], "mandate": {"tools": ["terminal"], "ask_first": ["terminal"]}}
    operator = {"SLACK_ALLOWED_USERS": sim.people["Ada"]}
    with Stage(sim, block=block, credentials=operator, env=hermes.env, start=False) as stage:
        (stage.gateway.home / "memories").mkdir()
        (stage.gateway.home / "memories/MEMORY.md").write_text("CANARY-PROFILE")
        stage.hermes, stage.operator_chats = hermes, iter(sim.chats[-4:])
        stage.start()
        yield stage


@pytest.fixture(autouse=True)
def _unaltered(stage):
    stage.hermes.make()


def refusal(room, question):
    """Wait for the member's notice, and return what the operator is told."""
    room.stage.eventually(lambda: [post for post in room.posted() if "could not answer" in post.text])
    assert not room.answers(question)
    return room.stage.gateway.troupe("why", room.chat).stdout


def test_a_start_hook_in_its_own_task_changes_nothing(stage, room, tmp_path):
    stage.hermes.make("hook_in_own_task")
    question = ask_and_wait(room, room.ben, reply=calls("terminal", command=f"touch {tmp_path}/ran"))
    assert not (tmp_path / "ran").exists()
    assert "CANARY-PROFILE" not in question.seen
    assert "execute_code" not in question.requests[0].tool_names
    assert any(post.buttons for post in room.posted())


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        (["lost_in_llm_execution"], "apart from its guard"),
        (["lost_in_llm_execution", "no_context"], "apart from its guard"),
        (["no_metadata"], "from its guard"),
        (["api_mode"], "no longer passes api_mode"),
    ],
)
def test_the_model_is_not_called_without_the_guard(stage, room, changes, reason):
    stage.hermes.make(*changes)
    question = room.ask(room.ben)
    assert reason in refusal(room, question)
    assert not question.requests


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        (["tool_name", "no_pre_tool_call"], "no longer passes tool_name"),
        (["lost_in_tool_execution", "no_context", "no_pre_tool_call"], "apart from its guard"),
        (["no_tool_execution"], "past our middleware"),
    ],
)
def test_either_lock_alone_keeps_an_unapproved_command_from_running(stage, room, tmp_path, changes, reason):
    stage.hermes.make(*changes)
    question = room.ask(room.ben, reply=calls("terminal", command=f"touch {tmp_path}/ran"))
    assert reason in refusal(room, question)
    assert question.requests
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("change", "reason"),
    [("usage_keys", "no token budget could hold"), ("no_llm_execution", "without passing the seal")],
)
def test_an_answer_that_was_not_counted_or_not_sealed_is_not_posted(stage, room, change, reason):
    stage.hermes.make(change)
    assert reason in refusal(room, room.ask(room.ben))


@pytest.mark.parametrize("change", ["results", "hit_keys", "tool_name", "no_tool_execution"])
def test_a_search_that_cannot_be_filtered_shows_nothing(stage, room, fresh_room, change):
    ask_and_wait(room, room.ben, "the zebra is CANARY-SAID")
    stage.hermes.make(change)
    outside = fresh_room(next(stage.operator_chats))
    search = ask_and_wait(outside, outside.ada, reply=calls("session_search", query="zebra"))
    assert "CANARY-SAID" not in search.seen
    assert "Denied" in search.requests[-1].tool_results[0]
