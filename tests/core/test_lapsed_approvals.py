"""An approval whose turn ends before it could run the call."""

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
