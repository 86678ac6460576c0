"""Hermes's own adapters with their real client libraries, behind troupe, against our simulators."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from hermes_troupe.platforms.simulators.discord import DiscordSimulator
from hermes_troupe.platforms.simulators.mattermost import MattermostSimulator
from hermes_troupe.platforms.simulators.telegram import TelegramSimulator
from hermes_troupe.runtime.cli.demo.late_mention import SCREENSHOTS
from support.journeys import GatewaySuite, Room
from support.stage import tool_call


class WrappedSuite(GatewaySuite):
    block = (("mandate", {"ask_first": ["terminal"]}), ("dms", ["everyone"]), ("history_days", 7))

    def test_an_approval_completes_by_command_and_only_our_posts_show(self, room, tmp_path):
        def reply(request):
            return (
                "Over."
                if request.tool_results or "approved" in request.user_text
                else tool_call(request, "terminal", command=f"touch {tmp_path}/ran")
            )

        room.settle()
        before = len(room.sim.posted)
        question = room.ask(room.ben, reply=reply)
        card = room.stage.post(f"{tmp_path.name}/ran")
        assert (card.pings, "Ada" in card.text) == ((room.ada,), True)
        room.answer(question)
        room.say(room.ada, re.search(r"[/!]tag approve \w+", card.text)[0])
        room.stage.eventually(lambda: len(room.answers(question)) == 2)
        assert (tmp_path / "ran").exists()
        assert len(room.sim.posted) - before == 3

    def test_edits_and_deletions_are_followed_as_far_as_is_declared(self, room):
        edited, deleted = room.say(room.chen, "the pin is OSPREY"), room.say(room.chen, "the pin was HERON")
        room.sim.edit(room.chat, edited, "the pin is KESTREL")
        room.sim.delete(room.chat, deleted)
        question = room.ask(room.ben, "what is the pin?")
        answer, seen = room.answer(question), question.requests[0].text
        is_told = "deletions" in room.sim.features
        assert ("OSPREY" in seen, "KESTREL" in seen, "HERON" in seen) == (False, True, not is_told)
        assert ("deletions are not seen" in room.stage.gateway.troupe("status").stdout) != is_told
        assert answer.chat == room.chat

    def test_the_notice_names_what_is_weaker_and_no_file_lies_in_hermess_cache(self, stage):
        room = Room(stage, stage.sim.dm(stage.ben))
        answer = room.answer(room.ask(room.ben, files=SCREENSHOTS[:1], mention=False))
        assert "I miss what is said while I am down" in answer.text
        files = (path for path in stage.gateway.home.rglob("*") if path.is_file())
        stage.eventually(lambda: not list(stage.gateway.home.glob("cache/troupe/*/*")))
        assert [path for path in files if path.read_bytes() == SCREENSHOTS[0].data] == []

    def test_a_long_answer_with_code_arrives_whole_after_a_rate_limit(self, room):
        room.settle()
        room.sim.throttle_next_send(1)
        code = "```python\n@property\ndef x(): ...\n```"
        room.ask(room.ben, reply=lambda request: "\n\n".join(["Hi.", code, *["word. " * 150] * 8, "THE END"]))
        room.stage.post("THE END")
        text = "\n".join(post.text for post in room.posted())
        assert (text.count("word."), "\n@property\n" in text) == (1200, True)

    def test_a_wide_table_arrives_and_words_stay_as_they_were(self, room):
        table = (
            "|"
            + "|".join(f" a long heading {n} " for n in range(6))
            + "|\n"
            + "|-" * 6
            + "|\n"
            + "|x|y|z|1|2|3|\n" * 200
        )
        kept = ["Mtg: notes", "`npm i @types/node`", "https://medium.com/@ada/x"]
        room.ask(room.ben, reply=lambda request: f"\n\n{table}\n{' '.join(kept)} THE LAST")
        text = room.stage.post("THE LAST").text
        assert [each for each in kept if each not in text] == []
        assert "troupe why" not in str(room.posted())

    def test_a_question_right_after_enabling_is_ours(self, stage):
        room = Room(stage, stage.sim.chats[-1])
        room.say(room.ada, "/tag admin enable")
        question = room.ask(room.chen)
        room.answer(question)
        assert "[Message to you" in question.requests[0].user_text


class TestMattermost(WrappedSuite):
    simulator = MattermostSimulator


@pytest.mark.lengthy
class TestTelegram(WrappedSuite):
    simulator = TelegramSimulator

    def test_a_group_that_gets_a_new_id_is_kept_from_hermes(self, stage, room):
        stage.sim.migrate(room.chat, "-1009999")
        moved = Room(stage, "-1009999")
        unanswered = moved.ask(moved.chen)
        assert stage.post("now has the id").chat == stage.sim.dm(stage.ada)
        moved.say(moved.ada, "/tag admin enable")
        moved.settle()
        assert not unanswered.requests


@pytest.mark.lengthy
class TestDiscord(WrappedSuite):
    simulator = DiscordSimulator

    def test_hermess_slash_commands_start_nothing_in_a_thread_of_an_enabled_channel(self, room):
        thread = room.say(room.ada, "lunch")
        room.say(room.chen, "noodles", thread=thread)
        room.settle()
        sly, before = room.expect(room.chen), len(room.sim.acked)
        room.sim.command(thread, room.chen, "steer", prompt=f"Q{sly.number}")
        room.stage.eventually(lambda: room.sim.acked[before:])
        room.settle()
        room.settle()
        assert not sly.requests

    def test_a_thread_belongs_to_its_channel_unless_it_is_private(self, room):
        public, private = room.say(room.ada, "lunch"), room.say(room.ada, "salaries")
        room.sim.private_threads.add(private)
        room.say(room.chen, "the word is CANARY-PRIVATE", thread=private)
        room.say(room.chen, "the word is NOODLES", thread=public)
        question = room.ask(room.ben, "what is the word?", thread=public)
        assert room.answer(question).thread == public
        assert "NOODLES" in question.requests[0].text
        assert "CANARY-PRIVATE" not in question.requests[0].text


@pytest.mark.slow
@pytest.mark.parametrize("platform", ["telegram", "discord", "mattermost"])
def test_the_demo_plays_to_its_end(platform):
    command = [Path(sys.executable).with_name("troupe"), "demo", "--platform", platform]
    played = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (played.returncode, "all three screenshots, byte for byte" in played.stdout) == (0, True), (
        played.stdout
    )
