"""An encrypted room, from people's clients through a real gateway to the model, and back."""

import json
from contextlib import ExitStack

import pytest
from hermes_troupe.runtime.cli.demo.late_mention import SCREENSHOTS
from lab.chats import MatrixChats, Scene
from lab.olm import secret_session, send_to_device
from support.stage import Stage

pytestmark = pytest.mark.matrix


@pytest.fixture(scope="module")
def stage(synapse):
    with ExitStack() as stack:
        stage = stack.enter_context(Stage(MatrixChats(Scene(synapse, stack, chats=2, encrypted=True))))
        stage.model.script = lambda request: "Understood, quietly."
        yield stage


def why(stage, *args):
    return json.loads(stage.gateway.troupe("why", *args, "--json").stdout)["messages"]


def answer_to(stage, question):
    return stage.eventually(lambda: [post for post in stage.sim.posted if post.reply_to == question])[0]


def test_a_late_mention_is_answered_after_a_kill_and_the_server_sees_only_ciphertext(stage):
    sim, room = stage.sim, stage.chat
    answer_to(stage, sim.say(room, stage.ben, "are you there?", mention=True))
    sim.say(room, stage.ben, "The vault is in Lisbon.", files=[SCREENSHOTS[0]])
    stage.gateway.kill()
    question = sim.say(room, stage.ada, "what does Ben's screenshot show?", mention=True)
    stage.start()
    assert answer_to(stage, question).text == "Understood, quietly."
    request = stage.request("screenshot show")
    assert "The vault is in Lisbon." in request.text
    assert request.images == [SCREENSHOTS[0].data]

    stored = sim.scene.ada.call("GET", f"rooms/{room}/messages", dir="b", limit=100)["chunk"]
    ours = [event for event in stored if event["sender"] == sim.scene.bot.id and "state_key" not in event]
    assert {event["type"] for event in ours} == {"m.room.encrypted"}
    assert "quietly" not in json.dumps(stored)


def test_why_explains_a_message_until_its_key_comes_and_a_clear_takes_what_waits(stage):
    ada, room = stage.sim.scene.ada, stage.sim.chats[1]
    answer_to(stage, stage.sim.say(room, stage.ada, "hello", mention=True))
    late, key = secret_session(ada, room, "a late question", mention=stage.sim.scene.bot)
    never, _ = secret_session(ada, room, "never read")
    (verdict,) = stage.eventually(lambda: why(stage, room, never))
    assert (verdict["outcome"], verdict["author"]) == ("not decrypted", ada.id)
    assert verdict["because"] == "the sender's client has not given the bot its key"

    send_to_device(ada, stage.sim.device, "m.room_key", key)
    answer_to(stage, late)
    assert [verdict["rule"] for verdict in why(stage, room, late)] == ["mention"]
    stage.request("a late question")

    answer_to(stage, stage.sim.say(room, stage.ada, "/tag admin clear", mention=True))
    assert why(stage, room, never) == []
    answer_to(stage, stage.sim.say(room, stage.ada, "still reading?", mention=True))


def test_doctor_knows_the_device_and_no_secret_is_on_disk_in_clear(stage):
    said = stage.gateway.troupe("doctor").stdout
    assert f"{stage.sim.device.device} is cross-signed" in said
    assert "MATRIX_RECOVERY_KEY_OUTPUT_FILE" in said
    assert "another client" not in said
    files = [file for file in stage.gateway.data.rglob("*") if file.is_file()]
    disk = b"".join(file.read_bytes() for file in files)
    assert b"encryption/identity/" in disk
    assert [word for word in (b'"recovery"', b'"sessions"', b'"from"', b"Lisbon") if word in disk] == []
