import itertools

import pytest
import trio
from hermes_troupe.platforms.port import NeedsOperator, Outage
from hermes_troupe.runtime.core.supervisor import Health, supervise


async def watch(fault, seconds):
    health, attempts = Health("slack", trio.current_time), []

    async def run():
        attempts.append(trio.current_time())
        async with trio.open_nursery():
            raise fault

    with trio.move_on_after(seconds):
        await supervise(health, run)
    return health, attempts


async def test_an_outage_is_retried_for_ever_with_backoff_and_jitter(autojump_clock):
    health, attempts = await watch(Outage("no route"), 86400)
    gaps = [later - earlier for earlier, later in itertools.pairwise(attempts)]
    assert (health.state, health.reason, health.since) == ("down", "no route", attempts[0])
    assert attempts[-1] > 86400 - 60
    assert gaps[0] < 1
    assert all(30 <= gap <= 60 for gap in gaps[10:])
    assert len(set(gaps)) > 100


async def test_a_wait_that_the_service_asks_for_is_kept(autojump_clock):
    _, attempts = await watch(Outage("429", retry_after=100), 250)
    assert attempts == [0, 100, 200]


async def test_bad_credentials_stop_at_once_with_their_reason(autojump_clock):
    health, attempts = await watch(NeedsOperator("check SLACK_BOT_TOKEN"), 86400)
    assert (health.state, health.reason, len(attempts)) == ("stopped", "check SLACK_BOT_TOKEN", 1)


@pytest.mark.crashes
async def test_bugs_use_up_an_allowance_and_their_messages_stay_out_of_the_log(autojump_clock, caplog):
    health, attempts = await watch(KeyError("what someone said"), 86400)
    assert (health.state, len(attempts)) == ("stopped", 5)
    assert "KeyError" in caplog.text
    assert "what someone said" not in caplog.text


async def test_a_fault_in_the_moment_of_a_cancellation_does_not_escape(autojump_clock):
    async def run():
        async with trio.open_nursery() as nursery:
            nursery.start_soon(trio.sleep_forever)
            scope.cancel()
            raise Outage("the socket dropped")

    with trio.CancelScope() as scope:
        await supervise(Health("slack", trio.current_time), run)
    assert scope.cancelled_caught
