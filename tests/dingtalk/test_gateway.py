import itertools
import json

from hermes_troupe.platforms.simulators.dingtalk import DingTalkSimulator
from hermes_troupe.platforms.simulators.dingtalk_api import ROBOT
from hermes_troupe.runtime.cli.demo.late_mention import SCREENSHOTS
from support import journeys


class TestDingTalk(journeys.GatewaySuite):
    simulator = DingTalkSimulator
    block = (("dms", "everyone"),)

    def test_twenty_overlapping_mentions_are_answered_in_order(self, room):
        """With no thread to open first, since a 21st post would have to wait out the minute."""
        people = itertools.cycle([room.ada, room.ben, room.chen])
        questions = [room.ask(next(people)) for _ in range(20)]
        answers = [room.answer(question) for question in questions]
        assert room.posted() == answers
        assert all(map(self.is_attached, answers, questions))

    def test_f8_quoted_text_reaches_the_model(self, room):
        unheard = room.say(room.chen, "the demo moved to 15:00")
        question = room.ask(room.ben, "is that final?", quote=unheard)
        assert "the demo moved to 15:00" in room.request(question).text
        room.answer(question)

    def test_f8_a_quoted_picture_reaches_the_model(self, room):
        unheard = room.say(room.chen, "", files=SCREENSHOTS[:1])
        question = room.ask(room.ben, "why?", quote=unheard)
        assert room.request(question).images == [SCREENSHOTS[0].data]
        assert room.sim.calls_to("download")[-1]["robotCode"] == ROBOT
        room.answer(question)

    def test_f16_an_answer_outlives_its_webhook(self, room):
        question = room.ask(room.ben, reply=lambda request: room.sim.sessions.clear() or "")
        assert room.answer(question).chat == room.chat
        assert f"A{question.number}" in room.sim.calls_to("groupMessages/send")[-1]["msgParam"]

    def test_f16_an_answer_that_no_route_takes_shows_as_undelivered(self, room):
        room.sim.fail_next("sendBySession", 300001)
        room.sim.fail_next("groupMessages/send", "Forbidden.AccessDenied.AccessTokenPermissionDenied", 403)
        question = room.ask(room.ben)
        room.stage.eventually(lambda: "qyapi_robot_sendmsg" in room.stage.gateway.troupe("outbox").stdout)
        assert not room.answers(question)

    def test_f16_a_job_reaches_a_direct_chat_whose_webhook_is_gone(self, room):
        room.chat = room.sim.dm(room.ada)
        room.questions[9999] = job = journeys.Question(
            9999, room.ada, lambda r: room.sim.sessions.clear() or ""
        )
        room.say(room.ada, "/tag standing add 1s UTC remind me Q9999")
        room.say(room.ada, "/tag standing confirm")
        assert room.answer(job).chat == room.chat
        assert "A9999" in room.sim.calls_to("batchSend")[-1]["msgParam"]

    def test_an_unknown_send_is_held_and_status_tells_what_cannot_be_heard(self, room):
        room.answer(room.ask(room.ben, reply=lambda request: room.sim.lose_next_send_reply() or ""))
        room.sim.drop_connections()
        room.stage.eventually(lambda: room.sim.connections)

        def status():
            report = json.loads(room.stage.gateway.troupe("status", "--json").stdout)
            return any(post["chat"] == room.chat for post in report["held"]) and report

        warnings = room.stage.eventually(status)["connections"][0]["warnings"]
        assert "deliver only messages that mention the bot" in warnings["dingtalk_only_mentions"]
        assert "may be lost" in warnings["dingtalk_gaps"]

    def test_no_webhook_or_token_is_logged(self, room):
        room.settle()
        logs = room.stage.gateway.logs()
        assert "dingtalk" in logs
        assert "session=session" not in logs
        assert "access_token=" not in logs
