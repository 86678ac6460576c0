"""The shared journeys and Matrix's own, on a real gateway and a real Synapse."""

import itertools
from contextlib import ExitStack

import pytest
from hermes_troupe.platforms.simulators.model import Call
from lab.chats import MatrixChats, Scene
from support import journeys
from support.stage import Stage

pytestmark = pytest.mark.matrix


class TestMatrix(journeys.GatewaySuite):
    @pytest.fixture(scope="class")
    @classmethod
    def stage(cls, synapse):
        """The last room is not enabled, Chen is on Hermes's own allowlist, and Ben may write directly."""
        with ExitStack() as stack:
            scene = Scene(synapse, stack, chats=15)
            cls.simulator = staticmethod(lambda: MatrixChats(scene))
            block = {
                "enabled_chats": scene.chats[:-1],
                "dms": [scene.ben.id],
                "mandate": {"ask_first": ["terminal"]},
            }
            stage = Stage(
                MatrixChats(scene), block=block, credentials={"MATRIX_ALLOWED_USERS": scene.chen.id}
            )
            stage.unused_chats = itertools.cycle(scene.chats[:-1])
            yield stack.enter_context(stage)

    def test_an_invitation_to_a_direct_chat_is_accepted_and_its_first_words_answered(self, room):
        scene = room.sim.scene
        room.chat = scene.room(None, scene.ben, [], invite=[scene.bot.id], direct=True)
        answer = room.answer(room.ask(room.ben, mention=False))
        assert (answer.chat, answer.thread) == (room.chat, None)

    @pytest.mark.parametrize("how", ["typed", "reaction"])
    def test_an_approver_alone_can_approve(self, room, how):
        made = room.stage.gateway.root / f"made-{how}"
        call = Call("terminal", {"command": f"touch {made}"})
        question = room.ask(
            room.ben, reply=lambda request: "" if request.tool_results or made.exists() else call
        )
        card = room.stage.post(f"touch {made}")

        def approve(person):
            if how == "reaction":
                return room.sim.click(card, person, "Approve")
            id_ = card.text.partition("!tag approve ")[2].partition("`")[0]
            return room.say(person, f"!tag approve {id_}", mention=True)

        approve(room.chen)
        room.stage.eventually(lambda: [post for post in room.posted() if "not an approver" in post.text])
        assert not made.exists()
        approve(room.ada)
        room.stage.eventually(made.exists)
        room.stage.eventually(lambda: "`Ada` approved" in card.text and not card.buttons)
        room.stage.eventually(lambda: len(room.answers(question)) == 2)

    def test_an_upgraded_room_stays_enabled_and_keeps_its_history(self, room):
        scene = room.sim.scene
        room.say(room.ben, "The offsite is in Lisbon.")
        new = scene.ada.call("POST", f"rooms/{room.chat}/upgrade", {"new_version": "12"})["replacement_room"]
        scene.ada.invite(new, scene.bot.id)
        room.chat = new
        question = room.ask(room.ada, "where is the offsite?")
        assert room.answer(question).chat == new
        assert "Lisbon" in question.requests[0].text

    def test_a_revoked_token_stops_the_platform_and_status_says_why(self, room):
        room.sim.reject_credentials(True)
        room.sim.drop_connections()
        room.stage.eventually(lambda: "matrix is stopped" in room.stage.gateway.logs())
        assert "rejects MATRIX_ACCESS_TOKEN" in room.stage.gateway.troupe("status").stdout
        room.sim.reject_credentials(False)
        room.stage.gateway.kill()
