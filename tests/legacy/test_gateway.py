"""Switching from hermes-tag, on a real gateway."""

import json
import time
from contextlib import contextmanager

import pytest
from hermes_troupe.platforms.simulators.slack import SlackSimulator
from support.hermes_tag import TagFile
from support.journeys import Room
from support.stage import Stage

pytestmark = pytest.mark.gateway

# A stand-in that takes the platform's name as hermes-tag does, and would connect to nothing.
OTHER_PLUGIN = """
def register(ctx):
    ctx.register_platform("slack", "Slack", lambda config: None, lambda: True)
"""


@contextmanager
def switched(place, **changes):
    """A stage that is not started, whose only block is hermes-tag's."""
    sim = SlackSimulator()
    with Stage(sim, credentials={"SLACK_ALLOWED_USERS": sim.people["Chen"]}, start=False) as stage:
        block = {"enabled": True, "enabled_chats": list(sim.chats[:-1]), "admins": [stage.ada]}
        tag = {"slack_tag": block | sim.settings | changes}
        config = stage.gateway.config
        config["platforms"]["slack"] = slack = {"require_mention": False, "reply_in_thread": False}
        (config if place == "top" else slack).update(tag if place == "platform" else {"extra": tag})
        stage.gateway.configure({})
        path = stage.gateway.root / "slack-tag.sqlite3"
        stage.old = TagFile(path, stage.gateway.home, "slack", time.time(), stage.ada)
        yield stage


def bring(stage, *options):
    done = stage.gateway.troupe("import", "hermes-tag", stage.old.path.name, "--platform", "slack", *options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def stage():
    with switched("extra") as stage:
        stage.old.memory(stage.sim.chats[0], "question=Which venue?; conclusion=CANARY-STOPPED")
        stage.old.memory(
            stage.sim.chats[0], "question=Which venue?; conclusion=CANARY-DEAD", status="tombstoned"
        )
        assert "it is a tombstone" in bring(stage)
        stage.start()
        yield stage


def test_memories_imported_while_stopped_or_running_reach_their_own_chat_only(stage):
    stage.old.memory(stage.sim.chats[1], "question=Which venue?; conclusion=CANARY-RUNNING")
    bring(stage)
    for chat, expected in ((0, ["STOPPED"]), (1, ["RUNNING"]), (2, []), (-1, [])):
        room = Room(stage, stage.sim.chats[chat])
        room.answer(question := room.ask(room.chen, "which venue?"))
        seen = question.requests[0].text
        assert [word for word in ("STOPPED", "RUNNING", "DEAD") if f"CANARY-{word}" in seen] == expected


def test_require_mention_false_does_not_make_it_answer_chatter(stage):
    for chat in (stage.sim.chats[3], stage.sim.chats[-1]):
        room = Room(stage, chat)
        chatter = room.ask(room.chen, "lunch?", mention=False)
        room.answer(room.ask(room.chen))
        assert not chatter.requests


def test_the_start_says_what_has_changed(stage):
    logs = stage.gateway.logs()
    assert "members no longer have terminal" in logs
    assert "troupe import hermes-tag slack-tag.sqlite3 --platform slack" in logs


@pytest.mark.lengthy
def test_a_job_that_was_due_for_both_schedulers_runs_once():
    with switched("platform") as stage:
        room = Room(stage, stage.chat)
        job, control = room.expect(room.ada), room.expect(room.ada)
        stage.old.job(room.chat, f"remind us Q{job.number}", "1h", run_at=time.time())
        # Hermes's scheduler reaches this one after the other.
        _, entry = stage.old.job(
            stage.sim.chats[-1], f"Q{control.number}", "1h", listed=False, run_at=time.time()
        )
        assert json.loads(bring(stage, "--json"))["left_in_hermes_cron"] == [entry]
        stage.start()
        room.answer(control)
        room.answer(job)
        bring(stage)
        room.settle()
        assert (len(job.requests), len(room.answers(job))) == (1, 1)
        assert "given earlier is due" in job.requests[0].user_text


@pytest.mark.slow
def test_a_top_level_block_is_served():
    with switched("top") as stage:
        stage.start()
        room = Room(stage, stage.chat)
        assert room.answer(room.ask(room.ben)).chat == room.chat


@pytest.mark.slow
def test_enabled_false_leaves_the_platform_to_hermes():
    with switched("extra", enabled=False) as stage:
        # With no tokens, Hermes's own adapter calls nobody.
        (stage.gateway.home / ".env").unlink()
        stage.gateway.start()
        assert json.loads(stage.gateway.troupe("status", "--json").stdout)["connections"] == []
        assert "hermes-tag" not in stage.gateway.logs()


@pytest.mark.slow
def test_with_both_plugins_enabled_it_stops_and_says_what_to_do():
    with switched("extra") as stage:
        (folder := stage.gateway.home / "plugins" / "hermes-tag").mkdir(parents=True)
        (folder / "plugin.yaml").write_text("name: hermes-tag\nversion: 0.4.0\n")
        (folder / "__init__.py").write_text(OTHER_PLUGIN)
        stage.gateway.configure({"plugins": {"enabled": ["troupe", "hermes-tag"]}})
        stage.gateway.start()
        stage.eventually(lambda: "hermes plugins disable hermes-tag" in stage.gateway.logs())
        assert not stage.sim.connections
