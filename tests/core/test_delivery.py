"""Each question gets one answer, whatever the service or the process does."""

import trio
from hermes_troupe.actors.store import memories
from hermes_troupe.platforms.port import Capabilities, Echo, NotSent, Refused, Unknown
from hermes_troupe.runtime.admin.operations import queues
from support.world import ADA, BEN, ReconcilingService


async def states(world):
    return [post["state"] for post in await queues.posts(world.site) if post["chat"]]


async def test_a_lost_reply_is_held_not_resent_and_blocks_nothing(world):
    await world.start()
    world.service.outcomes = [Unknown("reset")]
    await world.ask(ADA, "one")
    await world.ask(ADA, "two")
    await world.restart()
    await world.settle(3600)
    assert world.texts == ["Re: one", "Re: two"]
    assert await states(world) == ["held"]
    assert [memory.text for memory in await world.read(memories.every)] == ["two"]


async def test_our_echo_confirms_a_held_post_and_only_then_is_it_remembered(world):
    await world.start()
    world.service.outcomes = [Unknown("reset")]
    await world.ask(ADA, "one")
    await world.submit(Echo("C1", "e1", text="something else"))
    assert await states(world) == ["held"]
    await world.submit(Echo("C1", "e2", text="Re: one"))
    assert await states(world) == []
    assert await world.read(memories.count) == 1


async def test_an_operator_can_resolve_or_retry_a_held_post(world):
    await world.start()
    world.service.outcomes = [Unknown("reset"), Unknown("reset")]
    await world.ask(ADA, "one")
    await world.ask(ADA, "two")
    first, second = await queues.posts(world.site)
    await queues.settle_post(world.site, first["id"][:8], "sent")
    await queues.settle_post(world.site, second["id"], "retry")
    await world.settle()
    assert world.texts == ["Re: one", "Re: two", "Re: two"]
    assert await states(world) == []


async def test_a_service_that_can_be_read_back_settles_the_doubt_itself(world):
    world.service = ReconcilingService()
    await world.start()
    world.service.outcomes = [Unknown("reset")]
    await world.ask(ADA, "one")
    await world.settle(60)
    assert (world.texts, await states(world)) == (["Re: one"], [])


async def test_a_throttled_part_keeps_its_id_and_its_place(world):
    async def script(asked):
        return "\n\n".join(letter * 2000 for letter in "abc")

    world.agent.script = script
    await world.start()
    world.service.outcomes = [NotSent("429", retry_after=30)]
    await world.ask(ADA, "long")
    waiting = [post["id"] for post in await queues.posts(world.site)]
    await world.settle(25)
    assert not world.texts
    await world.settle(10)
    assert [post.id for post in world.service.posted] == waiting
    assert [text[0] for text in world.texts] == ["a", "b", "c"]
    assert [post.target.person for post in world.service.posted] == [ADA, None, None]


async def test_a_refused_answer_is_shown_to_the_operator_and_not_remembered(world):
    await world.start()
    world.service.outcomes = [Refused("is_archived")]
    await world.ask(ADA, "one")
    assert [(post["state"], post["reason"]) for post in await queues.posts(world.site)] == [
        ("refused", "is_archived")
    ]
    assert await world.read(memories.count) == 0


async def test_an_account_wide_rate_holds_across_chats(world):
    world.service.capabilities = Capabilities(account_rate=(2, 60))
    await world.start()
    for chat in ("C1", "C2", "C1"):
        await world.ask(ADA, chat, chat=chat)
    await world.settle(50)
    assert len(world.texts) == 2
    await world.settle(15)
    assert len(world.texts) == 3


async def test_a_crash_during_a_send_is_a_doubt_not_a_resend(world):
    async def accept_and_hang(post):
        world.service.posted.append(post)
        await trio.sleep_forever()

    await world.start()
    world.service.send = accept_and_hang
    await world.ask(ADA, "one")
    await world.restart()
    await world.settle(600)
    assert (world.texts, await states(world)) == (["Re: one"], ["held"])


async def test_a_turn_cut_short_runs_again_once_and_the_queue_survives(world):
    async def script(asked):
        await trio.sleep(10)
        return f"Re: {asked.words}"

    world.agent.script = script
    await world.start()
    await world.ask(ADA, "one")
    await world.ask(BEN, "two")
    await world.restart()
    await world.restart()
    await world.settle(60)
    assert [asked.words for asked in world.agent.asked] == ["one", "one", "two"]
    assert ["interrupted" in world.texts[0], *world.texts[1:]] == [True, "Re: two"]


async def test_a_turn_that_had_an_effect_is_never_run_again(world):
    async def script(asked):
        await asked.call("terminal", command="deploy")
        await trio.sleep_forever()

    world.agent.script = script
    await world.start(mandate={"tools": ["terminal"]})
    await world.ask(ADA, "deploy")
    await world.restart()
    await world.settle(60)
    assert len(world.agent.effects) == 1
    (notice,) = world.texts
    assert "after starting 1 tool call" in notice
