"""Doctor names each planted mistake, says how to fix it, and finds none in a sound home."""

import json
import subprocess
import sys

import pytest
import trio
from hermes_troupe.actors.store import chats
from hermes_troupe.platforms.simulators.slack import SlackSimulator
from hermes_troupe.runtime.admin.control import open_store
from hermes_troupe.runtime.cli.setup import examination
from hermes_troupe.runtime.core.config import read

CONFIG = """\
model: {{default: scripted}}
plugins: {{enabled: [troupe]}}
platforms:
  slack:
    extra:
      troupe:
        base_url: {url}
        enabled_chats: [C0CHAT00]
        admins: [U0ADA]
        dms: []
"""


@pytest.fixture(scope="module")
def running():
    with SlackSimulator() as sim:
        yield sim


@pytest.fixture
def sim(running, home, monkeypatch):
    """A sound home on a simulated Slack. Hermes is left out: importing it would change this process."""
    home.config.write_text(CONFIG.format(url=running.settings["base_url"]))
    home.dotenv.write_text("".join(f"{name}={value}\n" for name, value in running.env.items()))
    home.dotenv.chmod(0o600)
    monkeypatch.setattr(examination, "_hermes", lambda config: ())
    (home.path / "tam.json").write_text(json.dumps({"command": str(home.path / "no-such-tam")}))
    monkeypatch.setattr(running, "scopes", running.scopes)
    return running


def complaints(report):
    return [each for each in json.loads(report) if each["level"] != "ok" and "No gateway" not in each["what"]]


def rewrite(file, old, new):
    def plant(home, sim):
        path = home.path / file
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    return plant


def setting(line):
    return rewrite("config.yaml", "        admins:", f"        {line}\n        admins:")


def variable(line):
    return rewrite(".env", "SLACK_APP_TOKEN", f"{line}\nSLACK_APP_TOKEN")


def make_store(home):
    async def make():
        with open_store(read(home.path)):
            pass

    trio.run(make)
    return home.path / "troupe-master.key"


def second_profile(home, sim):
    (home.path / "profiles/work").mkdir(parents=True)
    (home.path / "profiles/work/.env").write_text(home.dotenv.read_text())


def lose_scope(home, sim):
    sim.scopes = sim.scopes.replace("chat:write,", "")


MISTAKES = {
    "plugin not enabled": (rewrite("config.yaml", "[troupe]", "[]"), "error", "plugin is not enabled"),
    "plugins not a list": (rewrite("config.yaml", "[troupe]", "true"), "error", "plugin is not enabled"),
    "TAM not set up": (setting("memory: tam"), "error", "TAM is not available"),
    "rival plugin": (
        rewrite("config.yaml", "[troupe]", "[troupe, hermes-tag]"),
        "error",
        "hermes-tag is enabled",
    ),
    "broken YAML": (rewrite("config.yaml", "[U0ADA]", "[U0ADA"), "error", "cannot be read as YAML"),
    "misspelt key": (
        rewrite("config.yaml", "enabled_chats", "enable_chats"),
        "error",
        "did you mean enabled_chats",
    ),
    "misspelt platform": (
        rewrite("config.yaml", "slack:", "slak:"),
        "error",
        "to platforms.slack.extra.troupe",
    ),
    "misspelt block": (rewrite("config.yaml", " troupe:", " trope:"), "error", "extra.trope looks like"),
    "platform off": (
        rewrite("config.yaml", "  slack:", "  slack:\n    enabled: false"),
        "warning",
        "is false",
    ),
    "missing token": (
        rewrite(".env", "SLACK_APP_TOKEN", "SLACK_TOKEN"),
        "error",
        "SLACK_APP_TOKEN is not set",
    ),
    "wrong token": (rewrite(".env", "xoxb-simulated", "xoxb-old"), "error", "rejects SLACK_BOT_TOKEN"),
    "missing scope": (lose_scope, "error", "lacks the scope chat:write"),
    "chat by name": (
        rewrite("config.yaml", "C0CHAT00", "general"),
        "error",
        "not in the enabled chat general",
    ),
    "admin by name": (rewrite("config.yaml", "U0ADA", "ada"), "warning", "ada cannot be looked up"),
    "no admin": (rewrite("config.yaml", "[U0ADA]", "[]"), "warning", "no admin"),
    "no model": (rewrite("config.yaml", "model:", "modle:"), "warning", "hermes model"),
    "observing": (setting("mode: observe"), "warning", "never answers"),
    "expired mandate": (setting("mandate: {expires: 2020-01-01}"), "warning", "mandate.expires has passed"),
    "unknown approver": (setting("mandate: {approvers: [U0NOBODY]}"), "warning", "person U0NOBODY"),
    "unknown member": (setting("groups: {sre: [U0NOBODY]}"), "warning", "person U0NOBODY"),
    "unknown group": (setting('mandate: {approvers: ["@sre"]}'), "error", "no group @sre"),
    "bad key in a chat": (setting("chats: {C0CHAT00: {moed: 1}}"), "error", "chats.C0CHAT00.moed"),
    "misspelt chat": (setting("chats: {C0TYPO: {mode: observe}}"), "warning", "chats.C0TYPO has settings"),
    "shell": (setting("mandate: {tools: [terminal]}"), "warning", "includes terminal"),
    "profile memory": (setting("profile_memory: true"), "warning", "MEMORY.md"),
    "open allowlist": (
        variable("SLACK_ALLOW_ALL_USERS=true"),
        "warning",
        "SLACK_ALLOW_ALL_USERS gives everyone",
    ),
    "second consumer": (second_profile, "warning", "profiles/work has the same credentials"),
    "readable .env": (lambda home, sim: home.dotenv.chmod(0o644), "error", "chmod 600"),
    "readable key": (lambda home, sim: make_store(home).chmod(0o644), "error", "can open the master key"),
    "lost key": (lambda home, sim: make_store(home).unlink(), "error", "master key is missing"),
    "wrong key": (
        lambda home, sim: make_store(home).write_text("x" * 64),
        "error",
        "not the one that encrypted",
    ),
}


def test_a_sound_home_has_no_complaint_and_is_left_as_it_was(home, sim):
    before = sorted(home.path.rglob("*"))
    status, report = home.troupe("doctor", "--json")
    assert (status, complaints(report)) == (0, [])
    assert sorted(home.path.rglob("*")) == before
    assert not sim.connections


@pytest.mark.parametrize("mistake", MISTAKES)
def test_it_names_the_mistake_and_a_fix(home, sim, mistake):
    plant, level, words = MISTAKES[mistake]
    plant(home, sim)
    status, report = home.troupe("doctor", "--json")
    [found] = [each for each in complaints(report) if words in f"{each['what']} {each['fix']}"]
    assert found["level"] == level
    assert all(each["fix"] for each in complaints(report))
    assert status == any(each["level"] == "error" for each in complaints(report))
    assert not any(secret in report for secret in (*sim.env.values(), "xoxb-old"))


@pytest.mark.parametrize(
    ("listed", "platform", "switch", "warns"),
    [("[]", "slack", "on", False), ("[]", "feishu", "on", True), ("[C0CHAT00]", "slack", "off", True)],
)
def test_it_counts_chats_that_an_admin_switched(home, sim, listed, platform, switch, warns):
    async def flip():
        with open_store(read(home.path)) as store:
            await store.run(
                lambda tx: chats.update(tx, chats.ensure(tx, platform, "C0CHAT00"), switch=switch)
            )

    rewrite("config.yaml", "[C0CHAT00]", listed)(home, sim)
    trio.run(flip)
    assert ("No chat is enabled" in home.troupe("doctor", "--offline")[1]) is warns


def test_offline_calls_nobody(home, sim):
    calls = len(sim.calls)
    status, printed = home.troupe("doctor", "--offline")
    assert (status, len(sim.calls)) == (0, calls)
    assert "Errors: 0. Warnings: 1." in printed


def doctor_after(prelude):
    """In a process of its own, where `prelude` has changed what Hermes looks like."""
    program = f"{prelude}\nfrom hermes_troupe.runtime.cli.main import main\nraise SystemExit(main())"
    command = [sys.executable, "-c", program, "doctor", "--offline", "--json"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.stdout, done.stderr
    return done.returncode, "\n".join(each["what"] for each in complaints(done.stdout))


def test_it_works_where_hermes_cannot_be_imported(sim):
    status, said = doctor_after("import sys; sys.modules['hermes_cli'] = None")
    assert status == 0
    assert "Hermes was not checked" in said


def test_it_names_an_old_hermes_a_lost_seam_and_an_unknown_profile(home, sim):
    setting("profile: wrok")(home, sim)
    status, said = doctor_after(
        "import hermes_cli, hermes_state\n"
        "hermes_cli.__version__ = '0.18.2'\n"
        "del hermes_state.SessionDB.delete_session"
    )
    assert status == 1
    assert "Hermes 0.18.2 is too old" in said
    assert "relies on: transcript deletion" in said
    assert "profile 'wrok' does not exist" in said
