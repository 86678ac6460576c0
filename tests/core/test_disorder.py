"""Forgetting holds when events come out of order, clocks disagree and a clear is cut short."""

import pytest
from hermes_troupe.actors.store import messages
from support.world import ADA, BEN, CHEN


async def test_a_question_from_before_a_clear_that_arrives_just_behind_it_is_forgotten(world):
    await world.start()
    late = world.message(BEN, "is the password swordfish?", mentions_us=True)
    await world.settle()
    await world.submit(world.message(ADA, "/tag admin clear", mentions_us=True), late)
    assert (world.agent.asked, await world.read(messages.recent, 10)) == ([], [])


async def test_a_late_clear_does_not_let_a_deleted_message_come_back(world):
    await world.start()
    clear = world.message(ADA, "/tag admin clear", mentions_us=True)
    await world.settle()
    secret = await world.say(BEN, "the password is swordfish")
    await world.delete(secret)
    await world.submit(clear)
    await world.submit(secret)
    assert await world.read(messages.recent, 10) == []


async def test_a_deleted_word_is_followed_though_the_services_clock_is_ahead(world):
    async def script(asked):
        return "It is swordfish" if "swordfish" in asked.seen else "I do not know"

    world.agent.script = script
    await world.start()
    secret = await world.say(BEN, "the password is swordfish", at=world.now() + 120)
    await world.ask(CHEN, "what is the password?", quotes=secret.id, at=world.now() + 120)
    await world.ask(CHEN, "come again?", at=world.now() + 120)
    assert world.texts == ["It is swordfish"] * 2
    await world.edit(secret, "the password is secret")
    assert await world.reply_to(CHEN, "what is the password?", at=world.now() + 120) == "I do not know"


async def test_a_start_removes_the_workspace_that_a_clear_left(world):
    await world.start()
    await world.ask(BEN, "hello")
    workspace = world.agent.asked[0].turn.facts.workspace
    await world.ask(ADA, "/tag admin clear")
    await world.ask(BEN, "hello again")
    workspace.mkdir()
    (workspace / "notes.txt").write_text("as a crash just after the commit leaves it")
    await world.restart()
    assert list(workspace.parent.iterdir()) == [world.agent.asked[1].turn.facts.workspace]


@pytest.mark.parametrize("change", ["edit", "delete"])
async def test_an_answer_to_a_question_back_is_taken_as_it_stands_now(world, change):
    await world.start()
    await world.call(BEN, "clarify", question="Which pin?")
    late = world.message(BEN, "it is PELICAN", mentions_us=True)
    await (world.edit(late, "it is HERON") if change == "edit" else world.delete(late))
    await world.submit(late)
    assert ("PELICAN" in world.last_seen, "HERON" in world.last_seen) == (False, change == "edit")
