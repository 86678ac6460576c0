"""What stops a wrapped platform, and what doctor finds."""

import time

import pytest
from hermes_troupe.platforms.port import Person, Ping, Post, Target
from hermes_troupe.platforms.simulators.discord import DiscordSimulator
from hermes_troupe.platforms.simulators.mattermost import MattermostSimulator
from hermes_troupe.platforms.simulators.telegram import TelegramSimulator
from hermes_troupe.runtime.hermes.wrapped.shim import with_pings
from support.altered import Alterations
from support.journeys import Room
from support.stage import HERMES, Stage

pytestmark = pytest.mark.lengthy


@pytest.mark.gateway
def test_an_adapter_of_another_shape_stops_the_platform_and_connects_nothing(tmp_path):
    (altered := Alterations(tmp_path)).make("no_ws_event")
    with Stage(MattermostSimulator(), env=altered.env, start=False) as stage:
        stage.gateway.start()
        stage.eventually(lambda: "it lacks _handle_ws_event" in stage.gateway.troupe("status").stdout)
        assert not stage.sim.connections


@pytest.mark.gateway
@pytest.mark.parametrize("status", [503, 403])
def test_a_platform_connects_once_its_key_is_mended_and_outlasts_a_cut(status):
    if status == 403 and HERMES:
        pytest.skip("a later Hermes takes it for a revoked token, and stops the platform itself")
    with Stage(MattermostSimulator(), block={"mode": "lively"}, start=False) as stage:
        gateway, room = stage.gateway, Room(stage, stage.chat)
        gateway.start()
        gateway.configure({"platforms": {"mattermost": {"extra": {"troupe": {"mode": "active"}}}}})
        stage.eventually(lambda: stage.sim.connections)
        room.settle()
        stage.sim.outage_status = status
        stage.sim.set_outage(True)
        stage.eventually(lambda: gateway.troupe("status", "--check").returncode == 1)
        time.sleep(5)  # For a handshake to be refused. After a 403 the adapter gives up.
        stage.sim.set_outage(False)
        stage.eventually(lambda: gateway.troupe("status", "--check").returncode == 0)
        room.settle()


@pytest.mark.gateway
@pytest.mark.parametrize(
    ("simulator", "switch", "value", "words"),
    [
        (TelegramSimulator, "privacy_mode", True, "Privacy mode is on"),
        (DiscordSimulator, "reads_content", False, "Message Content intent is off"),
        (MattermostSimulator, "rejecting", True, "Check MATTERMOST_TOKEN"),
    ],
)
def test_doctor_names_what_the_service_withholds(simulator, switch, value, words):
    with Stage(simulator(), start=False) as stage:
        assert stage.gateway.troupe("doctor").returncode == 0
        setattr(stage.sim, switch, value)
        assert words in stage.gateway.troupe("doctor").stdout


@pytest.mark.parametrize(
    "text",
    [
        "@channel",
        "_@here_",
        "```\n@all",
        "- ```\n  x\n@all\n```",
        "    ```\n@all\n    ```",
        "a\r```\r@all\n```",
    ],
)
def test_only_a_whole_block_of_code_keeps_its_at_signs(text):
    sent = with_pings(
        Post("", Target(""), f"{text} @Ben", pings=(Ping(Person("1"), len(text) + 1, len(text) + 5),)),
        lambda _: "@ben",
    )
    assert (sent.count("@"), sent.count("@\u2060"), sent.endswith(" @ben")) == (2, 1, True)


@pytest.mark.gateway
def test_telegram_is_down_while_its_token_is_refused_and_then_comes_back():
    with Stage(TelegramSimulator()) as stage:
        for is_refused in (True, False):
            stage.sim.reject_credentials(is_refused)
            stage.eventually(
                lambda down=is_refused: stage.gateway.troupe("status", "--check").returncode == down, 120
            )
        Room(stage, stage.chat).settle()


@pytest.mark.parametrize(
    "text", ["&#64;channel", "&#x40;here", "@&#97;ll", "`@all`", "`a\n` @ben `b`", "https://x.y/@all"]
)
def test_no_other_spelling_calls_anyone(text):
    assert with_pings(Post("", Target(""), text), str).count("\u2060") == 1


def test_setup_refuses_a_name_that_it_cannot_look_up():
    with Stage(TelegramSimulator(), start=False) as stage:
        done = stage.gateway.troupe("setup", "telegram", "--admin", "Ada")
    assert (done.returncode, "Ada is no Telegram id" in done.stderr) == (1, True)
