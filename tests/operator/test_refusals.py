"""A reason that only the gateway can see, such as a wrong key in its environment, reaches the operator."""

import json
import subprocess
import sys

import pytest
from hermes_troupe.runtime.admin import control
from hermes_troupe.runtime.admin.operations import status
from hermes_troupe.runtime.cli.setup import gateway
from hermes_troupe.runtime.core import refusals, root
from hermes_troupe.runtime.core.config import read
from hermes_troupe.runtime.hermes.installed import HERMES

REASON = "the master key in TROUPE_MASTER_KEY is not the one that sealed this data"


@pytest.fixture
def config(tmp_path):
    (tmp_path / "config.yaml").write_text("platforms: {slack: {extra: {troupe: {enabled_chats: [C1]}}}}")
    return read(tmp_path)


@pytest.mark.parametrize("has_data", [False, True])
async def test_status_and_doctor_give_it_until_the_platform_starts(config, has_data):
    if has_data:
        with root.open_store(config):
            pass
    refusals.note(config.home, "slack", REASON)
    report = await control.call(config.home, HERMES, status.report)
    assert (report["gateway"], report["connections"][0]["state"]) == ("running", "stopped")
    assert report["connections"][0]["reason"] == REASON
    assert [(each.level, REASON in each.what) for each in await gateway.examine(config, ())] == [
        ("error", True)
    ]
    refusals.note(config.home, "slack", None)
    assert REASON not in json.dumps(await control.call(config.home, HERMES, status.report))


def test_it_ends_with_the_gateway_that_gave_it(config):
    note = """import pathlib, sys
from hermes_troupe.runtime.core import refusals
refusals.note(home := pathlib.Path(sys.argv[1]), "slack", "why")
assert refusals.standing(home) == {"slack": "why"}"""
    subprocess.run([sys.executable, "-c", note, config.home], check=True)
    assert refusals.standing(config.home) == {}
