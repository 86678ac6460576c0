"""An approval whose turn, question or job ends before it could run the call."""

import re

import pytest
import trio
from support.world import ADA, BEN


async def deploy(asked):
    return str(asked.approved_result or await asked.call("terminal", command="deploy"))


async def never_begins(turn, prompt):
    await trio.sleep_forever()


def requests(world):
    return [post.card.id for post in world.service.posted if post.card]


async def test_after_two_crashes_it_is_cancelled_and_asking_again_works(world, monkeypatch):
    world.agent.script = deploy
    await world.start(mandate={"ask_first": ["terminal"]})
    await world.ask(BEN, "deploy")
    with monkeypatch.context() as patch:
        patch.setattr(world.agent, "run", never_begins)
        await world.ask(ADA, f"/tag approve {requests(world)[0]}")
        await world.restart()
    await world.restart()
    assert "Nothing was changed. Please ask again." in world.texts[-2]
    assert "was cancelled. It did not run." in world.texts[-1]

    await world.ask(BEN, "deploy")
    await world.ask(ADA, f"/tag approve {requests(world)[1]}")
    assert world.agent.effects == [("terminal", {"command": "deploy"})]


async def test_after_one_crash_it_still_runs(world, monkeypatch):
    world.agent.script = deploy
    await world.start(mandate={"ask_first": ["terminal"]})
    await world.ask(BEN, "deploy")
    with monkeypatch.context() as patch:
        patch.setattr(world.agent, "run", never_begins)
        await world.ask(ADA, f"/tag approve {requests(world)[0]}")
    await world.restart()
    assert world.agent.effects == [("terminal", {"command": "deploy"})]
    assert not [text for text in world.texts if "cancelled" in text]


@pytest.mark.parametrize("command", ["/stop", "/new"])
async def test_stopping_its_turn_cancels_it(world, command):
    async def deploy_and_think(asked):
        await deploy(asked)
        await trio.sleep_forever()

    world.agent.script = deploy_and_think
    await world.start(mandate={"ask_first": ["terminal"]})
    await world.ask(BEN, "deploy")
    await world.ask(BEN, command)
    assert "cancelled" in await world.reply_to(ADA, f"/tag approve {requests(world)[0]}")
    assert world.agent.effects == []


async def test_editing_its_question_cancels_it(world):
    world.agent.script = deploy
    await world.start(mandate={"ask_first": ["terminal"]})
    await world.edit(await world.ask(BEN, "deploy"), "do not deploy")
    assert "cancelled" in await world.reply_to(ADA, f"/tag approve {requests(world)[0]}")
    assert world.agent.effects == []


async def test_cancelling_its_job_cancels_it(world):
    world.agent.script = deploy
    await world.start(mandate={"ask_first": ["terminal"], "self_approval": True})
    await world.ask(ADA, "/tag standing add every-2h UTC deploy")
    job = re.search(r"job-\w+", await world.reply_to(ADA, "/tag standing confirm"))[0]
    await world.settle(7200)
    await world.ask(ADA, f"/tag standing cancel {job}")
    assert "cancelled" in await world.reply_to(ADA, f"/tag approve {requests(world)[0]}")
    assert world.agent.effects == []
