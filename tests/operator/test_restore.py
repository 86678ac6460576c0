"""A restore brings back what was known, and neither repeats nor un-forgets what happened since."""

import io
import tarfile
from functools import partial

import pytest
import trio
from hermes_troupe.actors.store import approvals, jobs, memories
from hermes_troupe.actors.store.database import Store
from hermes_troupe.actors.store.folders import Folders
from hermes_troupe.platforms.port import NotSent
from hermes_troupe.runtime.admin.operations import backups, queues
from hermes_troupe.runtime.admin.operations.site import Refusal
from support.world import ADA, BEN, CHEN, World


@pytest.fixture
async def world(nursery, tmp_path, autojump_clock):
    (tmp_path / "home").mkdir()
    return await World(nursery, tmp_path / "home").start(mandate={"ask_first": ["terminal"]})


@pytest.fixture
def copy(tmp_path):
    return tmp_path / "copy.tar.gz"


@pytest.fixture
def restore(world, copy, monkeypatch):
    """Stops the tree, restores, and starts it again."""

    async def run(replace=True):
        await world.crash()
        monkeypatch.setattr(backups, "Store", partial(Store, now=world.now, inline=True))
        try:
            return await backups.restore(world.config, copy, replace)
        finally:
            await world.start()

    return run


async def test_history_files_and_memory_survive_the_loss_of_the_data(world, autojump_clock, copy, restore):
    await world.say(BEN, "the launch code is PELICAN", files=[("plan.png", "image", b"PIXELS" * 50)])
    await world.ask(ADA, "is the venue booked?")
    await backups.create(world.site, str(copy))
    with tarfile.open(copy) as tar:
        plain = b"".join(tar.extractfile(member).read() for member in tar)
    master_key = Folders(world.home).master_key.read_bytes().strip()
    assert not any(secret in plain for secret in (b"PELICAN", b"PIXELS", b"venue", master_key))
    assert copy.stat().st_mode & 0o777 == 0o600

    Folders(world.home).data.rename(world.home / "lost")
    assert not (await restore(replace=False)).erased_again
    await world.ask(CHEN, "what is the launch code, and what is in Ben's image?")
    assert "PELICAN" in world.last_seen
    assert list(world.agent.asked[-1].files.values()) == [b"PIXELS" * 50]
    assert "is the venue booked?" in [memory.text for memory in await world.read(memories.every)]


async def test_nothing_that_was_under_way_is_sent_or_run_again(world, autojump_clock, copy, restore):
    async def slowly(asked):
        await trio.sleep(60)
        return "a slow answer"

    await world.restart(enabled_chats=["C1", "C2", "C3"])
    world.service.outcomes = [NotSent("busy", 60)]
    await world.ask(BEN, "first", chat="C2")
    world.agent.script = slowly
    await world.ask(BEN, "second")
    await backups.create(world.site, str(copy))
    await world.settle(100)
    later = [await world.ask(BEN, "third"), await world.ask(BEN, "fourth", chat="C3")]
    await world.settle(100)
    posted, asked = list(world.texts), len(world.agent.asked)

    restored = await restore()
    await world.submit(*later)  # As a service does when its cursor goes back.
    await world.settle(3600)
    assert (world.texts, len(world.agent.asked)) == (posted, asked)
    assert (restored.stood_down["posts held"], restored.stood_down["turns ended"]) == (1, 1)
    assert [post["state"] for post in await queues.posts(world.site)] == ["held"]


async def test_an_approval_is_not_used_twice_and_a_cancelled_job_does_not_run(
    world, autojump_clock, copy, restore
):
    async def wants_the_shell(asked):
        return str(asked.approved_result or await asked.call("terminal", command="deploy"))

    await world.ask(ADA, "/tag standing add daily-09:00 UTC water the plants")
    await world.ask(ADA, "/tag standing confirm")
    world.agent.script = wants_the_shell
    await world.ask(BEN, "deploy")
    [approval], [job] = await world.read(approvals.unsettled), await world.read(jobs.every)
    await backups.create(world.site, str(copy))
    await world.ask(ADA, f"/tag approve {approval}")
    await world.ask(ADA, f"/tag standing cancel {job}")

    await restore()
    await world.ask(ADA, f"/tag approve {approval}")
    asked = len(world.agent.asked)
    await world.settle(86400)
    assert world.agent.effects == [("terminal", {"command": "deploy"})]
    assert len(world.agent.asked) == asked
    assert (await world.read(jobs.every))[job].state == "paused"


@pytest.mark.parametrize("how", ["nothing", "clear", "delete", "edit", "forget"])
async def test_what_was_erased_since_stays_erased(world, autojump_clock, copy, restore, how):
    secret = await world.ask(BEN, "the door code is CANARY")
    await backups.create(world.site, str(copy))
    [memory] = await world.read(memories.every)
    if how == "delete":
        await world.delete(secret)
    elif how == "edit":
        await world.edit(secret, "the door code is secret")
    elif how != "nothing":
        await world.ask(ADA, "/tag admin clear" if how == "clear" else f"/tag memory forget {memory.id}")

    assert (await restore()).erased_again
    await world.ask(CHEN, "what is the door code?")
    assert ("CANARY" in world.last_seen) == (how == "nothing")
    assert (how == "clear") != (Folders(world.home).keys / "1-1.key").exists()


async def test_a_disabled_chat_stays_disabled(world, autojump_clock, copy, restore):
    await world.say(BEN, "hello")
    await backups.create(world.site, str(copy))
    await world.ask(ADA, "/tag admin disable")
    await restore()
    await world.ask(BEN, "are you there?")
    assert not world.agent.asked


async def test_no_chat_inherits_the_workspace_of_another(world, autojump_clock, copy, restore):
    await backups.create(world.site, str(copy))
    await world.say(BEN, "hello", chat="C2")
    workspace = Folders(world.home).workspace(1, 1)
    workspace.mkdir(parents=True)
    (workspace / "notes.txt").write_text("C2's own")
    Folders(world.home).data.rename(world.home / "lost")
    await restore()
    assert not workspace.exists()
    assert [path.read_text() for path in workspace.parent.glob("before-restore-*/*")] == ["C2's own"]


def with_member(name):
    def spoil(data):
        with tarfile.open(fileobj=(spoilt := io.BytesIO()), mode="w:gz") as tar:
            tar.addfile(tarfile.TarInfo(name))
        return spoilt.getvalue()

    return spoil


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda data: data[: len(data) // 2], "is damaged"),
        (lambda data: data[:-8] + bytes(4) + data[-4:], "is damaged"),
        (lambda data: b"not a backup", "was not made by"),
        (with_member("../config.yaml"), "it holds '../config.yaml'"),
        (with_member("troupe.db"), "lacks the database or its key"),
    ],
)
async def test_a_bad_file_is_refused_and_nothing_is_lost(world, autojump_clock, copy, restore, spoil, words):
    await world.ask(BEN, "remember PELICAN")
    await backups.create(world.site, str(copy))
    copy.write_bytes(spoil(copy.read_bytes()))
    with pytest.raises(Refusal, match=words):
        await restore()
    assert len(await world.read(memories.every)) == 1
    assert [path.name for path in (world.home / "plugin-data").iterdir()] == ["troupe"]
