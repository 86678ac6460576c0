"""Progress messages, pings, and the words that stop a turn or pass the bot by."""

from dataclasses import replace

import pytest
import trio
from hermes_troupe.actors.model.agent import Failed
from hermes_troupe.actors.outbox import mentions
from hermes_troupe.platforms.port import Deleted, NotSent, Person, Refused, Unknown
from support.world import ADA, BEN, CHEN

PEOPLE = {
    ADA: "Ada Lovelace",
    BEN: "Ben",
    Person("U1"): "Sam Hill",
    Person("U2"): "Sam Rowe",
    Person("U3"): "陈晨",
}


def slow(result="The answer.", seconds=60):
    async def script(asked):
        asked.turn.hear("Let me look.")
        await asked.call("web_search", query="a secret argument")
        await trio.sleep(seconds)
        return result

    return script


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("@Ben, and **@ada lovelace**", ["UBEN", "UADA"]),
        ("ask @Ada or @U2.", ["UADA", "U2"]),
        ("请@陈晨看一下", ["U3"]),
        ("@Sam Hill", ["U1"]),
        ("@Sam @Zed @here @everyone @Benjamin me@Ben.example", []),
        ("`@Ben`\n\n```\n@Ben\n```\n\n> @Ben\nlazily @Ben\n\n[@Ben](https://x.example)", []),
        ('She wrote "@Ben fix it" and “@Ada too”', []),
        ("`@Ben` but really @Ben @Ben", ["UBEN"]),
    ],
)
def test_whom_a_text_pings(text, ids):
    assert [ping.person.id for ping in mentions.find(text, PEOPLE)] == ids


def test_a_post_pings_five_at_most():
    people = {Person(f"U{n}"): f"Name{n}" for n in range(9)}
    assert len(mentions.find(" ".join(f"@Name{n}" for n in range(9)), people)) == 5


@pytest.mark.parametrize(("allowed", "ids"), [(True, [CHEN.id]), (False, [])])
async def test_an_answer_pings_only_people_of_its_chat(world, allowed, ids):
    await world.start(mentions=allowed)
    await world.say(CHEN, "hello")
    await world.say(ADA, "hello", chat="C2")
    await world.ask(BEN, "tell @Chen and @Ada")
    assert [ping.person.id for ping in world.service.posted[-1].pings] == ids


async def test_an_approval_request_pings_its_approvers(world):
    await world.start(mandate={"ask_first": ["deploy"]})
    await world.call(BEN, "deploy")
    card = world.service.posted[0]
    assert [ping.person.id for ping in card.pings] == [ADA.id]
    assert "can decide until Mon 2026-03-02 13:00 UTC" in card.text


async def test_a_slow_turn_shows_one_message_that_becomes_its_answer(world):
    world.agent.script = slow()
    await world.start(progress="steps")
    await world.ask(BEN, "go")
    await world.settle(8)
    assert world.visible == []
    await world.settle(3)
    assert world.visible == ["Let me look.\n\n_Working on it. Latest step:_ `web_search`"]
    await world.settle(60)
    assert world.visible == ["The answer."]
    assert "The answer." in str(await world.call(ADA, "read_history"))


async def test_edits_stay_within_the_services_limit_and_the_last_is_the_answer(world):
    async def script(asked):
        for step in range(200):
            asked.turn.hear(f"Step {step}")
            await trio.sleep(4)
        return "The answer."

    world.agent.script = script
    await world.start(progress="steps")
    await world.ask(BEN, "go")
    await world.settle(810)
    assert (world.visible, len(world.texts)) == (["The answer."], 1 + world.service.capabilities.edits)


@pytest.mark.parametrize(
    ("ending", "last"),
    [
        ("stop", "_This ended without an answer._"),
        ("crash", "I was interrupted by a restart"),
        ("fail", "Sorry, I could not answer that"),
        ("clear", "_This ended without an answer._"),
        ("silence", "_Finished._"),
    ],
)
async def test_the_message_gives_way_however_the_turn_ends(world, ending, last):
    world.agent.script = slow({"fail": Failed("down"), "silence": ""}.get(ending, "The answer."))
    await world.start(progress="steps")
    await world.ask(BEN, "go")
    await world.settle(20)
    if ending == "crash":
        await world.restart()
    elif ending in ("stop", "clear"):
        await world.ask(*((BEN, "Please STOP!") if ending == "stop" else (ADA, "/tag admin clear")))
    await world.settle(60)
    assert world.visible[0].startswith(last)
    assert "The answer." not in world.texts


async def test_a_message_that_may_have_arrived_is_not_left_behind(world):
    async def reconcile(post, first_tried_at):
        return NotSent("its id makes it safe to repeat", retry_after=30)

    world.service.reconcile = reconcile
    world.service.outcomes.append(Unknown("no answer"))
    world.agent.script = slow(seconds=20)
    await world.start(progress="steps")
    await world.ask(BEN, "go")
    await world.settle(60)
    assert world.visible == ["The answer."]


@pytest.mark.parametrize("mishap", ["deleted", "refused", "pings"])
async def test_an_answer_that_cannot_take_the_messages_place_is_posted_by_itself(world, mishap):
    answer = "Over to @Ben." if mishap == "pings" else "The answer."
    world.agent.script = slow(answer)
    await world.start(progress="steps")
    await world.ask(BEN, "go")
    await world.settle(20)
    if mishap == "deleted":
        await world.submit(Deleted("C1", f"post-{world.service.posted[0].id}"))
    elif mishap == "refused":
        world.service.outcomes.append(Refused("too old to edit"))
    await world.settle(60)
    assert [(post.text, post.replaces) for post in world.service.posted if answer in post.text] == [
        (answer, None)
    ]


async def test_without_edits_there_is_one_line_that_it_is_still_working(world):
    world.service.capabilities = replace(world.service.capabilities, edits=0)
    world.agent.script = slow(seconds=200)
    await world.start(progress="text")
    await world.ask(BEN, "go")
    await world.settle(210)
    assert world.texts == ["_Still working on it._", "The answer."]


async def test_streamed_text_ends_as_one_answer(world):
    async def script(asked):
        for count in range(1, 30):
            asked.turn.hear("word " * count)
            await trio.sleep(1)
        return "All of it."

    world.service.capabilities = replace(world.service.capabilities, streams=True)
    world.agent.script = script
    await world.start(progress="text")
    await world.ask(BEN, "go")
    assert world.visible == ["word"]
    await world.settle(40)
    assert (world.visible, len(world.texts) > 15) == (["All of it."], True)


async def test_a_question_that_must_wait_is_marked_at_once(world):
    seen = []

    async def mark_seen(turn, target):
        seen.append(target.reply_to)

    world.service.mark_seen, world.agent.script = mark_seen, slow()
    await world.start()
    await world.ask(BEN, "first")
    second = await world.ask(CHEN, "second")
    assert seen == [second.id]


@pytest.mark.parametrize("word", ["stop", "Cancel, please.", "停", "请停止"])
async def test_a_bare_word_stops_only_the_askers_own_turn(world, word):
    world.agent.script = slow()
    await world.start()
    first = await world.ask(BEN, "go")
    assert await world.reply_to(ADA, word, thread=first.id) == ""
    assert await world.reply_to(BEN, word) in ("Stopped.", "已停止。")


@pytest.mark.parametrize(
    ("text", "answered"),
    [
        ("thanks Ben", False),
        ("Ben, can you check?", False),
        ("what do you think, Ben?", False),
        ("谢谢Ben", False),
        ("what did Ben mean?", True),
        ("Ben's numbers look wrong", True),
        ("thanks, and tomorrow?", True),
    ],
)
async def test_a_follow_up_for_another_person_starts_no_turn(world, text, answered):
    await world.start(triggers={"reply": True})
    first = await world.ask(BEN, "status?")
    await world.say(CHEN, text, thread=first.id)
    assert len(world.agent.asked) == 1 + answered
