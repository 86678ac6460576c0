"""What a failed turn leaves for later ones."""

import pytest
import trio
from hermes_troupe.actors.model.agent import Failed, Reply
from support.world import ADA, BEN


def failing(world, failure):
    async def script(asked):
        return failure if "POISON" in asked.prompt.context + asked.prompt.text else "fine"

    world.agent.script = script


async def test_a_refused_question_comes_back_only_if_quoted(world):
    failing(world, Failed("HTTP 400", refused=True))
    await world.start()
    refused = await world.ask(BEN, "is the launch POISON?")
    assert await world.reply_to(BEN, "what about the launch above?") == "fine"
    await world.ask(ADA, "and this?", quotes=refused.id)
    assert "POISON" in world.agent.asked[-1].prompt.context


async def test_a_question_that_fails_for_no_known_reason_fails_one_more_at_most(world):
    failing(world, Failed("HTTP 500"))
    await world.start()
    await world.ask(BEN, "is the launch POISON?")
    replies = [await world.reply_to(BEN, "what about the launch above?") for _ in range(3)]
    assert [reply == "fine" for reply in replies] == [False, True, True]


@pytest.mark.parametrize(
    ("result", "goes_on"),
    [
        (Failed("down"), True),
        (Failed("down", spoils_session=True), False),
        (Reply("half", steer_failed=True, spoils_session=True), False),
        (None, False),
    ],
    ids=["taken back", "left in", "steer left in", "timed out"],
)
async def test_a_session_that_still_holds_a_failed_question_is_not_continued(world, result, goes_on):
    async def script(asked):
        return "fine" if asked.words == "next" else result or await trio.sleep_forever()

    world.agent.script = script
    await world.start(turn_timeout_seconds=60)
    await world.ask(BEN, "first")
    await world.settle(100)
    await world.ask(BEN, "next")
    first, second = world.agent.asked
    assert (first.prompt.session == second.prompt.session) == goes_on


async def test_a_refusal_does_not_tell_which_of_the_hosts_files_exist(world, tmp_path):
    (tmp_path / "there.txt").touch()

    async def script(asked):
        return Reply("here", (tmp_path / "there.txt", tmp_path / "absent.txt", tmp_path / "a\0\ud83d.txt"))

    world.agent.script = script
    await world.start()
    assert (await world.reply_to(BEN, "send")).count("not in this chat's folder") == 3


async def test_a_file_whose_name_is_not_utf8_is_sent(world):
    async def script(asked):
        file = asked.turn.facts.workspace / "a\udcff.txt"
        file.write_text("public")
        return Reply("half \ud83d", (file,))

    world.agent.script = script
    await world.start()
    await world.ask(BEN, "send")
    assert (world.texts[0], world.service.uploads) == ("half \ufffd", {"a\ufffd.txt": b"public"})


async def test_a_reply_that_names_thousands_of_files_gets_one_remark_for_the_surplus(world):
    async def script(asked):
        files = tuple(asked.turn.facts.workspace / f"{number}.txt" for number in range(3000))
        for file in files[:10]:
            file.write_text("public")
        return Reply("here", files)

    world.agent.script = script
    await world.start()
    await world.ask(BEN, "send")
    await world.settle(60)
    assert len(world.service.uploads) == 10
    assert "".join(world.texts).count("too many files") == 1
    assert "`10.txt, 11.txt" in world.texts[0]
