"""Hermes's own posts, with no gateway running."""

import asyncio
import json

from hermes_troupe.runtime.admin.operations import deliveries
from hermes_troupe.runtime.hermes import standalone


def test_a_direct_message_says_that_it_waits_for_the_gateway(rig, tmp_path, monkeypatch, capsys):
    config = {"platforms": {"atalk": {"extra": {"troupe": rig.sim.settings}}}}
    (tmp_path / "config.yaml").write_text(json.dumps(config))
    for name, value in {"HERMES_HOME": str(tmp_path), **rig.sim.env}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(deliveries, "_WAIT_SECONDS", 0.2)
    result = asyncio.run(standalone.send("atalk", "@ada", "The digest."))
    assert "not delivered yet" in result["note"]
    assert "not delivered, and stays in `troupe outbox`" in capsys.readouterr().err
    assert not rig.sim.posted
