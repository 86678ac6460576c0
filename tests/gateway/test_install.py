"""Each way of installing gives a plugin that Hermes loads. Nothing here reaches a network."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from hermes_troupe.platforms.simulators.slack import SlackSimulator
from hermes_troupe.runtime.core import dependencies
from support.stage import HERMES, Stage

ROOT = Path(__file__).parents[2]
SHIPPED = ("runtime", "actors", "platforms", "crypto")
# The tests' own install has one, which Hermes 0.19 would prefer to the folder.
WITHOUT_OUR_ENTRY_POINT = """
from importlib import metadata
every = metadata.distributions
metadata.distributions = lambda **how: (each for each in every(**how) if each.name != "hermes-troupe")
"""


def run(*command, **options):
    done = subprocess.run(
        command, capture_output=True, text=True, stdin=subprocess.DEVNULL, timeout=150, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """The work tree as a repository of its own."""
    copy = tmp_path_factory.mktemp("clone") / "hermes-troupe"
    shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build"))
    for step in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-m", "copy"],
    ):
        run("git", *step, cwd=copy)
    return copy


def test_the_wheel_holds_every_file_of_the_package(clone, tmp_path):
    tracked = run("git", "ls-files", *SHIPPED, "__init__.py", "plugin.yaml", "py.typed", cwd=clone).split()
    source = shutil.copytree(clone, tmp_path / "source")
    run(
        sys.executable,
        "-m",
        "pip",
        "wheel",
        "--no-deps",
        "--no-build-isolation",
        "--no-index",
        "-w",
        tmp_path,
        source,
    )
    (wheel,) = tmp_path.glob("*.whl")
    packed = {
        name.removeprefix("hermes_troupe/")
        for name in zipfile.ZipFile(wheel).namelist()
        if ".dist-info" not in name
    }
    assert packed == set(tracked)


@pytest.mark.gateway
@pytest.mark.lengthy
def test_a_directory_install_answers_and_hermes_troupe_is_the_same_command(clone, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(WITHOUT_OUR_ENTRY_POINT)
    config, env = {"plugins": {"enabled": []}}, {"PYTHONPATH": str(tmp_path)}
    with Stage(SlackSimulator(), config=config, env=env, start=False) as stage:
        gateway = stage.gateway
        if HERMES:  # Newer versions go online to install or enable.
            shutil.copytree(clone, gateway.home / "plugins/troupe")
            gateway.configure({"plugins": {"enabled": ["troupe"]}})
        else:
            run(gateway.hermes, "plugins", "install", f"file://{clone}", env=gateway.env)
            run(gateway.hermes, "plugins", "enable", "troupe", env=gateway.env)
        # Marks this copy, to show that it is the one that runs.
        phrases = gateway.home / "plugins/troupe/actors/model/phrases.toml"
        phrases.write_text(phrases.read_text().replace("I keep this chat's", "The clone keeps this chat's"))
        stage.start()
        stage.sim.say(stage.chat, stage.ben, "hello", mention=True)
        assert "The clone keeps" in stage.post("Noted.").text
        assert '"state": "up"' in run(gateway.hermes, "troupe", "status", "--json", env=gateway.env)
        assert "doctor" in run(gateway.hermes, "troupe", "--help", env=gateway.env)
        failed = subprocess.run(
            [gateway.hermes, "troupe", "outbox", "retry"], env=gateway.env, capture_output=True
        )
        assert failed.returncode == 1


def test_a_directory_install_without_its_dependencies_prints_the_command_that_installs_them(
    tmp_path, monkeypatch
):
    project = tmp_path / "pyproject.toml"
    project.write_text('[project]\ndependencies = ["trio>=0.30", "not-installed>=2,<3"]')
    monkeypatch.setattr(dependencies, "_PROJECT", project)
    assert dependencies.missing.__wrapped__().endswith(
        f"\n  {sys.executable} -m pip install 'not-installed>=2,<3'"
    )
