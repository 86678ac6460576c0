import pytest
from hermes_troupe.platforms.simulators.slack import SlackSimulator
from hermes_troupe.platforms.simulators.slack_api import BOT_USER
from support import other_chats
from support.journeys import Question
from support.other_chats import is_hermes_019, schedule, succeeds


class Workspace(SlackSimulator):
    def __init__(self):
        super().__init__(chats=32)


class TestSlack(other_chats.OtherChatsSuite):
    simulator = Workspace
    settings = (("allow_bots", "mentions"),)
    prefix = "!"

    def test_a_question_by_slash_command_gets_one_private_answer(self, room):
        room.questions[9001] = Question(9001, room.chen, lambda request: "word0 " * 50)
        room.sim.command(room.chat, room.chen, "/hermes what now? Q9001")
        answer = room.stage.post("A9001")
        public = room.answer(room.ask(room.chen))
        assert (answer.private_to, "▉" in answer.text) == (room.chen, False)
        assert room.posted() == [answer, public]

    def test_hermess_own_prompts_name_a_command_that_slack_lets_through(self, room):
        if not is_hermes_019(room.stage):
            pytest.skip("this build of Hermes posts its phrases' keys, and not their words")
        room.say(room.chen, "!new", mention=True)
        assert "!approve" in room.stage.eventually(room.posted)[0].text

    def test_allow_bots_in_the_config_lets_a_bot_reach_hermes(self, room):
        room.questions[9002] = question = Question(9002, "B0MONITOR", lambda request: "")
        bot = {"subtype": "bot_message", "bot_id": "B0MONITOR", "username": "Monitor"}
        room.sim.publish(room.chat, {**bot, "text": f"<@{BOT_USER}> look Q9002"})
        assert room.answer(question).chat == room.chat

    @pytest.mark.slow
    def test_a_channel_can_be_given_by_its_name(self, stopped):
        jobs = schedule(stopped, "DIGEST-BY-NAME", "slack:#chat30")
        succeeds(stopped, "cron", "run", jobs["jobs"][-1]["id"])
        assert [post.chat for post in stopped.posts("DIGEST-BY-NAME")] == ["C0CHAT30"]
        if not is_hermes_019(stopped):
            succeeds(stopped, "send", "--to", "slack:#chat31", "Sent by name.")
            assert [post.chat for post in stopped.posts("Sent by name.")] == ["C0CHAT31"]
