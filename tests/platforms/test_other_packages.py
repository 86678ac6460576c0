"""Platforms from other packages: the one in docs/adding-a-platform.md, and broken ones."""

import re
import subprocess
import sys
import time
from importlib import import_module
from pathlib import Path

import pytest
from hermes_troupe.platforms import registry
from hermes_troupe.platforms.simulators.model import ScriptedModel
from hermes_troupe.runtime.admin.throwaway import Gateway

PAGE = (Path(__file__).parents[2] / "docs" / "adding-a-platform.md").read_text()
ODD = """
from hermes_troupe.platforms.port import Manifest
SLACK = Manifest("slack", "Not Slack", None)
UNTIDY = Manifest("untidy", "Untidy", None, variables=["TOKEN"])
HOLLOW = Manifest("hollow", "Hollow", None, connector="no_such_module:build")
"""
LEFT_OUT = {
    "absent = no_such_module:MANIFEST": "No module named",
    "text = odd:__name__": "must name a Manifest",
    "misnamed = odd:HOLLOW": "the same name",
    "slack = odd:SLACK": "another platform is called slack",
    "untidy = odd:UNTIDY": "AttributeError",
}


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A folder in which the page's package is installed, after the broken ones."""
    files = dict(re.findall(r"```python\n# (\S+)\n(.*?)```", PAGE, re.S))
    [(group, point)] = re.findall(r'entry-points\."(.*)"\]\n(.*)', PAGE)
    points = [f"[{group}]", *LEFT_OUT, "hollow = odd:HOLLOW", point.replace('"', "")]
    files["parlour-1.dist-info/entry_points.txt"] = "\n".join(points)
    files["parlour-1.dist-info/METADATA"] = "Name: parlour\nVersion: 1\n"
    for name, text in (files | {"odd.py": ODD}).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    return tmp_path


def test_the_pages_connector_passes_the_conformance_suite(site):
    command = [sys.executable, "-m", "pytest", "-q", "-o", "trio_mode=true", "-p", "no:hypothesispytest"]
    run = subprocess.run(command, cwd=site, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout
    assert int(re.search(r"(\d+) passed", run.stdout)[1]) >= 19


def test_a_broken_entry_point_is_named_and_stops_no_other(site):
    found, problems = registry.discover()
    assert list(found) == [*registry.MANIFESTS, "hollow", "parlour"]
    assert found["slack"].label == "Slack"
    for (point, why), problem in zip(LEFT_OUT.items(), problems, strict=True):
        assert problem.startswith(f"the platform {point.split()[0]} ")
        assert why in problem


def test_registering_imports_nothing_heavy():
    code = "import sys, hermes_troupe.runtime.hermes.plugin; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.split()
    assert "hermes_troupe.platforms.slack.manifest" in loaded
    assert not {"trio", "httpx", "pydantic", "slack_sdk", "hermes_troupe.platforms.port.events"} & {*loaded}


@pytest.mark.slow
@pytest.mark.gateway
def test_a_gateway_answers_on_it_beside_a_platform_whose_connector_is_missing(site):
    with (
        import_module("parlour.simulator").ParlourSimulator() as sim,
        ScriptedModel(lambda _: "Hi!") as model,
    ):
        block = {"enabled_chats": ["hall"], "admins": ["ada"], **sim.settings}
        blocks = {"hollow": block, "parlour": block}
        with Gateway(model.base_url, blocks, credentials=sim.env, env={"PYTHONPATH": str(site)}) as gateway:
            gateway.start()
            sim.say("hall", "ada", "hello", mention=True)
            deadline = time.monotonic() + 120
            while not any(post.text.startswith("Hi!") for post in sim.posted):
                assert time.monotonic() < deadline, gateway.logs()
                time.sleep(0.1)
            assert "hollow could not be built" in gateway.logs()
