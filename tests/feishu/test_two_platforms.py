"""One gateway on Feishu and Slack, with every import that it makes on record."""

import json
import threading

import pytest
from hermes_troupe.platforms.simulators.feishu import FeishuSimulator
from hermes_troupe.platforms.simulators.slack import SlackSimulator
from hermes_troupe.runtime.cli.demo.late_mention import SCREENSHOTS
from support.journeys import Room
from support.stage import PATIENCE, Stage

pytestmark = pytest.mark.gateway


@pytest.fixture(scope="module")
def stage():
    feishu = FeishuSimulator(chats=3)
    feishu.ping_seconds = 1
    feishu.scopes.remove("im:message.p2p_msg:readonly")
    with SlackSimulator(chats=1) as slack:
        block = {"enabled_chats": slack.chats, "admins": [], **slack.settings}
        with Stage(
            feishu,
            config={"platforms": {"slack": {"extra": {"troupe": block}}}},
            credentials=slack.env,
            env={"PYTHONPROFILEIMPORTTIME": "1"},
        ) as stage:
            stage.slack = slack
            yield stage


def connections(stage):
    report = json.loads(stage.gateway.troupe("status", "--json").stdout)
    return {connection["platform"]: connection for connection in report["connections"]}


def test_a_gateway_that_answers_never_imports_the_vendors_sdk(stage):
    room = Room(stage, stage.chat)
    room.answer(room.ask(room.ada, files=SCREENSHOTS[:1]))
    imported = [
        line.split()[-1] for line in stage.gateway.logs().splitlines() if line.startswith("import time")
    ]
    assert "hermes_troupe.platforms.feishu.frames" in imported
    assert not [name for name in imported if name.startswith("lark_oapi")]


def test_a_missing_scope_is_told_to_the_admin_and_shown_in_status(stage):
    assert stage.post("im:message.p2p_msg:readonly").chat == stage.sim.dm(stage.ada)
    assert "scope mismatch" in connections(stage)["feishu"]["warnings"]["feishu_scopes"]


def test_a_feishu_outage_shows_in_status_and_leaves_a_slack_turn_alone(stage):
    room, release = Room(stage, stage.sim.chats[1]), threading.Event()
    room.sim, room.chat = stage.slack, stage.slack.chats[0]
    on_slack = room.ask(stage.slack.people["Ada"], reply=lambda request: str(release.wait(PATIENCE)))
    room.request(on_slack)
    before = connections(stage)

    stage.sim.answers_pings, stage.sim.down = False, True
    stage.eventually(lambda: not stage.sim.connections)
    room.sim, room.chat = stage.sim, stage.sim.chats[1]
    missed = room.ask(room.ben)
    down = connections(stage)["feishu"]
    assert down["state"] == "down"
    assert down["since"] > before["feishu"]["since"]
    release.set()
    stage.eventually(lambda: [post for post in stage.slack.posted if f"A{on_slack.number}" in post.text])

    stage.sim.answers_pings, stage.sim.down = True, False
    room.answer(missed)
    after = connections(stage)
    assert after["feishu"]["state"] == "up"
    assert after["slack"] == before["slack"] | {"last_event": after["slack"]["last_event"]}
    assert len(stage.posts("im:message.p2p_msg:readonly")) == stage.sim.calls.count("scopes") == 1
