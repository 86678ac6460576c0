"""Nothing holds a turn slot, a lane or an actor while it waits for a person, a download or a name."""

import pytest
import trio
from hermes_troupe.actors.turns.slots import MAX_TURNS
from hermes_troupe.platforms.port import Choice, Command, Person
from support.world import ADA, BEN, CHEN

CHATS = [f"C{number}" for number in range(1, MAX_TURNS + 3)]
WHICH = {"question": "Which?", "choices": ["red", "blue"]}


def asking(**arguments):
    async def script(asked):
        if asked.words.startswith("paint") and "You asked back" not in asked.words:
            return str(await asked.call("clarify", **arguments))
        return f"Re: {asked.words}"

    return script


def cards(world):
    return [post.card for post in world.service.posted if post.card]


def answers(world):
    return [text for text in world.texts if text.startswith("Re: paint")]


@pytest.fixture
async def painter(world):
    world.agent.script = asking(**WHICH)
    return await world.start(enabled_chats=CHATS)


async def test_open_questions_keep_no_other_chat_and_no_other_member_waiting(painter):
    for chat in CHATS[:-1]:
        await painter.ask(BEN, "paint it", chat=chat)
    assert len(cards(painter)) == len(painter.texts) == MAX_TURNS + 1
    assert await painter.reply_to(ADA, "hello", chat=CHATS[-1]) == "Re: hello"
    assert await painter.reply_to(CHEN, "hello", chat=CHATS[0]) == "Re: hello"
    await painter.ask(BEN, "green", chat=CHATS[0])
    assert answers(painter)[0].endswith("- You asked: Which?\n  They answered: green")


async def test_only_the_asker_answers_by_number_text_or_button(painter):
    question = await painter.ask(BEN, "paint 1")
    await painter.say(CHEN, "1", thread=question.id)
    await painter.say(BEN, "ask her", thread=question.id, mentions=(ADA,))
    await painter.say(BEN, "2", thread=question.id)
    await painter.ask(BEN, "paint 2")
    await painter.ask(BEN, "green")
    await painter.ask(BEN, "paint 3")
    old, _, card = cards(painter)
    await painter.submit(
        Choice("C1", "c1", CHEN, card.id, "blue"),
        Choice("C1", "c2", BEN, old.id, "blue"),
        Choice("C1", "c3", BEN, card.id, "red"),
    )
    assert [answer.rpartition(": ")[2] for answer in answers(painter)] == ["blue", "green", "red"]


async def test_a_question_outlasts_a_restart_and_its_answer_costs_no_second_turn(painter):
    await painter.restart(mandate={"limits": {"turns_per_day": 1}})
    question = await painter.ask(BEN, "paint it")
    await painter.restart()
    await painter.say(BEN, "1", thread=question.id, files=[("swatch.png", "image", b"png")])
    assert answers(painter)[0].endswith("They answered: red")
    assert list(painter.agent.asked[-1].files.values()) == [b"png"]


async def test_several_questions_are_put_one_by_one_and_a_repeated_call_gets_the_answers(world):
    async def script(asked):
        return str(await asked.call("clarify", questions=[WHICH, {"question": "When?"}]))

    world.agent.script = script
    await world.start()
    await world.ask(BEN, "paint it")
    await world.ask(BEN, "2")
    assert ([card.question for card in cards(world)], len(world.agent.asked)) == (["Which?", "When?"], 1)
    await world.ask(BEN, "today")
    assert "'blue'}, {'question': 'When?', 'user_response': 'today'}" in world.texts[-1]


async def test_an_unanswered_question_lapses_with_a_word(painter):
    await painter.ask(BEN, "paint it")
    await painter.restart()
    await painter.settle(960)
    assert "got no answer" in painter.texts[-1]
    assert await painter.reply_to(BEN, "red") == "Re: red"


@pytest.mark.parametrize("ending", ["/stop", "/new", "delete", "delete what it was shown"])
async def test_a_question_ends_with_what_it_came_from(painter, ending):
    shown = await painter.say(CHEN, "the paint is CANARY")
    question = await painter.ask(BEN, "paint it", quotes=shown.id)
    if ending.startswith("/"):
        await painter.ask(BEN, ending)
    else:
        await painter.delete(question if ending == "delete" else shown)
    assert await painter.reply_to(BEN, "red") == "Re: red"


async def test_a_question_whose_answer_is_deleted_ends_with_a_word(painter):
    await painter.ask(BEN, "paint it")
    answer = painter.message(BEN, "green", mentions_us=True)
    painter.agent.script = lambda asked: trio.sleep_forever()
    await painter.submit(answer)
    await painter.delete(answer)
    assert "has been withdrawn. Please ask again." in painter.texts[-1]


async def test_an_answer_that_is_edited_before_its_turn_counts_as_edited(world):
    world.agent.script = asking(questions=[WHICH, {"question": "When?"}])
    await world.start()
    await world.ask(BEN, "paint it")
    await world.edit(await world.ask(BEN, "CANARY"), "2")
    await world.ask(BEN, "today")
    assert "They answered: blue" in world.last_seen
    assert "CANARY" not in world.last_seen


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [({}, "question: Field required"), ({"question": "?", "choices": list("abcde")}, "at most 4 items")],
)
async def test_a_malformed_question_is_explained_to_the_model(world, arguments, cause):
    world.agent.script = asking(**arguments)
    await world.start()
    assert cause in await world.reply_to(BEN, "paint it")


@pytest.mark.parametrize("stalled", ["download", "fetch", "name_of"])
async def test_a_stalled_service_holds_no_turn_slot(world, stalled):
    async def stall(*arguments):
        await trio.sleep_forever()

    setattr(world.service, stalled, stall)
    await world.start(enabled_chats=CHATS)
    needs = {"files": [("a.png", "image", b"png")]} if stalled == "download" else {"quotes": "unknown"}
    await world.submit(
        *(world.message(Person("U1"), "look", chat, mentions_us=True, **needs) for chat in CHATS[:-1])
    )
    assert await world.reply_to(ADA, "hello", chat=CHATS[-1]) == "Re: hello"
    assert world.texts == ["Re: hello"]
    await world.settle(200)
    assert world.texts.count("Re: look") == MAX_TURNS + 1


async def test_a_stop_does_not_wait_behind_a_row_of_name_lookups(world):
    async def stall(*arguments):
        await trio.sleep_forever()

    world.service.name_of = world.agent.script = stall
    await world.start()
    await world.ask(BEN, "long job")
    commands = [Command("C1", f"c{number}", Person(f"U{number}"), "/tag help") for number in range(10)]
    await world.submit(*commands, world.message(BEN, "/stop", mentions_us=True))
    await world.settle(2)
    assert world.texts[-1] == "Stopped."
