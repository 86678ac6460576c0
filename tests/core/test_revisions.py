"""A text that Hermes rewrites, on a service that takes 3,000 characters and ten edits in a post."""

import pytest
from hermes_troupe.platforms.port import NotSent, Refused, Target
from hermes_troupe.runtime.admin.operations import deliveries
from hermes_troupe.runtime.admin.operations.site import Refusal


async def begin(world, text):
    await world.start()
    return (await deliveries.queue(world.tree, "slack", Target("C9"), text)).text


async def show(world, draft, text, final=False):
    link = world.tree.links["slack"]
    pieces = await deliveries.split(link, text)
    await world.read(lambda tx, chat: draft.show(tx, link.chats(chat), text, pieces, final), chat="C9")


def shown(world):
    return list({post.replaces or f"post-{post.id}": post.text for post in world.service.posted}.values())


async def test_a_long_slow_stream_keeps_to_the_edits_allowed_and_loses_no_word(world):
    words = [f"word{n}" for n in range(1000)]
    draft = await begin(world, "word0")
    for count in range(10, 1000, 10):
        await show(world, draft, " ".join(words[:count]) + " ▉")
        await world.settle()
    await show(world, draft, " ".join(words), final=True)
    await world.settle()
    assert " ".join(shown(world)).split() == words
    edited = [post.replaces for post in world.service.posted if post.replaces]
    assert [edited.count(f"post-{post}") for post in draft.posts] == [10, 10, 10]


async def test_half_an_emoji_or_a_nul_from_hermes_loses_nothing(world, tmp_path):
    draft = await begin(world, "half \ud83d\0")
    await world.settle()
    await show(world, draft, "half \ud83d more", final=True)
    (file := tmp_path / "a\udcff.txt").write_text("report")
    await deliveries.queue(world.tree, "slack", Target("C9"), "", [file])
    await world.settle()
    assert world.texts[:2] == ["half \ufffd", "half \ufffd more"]
    assert world.service.uploads == {"a\ufffd.txt": b"report"}
    with pytest.raises(Refusal, match="cannot be read"):
        await deliveries.queue(world.tree, "slack", Target("C9"), "", [tmp_path / "a\0.txt"])


async def test_only_the_latest_edit_waits_for_a_slow_service(world):
    world.service.outcomes = [NotSent("rate limited", 30)]
    draft = await begin(world, "step 0")
    for step in range(1, 50):
        await show(world, draft, f"step {step}")
    await world.settle(60)
    assert world.texts == ["step 0", "step 49"]


async def test_a_shorter_final_text_leaves_nothing_stale(world):
    draft = await begin(world, "draft " * 600)
    await show(world, draft, "Never mind.", final=True)
    await world.settle()
    assert shown(world) == ["Never mind.", "…"]


async def test_a_delivery_fails_if_any_part_is_refused(world):
    await world.start()
    world.service.outcomes = [Refused("the filter stopped it")]
    with pytest.raises(Refusal, match="the filter stopped it"):
        await deliveries.deliver(world.site, "slack", "C9", None, "word " * 1000, [])


async def test_a_delivery_that_must_wait_says_so_and_goes_later(world):
    await world.start()
    world.service.outcomes = [NotSent("cannot connect", 100)]
    result = await deliveries.deliver(world.site, "slack", "C9", None, "Figures.", [])
    assert "not delivered yet (cannot connect)" in result["note"]
    await world.settle(100)
    assert world.texts == ["Figures."]


@pytest.mark.parametrize(
    ("name", "problem"), [("#quiet", "only observed"), ("#twin", "in 2 chats"), ("#other", "in no chats")]
)
async def test_a_chats_name_is_held_to_that_chats_settings(world, name, problem):
    async def list_chats():
        return {"C1": "#quiet", "C8": "#twin", "C9": "#Twin"}

    world.service.list_chats = world.service.list_members = list_chats
    await world.start(chats={"C1": {"mode": "observe"}})
    with pytest.raises(Refusal, match=problem):
        await deliveries.deliver(world.site, "slack", name, None, "Figures.", [])
