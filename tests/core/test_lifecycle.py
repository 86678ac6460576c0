"""A turn's row has one writer, which follows one table."""

import re
from pathlib import Path

import pytest
from hermes_troupe.actors.store import expiry, turns
from hermes_troupe.actors.turns import lifecycle
from hermes_troupe.actors.turns.lifecycle import IllegalTransition, State
from hermes_troupe.platforms.port import Target
from support.world import ADA

ROOT = Path(__file__).parents[2]


def files_with(pattern):
    sources = [*ROOT.glob("actors/**/*.py"), *ROOT.glob("runtime/**/*.py")]
    return {str(path.relative_to(ROOT)) for path in sources if re.search(pattern, path.read_text())}


def test_only_the_lifecycle_writes_turns_and_only_expiry_deletes_them():
    assert files_with(r"(UPDATE|INTO)\s+turns\b") == {"actors/turns/lifecycle.py"}
    assert files_with(r"DELETE FROM\s+turns\b") == {"actors/store/expiry.py"}
    # These fill a table's name into their SQL.
    for name in files_with(r"(UPDATE|INTO|DELETE FROM) \{"):
        assert '"turns"' not in (ROOT / name).read_text(), name


def after(world, *steps):
    """A store job that makes a turn, takes it through the steps, and gives its state and their results."""

    def job(tx, chat):
        message = world.message(ADA, "hello")
        turn = lifecycle.add(tx, chat, "", turns.Question(message, Target("C1")))
        results = [step(tx, turn, *arguments) for step, *arguments in steps]
        return turns.for_message(tx, chat, message.id)[0]["state"], results[-1]

    return world.read(job)


START, REQUEUE, EFFECT = (lifecycle.start,), (lifecycle.requeue,), (lifecycle.note_effect,)
DONE, STOP = (lifecycle.end, State.DONE), (lifecycle.end, State.STOPPED)


@pytest.mark.parametrize(
    "steps",
    [
        [DONE],
        [REQUEUE],
        [START, START],
        [STOP, START],
        [START, DONE, REQUEUE],
        [(lifecycle.end, State.STARTED)],
    ],
)
async def test_a_step_that_is_not_in_the_table_raises(world, steps):
    await world.start()
    with pytest.raises(IllegalTransition):
        await after(world, *steps)


async def test_the_first_end_stands(world):
    await world.start()
    assert await after(world, START, STOP, DONE) == ("stopped", False)


async def test_a_turn_runs_again_only_if_it_had_no_effect(world):
    await world.start()
    assert await after(world, START, REQUEUE) == ("queued", True)
    assert await after(world, START, EFFECT, REQUEUE) == ("started", False)


async def test_expiry_deletes_only_turns_that_have_ended(world):
    await world.start()

    def job(tx, chat):
        question = turns.Question(world.message(ADA, "hello"), Target("C1"))
        waiting, ended = (lifecycle.add(tx, chat, "", question) for _ in range(2))
        lifecycle.end(tx, ended, State.STOPPED)
        tx.now += 30 * 86400
        expiry.drop_old_records(tx)
        assert [row["id"] for row in turns.for_message(tx, chat, question.message.id)] == [waiting]

    await world.read(job)
