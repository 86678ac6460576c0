"""What the service is told of a turn's progress, and when."""

from dataclasses import replace

import pytest
import trio
from hermes_troupe.platforms.port import Ended, Started
from support.world import ADA


async def test_the_agent_starts_before_progress_is_shown_and_the_end_follows_the_answer(world):
    shown = []

    async def show(turn, target, progress):
        shown.append((isinstance(progress, Ended), len(world.agent.asked), world.texts))

    world.service.show = show
    await world.start()
    await world.ask(ADA, "hello")
    assert (shown[0][:2], shown[-1]) == ((False, 1), (True, 1, ["Re: hello"]))


async def test_a_service_that_shows_steps_hears_of_the_start_before_the_agent_does(world):
    shown = []

    async def show(turn, target, progress):
        shown.append((type(progress), len(world.agent.asked)))

    world.service.show = show
    world.service.capabilities = replace(world.service.capabilities, shows_steps=True)
    await world.start()
    await world.ask(ADA, "hello")
    assert shown[0] == (Started, 0)


@pytest.mark.crashes
@pytest.mark.parametrize("hangs", [True, False])
async def test_progress_that_hangs_or_fails_delays_no_answer(world, hangs):
    async def show(turn, target, progress):
        if hangs:
            await trio.sleep_forever()
        raise RuntimeError("no such reaction")

    async def script(asked):
        await trio.sleep(0.5)
        return "done"

    world.service.show, world.agent.script = show, script
    await world.start()
    assert await world.reply_to(ADA, "hello") == "done"
