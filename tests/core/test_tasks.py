"""To-dos, reminders and background work."""

from collections import Counter

import pytest
import trio
from hermes_troupe.actors.tasks import rules
from hermes_troupe.platforms.port import Choice
from hermes_troupe.runtime.admin.operations import tasks
from support.world import ADA, BEN, CHEN


def reminders(world):
    return [post for post in world.service.posted if post.text.startswith("Reminder") and not post.replaces]


def pinged(post):
    return [ping.person.id for ping in post.pings]


async def press(world, person, post, option):
    await world.submit(Choice("C1", f"c{world.now()}", person, post.card.id, post.card.options[option]))


async def test_a_reminder_is_posted_once_where_it_was_asked_with_a_ping_and_no_model_call(world):
    await world.start(timezone="Asia/Shanghai")
    task = await world.call(BEN, "task_create", title="water the *plants* @Ada", due="2026-03-02T21:00")
    assert (task["kind"], task["due"]) == ("reminder", "Mon 2026-03-02 21:00 Asia/Shanghai")
    await world.settle(3500)
    await world.restart()
    assert reminders(world) == []
    await world.settle(200)
    await world.restart()
    await world.settle(200)
    [post] = reminders(world)
    assert post.text == f"Reminder: `water the *plants* @Ada` (`{task['id']}`)\n\n@Ben"
    assert (pinged(post), post.target.thread, len(world.agent.asked)) == ([BEN.id], "m1", 1)
    assert b"plants" not in world.bytes_on_disk()


async def test_after_downtime_a_repeating_reminder_comes_once_and_says_that_it_is_late(world):
    await world.start()
    await world.call(BEN, "task_create", title="stand-up", repeat="weekdays 9:30")
    await world.crash()
    await world.skip(3 * 86400)
    await world.start()
    [post] = reminders(world)
    assert "Late: this was due Tue 2026-03-03 09:30 UTC" in post.text
    assert "Fri 2026-03-06 09:30" in await world.reply_to(CHEN, "/tag tasks")


async def test_neither_a_snooze_nor_downtime_shifts_an_interval(world):
    await world.start()
    await world.call(BEN, "task_create", title="retro", due="2026-03-02T12:10", repeat="every 2 weeks")
    await world.settle(610)
    await press(world, BEN, reminders(world)[0], 1)
    await world.skip(3 * 86400)
    assert len(reminders(world)) == 2
    assert [task["due"] for task in await tasks.listing(world.site, "C1")] == ["Mon 2026-03-16 12:10 UTC"]


@pytest.mark.parametrize(
    ("written", "due"),
    [
        ("in 2 days at 9am", "Wed 2026-03-04 09:00"),
        ("3天后下午3点", "Thu 2026-03-05 15:00"),
        ("tonight", "Mon 2026-03-02 20:00"),
        ("tonight at 9:30", "Mon 2026-03-02 21:30"),
        ("明天晚上12点", "Wed 2026-03-04 00:00"),
    ],
)
async def test_every_part_of_a_time_counts(world, written, due):
    await world.start()
    assert (await world.call(BEN, "task_create", title="call", due=written))["due"] == f"{due} UTC"


async def test_an_assignee_may_be_written_as_a_mention(world):
    await world.start()
    await world.say(CHEN, "hello")
    assert (await world.call(BEN, "task_create", title="x", assignee="<@UCHEN>"))["assignee"] == "Chen"


async def test_times_are_in_the_askers_zone(world):
    async def zone_of(person):
        return "America/New_York"

    world.service.zone_of = zone_of
    await world.start(timezone="Asia/Shanghai")
    made = await world.call(BEN, "task_create", title="call", due="tomorrow 9am")
    assert made["due"] == "Tue 2026-03-03 09:00 America/New_York"
    skipped = await world.call(BEN, "task_create", title="call", due="2026-03-08T02:30")
    assert "does not exist in America/New_York" in skipped["error"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"due": "2026-03-01T09:00"}, "in the past: it is Mon 2026-03-02 12:00 UTC now"),
        ({"due": "whenever"}, "due cannot be read"),
        ({"due": "9999-12-31T23:59"}, "ten years"),
        ({"repeat": "now and then"}, "repeat cannot be read"),
        ({"repeat": "every 2 weeks on Friday 9am"}, "give the first time as due"),
        ({"repeat": "* * * * *"}, "every 5 minutes at most"),
        ({"repeat": "every 10m", "instructions": "look"}, "every 15 minutes at most"),
        ({"assignee": "Zed"}, "matches 0 people"),
        ({"title": "x" * 301}, "at most 300"),
    ],
)
async def test_bad_input_is_named_and_makes_nothing(world, arguments, cause):
    await world.start()
    assert cause in (await world.call(BEN, "task_create", **{"title": "x", **arguments}))["error"]
    assert await tasks.listing(world.site, "C1") == []


async def test_only_the_requester_the_assignee_and_admins_change_a_to_do_and_only_in_its_chat(world):
    await world.start(admins=[])
    await world.say(CHEN, "hello")
    task = await world.call(BEN, "task_create", title="write the notes", assignee="chen")
    assert (task["kind"], task["assignee"], "due" in task) == ("to-do", "Chen", False)
    assert "only its requester" in (await world.call(ADA, "task_update", id=task["id"], note="x"))["error"]
    assert "Only its requester" in await world.reply_to(ADA, f"/tag tasks done {task['id']}")
    assert "no task" in (await world.call(BEN, "task_update", "C2", id=task["id"], status="done"))["error"]
    assert await world.call(BEN, "task_list", "C2") == {"tasks": []}
    assert (await world.call(CHEN, "task_update", id=task["id"], status="done"))["status"] == "done"
    assert await world.call(BEN, "task_list") == {"tasks": []}
    assert [each["id"] for each in (await world.call(BEN, "task_list", status="done"))["tasks"]] == [
        task["id"]
    ]


async def test_snooze_brings_a_reminder_back_and_done_settles_it(world):
    await world.start()
    await world.say(CHEN, "hello")
    await world.call(BEN, "task_create", title="ship", due="in 5 minutes", assignee="Chen")
    await world.settle(310)
    await press(world, CHEN, reminders(world)[0], 1)
    assert "`Chen` snoozed it until" in world.visible[-1]
    await world.settle(3610)
    assert [pinged(post) for post in reminders(world)] == [[CHEN.id]] * 2
    await press(world, CHEN, reminders(world)[1], 0)
    assert [task["status"] for task in await tasks.listing(world.site, None)] == ["done"]


async def test_work_runs_in_the_background_keeps_no_question_waiting_and_pings_its_requester(world):
    async def script(asked):
        if asked.words == "start":
            await asked.call("task_create", title="report", instructions="crunch")
        elif asked.words == "crunch":
            await trio.sleep(200)
            return (await asked.call("task_create", title="again", instructions="crunch"))["error"]
        return f"Re: {asked.words}"

    world.agent.script = script
    await world.start(dms=["everyone"])
    for direct, chat in ((False, "C1"), (True, "D1")):
        asked = await world.ask(BEN, "start", direct=direct, chat=chat)
        assert await world.reply_to(BEN, "quick one", direct=direct, chat=chat) == "Re: quick one"
        await world.settle(210)
        result = world.service.posted[-1]
        assert result.text.startswith("background work may make to-dos and single reminders, but no work")
        assert (result.target.thread, pinged(result)) == ((None, []) if direct else (asked.id, [BEN.id]))


async def test_however_much_work_is_due_it_takes_two_slots_and_leaves_eight_to_questions(world):
    async def script(asked):
        if asked.words == "start":
            await asked.call("task_create", title="report", instructions="crunch")
        else:
            await trio.sleep(100)
        return "done"

    chats = [f"C{number}" for number in range(12)]
    world.agent.script = script
    await world.start(enabled_chats=chats)
    for chat in chats[:5]:
        await world.ask(BEN, "start", chat=chat)
    await world.settle(5)
    await world.submit(*(world.message(BEN, "slow", chat, mentions_us=True) for chat in chats))
    assert Counter(asked.words for asked in world.agent.asked) == {"start": 5, "crunch": 2, "slow": 8}
    await world.settle(500)
    assert Counter(asked.words for asked in world.agent.asked) == {"start": 5, "crunch": 5, "slow": 12}


async def test_work_has_the_rights_that_its_requester_has_when_it_runs(world):
    async def script(asked):
        return str(await asked.call("terminal", command="ls"))

    await world.start(people={BEN.id: {"tools": ["terminal"]}})
    await world.call(BEN, "task_create", title="look", instructions="look", due="in 1h")
    world.agent.script = script
    await world.restart(people={})
    await world.settle(3700)
    assert ("not allowed" in world.texts[-1], world.agent.effects) == (True, [])


@pytest.mark.parametrize("how", ["delete", "redact", "clear", "cancel"])
async def test_a_task_that_is_taken_back_never_fires(world, how):
    async def script(asked):
        return (await asked.call("task_create", title="rotate hunter2", due="in 1h"))["id"]

    world.agent.script = script
    await world.start()
    asked = await world.ask(BEN, "remind me to rotate hunter2")
    task = world.texts[-1]
    await {
        "delete": lambda: world.delete(asked),
        "redact": lambda: world.edit(asked, "remind me to rotate"),
        "clear": lambda: world.ask(ADA, "/tag admin clear"),
        "cancel": lambda: world.ask(BEN, f"/tag tasks cancel {task}"),
    }[how]()
    assert how == "clear" or f"`{task}` is cancelled" in world.texts[-1]
    await world.settle(3700)
    assert reminders(world) == []


async def test_the_setting_and_the_limits_hold(world):
    await world.start(tasks="admins")
    assert "only admins" in (await world.call(BEN, "task_create", title="x"))["error"]
    made = [await world.call(ADA, "task_create", title="x") for _ in range(rules.MAX_OPEN_OF_PERSON + 1)]
    assert [each["success"] for each in made] == [True] * rules.MAX_OPEN_OF_PERSON + [False]
    await world.restart(tasks=False)
    assert "switched off" in (await world.call(ADA, "task_list"))["error"]
