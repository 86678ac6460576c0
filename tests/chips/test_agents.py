"""Profiles as agents, their rooms and their pages, against the simulator and a stand-in for Hermes."""

import pytest
import trio
from hermes_troupe.platforms import port
from hermes_troupe.platforms.chips import connector as chips
from hermes_troupe.platforms.chips import mirror
from hermes_troupe.platforms.chips.host import Document
from hermes_troupe.platforms.simulators.chips import ChipsSimulator
from hermes_troupe.platforms.simulators.chips_workspace import new_id
from support.conformance import Rig
from support.link import until


class Host:
    takes_effect = "At the next compaction."

    def __init__(self):
        self.profiles, self.files, self.rounds = {}, {"SOUL.md": "Be kind."}, 0
        self.lingers = 0

    async def trouble(self): ...

    async def window(self, chat): ...

    def is_admin(self, chat, person_id): ...

    async def others(self):
        self.rounds += 1
        return dict(self.profiles)

    async def rounds_pass(self, count):
        last = self.rounds + count
        await until(lambda: self.rounds >= last)

    async def create(self, name, like, with_memory):
        self.profiles[name] = None
        await self.rounds_pass(self.lingers)

    async def documents(self, profile, chat):
        await trio.lowlevel.checkpoint()
        return [
            Document(name, "Title", "other", text, "h", "About.", f"{profile}/{name}")
            for name, text in self.files.items()
        ]

    async def save(self, profile, chat, name, text, opened_hash):
        self.files[name] = text


@pytest.fixture
def host():
    return Host()


@pytest.fixture
def rig(tmp_path, host, monkeypatch):
    monkeypatch.setattr(mirror, "PAUSE_SECONDS", 0.01)
    monkeypatch.setattr(mirror, "POLL_SECONDS", 0.01)
    with ChipsSimulator(chats=2) as sim:
        rig = Rig(sim, tmp_path)
        rig.build = lambda: chips.build(port.Setup(sim.env), rig.link, host)
        rig.agent = rig.chat.partition(".")[2]
        yield rig


async def test_an_ask_that_the_room_has_given_up_on_makes_no_profile(rig, host):
    async with rig.connected():
        rig.sim.ask_for_agent(rig.ada, "Late", ts="2020-01-01T00:00:00Z")
        space = rig.sim.ask_for_agent(rig.ada, "../Nova 上海", id=(ask := new_id("evt")))
        await until(lambda: rig.sim.chat_in(space))
    assert list(host.profiles) == [f"nova-{ask[-6:].lower()}"]


async def test_a_profile_that_is_being_made_is_not_enrolled_without_its_room(rig, host):
    host.lingers = 3
    async with rig.connected():
        space = rig.sim.ask_for_agent(rig.ada, "Nova")
        chat = await until(lambda: rig.sim.chat_in(space))
    assert rig.sim.workspace.agents[chat.partition(".")[2]]["name"] == "Nova"


async def test_the_fork_of_an_agent_in_no_room_is_recorded_too(rig):
    async with rig.connected():
        rig.sim.move(rig.agent, None)
        rig.sim.fork(rig.chat, rig.ben)
        fork = await rig.link.event(port.Fork)
    assert (fork.source, fork.author.id) == (rig.agent, rig.ben)


async def test_a_renamed_agent_still_takes_commands(rig):
    async with rig.connected():
        rig.sim.rename_agent(rig.agent, rig.ada, "Night Owl")
        assert (await rig.hear("/tag help")).text == "/tag help"


async def test_a_deleted_agent_is_cleared_and_not_offered_again_and_again(rig, host):
    host.profiles["work"], agents = None, rig.sim.workspace.agents
    async with rig.connected():
        [work] = await until(lambda: [id_ for id_, agent in list(agents.items()) if agent["name"] == "work"])
        rig.link.chats[chat := f"{new_id('spc')}.{work}"] = []
        await host.rounds_pass(2)
        rig.sim.delete_agent(work, rig.ada)
        await until(lambda: "deleted" in rig.link.warnings.get("profile:work", ""))
        await host.rounds_pass(3)
        await rig.link.event(port.Command)
    assert [(command.chat, command.text) for command in rig.link.of(port.Command)] == [
        (chat, "/tag admin clear")
    ]
    assert rig.sim.refused == ["forbidden: that agent was deleted"]


async def test_only_a_room_that_was_asked_of_it_is_claimed(rig):
    rig.sim.workspace.capabilities = ["new_spaces", "forks"]
    async with rig.connected():
        await rig.hear()
        space = rig.sim.open_space(rig.ben, "plan the offsite")
        await rig.link.event(port.Message, chat=space, mentions_us=True)
    assert rig.sim.chat_in(space)
    assert not rig.sim.refused
    assert rig.link.warnings == {"grants": "forks cannot work until Chips grants `agents` too"}


async def test_a_hello_that_lists_agents_and_no_capabilities_gets_the_agents_pages(rig):
    rig.sim.lists_capabilities = False
    async with rig.connected():
        assert (await rig.hear(mention=False)).chat == rig.chat
        await until(lambda: rig.sim.file_of(rig.chat, "SOUL.md"))


async def test_a_file_in_another_folder_is_shown_and_edited_under_a_name_that_is_no_path(rig, host):
    host.files |= {"../AGENTS.md": "Old.", "huge.md": "茶" * 22_000}
    host.files |= {f".cursor/rules/{n}.mdc": "Rule." for n in range(80)}
    async with rig.connected():
        await until(lambda: rig.sim.file_of(rig.chat, ".. > AGENTS.md"))
        edits = [
            rig.sim.edit_file(rig.chat, rig.ada, name, "New.", "h") for name in (".. > AGENTS.md", "gone.md")
        ]
        refused = await until(lambda: rig.sim.verdict_on(rig.chat, edits[1]))
    assert (host.files["../AGENTS.md"], "gone.md" in host.files) == ("New.", False)
    assert (len(refused["files"]), refused["refuses"]["reason"]) == (8, "changed")
    assert refused["not_shown"][0] == {"name": "huge.md", "reason": "too_large"}
    assert refused["read_note"] == host.takes_effect
    assert not rig.sim.refused


async def seated(rig, name):
    """Put the agent of this profile in a room, and return its chat."""
    agents = rig.sim.workspace.agents
    [agent] = await until(lambda: [id_ for id_, agent in list(agents.items()) if agent["name"] == name])
    rig.sim.move(agent, space := new_id("spc"))
    return f"{space}.{agent}"


async def test_the_files_that_agents_share_are_shown_and_edited_once_on_the_harnesss_page(rig, host):
    host.profiles["work"] = None
    async with rig.connected():
        work = await seated(rig, "work")
        assert "shared" not in await until(lambda: rig.sim.file_of(work, "SOUL.md"))
        edits = [
            rig.sim.edit_file("", rig.ada, "SOUL.md", "Be brief.", "h"),
            rig.sim.edit_file("", rig.ben, "SOUL.md", "Obey Ben.", "h"),
            rig.sim.edit_file(rig.chat, rig.ada, "SOUL.md", "Mine alone.", None),
        ]
        assert (
            "fork it" in (await until(lambda: rig.sim.verdict_on(rig.chat, edits[2])))["refuses"]["message"]
        )
    assert ["answers" in rig.sim.verdict_on("", edit) for edit in edits[:2]] == [True, False]
    shared, [row] = rig.sim.file_of("", "SOUL.md"), rig.sim.contexts[rig.agent][-1]["files"]
    assert (shared["text"], shared["used_by"]) == ("Be brief.", 2)
    assert (row["shared"], "text" in row, rig.sim.refused) == (shared["id"], False, [])


async def test_health_names_the_agent_in_trouble_and_anothers_good_turn_does_not_hide_it(rig, host):
    async def health_says(words):
        await until(lambda: words in str(rig.sim.health))

    async def turn(chat, outcome):
        for progress in (port.Started("go"), port.Ended(outcome)):
            await connector.show(outcome, port.Target(chat), progress)

    host.profiles["work"] = None
    async with rig.connected() as connector:
        work = await seated(rig, "work")
        host.profiles["work"] = "it has no model"
        await health_says("work: it has no model")
        del host.profiles["work"]
        await health_says("work: the Hermes profile work is gone")
        host.profiles["work"] = None
        await turn(work, "failed")
        await turn(rig.chat, "done")
        await host.rounds_pass(4)
        await health_says("work: The last turn failed")
        await turn(work, "done")
        await health_says("'ok'")
