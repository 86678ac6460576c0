"""A power cut at any moment loses nothing that was acknowledged: of the database, the keys or the media."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.world import CHEN, World

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="needs LD_PRELOAD")]
TESTS = Path(__file__).parents[1]


@pytest.fixture
def cuts(tmp_path):
    home, cuts, hook = tmp_path / "home", tmp_path / "cuts", tmp_path / "on_sync.so"
    home.mkdir()
    cuts.mkdir()
    subprocess.run(["cc", "-shared", "-fPIC", "-o", hook, TESTS / "chaos/power/on_sync.c"], check=True)
    env = os.environ | {"LD_PRELOAD": str(hook), "PYTHONPATH": str(TESTS)}
    subprocess.run([sys.executable, "-m", "chaos.power", home, cuts], env=env, check=True)
    return {owed.with_suffix(""): json.loads(owed.read_text()) for owed in sorted(cuts.glob("*.json"))}


async def test_all_that_was_acknowledged_is_there(world, nursery, cuts):
    assert len(cuts) > 50
    for home, owed in cuts.items():
        after = World(nursery, home, first_id=1000)
        after.service.files = {file: text.encode() for file, text in owed["to download"].items()}
        await after.skip(600)
        await after.start(history_days=30)
        for chat, text in owed["said"]:
            assert text in str(await after.call(CHEN, "read_history", chat=chat)), home.name
        for chat, text in owed["files"]:
            await after.ask(CHEN, "what is in plan.txt?", chat=chat)
            assert text in after.last_seen, home.name
        await after.crash()
