"""What an operator does while no gateway runs comes out as it would with one."""

import pytest
from hermes_troupe.actors.store import memories, messages, shared_records
from hermes_troupe.actors.store.database import Store
from hermes_troupe.actors.store.folders import Folders
from hermes_troupe.platforms.port import Unknown
from hermes_troupe.runtime.admin.operations import queues
from hermes_troupe.runtime.admin.operations.site import Refusal, Site
from hermes_troupe.runtime.core.config import interpret
from support.world import BEN

QUESTION = "Please remember that the pelican launch has moved to Friday, in the big room upstairs."


async def hold_an_answer_and_stop(world):
    world.service.outcomes = [Unknown("no answer")]
    await world.start()
    await world.ask(BEN, QUESTION)
    (held,) = await queues.posts(world.site)
    await world.crash()
    return held["id"]


def open_store(world):
    return Store(Folders(world.home), now=world.now, inline=True)


async def test_an_answer_that_arrived_enters_history_and_memory(world):
    post = await hold_an_answer_and_stop(world)
    with open_store(world) as store:
        await queues.settle_post(Site(store, world.config), post, "sent")
    await world.start()
    assert [line.text for line in await world.read(messages.recent, 9)] == [QUESTION, f"Re: {QUESTION}"]
    assert [memory.answer for memory in await world.read(memories.every)] == [f"Re: {QUESTION}"]
    assert (await queues.posts(world.site), len(world.texts)) == ([], 1)


async def test_an_answer_that_arrived_is_queued_for_shared_memory(world):
    post = await hold_an_answer_and_stop(world)
    block = world.block | {"memory": "tam"}
    config = interpret(world.home, {"platforms": {"slack": {"extra": {"troupe": block}}}})
    with open_store(world) as store:
        await queues.settle_post(Site(store, config), post, "sent")
        [(_, memory)] = await store.run(shared_records.take_offers)
        assert "pelican" in memory.text


async def test_without_the_platforms_settings_the_post_stays_held(world):
    post = await hold_an_answer_and_stop(world)
    with open_store(world) as store:
        site = Site(store, interpret(world.home, {}))
        with pytest.raises(Refusal, match="the settings of slack are needed"):
            await queues.settle_post(site, post, "sent")
        assert [each["state"] for each in await queues.posts(site)] == ["held"]


@pytest.mark.parametrize(("first", "then", "kept"), [(86400, 600, 0), (600, 86400, 2)])
async def test_a_new_age_limit_reaches_the_stored_messages(world, first, then, kept):
    await world.start(tier0_ttl_seconds=first)
    await world.ask(BEN, "hello")
    await world.restart(tier0_ttl_seconds=then)
    await world.settle(500)
    await world.restart()
    assert await world.read(messages.count) == 2
    await world.settle(200)
    assert await world.read(messages.count) == kept
