import re
import threading

import pytest
from hermes_troupe.platforms.simulators.base import Upload
from hermes_troupe.platforms.simulators.feishu import FeishuSimulator
from hermes_troupe.runtime.cli.demo.late_mention import SCREENSHOTS
from support import journeys
from support.stage import PATIENCE, clarify_call

FORWARDED = [("ou_ada", "Quote is 40k."), ("ou_ben", "Can they do 35?"), ("ou_chen", "Agreed at 36.")]


class TestFeishu(journeys.GatewaySuite):
    simulator = FeishuSimulator

    def forget_history(self, room):
        for item in room.sim.messages.values():
            if item["chat_id"] == room.chat:
                item["body"] = {"content": '{"text": ""}'}

    def test_acks_do_not_wait_for_a_slow_model_and_each_question_is_answered_once(self, room):
        release = threading.Event()
        slow = room.ask(room.ada, reply=lambda request: str(release.wait(PATIENCE)))
        room.request(slow)
        repeated = room.ask(room.ben)
        room.sim.redeliver(repeated.id)
        room.sim.redeliver(repeated.id)
        room.stage.eventually(lambda: room.sim.acked.count(repeated.id) == 3)
        room.stage.eventually(lambda: (slow.id, "Typing") in room.sim.reactions.values())
        assert not room.posted()
        release.set()
        room.settle()
        assert [(len(room.answers(each)), len(each.requests)) for each in (slow, repeated)] == [(1, 1)] * 2
        room.stage.eventually(lambda: (slow.id, "Typing") not in room.sim.reactions.values())

    def test_at_all_is_only_context_unless_the_bot_is_named_too(self, room):
        before = len(room.stage.model.requests)
        room.say(room.ben, "@all office shut on Monday")
        question = room.ask(room.ben, "@all office shut on Monday")
        assert room.answer(question).reply_to == question.id
        assert room.stage.model.requests[before:] == question.requests

    def test_a_colleagues_line_is_found_behind_small_talk(self, room):
        room.say(room.ben, "the demo moved to 15:00")
        for topic in ("lunch", "rain", "parking", "cats", "tea", "the lift", "football", "holidays"):
            room.say(room.chen, f"any thoughts on {topic}?")
        request = room.request(room.ask(room.chen, "when is the demo?"))
        [line] = [line for line in request.user_text.splitlines() if "moved to 15:00" in line]
        assert "Ben (ou_ben)" in line
        assert re.search(r"\[.*\d\d:\d\d.*]", line)
        room.settle()

    def test_a_merged_forward_reaches_the_model_in_order(self, room):
        room.sim.forward(room.chat, room.ben, FORWARDED)
        question = room.ask(room.ben, "summarise that")
        room.answer(question)
        assert re.search(r"(?s)Ada.*40k.*Ben.*35\?.*Chen.*36", question.requests[0].user_text)

    def test_the_model_is_told_of_a_forward_that_cannot_be_read(self, room):
        room.sim.forward(room.chat, room.ben, FORWARDED)
        room.sim.fail_next("get", 230027)
        question = room.ask(room.ben, "summarise that")
        room.answer(question)
        assert "could not be read" in question.requests[0].user_text

    def test_a_quoted_picture_that_was_never_heard_reaches_the_model(self, room):
        room.sim.scopes.remove("im:message.group_msg")
        picture = room.say(room.ada, "", files=SCREENSHOTS[:1])
        room.sim.scopes.add("im:message.group_msg")
        question = room.ask(room.ben, "what is this?", quote=picture)
        room.answer(question)
        assert question.requests[0].images == [SCREENSHOTS[0].data]

    @pytest.mark.parametrize("place", ["quote", "thread"])
    def test_text_and_file_arrive_once_when_the_first_message_is_gone(self, room, place):
        first = room.say(room.ada, "soon gone")
        notes = Upload("notes.txt", "text/plain", b"notes")
        attached = room.say(room.ben, "", files=[notes], thread=first if place == "thread" else None)
        room.sim.delete(room.chat, first)
        room.stage.eventually(lambda: attached in room.sim.acked)

        def reply(request):
            return f"\nMEDIA:{journeys.path_of('notes.txt', request)}"

        question = room.ask(room.ben, "send back the file notes.txt", reply=reply, **{place: first})
        room.stage.eventually(lambda: len(room.posted()) >= 2)
        room.settle()
        text, file, _ = room.posted()
        assert (text, file.file.data) == (room.answer(question), notes.data)
        assert {text.thread, file.thread} == {first if place == "thread" else None}

    def test_a_recalled_message_reaches_no_later_request(self, room):
        said = room.say(room.ben, "the door code is CANARY-RECALLED")
        room.sim.delete(room.chat, said)
        question = room.ask(room.ada, "what is the door code?")
        room.answer(question)
        assert "CANARY-RECALLED" not in question.requests[0].text

    def test_a_clarify_question_is_answered_with_a_button(self, room):
        def reply(request):
            options = {"question": "Where to?", "choices": ["staging", "production"]}
            return request.tool_results[0] if request.tool_results else clarify_call(request, **options)

        question = room.ask(room.ben, "deploy it", reply=reply)
        [card] = room.stage.eventually(lambda: [post for post in room.posted() if post.buttons])
        room.sim.click(card, room.ben, "production")
        assert 'response": "production"' in room.answer(question).text
