"""The colleague's journeys, on each simulated service that can edit a post."""

import pytest
from hermes_troupe.platforms.simulators.dingtalk import DingTalkSimulator
from hermes_troupe.platforms.simulators.dingtalk_api import CARD_TEMPLATE
from hermes_troupe.platforms.simulators.feishu import FeishuSimulator
from hermes_troupe.platforms.simulators.slack import SlackSimulator
from support import colleague


@pytest.mark.lengthy
class TestSlack(colleague.ColleagueSuite):
    simulator = SlackSimulator

    def test_an_answer_is_streamed_into_one_message(self, room):
        super().test_an_answer_is_streamed_into_one_message(room)
        assert room.sim.calls_to("chat.appendStream")
        assert not room.sim.streaming


@pytest.mark.lengthy
class TestFeishu(colleague.ColleagueSuite):
    simulator = FeishuSimulator


@pytest.mark.lengthy
class TestDingTalk(colleague.ColleagueSuite):
    simulator = DingTalkSimulator
    config = (("platforms", {"dingtalk": {"extra": {"card_template_id": CARD_TEMPLATE}}}),)
