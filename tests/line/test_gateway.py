"""LINE on a real gateway."""

import itertools
import json

import pytest
from hermes_troupe.platforms.simulators.line import LineSimulator
from support import journeys
from support.journeys import Room
from support.stage import Stage

TIMEOUT = "Request send_message (id=19) timeout after 30000ms"
CHATS = LineSimulator().chats
REPLIES, PREFIXED, OBSERVED, ROUTED = CHATS[-5:-1]


class TestLine(journeys.GatewaySuite):
    simulator = LineSimulator

    @pytest.fixture(scope="class")
    @classmethod
    def stage(cls):
        """`mode` is set for each chat, so that OBSERVED has LINE's default."""
        sim = LineSimulator()
        chats = {chat: {"mode": "active"} for chat in [*CHATS, sim.people["Ada"]] if chat != OBSERVED}
        chats[REPLIES]["triggers"] = {"reply": True}
        chats[PREFIXED]["triggers"] = {"prefixes": ["bot"], "senders": [sim.people["Ben"]]}
        chats[ROUTED]["profile"] = "family"
        block = {"enabled_chats": CHATS[:-1], "dms": [sim.people["Ada"]], "chats": chats}
        with Stage(sim, block=block, config={"gateway": {"multiplex_profiles": True}}, start=False) as stage:
            profile = stage.gateway.home / "profiles" / "family"
            profile.mkdir(parents=True)
            (profile / "SOUL.md").write_text("You are the family's own helper.")
            own = {
                key: value
                for key, value in stage.gateway.config.items()
                if key not in ("platforms", "gateway")
            }
            (profile / "config.yaml").write_text(json.dumps(own))
            for cache in ("models_dev_cache.json", "cache"):
                (profile / cache).symlink_to(stage.gateway.home / cache)
            stage.unused_chats = itertools.cycle(CHATS[:-5])
            stage.start()
            yield stage

    def is_attached(self, post, question):
        return post.text.startswith(f"@{LineSimulator().names[question.person]}\n")

    def report(self, stage, *command):
        return json.loads(stage.gateway.troupe(*command, "--json").stdout)

    def held(self, room):
        return [
            post
            for post in self.report(room.stage, "outbox")
            if post["chat"] == room.chat and post["state"] == "held"
        ]

    # Who is answered

    @pytest.mark.parametrize("replies_trigger", [True, False])
    def test_quoting_the_bot_is_a_question_only_where_replies_trigger(self, stage, replies_trigger):
        room = Room(stage, REPLIES if replies_trigger else next(stage.unused_chats))
        answer = room.answer(room.ask(room.chen, "which pool size?", reply=lambda _: "Fifty connections."))
        ada = room.ask(room.ada, "why?", mention=False, quote=answer.id)
        ben = room.ask(room.ben, "good point", mention=False, quote=ada.id)
        room.settle()
        assert (len(room.answers(ada)), room.answers(ben)) == (replies_trigger, [])
        assert all("Fifty connections." in request.text for request in ada.requests)

    def test_a_prefix_starts_a_turn_for_allowed_senders_only(self, stage):
        room = Room(stage, PREFIXED)
        ignored = [room.ask(room.chen, "bot, hi", mention=False), room.ask(room.ben, "both", mention=False)]
        room.answer(room.ask(room.ben, "bot, hi", mention=False))
        assert [question.requests for question in ignored] == [[], []]

    def test_only_listed_people_are_answered_in_direct_chats(self, stage):
        stranger = Room(stage, stage.ben).ask(stage.ben, mention=False)
        room = Room(stage, stage.ada)
        assert room.answer(room.ask(room.ada, mention=False)).text.startswith("A")
        assert not stage.requests(f"Q{stranger.number}")
        assert stage.ben not in [post.chat for post in stage.sim.posted]

    def test_it_only_observes_until_told_otherwise(self, stage):
        room = Room(stage, OBSERVED)
        question = room.ask(room.ada)
        room.say(room.ada, "/tag status", mention=True)
        Room(stage, next(stage.unused_chats)).settle()
        assert "only observed" in stage.gateway.troupe("why", OBSERVED, question.id).stdout
        assert (stage.requests(f"Q{question.number}"), room.posted()) == ([], [])

    def test_a_group_is_routed_to_its_profile(self, stage):
        prompts = []
        for chat in (ROUTED, next(stage.unused_chats)):
            room = Room(stage, chat)
            room.answer(question := room.ask(room.ben))
            prompts.append(question.requests[0].system)
        assert ["family's own helper" in prompt for prompt in prompts] == [True, False]

    def test_edits_and_unsends_start_no_turn_and_an_unsent_line_is_forgotten(self, room):
        edited = room.say(room.ben, "the door code is pending")
        unsent = room.say(room.chen, "the door code is CANARY-UNSENT")
        room.settle()
        before = len(room.stage.model.requests)
        room.sim.edit(room.chat, edited, "@Hermes the door code is 4711")
        room.sim.delete(room.chat, unsent)
        room.answer(question := room.ask(room.ada, "what is the door code?"))
        assert room.stage.model.requests[before:] == question.requests
        assert "4711" in question.requests[0].text
        assert "CANARY-UNSENT" not in question.requests[0].text

    # Unknown outcomes

    @pytest.mark.parametrize("restarts", [False, pytest.param(True, marks=pytest.mark.slow)])
    def test_a_timed_out_send_is_never_repeated_and_its_echo_settles_it(self, room, restarts):
        room.settle()
        room.sim.fail_next_send(TIMEOUT, arrives=True)
        question = room.ask(room.ben, reply=lambda _: "**Friday**, see [the plan](https://example.com/p)")
        post = room.answer(question)
        room.stage.eventually(lambda: self.held(room))
        if restarts:
            room.stage.restart()
        room.settle()
        assert len(self.held(room)) == 1
        room.sim.echo(post)
        room.stage.eventually(lambda: not self.held(room))
        assert [arguments["text"] for tool, arguments in room.sim.calls if tool == "send_message"].count(
            post.text
        ) == 1

    @pytest.mark.parametrize(("action", "copies"), [("retry", 1), ("resolve", 0)])
    def test_the_operator_settles_a_send_that_failed(self, room, action, copies):
        room.settle()
        room.sim.fail_next_send("platform refused")
        question = room.ask(room.ben)
        [held] = room.stage.eventually(lambda: self.held(room))
        assert room.stage.gateway.troupe("outbox", action, held["id"]).returncode == 0
        room.settle()
        assert (len(room.answers(question)), self.held(room)) == (copies, [])

    # The cursor

    def test_a_replaced_log_stops_the_connection_until_the_cursor_is_reset(self, room):
        room.settle()
        room.sim.call(room.sim.store.db.execute, "DELETE FROM messages")

        def stopped():
            [connection] = self.report(room.stage, "status")["connections"]
            return connection["state"] == "stopped" and connection["reason"]

        assert "troupe cursor reset" in room.stage.eventually(stopped)
        skipped = room.ask(room.ben)
        assert room.stage.gateway.troupe("cursor", "reset").returncode == 0
        room.stage.eventually(lambda: room.sim.connections)
        room.settle()
        assert not skipped.requests
