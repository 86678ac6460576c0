"""aTalk's activation token and Chips's join link work once, so only the gateway may spend them."""

import json

import pytest
from dotenv import dotenv_values
from hermes_troupe.platforms.simulators.atalk import ATalkSimulator
from hermes_troupe.platforms.simulators.chips import ChipsSimulator
from hermes_troupe.runtime.cli.setup import examination
from support.stage import Stage


@pytest.fixture
def try_everything(home, monkeypatch):
    monkeypatch.setattr(examination, "_hermes", lambda config: ())

    def run(sim, *flags):
        for name, value in sim.env.items():
            monkeypatch.setenv(name, value)
        commands = [("setup", sim.platform, *flags), ("status",), ("doctor",), ("cursor",), ("why", "x")]
        results = [home.troupe(*command) for command in commands * 2]
        assert [status for status, _ in results] == [0] * len(results), results
        assert dotenv_values(home.dotenv) == sim.env
        return "".join(printed for _, printed in results)

    return run


def test_an_activation_token_is_saved_and_not_spent(try_everything):
    with ATalkSimulator(paired=False) as sim:
        printed = try_everything(sim, "--base-url", sim.url)
        assert (sim.requests, list(sim.credential_path.parent.iterdir())) == ([], [])
        assert "not paired yet" in printed
        assert sim.env["ATALK_AGENT_TOKEN"] not in printed


def test_a_join_link_is_saved_and_not_spent(try_everything):
    with ChipsSimulator(by_link=True) as sim:
        printed = try_everything(sim)
        assert not sim.link_spent
        assert "has not joined yet" in printed
        assert sim.link_secret not in printed


@pytest.mark.gateway
@pytest.mark.slow
def test_once_the_gateway_has_joined_doctor_tries_the_token_that_it_got():
    with Stage(ChipsSimulator(by_link=True)) as stage:
        running = stage.gateway.troupe("doctor", "--json")
        stage.gateway.stop()
        for done in (running, stage.gateway.troupe("doctor", "--json")):
            assert any("Chips accepts the token" in each["what"] for each in json.loads(done.stdout))
