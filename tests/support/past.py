"""Reading a chat's past. The conformance tests of a platform that can do it add `PastSuite`."""

from hermes_troupe.platforms.port import Message


class PastSuite:
    """`short_pages` is a fixture of the platform's, which makes a page hold two items."""

    async def test_the_past_comes_in_pages_with_its_threads_and_as_it_stands(self, rig, short_pages):
        sim, chat = rig.sim, rig.chat
        async with rig.connected() as connector:
            root = await rig.hear("the root", mention=False)
            replies = [await rig.hear(f"reply {n}", mention=False, thread=root.id) for n in range(4)]
            lines = [await rig.hear(f"line {n}", mention=False) for n in range(3)]
            for changed, gone in (replies[:2], lines[:2]):
                sim.edit(chat, changed.id, f"{changed.text}, edited")
                sim.delete(chat, gone.id)
            await rig.link.event(Message, id=sim.say(chat, rig.ben, "the end"))
            past, cursors = {}, [None]
            while root.id not in past:
                page = await connector.read_back(chat, cursors[-1])
                cursors.append(page.cursor)
                for each in [page, *[await connector.read_thread(chat, thread) for thread in page.threads]]:
                    past |= {message.id: message for message in each.messages}
                    assert each.unreadable == 0
                assert page.cursor or root.id in past
            thread = await connector.read_thread(chat, replies[0].thread)

        in_thread = ["reply 0, edited", "reply 2", "reply 3"]
        ours = [each for each in past.values() if each.at >= root.at]
        assert sorted(each.text for each in ours) == sorted(
            ["the root", *in_thread, "line 0, edited", "line 2", "the end"]
        )
        assert len(cursors) > 2
        assert sorted(each.text for each in thread.messages if each.id != root.id) == in_thread
        for live in (root, replies[2], lines[2]):
            read = past[live.id]
            assert (read.chat, read.author.id) == (chat, live.author.id)
            assert (read.thread or read.id) == (live.thread or live.id)
