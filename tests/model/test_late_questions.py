"""A real model answers late questions, with and without earlier messages. It shows wiring, not quality."""

import time
from contextlib import ExitStack
from dataclasses import replace

import pytest
from hermes_troupe.runtime.cli.demo.relay import Relay
from lab.chats import MatrixChats, Scene
from lab.synapse import Synapse
from model.llama import NAME
from model.quiz import ASIDES, ITEMS
from support.stage import Stage

pytestmark = [pytest.mark.model, pytest.mark.timeout(1800)]

ANSWER_DEADLINE = 300
# Well under the usual score, since a word more in the prompt can change what so small a model says.
LEAST_SCORE = 5


@pytest.fixture
def stage(llama):
    """Two encrypted rooms. In the second, the model is shown no earlier messages."""
    with ExitStack() as stack:
        scene = Scene(stack.enter_context(Synapse()), stack, chats=2, encrypted=True)
        block = {"recording_notice": False, "chats": {scene.chats[1]: {"tier0_context_enabled": False}}}
        relay = Relay(f"{llama.url}/v1", NAME)
        yield stack.enter_context(Stage(MatrixChats(scene), lambda asked: relay(brief(asked)), block=block))


def brief(request):
    """The request with only the first paragraph of Hermes's system prompt. The evidence is untouched.

    The rest is about tools that this model cannot call. It has each session's random ids, which would
    change the answers from run to run, and which no cache can spare a CPU from reading.
    """
    system, *others = request.messages
    system = system | {"content": system["content"].partition("\n\n")[0]}
    return replace(request, body=request.body | {"messages": [system, *others]})


def ask(stage, room, text):
    """Chen then deletes it, so the bot forgets it. This model would repeat any answer that it remembers."""
    posts = len(stage.sim.posted)
    question = stage.sim.say(room, stage.chen, text, mention=True)
    answer = stage.eventually(lambda: stage.sim.posted[posts:], ANSWER_DEADLINE)[0]
    stage.sim.delete(room, question)
    return answer.text


def quiz(stage, room):
    """The items whose word the model was shown, and those whose word Chen then read in the answer."""
    for item, aside in zip(ITEMS, ASIDES, strict=True):
        stage.sim.say(room, stage.sim.people[item.speaker], item.fact)
        stage.sim.say(room, stage.chen, aside)
    shown, right = [], []
    for item in ITEMS:
        answer = ask(stage, room, item.question)
        prompt = stage.requests(item.question)[-1].text
        assert [each for each in ITEMS if each.question in prompt] == [item]
        shown += [item] * item.is_in(prompt)
        right += [item] * item.is_in(answer)
        print(f"  {'right' if item in right else 'wrong'}  {item.question}  {answer!r}")
    return shown, right


def test_earlier_messages_let_a_real_model_answer(stage):
    began = time.monotonic()
    print("With evidence")
    shown, right = quiz(stage, stage.sim.chats[0])
    print("Without evidence")
    leaked, guessed = quiz(stage, stage.sim.chats[1])
    print(f"{NAME}, of {len(ITEMS)}: {len(right)} right with evidence, and {len(guessed)} without.")
    print(
        f"The word was in the prompt {len(shown)} times, and {len(leaked)}. {time.monotonic() - began:.0f} s."
    )
    print("This shows the wiring, and not the quality of a production model.")

    assert (shown, leaked, guessed) == (ITEMS, [], [])
    assert len(right) >= LEAST_SCORE
    assert len(stage.sim.posted) == 2 * len(ITEMS)
