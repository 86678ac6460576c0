"""Importing the plugin stops no other thread, and leaves the host's garbage collector as it was."""

import json
import subprocess
import sys

import pytest

# In a new interpreter, since this one has imported everything already.
HOST = """
import asyncio, gc, json, sys
from hermes_troupe.runtime.hermes import loading

async def main():
    gc.collect()
    {prepare}
    before = gc.get_stats()[2]["collections"]
    {load}
    print(json.dumps({{
        "loaded": "hermes_troupe.platforms.slack.connector" in sys.modules,
        "full_collections": gc.get_stats()[2]["collections"] - before,
        "enabled": gc.isenabled(),
        "frozen": gc.get_freeze_count() > 10_000,
    }}))

asyncio.run(main())
"""


def in_a_host(prepare="", load="await loading.load('slack')"):
    code = HOST.format(prepare=prepare, load=load)
    return json.loads(subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout)


def test_loading_sets_off_no_full_collection_where_a_plain_import_does():
    assert in_a_host(load="import hermes_troupe.runtime.hermes.joining")["full_collections"] > 0
    assert in_a_host() == {"loaded": True, "full_collections": 0, "enabled": True, "frozen": False}


@pytest.mark.parametrize(
    ("prepare", "enabled", "frozen"), [("gc.disable()", False, False), ("gc.freeze()", True, True)]
)
def test_a_host_that_manages_the_collector_keeps_its_settings(prepare, enabled, frozen):
    after = in_a_host(prepare)
    assert (after["loaded"], after["enabled"], after["frozen"]) == (True, enabled, frozen)
