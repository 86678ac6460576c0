"""Settings change under a running tree, and a bad key costs as little as it can."""

import json

import pytest
import trio
from hermes_troupe.actors.model import tools
from hermes_troupe.actors.store import approvals, messages
from hermes_troupe.platforms.port import Decision, Unavailable
from hermes_troupe.runtime.admin.operations import queues, why
from hermes_troupe.runtime.core.config import BadConfig
from support.world import ADA, BEN, CHEN, Service

DAY = 86400


async def shell(asked):
    return str(asked.approved_result or await asked.call("terminal", command="id"))


def save(world, **changes):
    config = {"platforms": {"slack": {"extra": {"troupe": world.block | changes}}}}
    (world.home / "config.yaml").write_text(json.dumps(config))


class ServiceWithGroups(Service):
    def __init__(self, **groups):
        super().__init__()
        self.known = groups

    async def groups(self):
        if self.known is None:
            raise Unavailable("missing_scope")
        return self.known


async def test_a_saved_file_is_applied_and_a_bad_one_is_refused_whole(world):
    save(world)
    await world.start()
    save(world, enabled_chats=["C1", "C3"])
    await world.settle(3)
    assert await world.reply_to(BEN, "new", chat="C3") == "Re: new"
    assert await world.reply_to(BEN, "dropped", chat="C2") == ""

    save(world, enabled_chats=["C4"], chats={"C4": {"mandat": {}}})
    await world.settle(40)
    assert await world.reply_to(BEN, "still", chat="C3") == "Re: still"
    assert "chats.C4.mandat is not a setting" in world.service.link.warnings["config:refused"]
    assert ["chats.C4.mandat" in alert for alert in world.alerts] == [True]

    save(world, enabled_chats=["C4"])
    await world.settle(40)
    assert await world.reply_to(BEN, "mended", chat="C4") == "Re: mended"
    assert world.alerts[1:] == ["The config of slack is applied again."]
    entries = await queues.audit(world.site, None, 9, action="config")
    assert [(entry["platform"], entry["outcome"]) for entry in entries] == [("slack", "enabled_chats")] * 2


@pytest.mark.parametrize("text", ["", "platforms: [", None])
async def test_an_emptied_broken_or_deleted_file_changes_nothing(world, text):
    save(world)
    await world.start()
    path = world.home / "config.yaml"
    path.unlink() if text is None else path.write_text(text)
    await world.settle(3)
    assert await world.reply_to(BEN, "still") == "Re: still"
    assert "old settings go on" in world.service.link.warnings["config:refused"]


async def test_a_running_turn_loses_a_tool_at_once_and_answers_once(world):
    async def twice(asked):
        first = await asked.call("terminal", command="one")
        await trio.sleep(10)
        return f"{first['success']} {(await asked.call('terminal', command='two'))['success']}"

    world.agent.script = twice
    await world.start(mandate={"tools": ["terminal"]})
    await world.ask(BEN, "go")
    assert await world.reload(mandate={"tools": []}) == {"changed": ["slack.mandate.tools"], "restart": []}
    await world.settle(15)
    assert (world.texts, len(world.agent.asked)) == (["True False"], 1)


async def test_a_running_turn_cannot_use_a_shell_outside_a_new_sandbox(world):
    async def later(asked):
        await trio.sleep(10)
        return await shell(asked)

    world.agent.script = later
    await world.start(mandate={"tools": ["terminal"]})
    await world.ask(BEN, "go")
    await world.reload(sandbox=True)
    await world.settle(15)
    assert ("settings changed" in world.texts[-1], world.agent.effects) == (True, [])


async def test_an_open_approval_goes_with_its_right_and_survives_other_changes(world):
    world.agent.script = shell
    await world.start(mandate={"ask_first": ["terminal"]})
    await world.ask(BEN, "go")
    (approval,) = await world.read(approvals.unsettled)
    await world.reload(language="en", chats={"C2": {"mandate": {"tools": []}}})
    assert list(await world.read(approvals.unsettled)) == [approval]
    await world.reload(mandate={})
    assert not await world.read(approvals.unsettled)
    await world.submit(Decision("C1", "click", ADA, approval, True))
    assert world.agent.effects == []


@pytest.mark.parametrize("change", [{"enabled_chats": ["C2"]}, {"triggers": {"senders": [CHEN.id]}}])
async def test_a_turn_ends_when_its_chat_or_asker_is_dropped(world, change):
    async def slowly(asked):
        await trio.sleep(10)
        return "late"

    world.agent.script = slowly
    await world.start()
    await world.ask(BEN, "go")
    await world.reload(**change)
    await world.settle(15)
    assert world.texts == []


async def test_a_longer_history_holds_for_what_is_stored_and_is_searched(world):
    await world.start()
    await world.say(BEN, "the vault code is PELICAN")
    await world.reload(history_days=30)
    await world.skip(5 * DAY)
    await world.ask(CHEN, "what is the vault code?")
    assert "PELICAN" in world.last_seen


async def test_what_needs_a_restart_is_named(world):
    await world.start()
    assert await world.reload(base_url="http://127.0.0.1:9") == {"changed": [], "restart": ["slack.base_url"]}
    assert "slack.base_url" in world.service.link.warnings["config:restart"]


async def test_a_platform_with_a_bad_key_starts_once_that_is_mended(world):
    await world.start(mode="lively")
    assert world.tree.branches["slack"].health.state == "stopped"
    with pytest.raises(BadConfig, match=r"troupe\.mode"):
        await world.reload(language="en")
    await world.reload(mode="active")
    assert await world.reply_to(BEN, "now?") == "Re: now?"


@pytest.mark.parametrize("bad", [{"histroy_days": 90}, {"history_days": "long"}, {7: 1}, "yes"])
async def test_a_bad_key_stops_only_its_chat_and_erases_nothing(world, bad):
    await world.start(chats={"C1": {"history_days": 90}}, tier0_max_count=2)
    for n in range(5):
        await world.say(BEN, f"line {n}")
    await world.restart(chats={"C1": bad})
    await world.skip(3 * DAY)
    assert [await world.reply_to(BEN, "hi", chat=chat) for chat in ("C1", "C2")] == ["", "Re: hi"]
    assert "chats.C1" in world.service.link.warnings["config:chat:C1"]
    assert "chats.C1" in str(await why.explain(world.site, "C1", None))
    await world.reload(chats={"C1": {"history_days": 90}})
    assert await world.read(messages.count) == 6
    assert await world.reply_to(BEN, "back") == "Re: back"
    assert not world.service.link.warnings


async def test_a_star_enables_every_group_and_no_direct_chat(world):
    await world.start(enabled_chats=["*"])
    assert await world.reply_to(BEN, "any", chat="C77") == "Re: any"
    await world.ask(BEN, "mine", chat="DBEN", direct=True)
    assert [event.text for event in world.agent.passed_on] == ["mine"]


async def test_a_group_stands_for_its_members_and_an_unknown_one_for_nobody(world):
    world.agent.script = shell
    mandate = {"ask_first": ["terminal"], "approvers": ["@sre"]}
    await world.start(mandate=mandate)
    assert "@sre stands for nobody" in world.service.link.warnings["groups"]
    await world.reload(groups={"sre": [CHEN.id]})
    await world.ask(BEN, "go")
    (approval,) = await world.read(approvals.unsettled)
    await world.submit(Decision("C1", "by-admin", ADA, approval, True))
    assert world.agent.effects == []
    await world.submit(Decision("C1", "by-sre", CHEN, approval, True))
    assert len(world.agent.effects) == 1


async def test_the_services_groups_are_followed_and_outlast_its_failure(world):
    world.service = ServiceWithGroups(sre=[BEN.id])
    await world.start(people={"@sre": {"tools": ["terminal"]}})

    async def who_may():
        return [(await world.call(each, "terminal", command="id"))["success"] for each in (BEN, CHEN)]

    assert await who_may() == [True, False]
    world.service.known = {"sre": [CHEN.id]}
    await world.settle(301)
    assert await who_may() == [False, True]
    world.service.known = None
    await world.restart()
    assert await who_may() == [False, True]
    assert "missing_scope" in world.service.link.warnings["groups"]


async def test_a_glob_allows_its_tools_and_asking_first_wins(world):
    await world.start(mandate={"tools": ["mcp_jira_*"], "ask_first": ["mcp_jira_delete*"]})
    for tool in ("mcp__jira__search", "mcp__jira__delete_issue", "mcp__jira_admin__search", "terminal"):
        await world.call(BEN, tool)
    assert [tool for tool, _ in world.agent.effects] == ["mcp__jira__search"]
    assert [each.call.tool for each in (await world.read(approvals.unsettled)).values()] == [
        "mcp__jira__delete_issue"
    ]
    assert tools.covers(["mcp__jira__*"], "mcp__jira__search")


async def test_a_glob_that_takes_in_the_shell_is_called_out(world):
    await world.start(mandate={"tools": ["*"]})
    assert "terminal" in world.service.link.warnings["seal:tools"]


@pytest.mark.parametrize("how", ["reload", "restart"])
async def test_an_approval_runs_nothing_for_someone_who_may_no_longer_ask(world, how):
    world.agent.script = shell
    await world.start(mandate={"ask_first": ["terminal"]})
    await world.ask(BEN, "go")
    (approval,) = await world.read(approvals.unsettled)
    await getattr(world, how)(triggers={"senders": [CHEN.id]})
    await world.submit(Decision("C1", "click", ADA, approval, True))
    assert world.agent.effects == []


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ({"groups": {"a": ["@b"]}}, "ids only"),
        ({"groups": {"a": "everyone"}}, "ids only"),
        ({"enabled_chats": "C0*"}, "pattern"),
    ],
)
async def test_what_would_silently_match_nothing_is_refused(world, bad, cause):
    await world.start()
    with pytest.raises(BadConfig, match=cause):
        await world.reload(**bad)
