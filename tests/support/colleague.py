"""History, tasks, pings and progress on a real gateway. A platform's tests subclass `ColleagueSuite`."""

import json
import threading

import pytest
from hermes_troupe.platforms.simulators.model import Answer

from .journeys import Room
from .stage import Stage, tool_call

BLOCK = {"history_days": 30, "progress": "text", "timezone": "Asia/Tokyo", "recording_notice": False}


def calling(tool, **arguments):
    """A reply that calls one tool, and then says nothing more."""
    return lambda request: "" if request.tool_results else tool_call(request, tool, **arguments)


@pytest.mark.gateway
class ColleagueSuite:
    simulator = None
    config = ()

    @pytest.fixture(scope="class")
    @classmethod
    def stage(cls):
        with Stage(cls.simulator(), block=BLOCK, config=cls.config) as stage:
            yield stage

    @pytest.fixture
    def room(self, stage):
        return Room(stage, stage.sim.chats[0])

    def test_the_model_is_told_the_truth_about_its_tools_and_can_read_the_history(self, room):
        room.answer(room.ask(room.chen, "the zeppelins were ordered"))
        question = room.ask(
            room.ben, "what came of that?", reply=calling("read_history", query="zeppelin order")
        )
        room.answer(question)
        first, last = question.requests[0], question.requests[-1]
        schemas = {tool["function"]["name"]: tool["function"] for tool in first.body["tools"]}
        assert list(schemas["session_search"]["parameters"]["properties"]) == ["query"]
        assert "cannot search channel history" not in first.text
        assert "Asia/Tokyo" in first.user_text
        hit = json.loads(last.tool_results[0])["messages"][0]
        assert ("zeppelins" in hit["text"], hit["author"][:4], hit["time"][-6:]) == (True, "Chen", "+09:00")

    def test_an_answer_pings_a_member_by_name(self, room):
        room.answer(room.ask(room.chen))
        room.ask(room.ben, reply=lambda request: "Over to @Chen, not `@Ada` or @Zed. The end")
        assert set(room.stage.post("The end").pings) - {room.ben} == {room.chen}

    def test_an_answer_is_streamed_into_one_message(self, room):
        question = room.expect(room.ben)
        question.reply = lambda request: Answer(f"one two three four five A{question.number}", word_seconds=1)
        room.say(room.ben, f"count Q{question.number}", mention=True)
        room.stage.eventually(
            lambda: [post for post in room.stage.posts("one two") if "five" not in post.text]
        )
        room.answer(question)
        assert [post.text[-5:] for post in room.stage.posts("one two")] == [f"A{question.number}"]

    def test_a_reminder_and_a_draft_outlast_kill_9(self, room):
        stage, hold = room.stage, threading.Event()

        def reply(request):
            if not request.tool_results:
                call = tool_call(request, "task_create", title="feed the yak", due="5s")
                return Answer("Setting it up. ", [call])
            hold.wait(60)
            return ""

        room.ask(room.ben, reply=reply)
        stage.post("Setting it up")
        stage.eventually(lambda: any("task-" in "".join(each.tool_results) for each in stage.model.requests))
        stage.gateway.kill()
        hold.set()
        stage.start()
        reminder = stage.post("feed the yak")
        stage.post("interrupted by a restart")
        assert (room.ben in reminder.pings, stage.posts("Setting it up")) == (True, [])
        if "buttons" in room.sim.features:
            stage.eventually(lambda: reminder.buttons)
            room.sim.click(reminder, room.ben, reminder.buttons[0])
            stage.post("marked it done")
        assert len(stage.posts("feed the yak")) == 1
