"""Reading Tasks: what starts a turn, what the model is told, and what is set aside."""

import copy

import pytest
from hermes_troupe.platforms.port import Message, Sent
from hermes_troupe.platforms.simulators.atalk_people import new_id
from hermes_troupe.platforms.simulators.atalk_tasks import Workroom
from support.atalk import SdkParty, reply
from support.link import until


def instruction(rig, body="do it", **fields):
    fields = {"threadId": rig.task.thread, "body": body, "mentions": [rig.task.mention(rig.bot)], **fields}
    return rig.task.seal_event(rig.actors["Ben"], "message", **fields)


def texts(rig):
    return [message.text for message in rig.link.of(Message)]


async def test_only_a_direct_mention_or_our_executing_step_starts_a_turn(rig):
    task, ada = rig.task, rig.actors["Ada"]
    task.inject(instruction(rig, "fyi", mentions=[task.mention(rig.bot, "fyi")]))
    rig.sim.say(rig.chat, rig.ada, "@hermes in plain text")
    task.plan(ada, "Not yet", ("wait", "blocked", rig.bot), ("theirs", "executing", rig.ben))
    task.plan(rig.actors["Hermes"], "Our own", ("ours", "executing", rig.bot))
    task.inject(instruction(rig, "from before snapshots") | {"membershipSnapshot": None})
    task.set_role(rig.bot, "observer")
    rig.sim.say(rig.chat, rig.ada, "while we observed", mention=True)
    task.set_role(rig.bot, "contributor")
    async with rig.connected():
        await rig.hear("for real")
        task.set_role(rig.bot, "observer")
        rig.sim.say(rig.chat, rig.ada, "we observe now", mention=True)
        await until(lambda: rig.link.state[f"cursor:{task.id}"] == len(task.records))
    assert (texts(rig), rig.link.warnings) == (["for real"], {})


async def test_the_model_gets_the_title_the_objective_and_only_its_own_steps(rig):
    steps = (
        ("Count the parts", "executing", rig.bot),
        ("SECRET", "executing", rig.ben),
        ("LATER", "blocked", rig.bot),
    )
    rig.task.plan(rig.actors["Ada"], "Stocktake", *steps)
    async with rig.connected():
        message = await rig.link.event(Message)
    told = message.text + message.briefing
    assert all(
        part in told for part in ("Count the parts", "Task 1", "Help the team", rig.task.id, rig.task.thread)
    )
    assert not any(part in told for part in ("SECRET", "LATER"))


async def test_each_reply_mentions_its_own_asker_and_cites_its_own_event(rig):
    with SdkParty(rig.sim, "Ben") as ben:
        async with rig.connected() as connector:
            mentions = [rig.task.mention(rig.bot), rig.task.mention(rig.chen, "fyi")]
            sent = ben.run(
                ben.agent.workrooms.message(rig.task.id, rig.task.thread, "@hermes ask @chen.", mentions)
            )
            first = await rig.link.event(Message, text=f"ask @{rig.chen}.")
            second = await rig.hear()
            for asked in (first, second):
                assert isinstance(await connector.send(reply(asked)), Sent)
            await connector.send(reply(first, "The data", file=rig.file(b"1,2")))
        one, two, file = ben.events(rig.task)[2:]
        assert ben.run(ben.agent.download_attachment(file["content"]["attachments"][0])) == b"1,2"
    assert [event["directedToMe"] for event in (one, two, file)] == [True, False, True]
    assert [event["content"]["replyToEventId"] for event in (one, two)] == [
        sent["event"]["eventId"],
        second.id,
    ]


@pytest.mark.parametrize(("role", "intents"), [(None, []), ("observer", ["fyi"])])
async def test_a_reply_still_goes_out_when_its_asker_can_no_longer_be_directed(rig, role, intents):
    async with rig.connected() as connector:
        asked = await rig.hear_from(rig.ben, chat=rig.chat, mention=True)
        rig.task.set_role(rig.ben, role)
        assert isinstance(await connector.send(reply(asked)), Sent)
    assert [mention["intent"] for mention in rig.published("message")[0]["mentions"]] == intents


async def test_bad_events_are_quarantined_and_block_nothing(rig):
    task = rig.task

    def tampered(**changes):
        body = instruction(rig, "tampered")
        return body | {"event": body["event"] | changes}

    bad = [
        task.seal_event(rig.actors["Ben"], "hologram", mentions=[task.mention(rig.bot)]),
        {"event": None},
        tampered(actorPeerId=rig.ada),
        tampered(threadId=new_id()),
        tampered(workroomId=new_id()),
        tampered(createdAt="2020-01-01T00:00:00Z"),
        tampered(envelope=instruction(rig)["event"]["envelope"] | {"cipherSuite": "MLS_1_0"}),
        instruction(rig, mentions=[task.mention(rig.bot) | {"handle": "@other"}]),
        instruction(rig, mentions=[task.mention(rig.bot), task.mention(rig.actors["Eve"].id)]),
        instruction(rig, body=5),
        instruction(rig, body="half of a pair: \ud83d"),
        instruction(rig) | {"membershipSnapshot": []},
        task.seal_event(
            rig.actors["Eve"], "message", threadId=task.thread, body="x", mentions=[task.mention(rig.bot)]
        ),
    ]
    for body in bad:
        task.inject(body)
    async with rig.connected():
        await rig.hear("good")
    assert texts(rig) == ["good"]
    assert sum(key.startswith("quarantined:") for key in rig.link.state) == len(bad)
    assert f"Event {len(bad)} of Task {task.id}" in rig.link.warnings["quarantine"]


async def test_a_replayed_instruction_runs_once_also_after_a_restart(rig):
    def replay():
        again = copy.deepcopy(original)
        again["event"]["eventId"] = new_id()
        rig.task.inject(again)

    rig.task.inject(original := instruction(rig, "pay"))
    replay()
    for text in ("first", "second"):
        async with rig.connected():
            await rig.hear(text)
        replay()
    assert texts(rig) == ["pay", "first", "second"]


async def test_a_failing_task_starves_no_other_and_recovers(rig):
    broken = rig.sim.new_task("Broken", "Its detail makes no sense")
    broken.deadline = "soon"
    rig.sim.say(f"task:{broken.id}", rig.ada, "unreadable", mention=True)
    rig.sim.fault(f"{rig.task.id}/events", 503, times=10**6)
    async with rig.connected():
        held = rig.sim.say(rig.chat, rig.ada, "held up", mention=True)
        await rig.hear("elsewhere", chat=rig.sim.chats[1])
        await until(lambda: len(rig.link.warnings) == 2)
        rig.sim.clear_faults()
        await rig.link.event(Message, id=held)
        await until(lambda: len(rig.link.warnings) == 1)
    assert rig.link.ups == 1


async def test_an_idle_sweep_is_one_request_and_a_long_history_is_read_to_its_end(rig):
    for _ in range(110):
        rig.sim.say(rig.chat, rig.ben, "chatter")
    async with rig.connected():
        await rig.hear("at last")
        start = len(rig.sim.requests)
        await until(lambda: len(rig.sim.requests) > start + 5)
    assert set(rig.sim.requests[start + 1 :]) == {"GET /v1/workrooms"}


async def test_a_relay_that_gives_no_latest_sequence_is_asked_task_by_task(rig, monkeypatch):
    detail = Workroom.detail
    monkeypatch.setattr(Workroom, "detail", lambda *args: detail(*args) | {"latestEventSequence": None})
    async with rig.connected():
        await rig.hear("one")
        await rig.hear("two")
    assert texts(rig) == ["one", "two"]


async def test_resetting_the_cursors_reads_everything_again_and_repeats_nothing(rig):
    async with rig.connected():
        await rig.hear("once")
        del rig.link.state[f"cursor:{rig.task.id}"]
        rig.sim.drop_connections()
        await until(lambda: f"cursor:{rig.task.id}" in rig.link.state)
    assert texts(rig) == ["once"]


async def test_a_plan_that_was_replaced_while_we_were_away_starts_no_turn(rig):
    for title, statuses in (("Order", ("executing", "cancelled")), ("Count", ("executing", "executing"))):
        plan_id = new_id()
        for version, status in enumerate(statuses, 1):
            step = (f"{title} {version}", status, rig.bot)
            rig.task.plan(rig.actors["Ada"], "Stocktake", step, plan_id=plan_id, version=version)
    async with rig.connected():
        await rig.hear("end")
    assert [text.split("] ")[-1] for text in texts(rig)] == ["Count 2", "end"]
