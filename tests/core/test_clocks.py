"""Our clock and the service's differ, and nothing is kept, dropped or misplaced for that."""

import pytest
from hermes_troupe.actors.store import messages
from hermes_troupe.platforms.port import Command, NotSent, Unknown
from hermes_troupe.runtime.admin.operations import status, why
from support.world import ADA, BEN, ReconcilingService


async def start(world, skew, measured=True, **settings):
    """Returns the service's clock."""
    await world.start(**settings)
    if measured:
        world.service.link.set_clock(world.now() + skew, world.now() + skew + 1)
    return lambda: world.now() + skew


async def stored(world):
    return [line.text for line in await world.read(messages.recent, 99)]


@pytest.mark.parametrize("measured", [True, False])
@pytest.mark.parametrize("skew", [30, -30, 0])
async def test_a_native_clear_takes_what_came_before_and_nothing_after(world, skew, measured):
    now = await start(world, skew, measured)
    await world.ask(BEN, "hello", at=now())
    password = await world.say(BEN, "the password is PELICAN", at=now())
    delayed = world.message(BEN, "or WALRUS", at=now())
    await world.settle(5)
    await world.submit(Command("C1", "c1", ADA, "/tag admin clear"))
    await world.submit(password, delayed)
    assert await world.reply_to(BEN, "what next?", at=now()) == "Re: what next?"
    assert await stored(world) == ["what next?", "Re: what next?"]


async def test_a_native_clear_goes_by_the_order_of_arrival_within_the_clocks_last_second(world):
    now = await start(world, 30)
    before = world.message(BEN, "the password is PELICAN", at=now() + 0.8)
    after = world.message(BEN, "lunch?", at=now() + 0.9)
    await world.submit(before, Command("C1", "c1", ADA, "/tag admin clear"), after)
    assert await stored(world) == ["lunch?"]


async def test_a_question_dated_before_a_clear_leaves_its_reason(world):
    await world.start()
    late = world.message(BEN, "still there?", mentions_us=True)
    await world.settle()
    await world.ask(ADA, "/tag admin clear")
    await world.submit(late)
    (verdict,) = (await why.explain(world.site, "C1", late.id))["messages"]
    assert (verdict["rule"], verdict["outcome"]) == ("before_clear", "no turn")


@pytest.mark.parametrize("skew", [7200, -7200])
async def test_age_expiry_and_order_go_by_the_services_clock(world, skew):
    now = await start(world, skew, max_answer_age_seconds=600, tier0_ttl_seconds=3600)
    await world.ask(BEN, "stale", at=now() - 700)
    await world.ask(BEN, "fresh", at=now())
    await world.say(BEN, "thanks", at=now())
    assert await stored(world) == ["stale", "fresh", "Re: fresh", "thanks"]
    await world.settle(3000)
    assert await stored(world) == ["fresh", "Re: fresh", "thanks"]
    assert "clock is 7200 s" in (await status.report(world.site))["connections"][0]["warnings"]["clock"]


async def test_a_lost_post_is_looked_for_at_the_services_time(world):
    class Service(ReconcilingService):
        async def reconcile(self, post, first_tried_at):
            asked.append(first_tried_at)
            return NotSent("not in the history")

    asked, world.service = [], Service()
    world.service.outcomes = [Unknown("no answer")]
    now = await start(world, -900)
    question = await world.ask(BEN, "hello", at=now())
    await world.settle(10)
    assert asked == [pytest.approx(question.at, abs=1)]
