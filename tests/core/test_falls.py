"""Whatever a model, a connector or a bug does to the store, nobody is left waiting and the chats go on."""

import errno
import os
import threading

import pytest
import trio
import trio.testing
from hermes_troupe.actors.store import chats, memories, removal
from hermes_troupe.actors.store.database import Store
from hermes_troupe.actors.store.folders import Folders
from hermes_troupe.platforms.port import NotStored
from hermes_troupe.runtime.admin import control
from hermes_troupe.runtime.admin.operations import status
from hermes_troupe.runtime.admin.startup import assemble
from hermes_troupe.runtime.core.bridge import Bridge, NotStarted, Stopped
from hermes_troupe.runtime.core.config import interpret
from hermes_troupe.runtime.hermes.installed import HERMES
from support.world import ADA, BEN, Agent

HOUR = 3600


def dig(folder, depth):
    """Past both Python's recursion limit and the longest path that the system takes."""
    folder.mkdir(parents=True, exist_ok=True)
    here = os.open(folder, os.O_RDONLY)
    for _ in range(depth):
        os.mkdir("deep", dir_fd=here)
        here, above = os.open("deep", os.O_RDONLY, dir_fd=here), here
        os.close(above)
    os.close(os.open("secret.txt", os.O_CREAT, dir_fd=here))
    os.close(here)


def kill_writer(store):
    """Its next batch is its last."""

    def broken(jobs):
        raise RecursionError

    store._execute = broken


def test_a_folder_of_any_shape_is_deleted_and_no_link_is_followed(tmp_path):
    doomed, kept = tmp_path / "doomed", tmp_path / "kept"
    dig(doomed / "locked" / "inner", 1100)
    dig(kept, 0)
    (doomed / "locked" / "link").symlink_to(kept)
    (doomed / "loop").symlink_to("loop")
    os.mkfifo(doomed / "pipe")
    for folder in (doomed / "locked" / "inner", doomed / "locked", doomed):
        folder.chmod(0)
    assert removal.remove_tree(doomed)
    assert [path.name for path in tmp_path.rglob("*")] == ["kept", "secret.txt"]


async def test_deep_folders_go_with_their_turn_with_a_clear_and_at_the_next_start(world):
    async def digs(asked):
        folders.extend([asked.turn.gate.folder, asked.turn.facts.workspace])
        for folder in folders:
            dig(folder, 1100)
        return "dug"

    folders = []
    await world.start()
    world.agent.script = digs
    assert await world.reply_to(BEN, "dig") == "dug"
    assert [folder.exists() for folder in folders] == [False, True]
    assert (await world.reply_to(ADA, "/tag admin clear")).startswith("Cleared")
    assert not folders[1].exists()
    for folder in folders:  # As a tool that outlived its turn would.
        dig(folder, 1100)
    await world.restart()
    assert [folder.exists() for folder in folders] == [False, False]


async def test_a_slow_deletion_holds_up_no_commit(tmp_path, monkeypatch):
    def slowly(path, remove=removal.remove_tree):
        may_delete.wait(60)
        return remove(path)

    may_delete, folder = threading.Event(), tmp_path / "folder"
    monkeypatch.setattr(removal, "remove_tree", slowly)
    dig(folder, 1)
    with Store(Folders(tmp_path)) as store:
        await store.run(lambda tx: tx.discard(folder))
        await store.run(chats.ensure, "slack", "C1")
        assert folder.exists()
        may_delete.set()
        await store.wait_for_removals()
        assert not folder.exists()


@pytest.mark.crashes
async def test_a_step_that_crashes_after_a_commit_costs_nothing_else(tmp_path):
    done = []
    with Store(Folders(tmp_path)) as store:
        await store.run(lambda tx: tx.after_commit.extend([lambda: 1 / 0, lambda: done.append("next")]))
        assert (done, await store.run(chats.every)) == (["next"], [])


async def test_the_writers_death_fails_the_jobs_in_hand_those_behind_them_and_all_later(tmp_path):
    def dies(jobs):
        in_hand.set()
        may_die.wait(60)
        raise SystemExit

    async def refused():
        with pytest.raises(NotStored, match=r"the store failed \(SystemExit\)"):
            await store.run(chats.every)

    in_hand, may_die = threading.Event(), threading.Event()
    with Store(Folders(tmp_path)) as store:
        store._execute = dies
        async with trio.open_nursery() as nursery:
            nursery.start_soon(refused)
            await trio.to_thread.run_sync(in_hand.wait)
            nursery.start_soon(refused)
            await trio.testing.wait_all_tasks_blocked()
            may_die.set()
        await refused()
        with pytest.raises(RuntimeError):
            await store.raise_when_dead()


async def test_a_closed_store_refuses_work(tmp_path):
    with Store(Folders(tmp_path)) as store:
        pass
    with pytest.raises(NotStored, match="closed"):
        await store.run(chats.every)


@pytest.mark.crashes
async def test_the_tree_comes_back_after_the_writer_dies_and_status_says_so(world):
    async def slow(asked):
        await trio.sleep(30)
        return "at last"

    await world.start()
    world.agent.script = slow
    await world.ask(BEN, "take your time")
    kill_writer(world.store)
    with pytest.raises(NotStored):
        await world.say(BEN, "lost, so not acknowledged")
    await world.settle(60)
    assert world.texts == ["at last"]
    (slack,) = (await control.ask_gateway(world.home, status.report))["connections"]
    assert (slack["state"], slack["restarts"]) == ("up", 1)
    assert "RecursionError" in slack["warnings"]["restarted"]


@pytest.mark.crashes
async def test_a_store_that_will_not_reopen_is_tried_until_it_does(world, caplog):
    await world.start()
    key = Folders(world.home).master_key
    aside = key.rename(key.with_name("aside"))
    kill_writer(world.store)
    await world.settle(600)
    assert caplog.text.count("the master key is missing") == 1
    aside.rename(key)
    await world.settle(60)
    assert await world.reply_to(BEN, "back?") == "Re: back?"


@pytest.mark.crashes
def test_the_bridge_settles_calls_when_the_tree_falls_and_after_it_stops(tmp_path):
    bridge = Bridge(assemble(interpret(tmp_path, {}), Agent(), HERMES))
    store = bridge.tree.store
    waiting = bridge.submit(trio.sleep_forever)
    kill_writer(store)
    assert isinstance(bridge.submit(store.run, chats.every).exception(60), NotStored | Stopped)
    assert isinstance(waiting.exception(60), Stopped)
    bridge.stop().result(60)
    assert isinstance(bridge.submit(trio.sleep, 0).exception(60), Stopped)


@pytest.mark.crashes
@pytest.mark.parametrize("bug", [KeyError, SystemExit])
def test_a_bug_at_the_start_is_a_refusal(tmp_path, bug):
    def open_store(config):
        raise bug

    bridge = Bridge(assemble(interpret(tmp_path, {}), Agent(), HERMES, open_store))
    with pytest.raises(NotStarted, match=bug.__name__):
        bridge.started.result(60)
    bridge.stop().result(60)


@pytest.mark.crashes
async def test_a_connector_that_crashes_while_it_is_built_is_shown_as_stopped(world):
    world.service.build = lambda setup, link: 1 / 0
    await world.start()
    (slack,) = (await status.report(world.site))["connections"]
    assert (slack["state"], "ZeroDivisionError" in slack["reason"]) == ("stopped", True)


@pytest.mark.parametrize("name", ["x" * 300, "missing/file"])
async def test_trouble_with_another_file_is_not_a_full_disk(tmp_path, name):
    with Store(Folders(tmp_path)) as store:
        for run in (store.run, store.run_between_commits):
            with pytest.raises(OSError, match=name):
                await run(lambda tx: (tmp_path / name).stat())
        assert store.trouble is None


async def test_a_key_that_cannot_be_written_still_stops_acknowledgements(tmp_path):
    def denied(tx):
        raise OSError(errno.EACCES, "Permission denied", str(Folders(tmp_path).keys / "1-1.key"))

    with Store(Folders(tmp_path)) as store, pytest.raises(NotStored, match="Permission denied"):
        await store.run(denied)


async def test_a_file_with_a_name_of_many_bytes_reaches_the_model(world):
    await world.start()
    await world.ask(BEN, "what is this?", files=[("𠮷" * 70 + ".png", "image", b"picture")])
    assert list(world.agent.asked[-1].files.values()) == [b"picture"]


@pytest.mark.crashes
@pytest.mark.parametrize("state", [{"cursor": {1, 2}}, {"\ud83d": 1}])
async def test_a_connector_whose_state_cannot_be_saved_is_stopped_with_nothing_acknowledged(world, state):
    async def run():
        world.service.link.up()
        await world.service.link.submit([world.message(BEN, "hi", mentions_us=True)], state).wait()
        pytest.fail("acknowledged")

    world.service.run = run
    await world.start()
    await world.settle(60)
    (slack,) = (await status.report(world.site))["connections"]
    assert (slack["state"], "TypeError" in slack["reason"], world.texts) == ("stopped", True, [])


@pytest.mark.crashes
async def test_a_receipt_is_settled_whatever_crashes_the_intake(world):
    await world.start()
    cursor = []
    receipt = world.service.link.submit([], {"cursor": cursor})
    cursor.append(object())
    with trio.fail_after(60), pytest.raises(NotStored, match="TypeError"):
        await receipt.wait()
    world.agent.pass_on = lambda platform, event: 1 / 0
    with trio.fail_after(60):
        await world.ask(BEN, "for Hermes", chat="C9")
    assert await world.reply_to(BEN, "and now?") == "Re: and now?"


@pytest.mark.parametrize(
    ("before", "after", "kept"), [(None, HOUR, 0), (9 * HOUR, HOUR, 0), (HOUR, 9 * HOUR, 1), (HOUR, None, 1)]
)
async def test_a_new_age_limit_reaches_the_memories_that_exist(world, before, after, kept):
    await world.start(tier1_ttl_seconds=before)
    await world.ask(BEN, "remember this")
    assert await world.read(memories.count) == 1
    await world.crash()
    await world.settle(2 * HOUR)
    await world.start(tier1_ttl_seconds=after)
    assert await world.read(memories.count) == kept


@pytest.mark.parametrize("mandate", [{"tools": ["send"]}, {"ask_first": ["send"]}])
async def test_a_name_too_long_for_a_file_is_left_for_the_tool_to_refuse(world, mandate):
    async def sends(asked):
        return str(await asked.call("send", path="x" * 300))

    await world.start(mandate=mandate)
    world.tree.links["slack"].chats.service_tools = frozenset(mandate.get("tools", ()))
    world.agent.script = sends
    reply = await world.reply_to(BEN, "send it")
    assert ("'success': True" if "tools" in mandate else "waiting_for_approval") in reply
    assert world.store.trouble is None
