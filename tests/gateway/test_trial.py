"""A Hermes that we have not seen must pass a trial before our platforms connect."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from hermes_troupe.platforms.simulators.slack import SlackSimulator
from support.acts import ask_and_wait
from support.altered import Alterations
from support.journeys import Room
from support.stage import HERMES, Stage

pytestmark = pytest.mark.gateway
PYTHON = HERMES.with_name("python") if HERMES else sys.executable


def in_hermes(home, code, env=()):
    """What `code` prints as JSON, in the Python of the Hermes under test."""
    imports = "import json\nfrom hermes_troupe.runtime.hermes import profiles, proof, seams, transcripts\n"
    env = {"HOME": str(home), "HERMES_HOME": str(home / "hermes"), **dict(env)}
    ran = subprocess.run([PYTHON, "-P", "-c", imports + code], env=env, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    return json.loads(ran.stdout.splitlines()[-1])


def test_the_pinned_hermes_needs_no_trial_and_a_changed_or_failed_one_does(tmp_path):
    code = """
from pathlib import Path
import shutil
home, copy = Path.home() / "hermes", Path.home() / "copy"
seen = {"pinned": proof.is_proven(home), "missing": [name for name, ok in seams.check().items() if not ok]}
for files in (*proof._WATCHED, *seams._NAMED):
    for file in seams.source_folder().glob(files):
        target = copy / file.relative_to(seams.source_folder())
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, target)
seams.source_folder = lambda: copy

def after(file, old, new):
    (copy / file).write_bytes((copy / file).read_bytes().replace(old, new))
    proof.fingerprint.cache_clear(), proof._pair.cache_clear()
    return proof.is_proven(home)

seen["copied"] = after("hermes_cli/middleware.py", b"tool_name", b"tool_name")
seen["changed"] = after("hermes_cli/middleware.py", b"tool_name", b"tool")
proof.remember(home, "a denied tool ran")
seen["failed"] = proof.is_proven(home)
proof.remember(home)
seen["passed"] = proof.is_proven(home)
seen["changed again"] = after("agent/agent_init.py", b"_memory_manager", b"_memories")
seen["verdict"] = proof.verdict(home).result().partition(".")[0]
print(json.dumps(seen))
"""
    assert in_hermes(tmp_path, code) == {
        "pinned": True,
        "missing": [],
        "copied": True,
        "changed": False,
        "failed": False,
        "passed": True,
        "changed again": False,
        "verdict": "this Hermes lacks its _memory_manager",
    }


def test_every_private_name_that_the_seams_use_is_checked():
    from hermes_troupe.runtime.hermes import seams

    listed = {
        *(path.rpartition(".")[2] for _, path in seams._SEAMS.values()),
        *(name for names in (*seams._NAMED.values(), *seams._NAMED_IF_REPOSTING.values()) for name in names),
    }
    used = set(re.findall(r"""[."](_[a-z]\w+)""", Path(seams.__file__).read_text()))
    assert len(used) > 15
    assert used - listed == set()


def test_transcripts_with_renamed_keys_are_neither_shown_nor_called_erased(tmp_path):
    code = """
from pathlib import Path
from types import SimpleNamespace
from hermes_state import SessionDB
from hermes_troupe.actors.model.agent import NotErased
(home := Path.home() / "hermes").mkdir(exist_ok=True)
SessionDB(db_path=home / "state.db").create_session("s1", "slack", thread_id="troupe-1")
seen = [sorted(transcripts.sealed_among(["s1", "s2"], lambda *_: False, or_unknown=x)) for x in (False, True)]
renamed = lambda row: {key.replace("thread_id", "thread"): value for key, value in row.items()}
get, search = SessionDB.get_session, SessionDB.search_sessions
SessionDB.get_session = lambda *args: renamed(get(*args))
SessionDB.search_sessions = lambda *args, **options: list(map(renamed, search(*args, **options)))
for attempt in (
    lambda: transcripts.sealed_among(["s1"], lambda *_: False),
    lambda: transcripts.delete([SimpleNamespace(session="troupe-1")], print),
):
    try:
        attempt()
    except (NotErased, transcripts.UnknownRows) as error:
        seen.append([type(error).__name__, "no thread_id" in str(error)])
print(json.dumps(seen))
"""
    assert in_hermes(tmp_path, code) == [["s1"], ["s1", "s2"], ["UnknownRows", True], ["NotErased", True]]


def test_a_profile_without_the_plugin_is_refused_also_when_scope_key_is_renamed(tmp_path):
    code = """
from pathlib import Path
from types import SimpleNamespace
from hermes_cli import plugins
from hermes_constants import get_hermes_home
home = Path.home() / "hermes"
(home / "profiles/work").mkdir(parents=True)
(home / "profiles/work/config.yaml").write_text("{}")
managers, runner = {}, SimpleNamespace(config=SimpleNamespace(multiplex_profiles=True))
seen = []
for key in (get_hermes_home, lambda: "one for all"):
    plugins.get_plugin_manager = lambda: managers.setdefault(key(), object())
    seen.append(profiles.obstacle(runner, "work", home))
print(json.dumps(seen))
"""
    per_profile, shared = in_hermes(tmp_path, code)
    assert "would run unguarded" in per_profile
    assert shared is None


@pytest.mark.lengthy
@pytest.mark.parametrize(
    ("changes", "failure"),
    [
        (["memory_in_a_new_form"], "the profile's memory reached an enabled chat"),
        (["no_post_api_request"], "the model's tokens were not counted"),
        (["results"], "session search could not be filtered"),
    ],
)
def test_the_trial_names_what_does_not_hold(tmp_path, changes, failure):
    hermes = Alterations(tmp_path)
    hermes.make(*changes)
    assert failure in in_hermes(tmp_path, "print(json.dumps(proof.run_trial()))", hermes.env)


@pytest.mark.lengthy
def test_a_sound_hermes_passes_its_trial_on_a_slow_machine(tmp_path):
    hermes = Alterations(tmp_path)
    hermes.make("slow_once")
    assert in_hermes(tmp_path, "print(json.dumps(proof.run_trial()))", hermes.env) == []
    assert not (tmp_path / "slow_once").exists()


@pytest.mark.lengthy
@pytest.mark.timeout(400)
def test_a_failed_trial_stops_our_platform_and_a_passed_one_is_remembered(tmp_path):
    hermes = Alterations(tmp_path)
    hermes.make("unseen", "no_tool_execution", "no_pre_tool_call")
    with Stage(SlackSimulator(), env=hermes.env, start=False) as stage:
        gateway = stage.gateway
        gateway.start()
        stage.eventually(lambda: "failed its trial" in gateway.logs(), 150)
        assert "a denied tool ran" in gateway.troupe("status").stdout
        assert "needs approval ran without it" in gateway.troupe("doctor").stdout
        assert gateway.process.poll() is None
        assert not stage.sim.connections

        gateway.stop()
        hermes.make("unseen")
        gateway.start()
        stage.eventually(lambda: stage.sim.connections, 150)
        assert not stage.model.requests
        room = Room(stage, stage.chat)
        ask_and_wait(room, room.ben)

        trials = gateway.logs().count("this Hermes is new here: trying")
        stage.restart()
        assert gateway.logs().count("this Hermes is new here: trying") == trials > 0


@pytest.mark.lengthy
def test_a_missing_private_part_stops_our_platform_and_not_hermes(tmp_path):
    hermes = Alterations(tmp_path)
    hermes.make("no_seam")
    with Stage(SlackSimulator(), env=hermes.env, start=False) as stage:
        stage.gateway.start()
        assert "lacks its approval answers" in stage.gateway.troupe("status").stdout
        assert stage.gateway.process.poll() is None
        assert not stage.sim.connections
