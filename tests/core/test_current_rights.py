"""Rights are resolved when something runs, and granting an unknown tool is called out."""

from dataclasses import replace

import pytest
import trio
from hermes_troupe.runtime.cli.setup import mistakes
from hermes_troupe.runtime.core.config import interpret
from support.world import ADA, BEN, CHEN, Service

OWNER = replace(CHEN, owner=True)


class OwnedService(Service):
    owner = CHEN.id

    def is_owner(self, person_id):
        return person_id == self.owner


async def shell(asked):
    return str(asked.approved_result or await asked.call("terminal", command="id"))


async def make_job(world, person):
    await world.ask(person, "/tag standing add every-1h UTC report")
    await world.ask(person, "/tag standing confirm")


async def test_a_job_has_the_owners_tools_only_while_its_creator_is_the_owner(world):
    world.service, world.agent.script = OwnedService(), shell
    await world.start()
    await make_job(world, OWNER)
    so_far = []
    for world.service.owner in (CHEN.id, BEN.id, CHEN.id):
        await world.settle(3600)
        so_far.append((len(world.agent.asked), len(world.agent.effects)))
    assert so_far == [(1, 1), (2, 1), (3, 2)]


async def test_a_job_is_not_the_owners_where_nobody_can_confirm_it(world):
    world.agent.script = shell
    await world.start()
    await make_job(world, OWNER)
    await world.settle(3600)
    assert "not allowed" in world.texts[-1]


async def test_a_job_follows_the_config(world):
    world.agent.script = shell
    await world.start(people={ADA.id: {"tools": ["terminal"]}})
    await make_job(world, ADA)
    await world.restart(people={})
    await world.settle(3600)
    assert "not allowed" in world.texts[-1]


async def test_a_job_is_paused_once_its_creator_may_ask_nothing(world):
    await world.start()
    await make_job(world, ADA)
    await world.restart(admins=[BEN.id], triggers={"senders": [BEN.id]})
    await world.settle(3 * 3600)
    assert not world.agent.asked
    assert sum("its creator may no longer" in text for text in world.texts) == 1
    assert "paused" in await world.reply_to(BEN, "/tag standing list")


async def test_running_and_queued_turns_lose_the_owners_tools(world):
    async def slowly(asked):
        await trio.sleep(60)
        return await shell(asked)

    world.service, world.agent.script = OwnedService(), slowly
    await world.start()
    await world.ask(OWNER, "running")
    await world.ask(OWNER, "queued")
    world.service.owner = BEN.id
    await world.settle(200)
    assert ["not allowed" in text for text in world.texts] == [True, True]


async def test_a_former_owners_parked_call_does_not_run_unconfined(world):
    async def script(asked):
        return str(asked.approved_result or await asked.call("read_file", path="/elsewhere/notes.txt"))

    world.service, world.agent.script = OwnedService(), script
    await world.start(mandate={"ask_first": ["read_file"]})
    await world.ask(OWNER, "read it")
    world.service.owner = BEN.id
    await world.ask(ADA, f"/tag approve {next(post.card.id for post in world.service.posted if post.card)}")
    assert "mandate changed" in world.texts[-1]
    assert not world.agent.effects


async def test_the_model_is_told_what_would_work(world):
    async def script(asked):
        return str(await asked.call("write_file", path="app.ts", content="x"))

    world.agent.script = script
    await world.start(
        mandate={"tools": ["write_file"]}, people={ADA.id: {"tools": ["write_file", "terminal"]}}
    )
    assert "name it app.ts.txt" in await world.reply_to(BEN, "write")
    assert "'success': True" in await world.reply_to(ADA, "write")


@pytest.mark.parametrize(
    ("mandate", "named"),
    [
        ({"tools": ["read_file", "search_files", "patch", "web_search"], "ask_first": ["tam_save"]}, None),
        ({"tools": ["code_host"], "remote_tools": ["code_host"]}, None),
        ({"tools": ["browser_navigate"]}, "browser_navigate, which troupe has not vetted"),
        ({"ask_first": ["kanban_show"]}, "kanban_show, which troupe has not vetted"),
        ({"grantable": ["code_host"]}, "code_host, which troupe has not vetted"),
        ({"tools": ["read_file"], "remote_tools": ["read_file"]}, "read_file, which can reach"),
        ({"tools": ["terminal"], "remote_tools": ["terminal"]}, "terminal, which can reach"),
    ],
)
def test_doctor_names_each_tool_that_opens_the_seal(tmp_path, mandate, named):
    block = {"enabled_chats": ["C1"], "admins": ["U1"], "mandate": mandate}
    config = interpret(tmp_path, {"platforms": {"slack": {"extra": {"troupe": block}}}})
    findings = list(mistakes.in_block(config.platforms["slack"], ["C1"]))
    assert [named in finding.what for finding in findings] == ([True] if named else [])
