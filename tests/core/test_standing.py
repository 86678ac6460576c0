"""Schedules, and the jobs that follow them."""

import re
from datetime import UTC, datetime

import pytest
from hermes_troupe.actors.model import schedule
from support.world import ADA, BEN, MONDAY_NOON


def runs(text, count=1, now=MONDAY_NOON):
    when, zone, description = schedule.parse(f"{text} say  hello", now)
    assert description == "say  hello"
    times = []
    while len(times) < count and (now := schedule.next_run(when, zone, now)):
        times.append(f"{datetime.fromtimestamp(now, UTC):%a %d %H:%M}")
    return times


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("weekly-Friday-10:00 Asia/Shanghai", ["Fri 06 02:00", "Fri 13 02:00"]),
        ("WEEKLY-fri-10:00 asia/shanghai", ["Fri 06 02:00", "Fri 13 02:00"]),
        ("weekly-Monday-9:00 America/New_York", ["Mon 02 14:00", "Mon 09 13:00"]),
        ("weekly Sunday 09:00 UTC", ["Sun 08 09:00", "Sun 15 09:00"]),
        ("Daily-09:00 UTC", ["Tue 03 09:00", "Wed 04 09:00"]),
        ("daily at 13：30 UTC", ["Mon 02 13:30", "Tue 03 13:30"]),
        ("weekdays-09:00 Pacific/Auckland", ["Mon 02 20:00", "Tue 03 20:00"]),
        ("every-2h UTC", ["Mon 02 14:00", "Mon 02 16:00"]),
        ("Every 90 minutes UTC", ["Mon 02 13:30", "Mon 02 15:00"]),
        ("0 9 * * MON UTC", ["Mon 09 09:00", "Mon 16 09:00"]),
        ("“*/30 * * * *” UTC", ["Mon 02 12:30", "Mon 02 13:00"]),
        ("Friday 9am", ["Fri 06 09:00", "Fri 13 09:00"]),
        ("every Mon and Thu at 5:30 pm Asia/Tokyo", ["Thu 05 08:30", "Mon 09 08:30"]),
        ("每周五9点 Asia/Shanghai", ["Fri 06 01:00", "Fri 13 01:00"]),
        ("每天下午三点半", ["Mon 02 15:30", "Tue 03 15:30"]),
        ("工作日 9：00", ["Tue 03 09:00", "Wed 04 09:00"]),
        ("monthly on the 31st at noon", ["Tue 31 12:00", "Thu 30 12:00"]),
        ("tomorrow 8am", ["Tue 03 08:00"]),
        ("next Monday", ["Mon 09 09:00"]),
        ("in 2 hours", ["Mon 02 14:00"]),
        ("半小时后", ["Mon 02 12:30"]),
        ("30m UTC", ["Mon 02 12:30"]),
        ("1D UTC", ["Tue 03 12:00"]),
        ("2026-03-05T09:00 Asia/Tokyo", ["Thu 05 00:00"]),
    ],
)
def test_schedules_as_people_type_them(text, expected):
    assert runs(text, 2) == expected


def test_a_skipped_hour_and_a_repeated_hour_each_run_once():
    spring, autumn = (datetime(2026, *day, 12, tzinfo=UTC).timestamp() for day in ((3, 7), (10, 31)))
    assert runs("daily-02:30 America/New_York", 2, spring) == ["Sun 08 07:30", "Mon 09 06:30"]
    assert runs("daily-01:30 America/New_York", 2, autumn) == ["Sun 01 05:30", "Mon 02 06:30"]


@pytest.mark.parametrize(
    "text", ["daily-25:00", "weekly-Funday-10:00", "every-5s", "0m", "2020-01-01T09:00", "0 9 31 2 *", "soon"]
)
def test_a_schedule_that_cannot_run_is_refused(text):
    with pytest.raises(schedule.BadSchedule):
        runs(f"{text} UTC")


async def create(world, text):
    await world.ask(ADA, f"/tag standing add {text}")
    return re.search(r"job-\w+", await world.reply_to(ADA, "/standing confirm"))[0]


async def test_a_job_is_an_ordinary_turn_with_its_creators_rights_and_the_recent_discussion(world):
    async def script(asked):
        return str(await asked.call("terminal", command="report"))

    world.agent.script = script
    await world.start(people={ADA.id: {"tools": ["terminal"]}})
    await create(world, "daily-13:00 UTC post a digest")
    await world.say(BEN, "we picked the blue logo")
    await world.settle(3590)
    assert not world.agent.asked
    await world.settle(20)
    assert "blue logo" in world.last_seen
    assert len(world.agent.effects) == 1
    assert (world.service.posted[-1].target.thread, world.service.posted[-1].target.reply_to) == (None, None)


async def test_after_downtime_a_job_runs_once(world):
    await world.start()
    await create(world, "every-1h UTC tick")
    await world.crash()
    await world.settle(5.5 * 3600)
    await world.start()
    await world.settle(60)
    assert [text for text in world.texts if text.startswith("Re: tick")] == [
        "Re: tick\n\n_Late: this was due Mon 2026-03-02 13:00 UTC._"
    ]


async def test_pause_enable_cancel_and_a_draft_that_is_never_confirmed(world):
    await world.start()
    job = await create(world, "every-1h UTC tick")
    await world.ask(ADA, "/tag standing add every-1h UTC unconfirmed")
    assert "paused" in await world.reply_to(ADA, f"/tag standing pause {job}")
    assert "no standing job" in await world.reply_to(ADA, f"/tag standing cancel {job}", chat="C2")
    await world.settle(3 * 3600)
    assert not world.agent.asked
    assert "no pending" in await world.reply_to(ADA, "/tag standing confirm")
    await world.ask(ADA, f"/tag standing enable {job}")
    assert re.fullmatch(
        rf"- `{job}` active: `tick`.*16:00 UTC", await world.reply_to(ADA, "/tag standing list")
    )
    await world.settle(3601)
    await world.ask(ADA, f"/tag standing cancel {job}")
    await world.settle(3 * 3600)
    assert [asked.words for asked in world.agent.asked] == ["tick"]
