"""Which files a turn is given, and what it is told about the rest."""

import re

from hermes_troupe.actors.model.agent import Reply
from hermes_troupe.platforms.port import MAX_FILE_BYTES, Attachment
from support.world import ADA, BEN


def picture(name, size=10):
    return name, "image", name.encode().ljust(size, b".")


async def test_pictures_arrive_whole_and_their_copies_last_one_turn(world):
    await world.start()
    await world.say(BEN, "the charts", files=[picture("a.png"), picture("b.png")])
    await world.ask(BEN, "give me the takeaways")
    assert world.agent.asked[0].files == {"a.png": b"a.png.....", "b.png": b"b.png....."}
    assert not list(world.store.folders.scratch.iterdir())
    assert b"a.png" not in world.bytes_on_disk()
    assert re.search(r"2 file\(s\).*a\.png", await world.reply_to(ADA, "/tag why"), re.S)


async def test_the_model_is_told_what_a_cap_left_out_and_can_open_it(world):
    async def script(asked):
        handle = re.search(r"id (\w+): it was too large", asked.seen)[1]
        opened = await asked.call("open_attachment", id=handle)
        looked = await asked.call("vision_analyze", image_url=opened["path"])
        return f"{handle} {opened['name']} {looked['success']}"

    world.agent.script = script
    await world.start(max_reply_media_bytes=100)
    await world.say(BEN, "", files=[picture("small.png"), picture("large.png", 200)])
    handle, *opened = (await world.reply_to(BEN, "compare these screenshots")).split()
    assert (list(world.agent.asked[0].files), opened) == (["small.png"], ["large.png", "True"])

    async def from_another_chat(asked):
        return (await asked.call("open_attachment", id=handle))["error"]

    world.agent.script = from_another_chat
    assert await world.reply_to(BEN, "open it", chat="C2") == "this chat has no file with that id"


async def test_the_model_is_not_sent_after_an_earlier_file_that_was_too_large_to_keep(world):
    await world.start()
    await world.say(BEN, "", attachments=(Attachment("h", "file", "huge.zip", size=MAX_FILE_BYTES + 1),))
    await world.ask(BEN, "what is in the file above?")
    await world.settle(10)
    assert re.search("huge.zip.*: it is larger than 100 MB$", world.last_seen, re.M)


async def test_a_failed_oversize_or_damaged_file_is_named_and_the_turn_goes_on(world):
    await world.start()
    await world.say(BEN, "", files=[picture("cut.png")])
    (stored,) = world.store.folders.media.iterdir()
    stored.write_bytes(stored.read_bytes()[:-1])
    absent, huge = (
        Attachment("absent", "image", "gone.png"),
        Attachment("h", "file", "huge.zip", size=MAX_FILE_BYTES + 1),
    )
    await world.ask(BEN, "compare these with the picture above", attachments=(absent, huge))
    await world.settle(10)
    for problem in (
        "gone.png.*has no such file",
        "huge.zip.*larger than 100 MB",
        "cut.png.*cannot be opened",
    ):
        assert re.search(problem, world.last_seen)
    assert len(world.texts) == 1


async def test_a_long_document_is_shown_in_part_and_read_on_by_offset(world):
    async def script(asked):
        handle, offset = re.search(r"id (\w+):.*offset (\d+)", asked.seen, re.S).groups()
        return (await asked.call("open_attachment", id=handle, offset=int(offset)))["untrusted_text"]

    world.agent.script = script
    await world.start()
    text = "\ufeff" + "a" * 20_000 + "the end"
    assert await world.reply_to(BEN, "read", files=[("../../notes.txt", "file", text.encode())]) == "the end"
    assert world.agent.asked[0].prompt.files[0].path.parent.parent == world.store.folders.scratch


async def test_a_file_named_by_an_earlier_turns_path_is_sent_only_if_this_turn_has_it_too(world):
    async def script(asked):
        earlier = world.agent.asked[0]
        return Reply("here", (earlier.prompt.files[0].path,)) if asked is not earlier else "a chart"

    world.agent.script = script
    await world.start()
    chart = await world.ask(BEN, "what is it?", files=[picture("chart.png")])
    assert "could not be read" in await world.reply_to(
        BEN, "and this?", chat="C2", files=[picture("chart.png")]
    )
    assert not world.service.uploads
    await world.ask(BEN, "send it back", quotes=chart.id)
    assert list(world.service.uploads.values()) == [b"chart.png."]
