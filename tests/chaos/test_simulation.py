"""A short run of the simulation, and proof that it notices a broken promise."""

import re
from collections import Counter
from itertools import product

import pytest
from chaos.simulation.history import Broken
from chaos.simulation.machine import MOMENTS
from chaos.simulation.story import play
from hermes_troupe.actors.chat import forgetting
from hermes_troupe.actors.chat.intake import Batch
from hermes_troupe.actors.model.mandate import Allow
from hermes_troupe.actors.outbox import sender
from hermes_troupe.actors.permissions import gate
from hermes_troupe.platforms.port import NotSent, Unknown

SEEDS = range(100)
FAULTS = {"offered again", "socket dropped", "ack lost", "lost reply", "429", "disk full", "clock set"}
FAULTS |= {"suspended", "killed at rest", *(f"killed {moment} a commit" for moment in MOMENTS)}


def test_every_promise_holds_through_every_kind_of_fault():
    happened = sum((play(seed).tally for seed in SEEDS), Counter())
    assert FAULTS | {"ran deploy", "ran lent", "quote shown", "job ran", "held"} <= set(happened)
    assert {"reminded", "progress shown", "reloaded", "key rotated"} <= set(happened)


def test_every_promise_holds_on_the_real_threads_while_the_stores_writer_keeps_dying():
    happened = sum((play(seed, threads=True).tally for seed in range(12)), Counter())
    deaths = sum(count for what, count in happened.items() if what.startswith("killed"))
    assert deaths >= 5
    assert happened["started"] == 12 + deaths


@pytest.mark.parametrize("seed", [68226, 75540])
def test_the_last_question_may_find_that_jobs_took_the_days_budget(seed):
    assert "used up its daily budget" in list(play(seed).lines())[-1]


def test_a_seed_replays_exactly():
    first, other, again = (play(seed).lines() for seed in (1, 2, 1))
    assert first == again != other


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_every_promise_holds_after_a_crash_at_each_commit(seed):
    commits = play(seed, crash=(0, "never")).tally["commits"]
    assert commits > 20
    for commit, moment in product(range(1, commits + 1), MOMENTS):
        assert play(seed, crash=(commit, moment)).tally[f"killed {moment} a commit"] == 1


def ack_before_the_commit(patch):
    async def at_once(batch):
        pass

    patch.setattr(Batch, "wait", at_once)


def resend_blindly(patch):
    def hopeful(tx, chat, entry, outcome, *rest, settle=sender.settle):
        settle(tx, chat, entry, NotSent(outcome.reason) if isinstance(outcome, Unknown) else outcome, *rest)

    patch.setattr(sender, "settle", hopeful)


def allow_every_tool(patch):
    patch.setattr(gate, "decide", lambda *_: Allow())


def keep_what_came_of_a_deleted_message(patch):
    patch.setattr(forgetting, "_retract", lambda *_, **__: None)


def verdicts():
    for seed in SEEDS:
        try:
            play(seed)
        except Broken as broken:
            yield str(broken)


@pytest.mark.parametrize(
    ("sabotage", "verdict"),
    [
        (ack_before_the_commit, "Once: .* was acknowledged and is not stored"),
        (resend_blindly, "Once: post .* arrived twice"),
        (allow_every_tool, "Mandated: "),
        (keep_what_came_of_a_deleted_message, "Forgetful: "),
    ],
)
def test_the_simulation_fails_a_product_that_would(sabotage, verdict, monkeypatch):
    sabotage(monkeypatch)
    # Not always the first: a deletion that is acknowledged and then lost breaks another promise sooner.
    assert any(re.search(verdict, found) for found in verdicts())
