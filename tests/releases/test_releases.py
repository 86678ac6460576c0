"""Every released version's data folder opens whole, holds what `write.py` put there, and can be worked on."""

import shutil
import sqlite3
from contextlib import closing
from dataclasses import astuple

import pytest
import pytest_trio
import trio
from hermes_troupe.actors.store import (
    approvals,
    chats,
    files,
    gauges,
    jobs,
    lanes,
    ledger,
    media,
    memories,
    messages,
    shared_records,
    state,
    turns,
    usage,
)
from hermes_troupe.actors.store.database import Store
from hermes_troupe.actors.store.folders import Folders
from hermes_troupe.actors.store.migrations import migrate
from hermes_troupe.platforms.kit.gaps import Gaps
from hermes_troupe.platforms.port import Deleted, Message
from hermes_troupe.runtime.admin.operations import queues
from releases.write import (
    CHART,
    HERE,
    LEAVER,
    MASTER_KEY,
    REPORT,
    SETTINGS,
    VERSION,
    WITH_ARCHIVE,
    WRITTEN_AT,
    write,
)
from support.world import ADA, BEN, CHEN, MONDAY_NOON, World

RELEASES = sorted(database.parent for database in HERE.glob("*/troupe.db"))
with_archive = pytest.mark.parametrize(
    "folders", RELEASES[1:], ids=lambda release: release.name, indirect=True
)


@pytest.fixture(params=RELEASES, ids=lambda release: release.name)
def folders(request, tmp_path, caplog):
    folders = Folders(tmp_path)
    shutil.copytree(request.param, folders.data)
    folders.master_key.write_text(MASTER_KEY)
    yield folders
    # A row that does not open is logged and skipped.
    assert [record.message for record in caplog.get_records("call") if record.levelname == "ERROR"] == []


@pytest_trio.trio_fixture
async def store(folders):
    with Store(folders, now=lambda: WRITTEN_AT, inline=True) as store:
        yield store


@pytest_trio.trio_fixture
async def world(folders, nursery):
    world = World(nursery, folders.home)
    await trio.sleep(WRITTEN_AT - world.now())
    return await world.start(**SETTINGS)


@pytest_trio.trio_fixture
async def archive(folders, nursery):
    world = World(nursery, folders.home, first_id=1000)
    await trio.sleep(WRITTEN_AT - world.now())
    return await world.start(**SETTINGS | WITH_ARCHIVE)


async def read(store, function, *args, chat="C1"):
    return await store.run(lambda tx: function(tx, chats.find(tx, "slack", chat), *args))


def layout(db):
    """Each table's columns, and each index's."""
    return {
        name: {column for (column,) in db.execute(f"SELECT name FROM pragma_{kind}_info(?)", [name])}
        for kind, name in db.execute("SELECT type, name FROM sqlite_master WHERE type IN ('table', 'index')")
    }


def empty_tables(address):
    with closing(sqlite3.connect(address, uri=True)) as db:
        tables = [name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        return [table for table in tables if not db.execute(f"SELECT 1 FROM {table}").fetchone()]


def test_this_version_has_a_folder_with_something_in_every_table():
    assert empty_tables(f"{(HERE / VERSION / 'troupe.db').as_uri()}?immutable=1") == []


async def test_so_will_the_next(tmp_path, autojump_clock):
    await write(tmp_path)
    assert empty_tables(Folders(tmp_path).database.as_uri()) == []


async def test_it_ends_up_in_the_format_of_a_new_store(store):
    with closing(sqlite3.connect(":memory:")) as new:
        migrate(new)
        advice = "Add a migration; or, if its version is not released yet, run `make release-data`."
        assert await store.run(lambda tx: layout(tx.db)) == layout(new), advice


async def test_messages_and_media(store, tmp_path):
    chart, lunch, *rest = await read(store, messages.recent, 100)
    assert (chart.text, chart.author, chart.at) == ("销量 chart 📈", BEN, MONDAY_NOON + 1)
    assert (lunch.text, lunch.author, lunch.thread) == ("lunch at one", CHEN, chart.id)
    assert [(message.author.kind, message.text) for message in rest] == [
        ("member", "remember the launch"),
        ("self", "Noted."),
        ("member", "deploy it"),
        ("self", "It waits for approval."),
        ("member", "send the report"),
        ("self", "Here is the report."),
    ]
    assert await read(store, messages.was_deleted, "m4")
    [record] = await read(store, media.every)
    copy = await files.copy_out(store, record.encrypted, tmp_path / "copy")
    assert (record.message, copy.name, copy.path.read_bytes()) == (chart.id, "chart.png", CHART)


async def test_a_cleared_chat_has_only_what_came_after(store):
    assert [message.text for message in await read(store, messages.recent, 9, chat="C2")] == [
        "after the clear"
    ]
    await store.run(lanes.hurry)
    assert [purge.chat.external_id for purge in await store.run(lanes.purges_due)] == ["C2"]


async def test_memories(store):
    assert [(m.kind, m.author_name, m.text, m.answer) for m in await read(store, memories.every)] == [
        ("note", "Ben", "The launch is on Friday.", ""),
        ("exchange", "Ben", "remember the launch", "Noted."),
        ("exchange", "Ben", "deploy it", "It waits for approval."),
        ("exchange", "Ben", "send the report", "Here is the report."),
    ]
    queued = await store.run(shared_records.next_queued, 0)
    assert (queued.chat.external_id, queued.text, queued.type) == (
        "C3",
        "The venue is booked.",
        "fact",
    )
    assert queued.project == await read(store, shared_records.open_project, "chat-", chat="C3")


async def test_grants_usage_and_the_audit_trail(store):
    assert list(map(astuple, await read(store, ledger.grants))) == [
        (CHEN.id, "write_file", MONDAY_NOON + 9 + 7200, 3)
    ]
    spent = {"turns": 3, "tool_calls": 1, "tokens": 1234, "files": 1, "file_bytes": len(REPORT)}
    assert await read(store, lambda tx, chat: usage.spent(tx, chat.platform, tx.now, chat, [BEN.id])) == spent
    [job] = await read(store, jobs.every)
    fields = ("chat", "event", "requester", "approver", "action", "outcome", "counts")
    entries = await store.run(ledger.entries, None, 100)
    entries = [each for each in entries if each["chat"] != "C4" and each["event"] not in ("turn", "start")]
    assert [tuple(map(entry.get, fields)) for entry in entries] == [
        ("C1", "tool", BEN.id, "", "memory", "done", {}),
        ("C1", "job_active", ADA.id, "", job, "", {}),
        ("C1", "grant", CHEN.id, ADA.id, "write_file", "", {"seconds": 7200, "uses": 3}),
        ("C1", "tool", BEN.id, "", "terminal", "parked", {}),
        ("C1", "file", BEN.id, "", "send_file", "queued", {"bytes": len(REPORT)}),
        ("C2", "cleared", ADA.id, "", "", "", {}),
    ]


async def test_what_the_last_turn_was_given_and_how_full_its_context_was(store):
    gauge = await read(store, gauges.get)
    assert (gauge.model, gauge.used, gauge.window) == ("scripted", 1200, 128_000)
    [session] = (await read(store, lanes.sessions)).values()
    assert {memory.session for memory in await read(store, memories.every)} == {session}
    assert "m2" in dict((await read(store, turns.last_given, None)).messages)


async def test_a_connectors_state(world, autojump_clock):
    assert await world.store.run(state.load, "slack", "session") == {
        "session": {"token": "not a real one", "scopes": ["chat"]},
        "session draft": "words from C1",
    }
    gaps = await Gaps(world.service.link, overlap=90).load()
    assert {gap.chat: gap.start for gap in gaps if gap.chat != "C4"} == dict.fromkeys(
        ["C1", "C2", "C3"], MONDAY_NOON + 1
    )


async def test_unfinished_questions_are_answered_and_finished_ones_are_not(world, autojump_clock):
    await world.submit(Message("C1", "m5", BEN, "remember the launch", MONDAY_NOON + 6, mentions_us=True))
    posted = [post for post in world.service.posted if post.target.chat != "C4"]
    assert [(post.target.chat, post.target.person, post.text) for post in posted] == [
        ("C3", BEN, "Re: think hard"),
        ("C3", CHEN, "Re: me next"),
        ("C3", ADA, "Re: and me"),
    ]


async def test_a_waiting_call_runs_once_it_is_approved(world, autojump_clock):
    [request] = await world.read(approvals.unsettled)
    await world.submit(Message("C1", "new", ADA, f"/tag approve {request}", world.now(), mentions_us=True))
    assert world.agent.effects == [("terminal", {"command": "deploy --region north"})]


async def test_a_held_file_stays_held_until_the_operator_retries_it(world, autojump_clock):
    [held] = await queues.posts(world.site)
    assert (held["state"], held["reason"], world.service.uploads) == ("held", "the reply was lost", {})
    await queues.settle_post(world.site, held["id"], "retry")
    await world.settle()
    assert world.service.uploads == {"report.csv": REPORT}


async def test_a_standing_job_runs_on_time(world, autojump_clock):
    [job] = (await world.read(jobs.every)).values()
    assert (job.task.zone, job.task.creator, job.next_run) == ("Europe/Berlin", ADA, MONDAY_NOON + 3600)
    await world.settle(job.next_run + 5 - world.now())
    assert world.texts.count("Re: post a digest") == 1
    assert (await world.read(jobs.every))[job.id].next_run == job.next_run + 86400


async def test_deleting_an_old_message_still_takes_along_what_was_made_from_it(world, autojump_clock):
    await world.submit(Deleted("C1", "m10"))
    assert [memory.text for memory in await world.read(memories.every)] == [
        "The launch is on Friday.",
        "remember the launch",
        "deploy it",
    ]


@with_archive
@pytest.mark.parametrize(("word", "found"), [("venue", "Harbour Hall"), ("caterer", "Lotus")])
async def test_the_archive_finds_what_was_indexed_and_what_waited(archive, autojump_clock, word, found):
    assert found in str(await archive.call(BEN, "read_history", chat="C4", query=word))


@with_archive
async def test_an_erased_person_stays_erased(archive, autojump_clock):
    await archive.submit(Message("C4", "again", LEAVER, "my number is 5550100", MONDAY_NOON + 10))
    assert "5550100" not in str(await archive.read(messages.recent, 100, chat="C4"))


@with_archive
async def test_a_draft_becomes_the_answer_and_a_reminder_comes(archive, autojump_clock):
    [answer] = [post for post in archive.service.posted if post.target.chat == "C4"]
    assert (answer.text, bool(answer.replaces)) == ("Re: think hard", True)
    await archive.settle(1800)
    assert "book the venue" in archive.texts[-1]


@with_archive
async def test_approved_calls_and_totals(store):
    assert [
        "deploy --region north" in call
        for call in (await read(store, ledger._calls, "true", chat="C4")).values()
    ] == [True]
    assert ("slack", "tokens", "input", 1200) in await store.run(usage.totals)
