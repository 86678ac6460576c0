"""What users of Hermes's own adapter keep, in chats that are not enabled."""

import json
import socket
import sqlite3
import subprocess
import time
from contextlib import closing

import pytest
import trio
from hermes_troupe.actors.store.folders import Folders
from hermes_troupe.platforms.simulators.feishu import FeishuSimulator
from hermes_troupe.platforms.simulators.model import Call, ScriptedModel
from hermes_troupe.runtime.demo.late_mention import SCREENSHOTS
from starlette.responses import StreamingResponse
from support.journeys import Room
from support.stage import Stage

pytestmark = pytest.mark.gateway


class TypingModel(ScriptedModel):
    """Streams a long text in thirty pieces, over three seconds."""

    async def _answer(self, api, http):
        whole = await super()._answer(api, http)
        if b"word1 " not in whole.body:
            return whole
        first, rest = whole.body.decode().split("\n\n", 1)
        chunk = json.loads(first.removeprefix("data: "))
        text = chunk["choices"][0]["delta"]["content"]

        async def pieces():
            for n in range(30):
                chunk["choices"][0]["delta"]["content"] = text[
                    n * len(text) // 30 : (n + 1) * len(text) // 30
                ]
                yield f"data: {json.dumps(chunk)}\n\n"
                await trio.sleep(0.1)
            yield rest

        return StreamingResponse(pieces(), media_type="text/event-stream")


@pytest.fixture(scope="module")
def stage():
    """Only the first chat is enabled, and the second is the home channel. Chen is Hermes's operator."""
    sim = FeishuSimulator()
    with socket.socket() as dead_end:
        # Were Hermes's own sender to run in place of ours, it would get no further than this.
        dead_end.bind(("127.0.0.1", 0))
        stage = Stage(
            sim,
            block={"enabled_chats": sim.chats[:1], "streaming": True},
            config={"streaming": {"enabled": True, "edit_interval": 0.1, "buffer_threshold": 5}},
            credentials={"FEISHU_ALLOWED_USERS": sim.people["Chen"], "FEISHU_HOME_CHANNEL": sim.chats[1]},
            env={"HTTPS_PROXY": f"http://127.0.0.1:{dead_end.getsockname()[1]}", "NO_PROXY": "127.0.0.1"},
        )
        stage.model = TypingModel()
        with stage:
            stage.unused_chats = iter(sim.chats[2:])
            yield stage


@pytest.fixture
def room(stage):
    if stage.gateway.process.poll() is not None:
        stage.start()
    return Room(stage, next(stage.unused_chats))


def hermes(stage, *words):
    gateway = stage.gateway
    command = [gateway.hermes, *words]
    return subprocess.run(
        command, env=gateway.env, cwd=gateway.root, capture_output=True, text=True, timeout=120
    )


def went_through_the_outbox(stage, post):
    """Ours bear the outbox's id as their uuid."""
    [uuid] = [uuid for uuid, (_, message) in stage.sim.uuids.items() if message == post.id]
    with closing(sqlite3.connect(Folders(stage.gateway.home).database)) as db:
        return db.execute("SELECT count(*) FROM outbox WHERE id = ?", [uuid]).fetchone() == (1,)


def test_a_dm_reaches_hermes_with_its_picture_and_its_senders_name(room):
    room.chat = room.sim.dm(room.chen)
    question = room.ask(room.chen, "what is this?", mention=False, files=SCREENSHOTS[:1])
    assert room.answer(question).chat == room.chat
    assert question.requests[0].images == [SCREENSHOTS[0].data]
    assert "Chen" in question.requests[0].text


def test_an_answer_in_a_topic_stays_there_and_knows_its_first_message(room):
    first = room.say(room.ben, "The invoice is number 7731.")
    question = room.ask(room.chen, thread=first)
    assert room.answer(question).thread == first
    assert "7731" in question.requests[0].text


def test_a_slash_command_is_hermess_and_leaves_no_reaction(room):
    before = len(room.stage.model.requests)
    asked = room.say(room.chen, "/help", mention=True)
    [answer, *_] = room.stage.eventually(room.posted)
    assert (answer.reply_to, "/new" in answer.text) == (asked, True)
    assert len(room.stage.model.requests) == before
    room.answer(room.ask(room.chen))
    room.stage.eventually(lambda: not room.sim.reactions)


@pytest.mark.parametrize(("button", "runs"), [("Approve", True), ("Deny", False)])
def test_only_an_operators_click_settles_hermess_approval(room, button, runs):
    (folder := room.stage.gateway.root / f"scratch-{button}").mkdir()
    call = Call("terminal", {"command": f"rm -rf {folder}"})
    question = room.ask(room.chen, "tidy up", reply=lambda request: "" if request.tool_results else call)
    [card] = room.stage.eventually(lambda: [post for post in room.posted() if post.buttons])
    assert f"rm -rf {folder}" in card.text

    room.sim.click(card, room.ben, "Approve")
    room.stage.eventually(lambda: [post for post in room.posted() if room.ben in post.pings])
    assert folder.exists()

    room.sim.click(card, room.chen, button)
    room.answer(question)
    room.stage.eventually(lambda: not card.buttons)
    assert "Chen" in card.text
    assert folder.exists() != runs


@pytest.mark.parametrize("words", [60, pytest.param(3000, marks=pytest.mark.slow)])
def test_a_streamed_answer_is_whole_and_says_nothing_twice(room, words):
    text = " ".join(f"word{n}" for n in range(words))
    edits = room.sim.calls.count("edit")
    question = room.ask(room.chen, reply=lambda request: text)
    room.stage.eventually(lambda: room.posted() and room.posted()[-1].text.endswith(f"word{words - 1}"))
    last = room.answer(room.ask(room.chen))
    shown = " ".join(post.text for post in room.posted() if post is not last)
    assert shown.split() == [f"A{question.number}", *text.split()]
    assert room.sim.calls.count("edit") > edits


@pytest.mark.parametrize("running", [True, False])
def test_hermes_send_delivers_text_and_a_file(room, running):
    if not running:
        room.stage.gateway.stop()
    (file := room.stage.gateway.root / "report.pdf").write_bytes(b"%PDF-1.4 figures")
    result = hermes(room.stage, "send", "--to", f"feishu:{room.chat}", f"Figures are in.\nMEDIA:{file}")
    assert result.returncode == 0, result.stdout + result.stderr
    text, sent = room.posted()
    assert (text.text, sent.file.name, sent.file.data) == ("Figures are in.", file.name, file.read_bytes())
    assert went_through_the_outbox(room.stage, text)


@pytest.mark.slow
def test_hermes_send_says_why_feishu_refused(room):
    result = hermes(room.stage, "send", "--to", "feishu:oc_elsewhere", "Hello?")
    assert result.returncode == 1
    assert "the bot is not in the chat" in result.stdout + result.stderr


def schedule(stage, words):
    stage.model.script = lambda request: words
    result = hermes(stage, "cron", "create", "every 1h", "Write the digest.", "--deliver", "feishu")
    assert result.returncode == 0, result.stdout + result.stderr
    return json.loads((stage.gateway.home / "cron" / "jobs.json").read_text())


@pytest.mark.slow
def test_a_cron_job_reaches_the_home_channel_with_no_gateway(stage):
    stage.gateway.stop()
    jobs = schedule(stage, "DIGEST-BY-HAND")
    result = hermes(stage, "cron", "run", jobs["jobs"][-1]["id"])
    [post] = stage.posts("DIGEST-BY-HAND") or pytest.fail(result.stdout + result.stderr)
    assert post.chat == stage.sim.chats[1]
    assert went_through_the_outbox(stage, post)


@pytest.mark.slow
def test_a_cron_job_that_falls_due_in_the_gateway_reaches_the_home_channel(stage):
    stage.gateway.stop()
    jobs = schedule(stage, "DIGEST-ON-TIME")
    jobs["jobs"][-1]["next_run_at"] = time.strftime("%Y-%m-%dT%H:%M:%S+00:00", time.gmtime())
    (stage.gateway.home / "cron" / "jobs.json").write_text(json.dumps(jobs))
    stage.start()
    [post] = stage.eventually(lambda: stage.posts("DIGEST-ON-TIME"), timeout=120)
    assert post.chat == stage.sim.chats[1]
    assert went_through_the_outbox(stage, post)
