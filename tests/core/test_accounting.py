"""Budgets, usage, the ledger and the metrics."""

import pytest
from hermes_troupe.actors.store import approvals
from hermes_troupe.platforms.port import Decision, Spent
from hermes_troupe.runtime.admin.operations import accounts, metrics, queues
from prometheus_client.parser import text_string_to_metric_families
from support.world import ADA, BEN, CHEN

DAY = 86400
GROUPS = {"sre": [BEN.id, CHEN.id]}


async def spending(asked):
    await asked.turn.spend(Spent("m", 900, 100, usd=None if "free" in asked.words else 0.4), False)
    return "Done."


@pytest.mark.parametrize(
    ("settings", "answered", "whose"),
    [
        ({"mandate": {"limits": {"usd_per_month": 0.3}}}, [True, True, False, False], "This chat"),
        ({"people": {BEN.id: {"limits": {"turns_per_month": 1}}}}, [True, True, False, True], "You have"),
        (
            {"people": {"@sre": {"limits": {"tokens_per_month": 2000}}}},
            [True, True, False, True],
            "Your group",
        ),
        ({"total_limits": {"usd_per_month": 1}}, [True, True, True, False], "all chats together"),
    ],
)
async def test_a_monthly_budget_holds_across_days_and_resets(world, settings, answered, whose):
    world.agent.script = spending
    await world.start(groups=GROUPS, **settings)
    replies = []
    for person, chat in ((BEN, "C1"), (CHEN, "C2"), (BEN, "C2"), (ADA, "C1")):
        replies.append(await world.reply_to(person, "go", chat=chat))
        await world.skip(DAY)
    assert [reply == "Done." for reply in replies] == answered
    notice = replies[answered.index(False)]
    assert (whose in notice, "monthly" in notice, "2026-04-01" in notice) == (True, True, True)
    await world.skip(27 * DAY)
    assert await world.reply_to(BEN, "go") == "Done."


async def test_money_without_a_price_is_unknown_and_usage_lasts_13_months(world):
    world.agent.script = spending
    await world.start(groups=GROUPS, total_limits={"usd_per_day": 50})
    for person, words, chat in ((BEN, "go", "C1"), (BEN, "free", "C1"), (ADA, "free", "C2")):
        await world.ask(person, words, chat=chat)
    await world.settle(30)
    assert ["no price" in alert for alert in world.alerts] == [True]

    async def by(kind):
        rows = await accounts.report(world.site, kind, 0)
        return [(row[kind], row["turns"], row["tokens"], row["usd"], row["unpriced_tokens"]) for row in rows]

    await world.skip(397 * DAY)
    for kind, first, second in (("chat", "C1", "C2"), ("person", BEN.id, ADA.id), ("group", "sre", "")):
        assert await by(kind) == [(first, 2, 2000, 0.4, 1000), (second, 1, 1000, None, 1000)]
    assert await by("day") == [("2026-03-02", 3, 3000, 0.4, 2000)]
    await world.skip(40 * DAY)
    assert await by("day") == []


async def test_the_ledger_has_each_turn_and_start_for_as_long_as_is_set(world):
    await world.start(audit_days=10)
    await world.say(CHEN, "the budget is 40")
    await world.ask(BEN, "what is the budget?")
    assert f"outcome=done requester={BEN.id}" in await world.reply_to(ADA, "/tag admin audit")
    await world.skip(2 * DAY)
    await world.ask(CHEN, "and now?")

    async def found(**only):
        return [
            (each["event"], each["requester"]) for each in await queues.audit(world.site, None, 9, **only)
        ]

    assert await found(action="start") == [("start", "")]
    assert await found(person=BEN.id) == [("turn", BEN.id)]
    assert await found(since=world.now() - DAY) == [("turn", CHEN.id)]
    assert await found(until=world.now() - DAY, action="turn") == [("turn", BEN.id)]
    await world.skip(9 * DAY)
    assert await found() == [("turn", CHEN.id)]


@pytest.mark.parametrize("how", ["clear", "deletion"])
async def test_an_approved_command_can_be_read_until_it_is_forgotten(world, how):
    async def shell(asked):
        return str(asked.approved_result or await asked.call("terminal", command="rm PELICAN"))

    world.agent.script = shell
    await world.start(mandate={"ask_first": ["terminal"]})
    question = await world.ask(BEN, "go")
    await world.submit(Decision("C1", "click", ADA, *await world.read(approvals.unsettled), True))
    assert "rm PELICAN" in str(await queues.audit(world.site, None, 50, True))
    assert "PELICAN" not in str(await queues.audit(world.site, None, 50))
    assert b"PELICAN" not in world.bytes_on_disk()
    await (world.ask(ADA, "/tag admin clear") if how == "clear" else world.delete(question))
    assert "PELICAN" not in str(await queues.audit(world.site, None, 50, True))


async def test_metrics_count_and_name_nobody(world):
    world.agent.script = spending
    await world.start()
    await world.say(CHEN, "chatter")
    await world.ask(BEN, "go")
    text = await metrics.text(world.site)
    samples = {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    expected = {
        ("troupe_messages_total", "slack"): 2,
        ("troupe_turns_total", "done", "slack"): 1,
        ("troupe_turns_total", "failed", "slack"): 0,
        ("troupe_tokens_total", "input", "slack"): 900,
        ("troupe_answer_seconds_count", "slack"): 1,
        ("troupe_connection_up", "slack"): 1,
        ("troupe_queue", "slack", "outbox", "held"): 0,
    }
    assert {key: samples.get(key) for key in expected} == expected
    assert not any(word in text for word in (BEN.id, "C1", "chatter"))
