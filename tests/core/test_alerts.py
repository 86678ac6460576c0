"""Admins hear once of each trouble, and once of its end."""

from types import SimpleNamespace

import pytest
import trio
from hermes_troupe.actors.chat.dispatch import Dispatcher
from hermes_troupe.actors.model.agent import Failed
from hermes_troupe.platforms.port import Outage, Refused, Unknown
from hermes_troupe.runtime.admin.operations import queues, status
from hermes_troupe.runtime.core import troubles
from hermes_troupe.runtime.core.config import interpret
from support.world import ADA, BEN, CHEN, Service, echo


async def unauthorised(asked):
    return Failed("the model gave no answer (HTTP 401)")


async def test_a_model_that_keeps_failing_is_told_once_also_across_a_restart(world):
    world.agent.script = unauthorised
    await world.start(enabled_chats=["*"])
    for chat in ("C1", "C2"):
        await world.ask(BEN, "about PELICAN", chat=chat)
    await world.settle(60)
    assert world.alerts == []
    await world.ask(BEN, "about PELICAN", chat="C3")
    await world.settle(60)
    await world.restart()
    await world.ask(BEN, "about PELICAN")
    await world.settle(60)
    (alert,) = world.alerts
    assert ("HTTP 401" in alert, "hermes model" in alert, "PELICAN" in alert) == (True, True, False)
    assert {post.target.person.id for post in world.service.posted if not post.target.chat} == {ADA.id}
    assert [each["kind"] for each in (await status.report(world.site))["troubles"]] == ["model"]
    world.agent.script = echo
    await world.ask(BEN, "now?")
    await world.settle(60)
    assert world.alerts[1:] == ["Questions are being answered again."]


async def test_one_chats_own_model_is_named(world):
    world.agent.script = lambda asked: (unauthorised if asked.turn.facts.model else echo)(asked)
    await world.start(chats={"C1": {"model": "gone"}})
    for chat in ("C1", "C2") * 3:
        await world.ask(BEN, "hi", chat=chat)
    await world.settle(60)
    assert ["in slack/C1 all failed" in alert for alert in world.alerts] == [True]


@pytest.mark.parametrize(
    ("outcome", "word"), [(Unknown("timeout"), "held"), (Refused("archived"), "refused")]
)
async def test_a_post_that_did_not_get_through(world, outcome, word):
    await world.start()
    world.service.outcomes = [outcome]
    await world.ask(BEN, "about PELICAN")
    await world.settle(600)
    assert [word in alert and "PELICAN" not in alert for alert in world.alerts] == [True]
    (post,) = await queues.posts(world.site)
    await queues.settle_post(world.site, post["id"], "drop")
    await world.settle(60)
    assert [alert.startswith("No ") for alert in world.alerts] == [False, True]


@pytest.mark.crashes
async def test_a_quarantined_event(world, monkeypatch):
    await world.start(language="zh")
    monkeypatch.setattr(Dispatcher, "_apply", None)
    await world.ask(BEN, "hi")
    await world.settle(60)
    assert ["已被隔离" in alert for alert in world.alerts] == [True]


async def test_a_disk_that_hovers_near_full(world, monkeypatch):
    await world.start()
    for megabytes in (400, 600, 450, 2000):
        monkeypatch.setattr(
            troubles.shutil, "disk_usage", lambda _, n=megabytes: SimpleNamespace(free=n * 2**20)
        )
        await world.settle(60)
    assert [alert.partition(".")[0] for alert in world.alerts] == [
        "The disk that holds the data has 400 MB left",
        "The disk has room again",
    ]


async def test_a_platform_that_stays_down_is_told_through_another(world):
    class Away(Service):
        is_back = False

        async def run(self):
            if not self.is_back:
                raise Outage("HTTP 503")
            await super().run()

    await world.start()
    away, block = Away(), {"enabled_chats": ["oc_1"], "admins": [CHEN.id]}
    config = interpret(world.home, {"platforms": {"feishu": {"extra": {"troupe": block}}}})
    await world.tree.add("feishu", config.platforms["feishu"], away.build)
    await trio.sleep(200)
    assert world.alerts == []
    await trio.sleep(1000)
    away.is_back = True
    await trio.sleep(200)
    assert [alert.partition(". ")[0] for alert in world.alerts] == [
        "The connection to feishu is down: HTTP 503",
        "The connection to feishu is back.",
    ]
    assert away.posted == []
