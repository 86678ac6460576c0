"""Which pictures each of several questions gets."""

import pytest
from support.world import ADA, BEN, CHEN


async def post(world, person, *names, text=""):
    await world.say(person, text, files=[(name, "image", name.encode()) for name in names])
    await world.settle(20)


async def given(world, person, question):
    await world.ask(person, question)
    await world.settle(20)
    return set(world.agent.asked[-1].files)


@pytest.mark.parametrize("second", [ADA, BEN, CHEN])
@pytest.mark.parametrize(
    "question",
    ["what is this picture?", "what is this?", "what error does the screenshot show?", "这张图是什么？"],
)
async def test_a_new_picture_outweighs_one_that_was_asked_about(world, question, second):
    await world.start()
    await post(world, BEN, "a.png")
    assert await given(world, CHEN, question) == {"a.png"}
    await post(world, second, "b.png")
    assert await given(world, CHEN, question) == {"b.png"}


async def test_the_earlier_picture_can_still_be_named_or_compared(world):
    await world.start()
    await post(world, BEN, "a.png")
    await given(world, CHEN, "what is this picture?")
    await post(world, ADA, "b.png")
    assert await given(world, CHEN, "and Ben's picture?") == {"a.png"}
    assert await given(world, CHEN, "compare both pictures") == {"a.png", "b.png"}


@pytest.mark.parametrize("asked_before", [True, False])
async def test_a_question_on_another_subject_gets_no_screenshots(world, asked_before):
    await world.start()
    await post(
        world, ADA, "a.png", "b.png", "c.png", text="The jump in these charts starts at the 09:40 deploy."
    )
    if asked_before:
        assert len(await given(world, BEN, "what do Ada's screenshots show?")) == 3
    assert await given(world, BEN, "how full is the disk?") == set()


async def test_two_peoples_files_are_both_given(world):
    await world.start()
    await post(world, BEN, "b.png")
    await post(world, ADA, *(f"a{n}.png" for n in range(6)))
    assert "b.png" in await given(world, CHEN, "what do Ada's and Ben's screenshots show?")
