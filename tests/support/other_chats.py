"""What users of Hermes's own adapter keep, in chats that are not enabled.

    class TestSlack(other_chats.OtherChatsSuite):
        simulator = SlackSimulator

The service can be reached only through HTTPS_PROXY, so every test also tries that.
"""

import json
import re
import sqlite3
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import trio
from hermes_troupe.actors.store.folders import Folders
from hermes_troupe.platforms.simulators.base import Upload
from hermes_troupe.platforms.simulators.model import Call, ScriptedModel
from hermes_troupe.runtime.cli.demo.late_mention import SCREENSHOTS
from starlette.responses import StreamingResponse
from support.journeys import Room
from support.proxy import BehindProxy
from support.stage import PATIENCE, Stage


class TypingModel(ScriptedModel):
    """Streams a long text in thirty pieces, and the rest of them only once the first can be read."""

    def __init__(self, sim):
        super().__init__()
        self._sim = sim

    async def _answer(self, api, http):
        whole = await super()._answer(api, http)
        if b"word1 " not in whole.body:
            return whole
        first, rest = whole.body.decode().split("\n\n", 1)
        chunk = json.loads(first.removeprefix("data: "))
        delta = chunk["choices"][0]["delta"]
        text = delta["content"]

        async def pieces():
            for n in range(30):
                delta["content"] = text[n * len(text) // 30 : (n + 1) * len(text) // 30]
                yield f"data: {json.dumps(chunk)}\n\n"
                await trio.sleep(0.05)
                while not any(text[:5] in post.text for post in self._sim.posted):
                    await trio.sleep(0.05)
            yield rest

        return StreamingResponse(pieces(), media_type="text/event-stream")


def hermes(stage, *words):
    gateway = stage.gateway
    command = [gateway.hermes, *words]
    return subprocess.run(
        command, env=gateway.env, cwd=gateway.root, capture_output=True, text=True, timeout=120
    )


def succeeds(stage, *words):
    result = hermes(stage, *words)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def is_hermes_019(stage):
    return any((stage.gateway.hermes.parents[1] / "lib").glob("*/site-packages/hermes_agent-0.19*"))


def sent_by_outbox(stage, chat):
    query = """SELECT count(*) FROM outbox JOIN conversations ON conversations.id = conversation
               WHERE chat = ? AND state = 'sent'"""
    with closing(sqlite3.connect(Folders(stage.gateway.home).database)) as db:
        return db.execute(query, [chat]).fetchone()[0]


def schedule(stage, words, deliver):
    """A cron job that will say these words. Returns all jobs, with that one last."""
    stage.model.script = lambda request: words
    succeeds(stage, "cron", "create", "every 1h", "Write the digest.", "--deliver", deliver)
    return json.loads((stage.gateway.home / "cron" / "jobs.json").read_text())


def needing_approval(room, folder):
    folder.mkdir()
    call = Call("terminal", {"command": f"rm -rf {folder}"})
    question = room.ask(room.chen, "tidy up", reply=lambda request: "" if request.tool_results else call)
    return question, room.stage.eventually(
        lambda: [
            post for post in room.posted() if "Approval needed" in post.text and str(folder) in post.text
        ]
    )[0]


@pytest.mark.gateway
class OtherChatsSuite:
    simulator = None
    # Of the platform's section in config.yaml.
    settings = ()
    # What a typed command starts with.
    prefix = "/"

    @pytest.fixture(scope="class")
    @classmethod
    def stage(cls, tmp_path_factory):
        """Only the first chat is enabled, and the second is the home channel. Chen is Hermes's operator."""
        sim = type("Simulator", (BehindProxy, cls.simulator), {})(tmp_path_factory.mktemp("proxy"))
        variables = {"ALLOWED_USERS": sim.people["Chen"], "HOME_CHANNEL": sim.chats[1]}
        stage = Stage(
            sim,
            block={"enabled_chats": sim.chats[:1], "streaming": True},
            config={
                "streaming": {"enabled": True, "edit_interval": 0.1, "buffer_threshold": 5},
                "display": {"platforms": {sim.platform: {"streaming": True}}},
                "platforms": {sim.platform: dict(cls.settings)},
            },
            credentials={f"{sim.platform.upper()}_{name}": value for name, value in variables.items()},
            start=False,
        )
        stage.model = TypingModel(sim)
        with stage:
            stage.unused_chats = iter(sim.chats[2:])
            yield stage

    @pytest.fixture
    def room(self, stage):
        if not stage.gateway.process or stage.gateway.process.poll() is not None:
            stage.start()
        return Room(stage, next(stage.unused_chats))

    @pytest.fixture
    def stopped(self, stage):
        stage.gateway.stop()
        return stage

    def test_a_dm_reaches_hermes_with_its_picture_and_its_senders_name(self, room):
        room.chat = room.sim.dm(room.chen)
        question = room.ask(room.chen, "what is this?", mention=False, files=SCREENSHOTS[:1])
        assert room.answer(question).chat == room.chat
        assert question.requests[0].images == [SCREENSHOTS[0].data]
        assert "Chen" in question.requests[0].text

    def test_a_text_files_content_reaches_the_model_and_pulls_in_no_other_file(self, room):
        question = room.ask(room.chen, files=[Upload("a.txt", "text/plain", b"47 bolts @file:config.yaml")])
        room.answer(question)
        assert "[Content of a.txt]:\n47 bolts @\u2060file:config.yaml" in question.requests[0].user_text

    def test_a_bare_mention_starts_no_turn(self, room):
        room.say(room.chen, "", mention=True)
        answer = room.answer(room.ask(room.chen))
        assert room.posted() == [answer]

    def test_an_answer_in_a_thread_stays_there_and_knows_its_first_message(self, room):
        room.needs("threads")
        first = room.say(room.ben, "The invoice is number 7731.")
        question = room.ask(room.chen, thread=first)
        assert room.answer(question).thread == first
        assert "7731" in question.requests[0].text

    def test_a_slash_command_is_hermess(self, room):
        before = len(room.stage.model.requests)
        room.say(room.chen, f"{self.prefix}whoami", mention=True)
        # The build of Hermes 0.22 that we test has no catalogue of phrases, and posts their keys.
        expected = room.chen if is_hermes_019(room.stage) else "whoami"
        room.stage.eventually(lambda: any(expected in post.text for post in room.posted()))
        assert len(room.stage.model.requests) == before

    def test_what_a_turn_says_goes_to_its_asker_and_not_to_whoever_spoke_last(self, room):
        room.needs("quotes")
        release = threading.Event()
        (folder := room.stage.gateway.root / "scratch-asker").mkdir()

        def reply(request):
            release.wait(PATIENCE)
            return "" if request.tool_results else Call("terminal", {"command": f"rm -rf {folder}"})

        room.request(question := room.ask(room.chen, reply=reply))
        room.say(room.ben, "me too", mention=True)
        room.stage.eventually(lambda: f"Unauthorized user: {room.ben}" in room.stage.gateway.logs())
        release.set()
        cards = room.stage.eventually(lambda: [p for p in room.posted() if "Approval needed" in p.text])
        room.say(room.chen, f"{self.prefix}deny", mention=True, thread=cards[0].thread)
        room.answer(question)
        [card] = [post for post in room.posted() if "Approval needed" in post.text]
        assert card.reply_to == question.id or card.pings == (room.chen,)

    @pytest.mark.parametrize(("button", "runs"), [("Approve", True), ("Deny", False)])
    def test_only_an_operators_click_settles_hermess_approval(self, room, button, runs):
        room.needs("buttons")
        question, card = needing_approval(room, folder := room.stage.gateway.root / f"scratch-{button}")

        room.sim.click(card, room.ben, "Approve")
        room.stage.eventually(lambda: [post for post in room.posted() if "not an approver" in post.text])
        assert folder.exists()

        room.sim.click(card, room.chen, button)
        room.answer(question)
        room.stage.eventually(lambda: not card.buttons)
        assert "Chen" in card.text
        assert folder.exists() != runs

    def test_an_approval_can_be_typed_as_it_says_and_a_late_click_claims_nothing(self, room):
        question, card = needing_approval(room, folder := room.stage.gateway.root / "scratch-typed")
        assert f"{self.prefix}approve" in card.text
        room.say(room.chen, f"{self.prefix}approve", mention=True, thread=card.thread)
        room.answer(question)
        assert not folder.exists()
        if "buttons" in room.sim.features:
            room.sim.click(card, room.chen, "Deny")
            room.stage.eventually(lambda: not card.buttons)
            assert "no longer waiting" in card.text

    def test_a_streamed_answer_grows_over_several_posts_and_says_each_word_once(self, room):
        words = [f"word{n}" for n in range(1100)]
        question = room.ask(room.chen, reply=lambda request: " ".join(words))

        def shown():
            # Without Hermes's note that it is busy, which the second question may be early enough to get.
            return re.findall(r"\bword\d*|\bA\d+|▉", " ".join(post.text for post in room.posted()))

        room.stage.eventually(lambda: shown()[-1:] == words[-1:])
        last = room.answer(room.ask(room.chen))
        room.stage.eventually(lambda: "▉" not in last.text)
        assert shown() == [f"A{question.number}", *words, last.text.split()[-1]]

    def sends_to_the_home_channel(self, stage, *texts):
        home = stage.sim.chats[1]
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda text: succeeds(stage, "send", "--to", stage.sim.platform, text), texts))
        assert [post.chat for text in texts for post in stage.posts(text)] == [home] * len(texts)
        assert sent_by_outbox(stage, home) == sum(post.chat == home for post in stage.sim.posted)

    def test_hermes_send_goes_through_the_gateways_outbox(self, room):
        self.sends_to_the_home_channel(room.stage, "Figures are in.")

    def test_hermes_send_needs_no_gateway_even_twice_at_once(self, stopped):
        self.sends_to_the_home_channel(stopped, "First of two.", "Second of two.")

    @pytest.mark.slow
    def test_a_cron_job_reaches_the_home_channel_with_no_gateway(self, stopped):
        jobs = schedule(stopped, "DIGEST-BY-HAND", stopped.sim.platform)
        succeeds(stopped, "cron", "run", jobs["jobs"][-1]["id"])
        [post] = stopped.posts("DIGEST-BY-HAND")
        assert post.chat == stopped.sim.chats[1]

    @pytest.mark.slow
    def test_a_cron_job_that_falls_due_in_the_gateway_reaches_the_chat_that_it_names(self, stopped):
        chat = next(stopped.unused_chats)
        jobs = schedule(stopped, "DIGEST-ON-TIME", f"{stopped.sim.platform}:{chat}")
        jobs["jobs"][-1]["next_run_at"] = time.strftime("%Y-%m-%dT%H:%M:%S+00:00", time.gmtime())
        (stopped.gateway.home / "cron" / "jobs.json").write_text(json.dumps(jobs))
        stopped.start()
        stopped.eventually(lambda: sent_by_outbox(stopped, chat), timeout=120)
        assert [post.chat for post in stopped.posts("DIGEST-ON-TIME")] == [chat]
