"""`troupe setup`, by flags and at a real terminal."""

import json
import os
import pty
import select
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from dotenv import dotenv_values
from hermes_troupe.platforms.registry import MANIFESTS
from hermes_troupe.platforms.simulators.dingtalk import DingTalkSimulator
from hermes_troupe.platforms.simulators.feishu import FeishuSimulator
from hermes_troupe.platforms.simulators.slack import SlackSimulator
from hermes_troupe.platforms.slack.app import manifest
from hermes_troupe.runtime.cli.commands.demo import simulator_for
from hermes_troupe.runtime.cli.terminal import dialogue
from hermes_troupe.runtime.core.config import read
from support.stage import PATIENCE, eventually

HAND_WRITTEN = """\
# My Hermes
model:
  default: "gpt-x"   # the good one
display:
  tool_progress: "off"
  compact: no
toolsets:
  - web   # first
  - 日本語
plugins:
  enabled:
    - other
"""


@pytest.fixture(scope="module")
def running():
    with SlackSimulator() as sim:
        yield sim


@pytest.fixture
def slack(running, home, monkeypatch):
    """Runs setup for Slack, with the tokens in the environment."""
    for name, value in running.env.items():
        monkeypatch.setenv(name, value)
    return lambda *flags: home.troupe("setup", "slack", "--base-url", running.settings["base_url"], *flags)


def settings(home, platform="slack"):
    return read(home.path).platforms[platform].policy.settings


def test_an_empty_home_gets_ids_for_names_and_secrets_only_in_dotenv(home, slack, running):
    home.path.rmdir()
    status, printed = slack("--chat", "#Chat01, C0CHAT02", "--admin", "@ada", "--admin", "U0BEN")
    assert status == 0, printed
    assert settings(home).enabled_chats == ("C0CHAT01", "C0CHAT02")
    assert settings(home).admins == ("U0ADA", "U0BEN")
    assert read(home.path).raw["plugins"] == {"enabled": ["troupe"]}
    assert dotenv_values(home.dotenv) == running.env
    assert home.dotenv.stat().st_mode & 0o777 == 0o600
    assert not any(secret in printed + home.config.read_text() for secret in running.env.values())


@pytest.mark.parametrize(
    "saved", [HAND_WRITTEN, "\ufeff" + HAND_WRITTEN.replace("\n", "\r\n")], ids=["lf", "bom"]
)
def test_it_only_adds_lines_and_a_second_run_changes_nothing(home, slack, saved):
    home.config.write_bytes(saved.encode())
    home.dotenv.write_text("# keys\nOPENAI_API_KEY=sk-1\nSLACK_BOT_TOKEN=xoxb-old")
    assert slack("--chat", "C0CHAT01", "--admin", "Ada")[0] == 0
    written = home.config.read_text(), home.dotenv.read_text()
    assert written[0].startswith(HAND_WRITTEN + "    - troupe\nplatforms:\n")
    assert written[1].startswith("# keys\nOPENAI_API_KEY=sk-1\nSLACK_BOT_TOKEN=")
    assert "xoxb-old" not in written[1]
    assert slack("--chat", "C0CHAT01")[0] == 0
    assert (home.config.read_text(), home.dotenv.read_text()) == written


@pytest.mark.parametrize(
    "before",
    [
        "# only a comment",
        "{}",
        "platforms: {}\nplugins: {}\n",
        "model:\n    default: x\nplugins:\n    enabled:\n    - other\n",
        "plugins:\nplatforms:\n  slack:\n    enabled: false\n    extra:\n      troupe:\n",
        "plugins: {enabled: other, disabled: [troupe]}\n",
        "gateway: {platforms: {slack: {extra: {reply_in_thread: false}}}}\n",
    ],
)
def test_configs_of_many_shapes(home, slack, before):
    home.config.write_text(before)
    status, printed = slack("--chat", "C0CHAT01", "--admin", "Ada")
    assert status == 0, printed
    platform = read(home.path).platforms["slack"]
    assert platform.policy.settings.enabled_chats == ("C0CHAT01",)
    assert "troupe" in platform.setup.plugins
    assert ("other" in before) == ("other" in platform.setup.plugins)
    assert ("reply_in_thread" in before) == ("reply_in_thread" in platform.setup.extra)
    assert ("# only" in before) == ("# only" in home.config.read_text())


def test_a_hermes_tag_block_keeps_its_settings(home, slack):
    block = "{enabled: true, enabled_chats: C0CHAT00, admins: [U0BEN], tier0_max_count: 7}"
    home.config.write_text(f"platforms: {{slack: {{extra: {{slack_tag: {block}}}}}}}")
    assert slack("--chat", "C0CHAT01")[0] == 0
    assert (settings(home).enabled_chats, settings(home).tier0_max_count) == (("C0CHAT00", "C0CHAT01"), 7)


def test_a_linked_config_stays_linked(home, slack, tmp_path):
    (tmp_path / "dotfiles.yaml").write_text(HAND_WRITTEN)
    home.config.symlink_to(tmp_path / "dotfiles.yaml")
    assert slack("--chat", "C0CHAT01", "--admin", "Ada")[0] == 0
    assert "C0CHAT01" in (tmp_path / "dotfiles.yaml").read_text()


@pytest.mark.parametrize(
    ("token", "flags", "words"),
    [
        ("", ("--chat", "C0CHAT01"), "set SLACK_BOT_TOKEN in the environment"),
        ("xoxb-wrong", ("--chat", "C0CHAT01"), "Slack rejects SLACK_BOT_TOKEN"),
        (None, (), "name a chat with --chat: the bot is in #"),
        (None, ("--chat", "nowhere"), "nowhere is not among #"),
        (None, ("--chat", "caht01"), "did you mean #chat01 (C0CHAT01)?"),
        (None, ("--chat", "C0CHAT01"), "name an admin with --admin: Ada (U0ADA)"),
        (None, ("--chat", "C0CHAT01", "--admin", "Dora"), "Dora is not among Ada (U0ADA)"),
        (None, ("--base-url", "slack.com"), "base_url"),
    ],
)
def test_a_failure_names_its_cause_and_writes_nothing(home, slack, monkeypatch, token, flags, words):
    home.config.write_text(HAND_WRITTEN)
    if token is not None:
        monkeypatch.setenv("SLACK_BOT_TOKEN", token)
    status, printed = slack(*flags)
    assert status == 1
    assert words in printed
    assert list(home.path.iterdir()) == [home.config]
    assert home.config.read_text() == HAND_WRITTEN


def test_offline_takes_ids_as_they_are(home, slack, running):
    calls, ids = (
        len(running.calls),
        ["0123", "1_000", "off", "No", "y", "null", "line:c1", "12:30", "a#b", "*"],
    )
    assert slack("--offline", "--chat", ",".join(ids), "--admin", "U1")[0] == 0
    assert len(running.calls) == calls
    as_hermes_reads_it = yaml.safe_load(home.config.read_text())
    assert as_hermes_reads_it["platforms"]["slack"]["extra"]["troupe"]["enabled_chats"] == ids
    assert list(settings(home).enabled_chats) == [id_ for id_ in ids if id_ != "*"]


def test_what_was_there_means_the_same_to_hermes_afterwards(home, slack):
    before = "kept: [off, 'off', no, 010, 089, 1_000, 12:30, ~, 2030-01-31]\n"
    home.config.write_text(f"{before}platforms: {{slack: {{extra: {{troupe: {{admins: 0123, dms: U1}}}}}}}}")
    assert slack("--offline", "--admin", "0123, U2")[0] == 0
    assert yaml.safe_load(home.config.read_text())["kept"] == yaml.safe_load(before)["kept"]
    assert settings(home).admins == ("0123", "U2")


def test_a_scope_that_only_enabled_chats_need_is_named_at_once(home, monkeypatch):
    with FeishuSimulator() as sim:
        for name, value in sim.env.items():
            monkeypatch.setenv(name, value)
        sim.scopes.remove("im:message.group_msg")
        flags = ("--base-url", sim.settings["base_url"], "--chat", sim.chats[0], "--admin", "Ada")
        status, printed = home.troupe("setup", "lark", *flags)
    assert status == 0
    assert "lacks im:message.group_msg" in printed.partition("Still to do")[2]
    assert dotenv_values(home.dotenv)["FEISHU_DOMAIN"] == "lark"


def test_two_people_with_one_name_are_not_guessed_between():
    with pytest.raises(dialogue.NoSuchChoice, match="give one of U1, U2"):
        dialogue.resolve("ada", {"U1": "Ada", "U2": "ada"})


@pytest.mark.parametrize(
    "platform", [name for name, entry in MANIFESTS.items() if entry.simulator and name != "slack"]
)
def test_every_platform_can_be_set_up(home, monkeypatch, platform):
    assert home.troupe("setup", platform, "--guide")[0] == 0
    with simulator_for(platform) as sim:
        for name, value in sim.env.items():
            monkeypatch.setenv(name, value)
        keys = ("base_url", "self_id", "chatmux_db")
        flags = [f"--{key.replace('_', '-')}={sim.settings[key]}" for key in keys if key in sim.settings]
        if not MANIFESTS[platform].owns_membership:
            flags += ["--chat", sim.chats[0], "--admin", sim.people["Ada"]]
        status, printed = home.troupe("setup", platform, *flags)
        assert status == 0, printed
        assert read(home.path).platforms[platform].policy.is_enabled(sim.chats[0], None)
        assert dotenv_values(home.dotenv).keys() >= sim.env.keys() & MANIFESTS[platform].credentials


@pytest.fixture
def feishu_admin(home, monkeypatch):
    with simulator_for("feishu") as sim:
        for name, value in sim.env.items():
            monkeypatch.setenv(name, value)
        flags = ["--base-url", sim.settings["base_url"], "--chat", sim.chats[0], "--admin"]
        yield sim, lambda admin: home.troupe("setup", "feishu", *flags, admin)


def test_without_lark_oapi_only_an_email_address_asks_for_the_extra(feishu_admin, monkeypatch):
    monkeypatch.setitem(sys.modules, "lark_oapi", None)
    _, set_up = feishu_admin
    status, printed = set_up("ada@example.com")
    assert status == 1
    assert "pip install 'hermes-troupe[feishu]'" in printed
    assert set_up("Ada")[0] == 0


@pytest.mark.slow
def test_a_feishu_admin_is_found_by_email_address(feishu_admin, home):
    sim, set_up = feishu_admin
    assert "contact:user.id:readonly" in set_up("ben@example.com")[1]
    sim.scopes.add("contact:user.id:readonly")
    assert "nobody whom the app can see" in set_up("eve@example.com")[1]
    assert set_up("ben@example.com")[0] == 0
    assert read(home.path).platforms["feishu"].policy.settings.admins == (sim.people["Ben"],)


class Terminal:
    """`troupe setup` on a pseudo-terminal, with all that it shows, echoes included, in `screen`."""

    def __init__(self, *args):
        self.screen = ""
        self._seen = 0
        self._end, other_end = pty.openpty()
        command = [Path(sys.executable).with_name("troupe"), "setup", *args]
        self._process = subprocess.Popen(
            command, stdin=other_end, stdout=other_end, stderr=other_end, start_new_session=True
        )
        os.close(other_end)

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        self._process.kill()
        self._process.wait()
        os.close(self._end)

    def wait_for(self, words):
        while words not in self.screen[self._seen :]:
            assert select.select([self._end], [], [], PATIENCE)[0], self.screen
            self.screen += os.read(self._end, 65536).decode(errors="replace")
        self._seen = self.screen.index(words, self._seen) + len(words)

    def answer(self, question, reply):
        self.wait_for(question)
        self.wait_for(": ")
        os.write(self._end, f"{reply}\n".encode())

    def status(self):
        return self._process.wait(PATIENCE)


def test_at_a_terminal_it_guides_recovers_from_mistakes_and_echoes_no_secret(home, running):
    bot, app = running.env.values()
    with Terminal("slack", "--base-url", running.settings["base_url"]) as user:
        user.answer("Bot token", "xoxb-mistyped")
        user.answer("App token", app)
        user.answer("Enter to check again", "n")
        user.answer("Bot token", f' "{bot}" ')
        user.answer("App token", app)
        user.answer("Which chats", "99")
        user.answer("Which chats", "2 3")
        user.answer("Who?", "ada，3")
        user.answer("Enter for everyone", "")
        user.answer("Days to keep them", "three months")
        user.answer("Days to keep them", "90")
        user.answer("Enter for no shell", "")
        user.wait_for("mention the bot")
        assert user.status() == 0
    assert manifest() in [json.loads(line) for line in user.screen.splitlines() if line.startswith("{")]
    assert not any(secret in user.screen for secret in (bot, app, "xoxb-mistyped"))
    assert settings(home).enabled_chats == ("C0CHAT01", "C0CHAT02")
    assert (settings(home).admins, settings(home).history_days) == (("U0ADA", "U0CHEN"), 90)
    assert dotenv_values(home.dotenv) == running.env


def test_a_stale_join_link_can_be_replaced(home):
    home.config.write_text("{}")
    home.dotenv.write_text("CHIPS_JOIN_LINK=http://127.0.0.1/j/stale\n")
    with Terminal("chips") as user:
        user.answer("Join link", "http://127.0.0.1/j/fresh")
        user.wait_for("Then mention the bot")
    assert dotenv_values(home.dotenv) == {"CHIPS_JOIN_LINK": "http://127.0.0.1/j/fresh"}


def test_where_a_service_lists_nothing_the_ids_are_learnt_from_a_mention(home):
    with DingTalkSimulator() as sim, Terminal("--base-url", sim.settings["base_url"]) as user:
        user.answer("Which platform", "dingtalk")
        user.answer("Client ID", sim.env["DINGTALK_CLIENT_ID"])
        user.answer("Client secret", sim.env["DINGTALK_CLIENT_SECRET"])
        user.answer("Enter to listen", "")
        eventually(lambda: sim.connections)
        said = sim.say(sim.chats[2], sim.people["Ada"], "hello", mention=True)
        user.answer("Enter to enable", "")
        user.answer("Who?", "1")
        user.answer("Enter for everyone", "h")
        user.answer("Days to keep them", "")
        user.answer("Enter for no shell", "")
        user.wait_for("Then mention the bot")
        assert user.status() == 0
        assert sim.acked == [said]
    assert settings(home, "dingtalk").enabled_chats == (sim.chats[2],)
    assert settings(home, "dingtalk").admins == (sim.people["Ada"],)
