"""Enabled chats with `memory: tam`: the production tree in real time, with a stand-in agent."""

import json
import os
import secrets
import signal

import pytest
import pytest_trio
import trio
from hermes_troupe.actors.store import memories, shared_records
from hermes_troupe.runtime.tam import keeper, shared_memory
from hermes_troupe.runtime.tam.server import connect
from hermes_troupe.runtime.tam.settings import interpret, read
from hermes_troupe.runtime.tam.wire import Record
from support import tam as tams
from support.link import until
from support.world import ADA, BEN, World

FACT = "Please remember that the pelican launch has moved to Friday, in the big room upstairs."
OTHER = "Please remember that the walrus budget was approved, and finance wants the invoices soon."
QUESTION = "When is the pelican launch?"
everywhere = pytest.mark.parametrize("tam", tams.KINDS, indirect=True)


class TamWorld(World):
    def __init__(self, nursery, home, tam):
        super().__init__(nursery, home)
        self.tam = tam
        self.block |= {"memory": "tam"}
        self.agent.script = self._answer
        self.call = None

    async def _answer(self, asked):
        return json.dumps(await asked.call(self.call[0], **self.call[1])) if self.call else "Noted."

    async def start(self, tam_json=(), **settings):
        self.tam.configure(self.home, **dict(tam_json))
        (self.home / ".env").write_text("".join(f"{k}={v}\n" for k, v in self.tam.credentials.items()))
        return await super().start(**settings)

    async def settle(self, seconds=0):
        await trio.sleep(0.02)

    async def answered(self, text, person=ADA, **fields):
        """Each question is in a thread, and so a session, of its own unless one is given."""
        fields.setdefault("thread", secrets.token_hex(4))
        message = await self.ask(person, text, **fields)
        posts = await until(lambda: [p for p in self.service.posted if p.target.reply_to == message.id], 120)
        await self.settle()
        self.reply = posts[0].text
        return message

    async def saved(self, text, **fields):
        message = await self.answered(text, **fields)
        await until(lambda: self.tam.records(text), 120)
        return message

    async def tool(self, name, chat="C1", **arguments):
        self.call = name, arguments
        await self.answered("ok", chat=chat)
        self.call = None
        return json.loads(self.reply)

    async def recalled(self, question=QUESTION, chat="C1", **fields):
        """What TAM adds to a question, once the chat's own store no longer has it."""
        local = await self.read(memories.every, chat=chat)
        await self.read(memories.delete, [memory.id for memory in local], chat=chat)
        await self.answered(question, chat=chat, **fields)
        return self.agent.asked[-1].prompt.context.partition("## From shared memory")[2].partition("\n## ")[0]

    async def idle(self):
        with trio.fail_after(120):
            while await self.store.run(shared_records.has_work):
                await trio.sleep(0.02)

    @property
    def warning(self):
        return self.tree.links["slack"].warnings.get("tam")


@pytest.fixture
def tam(request, tmp_path_factory):
    with tams.running(getattr(request, "param", "simulated"), tmp_path_factory.mktemp("tam")) as tam:
        yield tam


@pytest_trio.trio_fixture
async def world(nursery, tmp_path, tam, caplog, monkeypatch):
    monkeypatch.setattr(keeper, "MAX_RETRY_SECONDS", 0.1)
    yield TamWorld(nursery, tmp_path, tam)
    assert not [record.message for record in caplog.get_records("call") if record.name.endswith(".faults")]
    assert "pelican" not in caplog.text


# Saving and recalling


@everywhere
async def test_a_turn_is_recalled_after_a_restart_in_its_own_chat_only(world):
    await world.start()
    await world.saved(FACT)
    await world.saved(FACT.replace("Friday", "Monday"), chat="C2")
    await world.restart()
    await world.saved(OTHER)  # TAM is up again.

    here, there = await world.recalled(), await world.recalled(chat="C2")
    assert f"User (Ada): {FACT}" in here
    assert ("Monday" in here, "Monday" in there, "Friday" in there) == (False, True, False)
    [(project, _)] = world.tam.records(FACT)
    found = await world.tool(
        "tam_recall", chat="C2", query="pelican launch", project=project, expand_context=True
    )
    assert ["Monday" in memory["text"] for memory in found["memories"]] == [True]


async def test_what_the_turn_has_already_is_not_recalled(world):
    await world.start()
    first = await world.saved(FACT)
    await world.answered(QUESTION)
    assert "Remembered from this chat" in world.last_seen
    assert "From shared memory" not in world.last_seen
    assert not await world.recalled(thread=first.thread)
    assert FACT in await world.recalled()


async def test_greetings_and_one_liners_are_not_saved_but_notes_are(world):
    await world.start()
    for text in ("Hello there, good morning everyone! " * 3, "2 + 2?"):
        await world.answered(text)
    await world.tool("memory", action="add", content="Ben likes tea")
    await world.tool("tam_save", content="Chen likes rain", project="hermes")
    await world.idle()
    projects, texts = zip(*world.tam.records(), strict=True)
    assert texts == ("Ben likes tea", "Chen likes rain")
    assert projects[0] == projects[1] != "hermes"
    await world.tool("memory", action="remove", old_text="tea")
    await until(lambda: not world.tam.records("tea"))


@everywhere
async def test_a_note_that_looks_like_a_log_is_kept_whole(world):
    """Left to guess, TAM shortens such text, and a clear then misses the original in its call log."""
    note = "\n".join(
        f"DEBUG the {bird} host is db-{n}" for n, bird in enumerate(["ibis", "tern", "wren"] * 2)
    )
    await world.start()
    await world.tool("tam_save", content=note)
    await world.idle()
    assert [text for _, text in world.tam.records()] == [note]
    await world.answered("/tag admin clear")
    assert world.tam.kind != "local" or world.tam.files_with("tern host") == []


@everywhere
async def test_a_shared_project_is_read_with_its_authors_and_never_written(world):
    await world.start(chats={"C1": {"shared_project": "handbook"}})
    await world.saved(OTHER)  # First, since two TAM processes cannot set up one new store together.
    async with connect(interpret(read(world.home))[0], world.config.env, world.home) as server:
        for id_, project in (("a", "handbook"), ("b", "payroll")):
            await server.save(Record(id_ * 32, project, f"The {project} covers the pelican launch", ""))
    shown = await world.recalled()
    assert ("- " if world.tam.kind == "local" else "- Alice: ") + "The handbook covers" in shown
    assert "payroll" not in shown
    assert not await world.recalled(chat="C2")
    assert world.tam.records(OTHER)[0][0] != "handbook"


# Forgetting


@everywhere
async def test_clear_erases_what_tam_allows_and_names_the_rest(world):
    await world.start()
    await world.saved(FACT)
    await world.saved(OTHER, chat="C2")
    await world.answered("/tag admin clear")
    assert (world.tam.records(FACT), len(world.tam.records(OTHER))) == ([], 1)
    assert ("hidden from recall" in world.reply) == (world.tam.kind != "local")
    assert ("did not answer" in world.reply, "stay in its logs" in world.reply) == (False, True)
    if world.tam.kind == "local":
        assert (world.tam.files_with("big room upstairs"), bool(world.tam.files_with("walrus"))) == ([], True)
    assert not await world.recalled()


@everywhere
async def test_a_deleted_message_takes_its_record_along(world):
    await world.start()
    message = await world.saved(FACT, person=BEN)
    await world.saved("Something else: " + OTHER, chat="C2")
    await world.delete(message)
    await until(lambda: not world.tam.records(FACT))
    assert len(world.tam.records()) == 1


async def test_an_edit_takes_back_a_record_that_only_tam_still_has(world):
    await world.start()
    message = await world.saved(FACT)
    await world.read(memories.delete, [memory.id for memory in await world.read(memories.every)])
    await world.edit(message, "Never mind.")
    await until(lambda: not world.tam.records(FACT))


async def test_what_is_forgotten_is_not_recalled_even_before_tam_deletes_it(world):
    await world.start()
    message = await world.saved(FACT)
    await world.tool("tam_save", content="The walrus is fed at noon")
    await world.idle()
    world.tam.sim.stalled.add("memory_export")
    await world.delete(message)
    assert not await world.recalled()
    assert world.tam.records(FACT)


async def test_a_session_that_recalled_a_record_ends_when_it_is_forgotten(world):
    await world.start(tier0_context_enabled=False)
    message = await world.saved(FACT)
    assert await world.recalled()
    session = world.agent.asked[-1].prompt.session
    await world.delete(message)
    await until(lambda: session not in world.agent.transcripts)


@pytest.mark.parametrize("forget", ["delete", "clear"])
async def test_a_save_that_lands_after_it_was_forgotten_is_deleted(world, forget, monkeypatch):
    monkeypatch.setattr(shared_memory, "CLEAR_WAIT_SECONDS", 0.1)
    await world.start()
    world.tam.sim.stalled.add("memory_save")
    message = await world.answered(FACT)
    await until(lambda: world.tam.sim.calls)
    await (world.delete(message) if forget == "delete" else world.answered("/tag admin clear"))
    world.tam.sim.stalled.clear()
    await world.idle()
    assert [record["status"] for record in world.tam.sim.records] == ["deleted"]


async def test_a_clear_during_an_outage_says_so_and_is_finished_even_if_the_chat_leaves_tam(world):
    await world.start()
    await world.saved(FACT)
    world.tam.sim.down = True
    await world.answered(OTHER)
    await world.answered("/tag admin clear")
    assert "TAM did not answer" in world.reply
    await world.restart(memory="local")
    world.tam.sim.down = False
    await world.idle()
    assert [record["status"] for record in world.tam.sim.records] == ["deleted"]


async def test_records_expire_with_the_chats_other_memories(world, monkeypatch):
    monkeypatch.setattr(shared_memory, "ROUND_SECONDS", 0.1)
    await world.start()
    await world.saved(FACT)
    await world.restart(tier1_ttl_seconds=0.01)
    await until(lambda: not world.tam.records())


async def test_tam_is_left_alone_where_no_chat_uses_it(world):
    world.tam.sim.down = True
    await world.start(memory="local")
    await world.answered(FACT)
    await world.answered("/tag admin clear")
    assert "TAM" not in world.reply
    assert world.tree.shared_memory._keeper.problem is None


# When TAM fails


async def test_without_tam_turns_go_on_and_saves_wait_sealed_and_bounded(world):
    await world.start({"mode": "local", "command": "no-such-tam", "pending_limit": 10})
    for number in range(12):
        await world.answered(f"{FACT} ({number})")
    assert not await world.recalled()
    assert "no-such-tam" in (await world.tool("tam_recall", query="launch"))["error"]
    assert "no-such-tam" in await until(lambda: world.warning)
    assert b"pelican" not in world.bytes_on_disk()

    await world.restart()
    await world.idle()
    assert [text.split()[-3] for _, text in world.tam.records()] == [f"({n})" for n in range(2, 12)]
    assert not world.warning


async def test_a_slow_recall_is_given_up(world):
    await world.start({"recall_timeout": 0.5})
    await world.saved(FACT)
    world.tam.sim.stalled.add("memory_recall")
    assert (await world.recalled(), world.reply) == ("", "Noted.")
    assert "memory_recall" in dict(world.tam.sim.calls)


async def test_a_save_whose_answer_is_lost_is_kept_once(world):
    await world.start()
    world.tam.sim.loses_next_reply = True
    await world.saved(FACT)
    await world.idle()
    assert (len(world.tam.sim.calls), len(world.tam.records())) == (2, 1)


async def test_a_refused_save_holds_up_no_other(world):
    await world.start()
    world.tam.sim.refusals = {"never": "invalid_request", "later": "unavailable"}
    for text in (f"never {FACT}", f"later {FACT}"):
        await world.answered(text)
    await world.saved(OTHER)
    world.tam.sim.refusals = {}
    await world.saved(f"Also: {OTHER}")
    await world.idle()
    assert (len(world.tam.records("later")), world.tam.records("never")) == (1, [])


@pytest.mark.tam
@pytest.mark.parametrize("tam", ["local"], indirect=True)
async def test_a_killed_child_is_replaced(world):
    pid_file = world.home / "pid"
    script = f'echo $$ > "{pid_file}"; exec "{world.tam.settings["command"]}"'
    await world.start({"command": "/bin/sh", "args": ["-c", script]})
    await world.saved(FACT)
    os.kill(int(pid_file.read_text()), signal.SIGKILL)
    await world.saved(OTHER)
    assert FACT in await world.recalled()


# Doctor


@everywhere
async def test_doctor_connects_and_notices_the_earlier_plugin(tam, tmp_path):
    async def findings(env):
        return [(finding.level, finding.what) for finding in await shared_memory.check(tmp_path, env)]

    tam.configure(tmp_path, recal_limit=3)
    (tmp_path / "config.yaml").write_text("{}")
    assert await findings({}) == []
    block = {"enabled_chats": ["C1"], "chats": {"C1": {"memory": "tam"}}}
    (tmp_path / "config.yaml").write_text(json.dumps({"platforms": {"slack": {"extra": {"troupe": block}}}}))
    (tmp_path / "plugins/tam").mkdir(parents=True)
    (tmp_path / "plugins/tam/__init__.py").write_text("from .provider import TamMemoryProvider")
    earlier, misspelt, connected = await findings(tam.credentials)
    assert (earlier[0], misspelt[0], connected[0]) == ("error", "warning", "ok")
    assert ("earlier tam plugin" in earlier[1], "recal_limit" in misspelt[1]) == (True, True)
    if tam.credentials:
        assert "refuses TAM_API_TOKEN" in (await findings({"TAM_API_TOKEN": "wrong"}))[-1][1]
