import pytest
from hermes_troupe.platforms.simulators.dingtalk import DingTalkSimulator
from hermes_troupe.platforms.simulators.dingtalk_api import CARD_TEMPLATE
from support import other_chats
from support.other_chats import is_hermes_019, succeeds


class TestDingTalk(other_chats.OtherChatsSuite):
    simulator = DingTalkSimulator
    settings = (("extra", {"card_template_id": CARD_TEMPLATE}),)

    def test_hermes_send_reaches_the_group_that_it_names(self, room):
        if is_hermes_019(room.stage):
            pytest.skip("Hermes 0.19 reads no DingTalk id after --to")
        succeeds(room.stage, "send", "--to", f"dingtalk:{room.chat}", "For this group.")
        assert [post.text for post in room.posted()] == ["For this group."]
