"""Chats named after `hermes send --to`."""

import sys
from types import SimpleNamespace

import pytest
from hermes_troupe.runtime.hermes import plugin

PEER = "0b0e1c52-6f0a-4c55-9d3e-7a1f0c2b9e44"


@pytest.mark.parametrize(
    ("platform", "written", "in_directory", "is_ours"),
    [
        ("atalk", "@ada", None, True),
        ("atalk", "@ada", "@adam", True),
        ("atalk", "@boss", f"dm:{PEER}:{PEER}", False),
        ("atalk", PEER, None, True),
        ("atalk", f"dm:{PEER}:{PEER}", None, True),
        ("atalk", f"task:{PEER}", f"task:{PEER}:session", True),
        ("atalk", "stocktake", None, False),
        ("dingtalk", "cidAb==", "cidAb==:session", True),
        ("slack", "#ops", "C0OPS", False),
    ],
)
def test_an_id_is_taken_as_written_and_an_alias_is_left_to_hermes(
    monkeypatch, platform, written, in_directory, is_ours
):
    directory = SimpleNamespace(resolve_channel_name=lambda *_: in_directory)
    monkeypatch.setitem(sys.modules, "gateway.channel_directory", directory)
    assert plugin._read_reference(platform, written) == ((written, None) if is_ours else None)
