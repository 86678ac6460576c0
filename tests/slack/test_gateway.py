import json
import threading
import time

import psutil
import pytest
from hermes_troupe.platforms.port import MAX_FILE_BYTES
from hermes_troupe.platforms.simulators.base import Upload
from hermes_troupe.platforms.simulators.model import Call
from hermes_troupe.platforms.simulators.slack import SlackSimulator
from hermes_troupe.runtime.cli.demo.late_mention import SCREENSHOTS
from support import journeys


class TestSlack(journeys.GatewaySuite):
    simulator = SlackSimulator

    def forget_history(self, room):
        room.sim.history[room.chat].clear()

    def test_an_alert_is_context_for_a_mention_in_its_thread(self, room):
        before = len(room.stage.model.requests)
        alert = room.sim.alert(room.chat, "disk 97% on db-2")
        question = room.ask(room.ada, "investigate", thread=alert)
        assert room.answer(question).thread == alert
        assert room.stage.model.requests[before:] == question.requests
        assert "disk 97% on db-2" in question.requests[0].text

    def test_only_the_voice_clip_among_mixed_files_is_taken_for_speech(self, room):
        clip = Upload("audio_message.m4a", "audio/mp4", b"sound")
        files = [clip, SCREENSHOTS[0], Upload("notes.txt", "text/plain", b"Ship on Friday.")]
        question = room.ask(room.ben, "what now?", files=files)
        request = room.request(question)
        assert request.user_text.count("[voice message") == 1
        assert request.images == [SCREENSHOTS[0].data]
        assert "Ship on Friday." in request.text
        room.answer(question)

    def test_a_question_by_slash_command_is_answered_to_its_asker(self, room):
        room.stage.model.script = lambda request: "It is noon."
        room.sim.command(room.chat, room.ben, "/hermes what time is it?")
        assert room.stage.post("It is noon.").pings == (room.ben,)

    def test_a_slash_command_is_answered_privately(self, room):
        room.sim.command(room.chat, room.ben, "/tag help")
        assert room.stage.eventually(room.posted)[0].private_to == room.ben

    def test_a_clarify_question_is_answered_with_a_button(self, room):
        def reply(request):
            options = {"question": "Where to?", "choices": ["staging", "production"]}
            call = Call("clarify", options | {"questions": [options]})  # Hermes 0.22 takes a list.
            return request.tool_results[0] if request.tool_results else call

        question = room.ask(room.ben, "deploy it", reply=reply)
        [card] = room.stage.eventually(lambda: [post for post in room.posted() if post.buttons])
        room.sim.click(card, room.ben, card.buttons[1])
        assert 'response": "production"' in room.answer(question).text

    def test_status_shows_an_outage_and_the_connection_comes_back(self, room):
        def connection():
            status = room.stage.gateway.troupe("status", "--json")
            assert status.stdout, status.stderr
            return json.loads(status.stdout)["connections"][0]

        up = connection()
        room.sim.set_outage(True)
        missed = room.ask(room.ben)
        room.stage.eventually(lambda: connection()["state"] != up["state"])
        assert connection()["since"] > up["since"]
        room.sim.set_outage(False)
        room.answer(missed)

    @pytest.mark.slow
    def test_100_mb_pass_through_in_under_10_mb_of_extra_memory(self, room):
        def round_trip(name, size):
            file = Upload(name, "application/zip", b"\xa7" * size)
            room.ask(room.ben, files=[file], reply=lambda r: f"\nMEDIA:{journeys.path_of(name, r)}")
            room.stage.eventually(lambda: [p for p in room.posted() if p.file and p.file.data == file.data])

        for warm_up in ("first.zip", "second.zip"):
            round_trip(warm_up, len(warm_up) * 100_000)
        gateway, done = psutil.Process(room.stage.gateway.process.pid), threading.Event()
        samples = [gateway.memory_info().rss]

        def sample():
            while not done.is_set():
                samples.append(gateway.memory_info().rss)
                time.sleep(0.005)

        threading.Thread(target=sample, daemon=True).start()
        round_trip("large.zip", MAX_FILE_BYTES)
        done.set()
        print(f"extra memory: {(max(samples) - samples[0]) / 1e6:.1f} MB")
        assert max(samples) - samples[0] < 10_000_000
