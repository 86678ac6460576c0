import pytest
from hermes_troupe.platforms.simulators.feishu import FeishuSimulator
from support import other_chats
from support.other_chats import hermes, succeeds


class TestFeishu(other_chats.OtherChatsSuite):
    simulator = FeishuSimulator
    # So that Hermes hears of a stranger, and turns them away itself.
    settings = (("extra", {"group_policy": "open"}),)

    def test_a_quick_command_leaves_no_reaction(self, room):
        command = room.say(room.chen, "/whoami", mention=True)
        room.stage.eventually(room.posted)
        room.answer(question := room.ask(room.chen))
        reacted = room.sim.reactions.values
        room.stage.eventually(lambda: not {command, question.id} & {message for message, _ in reacted()})

    def test_a_groups_session_keeps_the_key_that_hermess_own_adapter_gave_it(self, room):
        room.answer(room.ask(room.chen))
        sessions = (room.stage.gateway.home / "sessions" / "sessions.json").read_text()
        assert f"feishu:group:{room.chat}:on_chen" in sessions

    def test_hermes_send_delivers_a_file_to_the_chat_that_it_names(self, room):
        (file := room.stage.gateway.root / "report.pdf").write_bytes(b"%PDF-1.4 figures")
        succeeds(room.stage, "send", "--to", f"feishu:{room.chat}", f"The report.\nMEDIA:{file}")
        text, sent = room.posted()
        assert (text.text, sent.file.name, sent.file.data) == ("The report.", file.name, file.read_bytes())

    @pytest.mark.slow
    def test_hermes_send_says_why_feishu_refused(self, room):
        result = hermes(room.stage, "send", "--to", "feishu:oc_elsewhere", "Hello?")
        assert result.returncode == 1
        assert "the bot is not in the chat" in result.stdout + result.stderr

    @pytest.mark.slow
    def test_hermes_send_says_when_a_post_is_only_queued(self, stopped):
        stopped.sim.reject_credentials(True)
        said = succeeds(stopped, "send", "--to", f"feishu:{stopped.sim.chats[-1]}", "Some day.")
        stopped.sim.reject_credentials(False)
        assert "not delivered yet" in said
        assert "FEISHU_APP_SECRET" in said
