"""What people must get on every platform, tried on a real gateway with a simulator and a scripted model.

    class TestSlack(journeys.GatewaySuite):
        simulator = SlackSimulator

All tests share one gateway, and each has a chat of its own.
"""

import itertools
import random
import re
import threading
import time
from dataclasses import dataclass, field

import pytest
from hermes_troupe.platforms.registry import MANIFESTS
from hermes_troupe.platforms.simulators.base import Upload
from hermes_troupe.runtime.cli.demo.late_mention import SCREENSHOTS
from support.conformance import PINGS
from support.stage import PATIENCE, Stage

_numbers = itertools.count(1000)


def pdf(text):
    """A one-page PDF that says `text`."""
    page = f"BT /F1 12 Tf 72 720 Td ({text}) Tj ET"
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        "<</Type/Pages/Kids[3 0 R]/Count 1>>",
        "<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Contents 4 0 R/Resources<</Font<</F1 5 0 R>>>>>>",
        f"<</Length {len(page)}>>\nstream\n{page}\nendstream",
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
    ]
    body, table = "%PDF-1.4\n", "xref\n0 6\n0000000000 65535 f \n"
    for number, content in enumerate(objects, 1):
        table += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{content}\nendobj\n"
    return f"{body}{table}trailer\n<</Size 6/Root 1 0 R>>\nstartxref\n{len(body)}\n%%EOF\n".encode()


@dataclass
class Question:
    number: int
    person: str
    reply: object
    id: str = ""
    requests: list = field(default_factory=list)


class Room:
    """One chat of the stage. Questions are numbered, so that each request and answer can be traced."""

    def __init__(self, stage, chat):
        self.stage, self.sim, self.chat = stage, stage.sim, chat
        self.ada, self.ben, self.chen = stage.ada, stage.ben, stage.chen
        self.questions = {}
        stage.model.script = self._script

    def needs(self, *features):
        if missing := set(features) - self.sim.features:
            pytest.skip(f"{self.sim.platform} has no {', '.join(sorted(missing))}")

    def say(self, person, text, **options):
        return self.sim.say(self.chat, person, text, **options)

    def expect(self, person, reply=lambda request: ""):
        """A question that has its number and its answer ready, and has not been asked."""
        question = Question(next(_numbers), person, reply)
        self.questions[question.number] = question
        return question

    def ask(self, person, text="hello", *, reply=lambda request: "", mention=True, **options):
        """`reply(request)` gives the model's further words, or its tool call."""
        question = self.expect(person, reply)
        question.id = self.say(person, f"{text} Q{question.number}", mention=mention, **options)
        return question

    def answers(self, question):
        return self.stage.posts(f"A{question.number}")

    def answer(self, question):
        return self.stage.post(f"A{question.number}")

    def request(self, question):
        return self.stage.eventually(lambda: question.requests)[0]

    def settle(self):
        """Ask once more and wait. Whatever was wrongly on its way has arrived by then."""
        return self.answer(self.ask(self.ada, "anything else?"))

    def posted(self):
        return [post for post in self.sim.posted if post.chat == self.chat]

    def _script(self, request):
        # Earlier questions may be there as context, so the one that is being asked is the latest.
        number = max(map(int, re.findall(r"\bQ(\d{4})\b", request.user_text)), default=0)
        if not (question := self.questions.get(number)):
            return "Nobody asked for this."
        question.requests.append(request)
        reply = question.reply(request)
        return f"A{number} {reply}" if isinstance(reply, str) else reply


def path_of(name, request):
    """Where Hermes's copy of an attachment is, as the model was told."""
    return re.search(rf"/[^\s'\"]*{re.escape(name)}", request.user_text)[0]


@pytest.mark.gateway
class GatewaySuite:
    simulator = None
    block = ()

    @pytest.fixture(scope="class")
    @classmethod
    def stage(cls):
        """The last chat is not enabled, and Chen is on Hermes's own allowlist."""
        sim = cls.simulator()
        block = {"enabled_chats": list(sim.chats[:-1]), **dict(cls.block)}
        allowed = {f"{sim.platform.upper()}_ALLOWED_USERS": sim.people["Chen"]}
        with Stage(sim, block=block, credentials=allowed) as stage:
            stage.unused_chats = itertools.cycle(sim.chats[:-1])
            yield stage

    @pytest.fixture
    def room(self, stage):
        if stage.gateway.process.poll() is not None:
            stage.start()
        yield Room(stage, next(stage.unused_chats))
        assert not stage.posts("Nobody asked")

    def is_attached(self, post, question):
        return question.id in (post.thread, post.reply_to) or question.person in post.pings

    def thread_of(self, room, question):
        return question.id if "threads" in room.sim.features else None

    # Quiet, and in context

    def test_chatter_gets_no_reply_and_a_late_mention_gets_the_original_images(self, room):
        room.needs("ambient", "files_in")
        before = len(room.stage.model.requests)
        for screenshot in SCREENSHOTS:
            room.say(room.ada, "", files=[screenshot])
        room.say(room.ada, "The jump in these charts starts at the 09:40 deploy.")
        room.say(room.chen, "Noodles at noon?")
        question = room.ask(room.ben, "what do Ada's screenshots show?")

        assert self.is_attached(room.answer(question), question)
        assert room.stage.model.requests[before:] == question.requests[:1]
        assert sorted(question.requests[0].images) == sorted(file.data for file in SCREENSHOTS)
        assert "starts at the 09:40 deploy" in question.requests[0].text

    def test_a_line_for_a_colleague_in_the_bots_thread_is_only_context(self, room):
        room.needs("ambient")
        first = room.ask(room.ada, "is the build green?")
        room.answer(first)
        thread, before = self.thread_of(room, first), len(room.stage.model.requests)
        room.say(room.ben, "@Ada shall we ship?", thread=thread)
        second = room.ask(room.ada, "should we ship, as Ben says?", thread=thread)
        room.answer(second)
        assert room.stage.model.requests[before:] == second.requests
        assert "shall we ship?" in second.requests[0].text

    def test_twenty_overlapping_mentions_are_answered_in_order(self, room):
        opener = room.ask(room.ada)
        room.answer(opener)
        people = itertools.cycle([room.ada, room.ben, room.chen])
        questions = [room.ask(next(people), thread=self.thread_of(room, opener)) for _ in range(20)]
        answers = [room.answer(question) for question in questions]
        assert [post for post in room.posted() if post in answers] == answers
        assert all(map(self.is_attached, answers, questions))
        assert [len(room.answers(question)) for question in questions] == [1] * 20

    def test_a_second_asker_does_not_cancel_a_slow_turn(self, room):
        release = threading.Event()
        slow = room.ask(room.ada, reply=lambda request: str(release.wait(PATIENCE)))
        room.request(slow)
        quick = room.ask(room.ben)
        room.say(room.chen, "Lovely weather.")
        time.sleep(0.5)
        release.set()
        for question, name in ((slow, "Ada"), (quick, "Ben")):
            assert self.is_attached(room.answer(question), question)
            [request] = question.requests
            assert re.search(rf"{name}[^\n]*\n?[^\n]*Q{question.number}", request.user_text)

    # Files

    def test_a_pdfs_text_reaches_the_model(self, room):
        room.needs("files_in")
        contract = Upload("contract.pdf", "application/pdf", pdf("The notice period is 47 days."))
        question = room.ask(room.ben, "how long is the notice?", files=[contract])
        assert "The notice period is 47 days." in room.request(question).text
        room.answer(question)

    def test_a_file_goes_in_and_comes_out_unchanged(self, room):
        room.needs("files_in", "files_out")
        archive = Upload("logs.zip", "application/zip", random.Random(2).randbytes(300_000))
        room.ask(
            room.ben, "send it back", files=[archive], reply=lambda r: f"\nMEDIA:{path_of('logs.zip', r)}"
        )
        [file] = room.stage.eventually(lambda: [post.file for post in room.posted() if post.file])
        assert file.data == archive.data
        assert file.name.endswith("logs.zip")

    def test_nothing_that_was_said_can_be_read_in_the_data_folder(self, room):
        files = SCREENSHOTS[:1] if "files_in" in room.sim.features else ()
        room.say(room.ben, "the door code is CANARY-CHATTER")
        room.answer(room.ask(room.ada, "CANARY-QUESTION", files=files, reply=lambda request: "CANARY-ANSWER"))
        stored = b"".join(file.read_bytes() for file in room.stage.gateway.data.rglob("*") if file.is_file())
        assert room.chat.encode() in stored
        assert b"CANARY" not in stored
        assert SCREENSHOTS[0].data[50:100] not in stored

    # Text stays text

    def test_chat_text_reads_no_file_and_model_text_pings_nobody(self, room):
        secret = room.stage.gateway.root / "secret.txt"
        secret.write_text("CANARY-FILE")
        room.say(room.chen, "see @file:secret.txt")
        question = room.ask(room.ben, f"see @file:secret.txt and @file:{secret}", reply=lambda request: PINGS)
        assert set(room.answer(question).pings) <= {room.ben}
        assert "secret.txt" in question.requests[0].user_text
        assert "CANARY-FILE" not in question.requests[0].text

    # Once

    def test_a_send_whose_reply_is_lost_appears_once(self, room):
        room.settle()
        question = room.ask(room.ben, reply=lambda request: room.sim.lose_next_send_reply() or "")
        room.answer(question)
        room.settle()
        assert len(room.answers(question)) == 1

    def test_kill_9_loses_nothing_and_the_restart_posts_nothing_unasked(self, room):
        finished = room.ask(room.ada)
        room.answer(finished)
        room.settle()
        killed = threading.Event()
        cut_short = room.ask(room.ben, reply=lambda request: str(killed.wait(PATIENCE)))
        room.request(cut_short)
        if keeps_chatter := {"ambient", "redelivery"} <= room.sim.features:
            last_words = room.say(room.chen, "The wifi password is now tangerine.")
            room.stage.eventually(lambda: last_words in room.sim.acked)
        room.stage.gateway.kill()
        killed.set()
        self.forget_history(room)
        before = len(room.sim.posted)
        room.stage.start()

        resumed = room.answer(cut_short)
        later = room.ask(room.ada, "what is the wifi password?")
        assert [resumed, room.answer(later)] == room.sim.posted[before:]
        assert len(finished.requests) == 1
        assert not keeps_chatter or "tangerine" in later.requests[0].text

    def forget_history(self, room):
        """Where back-fill could hide a loss, override this to empty the service's own history."""

    @pytest.mark.lengthy
    def test_a_restart_answers_what_was_missed_and_nothing_twice(self, room):
        answered = room.ask(room.ada)
        room.answer(answered)
        self.redeliver(room, answered)
        questions = [answered]
        room.stage.gateway.stop()
        if "backfill" in room.sim.features:
            room.stage.eventually(lambda: not room.sim.connections)
            for line in ("The retro moved to room 4.", "Bring your own mug.", "See you there."):
                room.say(room.chen, line)
            questions.append(room.ask(room.ben, "which room is the retro in?"))
            room.stage.start()
            room.answer(questions[-1])
            assert "moved to room 4" in questions[-1].requests[0].text
            room.settle()
            room.stage.gateway.stop()
        room.stage.start()
        self.redeliver(room, answered)
        room.settle()
        assert all(len(room.answers(each)) == len(each.requests) == 1 for each in questions)

    def redeliver(self, room, question):
        if "redelivery" in room.sim.features:
            acks = room.stage.eventually(lambda: room.sim.acked.count(question.id))
            room.sim.redeliver(question.id)
            room.stage.eventually(lambda: room.sim.acked.count(question.id) > acks)

    # Chats that are not enabled

    def test_other_chats_follow_hermess_own_allowlist(self, stage):
        if not MANIFESTS[stage.sim.platform].replaces_builtin:
            pytest.skip("Hermes has no adapter of its own for it")
        room = Room(stage, stage.sim.chats[-1])
        room.say(room.chen, "CANARY-ELSEWHERE")
        stranger, allowed = room.ask(room.ben), room.ask(room.chen)
        room.answer(allowed)
        # A wrapped adapter gathers context there by its own rules.
        assert MANIFESTS[stage.sim.platform].wraps or "CANARY-ELSEWHERE" not in allowed.requests[0].text
        assert not stranger.requests

    def test_the_operator_sees_why_a_mention_was_rejected(self, stage):
        if MANIFESTS[stage.sim.platform].owns_membership:
            pytest.skip("every chat is enabled")
        room = Room(stage, stage.sim.chats[-1])
        rejected = room.ask(room.ben)

        def explained():
            why = stage.gateway.troupe("why", room.chat, rejected.id).stdout
            return "enabled_chats" in why

        stage.eventually(explained)
        assert not rejected.requests

    def test_a_misspelt_key_is_named_and_opens_nothing(self):
        with Stage(self.simulator(), block={**dict(self.block), "enabeld_chats": []}, start=False) as stage:
            stage.gateway.start()
            stage.eventually(lambda: "enabeld_chats" in stage.gateway.logs())
            assert not stage.sim.connections
