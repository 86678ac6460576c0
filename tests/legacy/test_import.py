"""The importer, on the production tree in virtual time."""

import json
import sqlite3
from contextlib import closing
from datetime import datetime

import pytest
import trio
from hermes_troupe.actors.store import jobs, ledger, memories, messages
from hermes_troupe.platforms.port import Deleted
from hermes_troupe.runtime.admin.legacy.jobs import TAKEN_OVER
from hermes_troupe.runtime.admin.operations import importing
from hermes_troupe.runtime.admin.operations.site import Refusal
from support.hermes_tag import TagFile, iso
from support.world import ADA, BEN, MONDAY_NOON

DAY = 86400
PICTURE = b"\x89PNG\r\n\x1a\n CANARY-PIXELS"


@pytest.fixture
def old(tmp_path):
    return TagFile(tmp_path / "old dir?#%" / "slack-tag.sqlite3", tmp_path, "slack", MONDAY_NOON)


async def bring(world, *files, dry_run=False, platform="slack"):
    paths = [str(getattr(file, "path", file)) for file in files]
    return json.loads(json.dumps(await importing.hermes_tag(world.site, paths, platform, dry_run)))


def reasons(report, kind):
    return {id_: each["reason"] for each in report["skipped"] if each["kind"] == kind for id_ in each["ids"]}


def total(report):
    return sum(sum(counts.values()) for counts in report["imported"].values())


def fill(old):
    chart = old.line("C1", "the CANARY-LINE chart", picture=PICTURE)
    old.memory("C1", "question=Which venue?; conclusion=CANARY-HALL.", sources=[chart])
    old.event("C1", "enhance_event", json.dumps({"message_id": chart, "context_preview": "CANARY-PREVIEW"}))
    old.job("C1", "CANARY-JOB", "0 10 * * 5", "Asia/Shanghai")
    return chart


def snapshot(folder):
    return {
        path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()
    }


async def test_everything_arrives_sealed_and_in_its_own_chat_only(world, old):
    fill(old)
    assert total(await bring(world, old)) == 5
    assert b"CANARY" not in world.bytes_on_disk()
    await world.ask(BEN, "which venue, and what does the chart image above show?", chat="C2")
    assert "CANARY" not in world.last_seen
    await world.ask(BEN, "which venue, and what does the chart image above show?")
    assert "CANARY-HALL" in world.last_seen
    assert "CANARY-LINE" in world.last_seen
    assert list(world.agent.asked[-1].files.values()) == [PICTURE]


async def test_a_dry_run_reports_the_same_and_changes_nothing(world, old):
    fill(old)
    cron = snapshot(old.cron_file.parent)
    dry = await bring(world, old, dry_run=True)
    assert (snapshot(old.cron_file.parent), await world.read(memories.every)) == (cron, [])
    assert dry | {"dry_run": False} == await bring(world, old)


async def test_a_repeat_or_a_copy_adds_nothing_and_a_second_file_adds_its_own(world, old, tmp_path):
    fill(old)
    (copy := old.path.with_name("copy.sqlite3")).write_bytes(old.path.read_bytes())
    assert total(await bring(world, old, copy)) == 5
    assert total(await bring(world, old)) == 0
    second = TagFile(tmp_path / "elsewhere" / "slack-tag.sqlite3", tmp_path, "slack", MONDAY_NOON)
    second.memory("C1", "question=Same row number?; conclusion=Yes.")
    assert total(await bring(world, old, second)) == 1
    assert len(await world.read(memories.every)) == 2


async def test_the_source_is_untouched_and_its_log_is_read(world, old):
    with closing(sqlite3.connect(old.path)) as still_open:
        still_open.execute("PRAGMA journal_mode = WAL")
        still_open.execute("SELECT * FROM tier0_messages").fetchall()
        old.line("C1", "only in the log")
        before = snapshot(old.path.parent)
        assert total(await bring(world, old)) == 1
        assert (snapshot(old.path.parent), len(before)) == (before, 3)
    before = snapshot(old.path.parent)
    await bring(world, old)
    assert (snapshot(old.path.parent), len(before)) == (before, 1)


@pytest.mark.parametrize("imported_before", [True, False])
async def test_a_clear_is_not_undone(world, old, imported_before):
    fill(old)
    if imported_before:
        await bring(world, old)
    await world.ask(ADA, "/tag admin clear")
    report = await bring(world, old)
    assert report["imported"]["C1"] | {"audit": 0} == dict.fromkeys(report["imported"]["C1"], 0)
    assert set(reasons(report, "memories").values()) == {"the chat has been cleared since"}
    assert len(report["left_in_hermes_cron"]) == (not imported_before)


async def test_what_was_forgotten_or_cancelled_stays_so_even_if_merged_meanwhile(world, old):
    asked = old.memory("C1", "question=Code?; conclusion=CANARY-7.")
    job, _ = old.job("C1", "report", "0 10 * * 5")
    await bring(world, old)
    [memory] = await world.read(memories.every)
    await world.ask(ADA, f"/tag memory forget {memory.id}")
    await world.ask(ADA, f"/tag standing cancel {job}")
    await world.crash()
    await trio.sleep(30 * DAY)
    await world.start()
    old.memory("C1", "consolidated: question=Code?; conclusion=CANARY-7. | more", sources=[asked])
    assert total(await bring(world, old)) == 0


@pytest.mark.parametrize("imported_before", [True, False])
async def test_a_deleted_message_takes_its_imported_memory_along(world, old, imported_before):
    chart = fill(old)
    if imported_before:
        await bring(world, old)
    await world.submit(Deleted("C1", chart))
    await bring(world, old)
    assert (await world.read(memories.every), await world.read(messages.count)) == ([], 0)


async def test_each_skipped_row_is_named_with_its_reason(world, old, tmp_path):
    await world.restart(tier0_max_count=2)
    (private := tmp_path / ".env").write_text("KEY=1")
    expected = {
        old.line("C1", "stale", age=DAY + 60): "older than tier0_ttl_seconds",
        old.line("C1", "/tag standing confirm"): "it is a command",
        old.line("C1", "third newest", age=30): "beyond tier0_max_count",
        old.line("C9", "elsewhere"): "the chat is not enabled; list it in enabled_chats and import again",
    }
    old.line("C1", "kept", age=10, paths=["gone.media/x-0.png", str(private)])
    old.line("C1", None, age=20)
    old.memory("C1", "question=a; conclusion=b", status="tombstoned")
    old.event("C1", "startup", "", age=91 * DAY)
    old.add("tier0_messages", "C1", "broken", "x", "UADA", None, "yesterday", "[")
    report = await bring(world, old)
    assert reasons(report, "messages") == expected
    assert set(reasons(report, "media")) == {"gone.media/x-0.png", str(private)}
    assert reasons(report, "memories") == {"1": "it is a tombstone"}
    assert reasons(report, "audit") == {"1": "older than the ledger's 90 days"}
    assert (report["damaged"], total(report)) == ([f"{old.path}: tier0_messages row 7"], 2)


async def test_a_file_that_turns_up_later_follows_its_message(world, old):
    old.line("C1", "", picture=PICTURE)
    [copy] = old.path.parent.glob("*.media/*")
    copy.unlink()
    assert "missing" in str(reasons(await bring(world, old), "media"))
    copy.write_bytes(PICTURE)
    assert (await bring(world, old))["imported"]["C1"]["media"] == 1


async def test_separators_inside_a_memory_lose_no_word(world, old):
    old.memory("C1", "question=Is a=1; conclusion=2 | ok?; conclusion=是\n的 | yes")
    old.memory("C1", "consolidated: question=a; conclusion=b | question=c; conclusion=d")
    await bring(world, old)
    assert [(each.kind, each.text, each.answer) for each in await world.read(memories.every)] == [
        ("exchange", "Is a=1; conclusion=2 | ok?", "是\n的 | yes"),
        ("summary", "question=a; conclusion=b | question=c; conclusion=d", ""),
    ]


async def test_audit_rows_keep_ids_and_counts_and_come_before_ours(world, old):
    old.event("C1", "startup", "free text", age=None)
    old.event("C1", "tier0_insert", json.dumps({"message_id": "m9", "author": "UBEN", "text_chars": 5}))
    await world.ask(ADA, "/tag admin clear")
    await bring(world, old)
    first, second, *ours = await world.read(ledger.entries, 10)
    assert (first["event"], first["action"]) == ("hermes-tag:startup", "")
    assert (second["requester"], second["action"], second["counts"]) == ("UBEN", "m9", {"text_chars": 5})
    assert ours[-1]["event"] == "imported"


# Jobs


async def test_a_job_runs_in_its_own_zone_and_hermes_lets_go_of_it(world, old):
    job, entry = old.job("C1", "sum up the day", "0 21 * * *", "Asia/Shanghai")
    await bring(world, old)
    assert (old.cron()[entry]["enabled"], old.cron()[entry]["paused_reason"]) == (False, TAKEN_OVER)
    assert (await world.read(jobs.every))[job].next_run == MONDAY_NOON + 3600
    await trio.sleep(2 * 3600)
    assert world.texts == ["Re: sum up the day"]


async def test_a_run_that_hermes_made_early_today_is_not_repeated(world, old):
    old.job("C1", "standup", "0 10 * * *", "America/New_York", last_run_at=iso(MONDAY_NOON - 7190))
    [job] = (await bring(world, old))["jobs"]
    assert job["next_run"] == datetime.fromisoformat("2026-03-03T10:00-05:00").timestamp()


@pytest.mark.parametrize(
    ("schedule", "details", "expected"),
    [
        ("0 9 * * 1", {"status": "paused"}, "paused"),
        ("0 9 * * 1", {"enabled": False, "state": "paused"}, "paused"),
        ("0 9 * * 1", {"gone": True}, "paused"),
        ("0 9 * * 1", {"enabled": False, "state": "paused", "paused_reason": TAKEN_OVER}, "active"),
        ("0 9 * * 1", {"enabled": False, "state": "cancelled"}, "it was cancelled"),
        ("0 9 * * 1", {"zone": "Mars/Base"}, "'Mars/Base' is no time zone"),
        ("0 99 * * 1", {}, "'0 99 * * 1' is no schedule"),
        ("2h", {"zone": "Mars/Base", "run_at": MONDAY_NOON + 3600}, "active"),
        ("30m", {"gone": True}, "it was to run once, and that time has passed"),
        ("2030-01-01T09:00", {"gone": True}, "paused"),
    ],
)
async def test_a_job_keeps_the_state_that_it_really_had(world, old, schedule, details, expected):
    job, entry = old.job("C1", "report", schedule, **details)
    report = await bring(world, old)
    assert (reasons(report, "jobs") or {each["id"]: each["state"] for each in report["jobs"]}) == {
        job: expected
    }
    running = [id_ for id_, each in old.cron().items() if each["enabled"]]
    assert running == report["left_in_hermes_cron"] == ([entry] if " is no " in expected else [])


async def test_a_job_that_hermes_tag_lost_track_of_is_pointed_out(world, old):
    _, entry = old.job("C1", "report", "0 9 * * 1", listed=False)
    old.job("C1", "Hermes's own", "0 9 * * 1", listed=False, origin={"platform": "slack", "chat_id": "C1"})
    assert (await bring(world, old))["left_in_hermes_cron"] == [entry]


# Refusals


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path, old: None, "No such file"),
        (lambda path, old: path.mkdir(), "Is a directory"),
        (lambda path, old: path.touch(), "is not a SQLite database"),
        (lambda path, old: path.write_bytes(old.path.read_bytes()[:5000]), "is damaged"),
        (lambda path, old: sqlite3.connect(path).execute("CREATE TABLE t(x)"), "no table tier0_messages"),
        (
            lambda path, old: old.run("ALTER TABLE standing_jobs DROP timezone"),
            "standing_jobs has no timezone",
        ),
    ],
)
async def test_one_bad_file_is_named_and_nothing_is_imported(world, old, tmp_path, make, cause):
    fill(old)
    make(tmp_path / "bad", old)
    with pytest.raises(Refusal, match=cause):
        await bring(world, old, tmp_path / "bad")
    assert await world.read(memories.every) == []


async def test_the_wrong_platform_and_a_broken_cron_file_are_named(world, old):
    old.line("oc_launch", "hello")
    with pytest.raises(Refusal, match="none of these chats is enabled on slack: oc_launch"):
        await bring(world, old)
    with pytest.raises(Refusal, match="no troupe block for feishu"):
        await bring(world, old, platform="feishu")
    fill(old)
    old.cron_file.write_text("{")
    with pytest.raises(Refusal, match=r"jobs\.json cannot be read"):
        await bring(world, old)
