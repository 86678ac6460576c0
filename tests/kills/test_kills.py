"""`make chaos-kills`: real gateways, each on all six simulators, killed again and again under traffic."""

import os

import pytest
from kills.traffic import Traffic
from kills.trial import dice, survive

KILLS = int(os.environ.get("KILLS", 200))
# They share the kills and run side by side, since Hermes takes seconds to start.
GATEWAYS = 2
# With fewer kills, chance may spare a state.
ENOUGH_KILLS = 100

pytestmark = [pytest.mark.kills, pytest.mark.timeout(0)]


@pytest.mark.parametrize("gateway", range(GATEWAYS))
def test_every_promise_survives_kill_9(gateway, tmp_path):
    kills = len(range(gateway, KILLS, GATEWAYS))
    with Traffic(dice(f"traffic {gateway}"), tmp_path / "effects") as traffic:
        hits, _ = survive(traffic, kills, dice(f"kills {gateway}"), tmp_path)
    assert [run.id for run in traffic.sims["chips"].workspace.runs.values() if run.state == "running"] == []
    assert KILLS < ENOUGH_KILLS or all(hits.values()), "the kills spared a state"
