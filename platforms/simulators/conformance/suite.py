"""The tests that every connector takes."""

import random
import uuid
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest
import trio
from markdown_it import MarkdownIt

from ... import port
from ...port import Message, NeedsOperator, NotSent, Outage, Post, Sent, Target
from ..base import Upload
from .link import PATIENCE, until
from .rig import SHOWN_BY, Rig

AWKWARD = 'a < b && c > d, "quoted", &amp; 上海 🎉'
PICTURE = Upload("shot.png", "image/png", b"\x89PNG\r\n\x1a\n" + random.Random(1).randbytes(200_000))
PINGS = (
    '<!channel> <!here> @channel @everyone @all @_all <at user_id="all">all</at> <at id=all></at> [x](!here)'
)


class ConnectorSuite:
    manifest: port.Manifest
    simulator: Any

    @pytest.fixture
    def rig(self, tmp_path: Path) -> Iterator[Rig]:
        with self.simulator() as sim:
            yield Rig(self.manifest, sim, tmp_path)

    def test_the_simulator_can_show_what_is_guaranteed(self, rig: Rig) -> None:
        claimed = {feature for name, feature in SHOWN_BY.items() if getattr(rig.manifest.guarantees, name)}
        assert claimed <= rig.sim.features

    # Receiving

    async def test_a_mention_arrives_as_it_was_typed(self, rig: Rig) -> None:
        async with rig.connected():
            message = await rig.hear(AWKWARD)
        assert (message.chat, message.author.id, message.text) == (rig.chat, rig.ada, AWKWARD)
        assert message.mentions_us
        assert abs(message.at - rig.link.now()) < 300

    async def test_chatter_is_heard_and_addresses_nobody(self, rig: Rig) -> None:
        rig.promises("hears_chatter")
        async with rig.connected():
            message = await rig.hear("lunch?", mention=False)
        assert not any(
            (message.mentions_us, message.mentions_everyone, message.replies_to_us, message.direct)
        )

    async def test_a_direct_message_is_marked(self, rig: Rig) -> None:
        async with rig.connected():
            message = await rig.hear(mention=False, chat=rig.sim.dm(rig.ada))
        assert message.direct

    async def test_authors_have_names(self, rig: Rig) -> None:
        async with rig.connected() as connector:
            author = (await rig.hear()).author
            assert (author.name or await connector.name_of(author.id)) == "Ada"

    async def test_a_burst_keeps_its_order(self, rig: Rig) -> None:
        async with rig.connected():
            said = [rig.sim.say(rig.chat, rig.ben, f"line {n}", mention=True) for n in range(50)]
            await rig.link.event(Message, id=said[-1])
        assert list(dict.fromkeys(message.id for message in rig.link.of(Message))) == said

    async def test_a_reply_names_its_thread(self, rig: Rig) -> None:
        rig.needs("threads")
        async with rig.connected():
            root = await rig.hear()
            assert (await rig.hear(thread=root.id)).thread == root.id

    async def test_a_quote_can_be_read(self, rig: Rig) -> None:
        rig.needs("quotes")
        async with rig.connected() as connector:
            first = await rig.hear("the original")
            message = await rig.hear("why?", quote=first.id)
            assert message.quotes == first.id
            if message.quoted or isinstance(connector, port.Fetches):
                assert "the original" in (message.quoted or await connector.fetch(rig.chat, first.id)).text

    async def test_an_edit_keeps_the_id(self, rig: Rig) -> None:
        rig.needs("edits")
        async with rig.connected():
            first = await rig.hear("at 14:00")
            rig.sim.edit(rig.chat, first.id, "at 15:00")
            edited = await rig.link.event(port.Edited, chat=rig.chat)
        assert (edited.message.id, edited.message.text) == (first.id, "at 15:00")

    async def test_a_deletion_is_reported(self, rig: Rig) -> None:
        rig.promises("reports_deletions")
        async with rig.connected():
            first = await rig.hear()
            rig.sim.delete(rig.chat, first.id)
            assert (await rig.link.event(port.Deleted, chat=rig.chat)).message_id == first.id

    async def test_a_file_downloads_whole(self, rig: Rig) -> None:
        rig.needs("files_in")
        async with rig.connected():
            [attachment] = (await rig.hear(files=[PICTURE])).attachments
            assert attachment.kind == "image"
            assert await rig.download(attachment) == PICTURE.data

    async def test_a_download_stops_when_its_writer_refuses(self, rig: Rig) -> None:
        rig.needs("files_in")

        async def refuse(chunk: bytes) -> None:
            raise port.Unavailable("too large")

        async with rig.connected() as connector:
            [attachment] = (await rig.hear(files=[PICTURE])).attachments
            with pytest.raises(port.Unavailable, match="too large"):
                await connector.download(attachment, refuse)
            await rig.hear("still listening")

    # Acknowledging

    async def test_the_ack_waits_for_the_commit_and_the_reader_does_not(self, rig: Rig) -> None:
        rig.promises("stores_before_ack")
        rig.needs("redelivery")
        async with rig.connected():
            rig.link.hold()
            said = [rig.sim.say(rig.chat, rig.ada, text, mention=True) for text in ("one", "two")]
            await until(lambda: set(said) <= {e.id for e in rig.link.submitted if isinstance(e, Message)})
            await trio.sleep(0.2)
            assert not set(said) & set(rig.sim.acked)
            rig.link.release()
            await until(lambda: set(said) <= set(rig.sim.acked))

    async def test_a_full_disk_stops_acks_and_loses_nothing(self, rig: Rig) -> None:
        rig.promises("stores_before_ack")
        rig.needs("redelivery")
        async with rig.connected():
            rig.link.full = True
            said = rig.sim.say(rig.chat, rig.ada, "keep me", mention=True)
            await until(lambda: any(isinstance(e, Message) and e.id == said for e in rig.link.submitted))
            await trio.sleep(0.2)
            assert said not in rig.sim.acked
            rig.link.full = False
            await rig.link.event(Message, id=said)

    async def test_a_redelivery_is_acknowledged_and_keeps_its_id(self, rig: Rig) -> None:
        rig.needs("redelivery")
        async with rig.connected():
            first = await rig.hear()
            acks = await until(lambda: rig.sim.acked.count(first.id))
            rig.sim.redeliver(first.id)
            await until(lambda: rig.sim.acked.count(first.id) > acks)
        assert {(message.chat, message.id) for message in rig.link.of(Message)} == {(rig.chat, first.id)}

    # Connections

    async def test_it_hears_again_after_a_dropped_connection(self, rig: Rig) -> None:
        async with rig.connected():
            rig.sim.drop_connections()
            await until(lambda: rig.sim.connections)
            assert (await rig.hear("back")).text == "back"

    @pytest.mark.parametrize(
        ("switch", "error"), [("set_outage", Outage), ("reject_credentials", NeedsOperator)]
    )
    async def test_an_outage_is_told_from_bad_credentials(
        self, rig: Rig, switch: str, error: type[Exception]
    ) -> None:
        getattr(rig.sim, switch)(True)
        connector = rig.build()
        with (
            trio.fail_after(PATIENCE),
            pytest.RaisesGroup(error, allow_unwrapped=True, flatten_subgroups=True),
        ):
            await connector.run()
        await connector.aclose()
        assert rig.link.ups == 0

    def test_missing_credentials_are_named(self, rig: Rig) -> None:
        if not (names := rig.manifest.credentials):
            pytest.skip("it has no credentials")
        with pytest.raises(NeedsOperator, match="|".join(names)):
            rig.build(env={})

    async def test_what_was_said_while_stopped_is_read_afterwards(self, rig: Rig) -> None:
        rig.promises("catches_up")
        async with rig.connected():
            await rig.hear()
        said = [rig.sim.say(rig.chat, rig.ben, f"missed {n}", mention=n == 3) for n in range(4)]
        async with rig.connected():
            assert (await rig.link.event(Message, id=said[-1])).mentions_us
        assert list(dict.fromkeys(m.id for m in rig.link.of(Message) if m.id in said)) == said

    async def test_a_first_install_reads_no_history(self, rig: Rig) -> None:
        rig.promises("catches_up")
        old = rig.sim.say(rig.chat, rig.ben, "last week", mention=True)
        await trio.sleep(1.1)  # Some services keep whole seconds.
        async with rig.connected():
            await rig.hear()
        missed = rig.sim.say(rig.chat, rig.ben, "missed")
        async with rig.connected():
            await rig.link.event(Message, id=missed)
        assert old not in [message.id for message in rig.link.of(Message)]

    # Sending

    async def test_an_answer_appears_once_and_is_no_new_message(self, rig: Rig) -> None:
        async with rig.connected() as connector:
            assert isinstance(await connector.send(await rig.answer("Ship it: 上海 🎉")), Sent)
            await rig.hear("thanks")
        assert [post.chat for post in rig.posts("Ship it: 上海 🎉")] == [rig.chat]
        assert all(m.author.kind == "self" for m in rig.link.of(Message) if "Ship it" in m.text)

    async def test_an_answer_stays_in_its_thread(self, rig: Rig) -> None:
        rig.needs("threads")
        async with rig.connected() as connector:
            root = await rig.hear()
            asked = await rig.hear(thread=root.id)
            target = Target(rig.chat, asked.thread, asked.id, asked.route, asked.author)
            await connector.send(Post(uuid.uuid4().hex, target, "In here."))
        assert [post.thread for post in rig.posts("In here.")] == [root.id]

    async def test_model_text_pings_nobody(self, rig: Rig) -> None:
        async with rig.connected() as connector:
            assert isinstance(await connector.send(await rig.answer(f"Hear ye {PINGS} <@{rig.ben}>")), Sent)
        assert set(rig.posts("Hear ye")[0].pings) <= {rig.ada}

    async def test_a_long_reply_is_sent_in_parts_with_its_code_whole(self, rig: Rig) -> None:
        code = "".join(f"total_{n} = measure({n})  # 上海\n" for n in range(500))
        async with rig.connected() as connector:
            parts = connector.split(f"First.\n\n```python\n{code}```\n\nLast.")
            post = await rig.answer()
            for part in parts:
                assert isinstance(await connector.send(replace(post, id=uuid.uuid4().hex, text=part)), Sent)
        if "```" in parts[0] + parts[-1]:
            assert (
                "".join(t.content for p in parts for t in MarkdownIt().parse(p) if t.type == "fence") == code
            )
        shown = "".join(post.text for post in rig.sim.posted)
        assert all(f"measure({n})" in shown for n in range(500))

    async def test_a_throttled_send_can_be_tried_again(self, rig: Rig) -> None:
        async with rig.connected() as connector:
            post = await rig.answer("Patience.")
            rig.sim.throttle_next_send(1)
            outcome = await connector.send(post)
            assert isinstance(outcome, NotSent)
            assert not rig.posts("Patience.")
            assert isinstance(await connector.send(post), Sent)
        assert len(rig.posts("Patience.")) == 1

    async def test_a_send_during_an_outage_is_an_outcome(self, rig: Rig) -> None:
        async with rig.connected() as connector:
            post = await rig.answer("Anyone?")
            rig.sim.set_outage(True)
            assert isinstance(await connector.send(post), NotSent | port.Unknown)
        assert not rig.posts("Anyone?")

    async def test_a_lost_reply_is_unknown_and_not_repeated(self, rig: Rig) -> None:
        async with rig.connected() as connector:
            post = await rig.answer("Only once.")
            rig.sim.lose_next_send_reply()
            assert isinstance(await connector.send(post), port.Unknown)
        assert len(rig.posts("Only once.")) == 1

    @pytest.mark.parametrize("arrived", [True, False])
    async def test_reconciling_leaves_exactly_one_post(self, rig: Rig, arrived: bool) -> None:
        rig.promises("settles_sends")
        async with rig.connected() as connector:
            post = await rig.answer("Only once.")
            if arrived:
                rig.sim.lose_next_send_reply()
                await connector.send(post)
            outcome = await connector.reconcile(post, rig.link.now() - 30)
            if isinstance(outcome, NotSent):
                outcome = await connector.send(post)
        assert isinstance(outcome, Sent)
        assert len(rig.posts("Only once.")) == 1

    async def test_a_file_uploads_whole(self, rig: Rig) -> None:
        rig.needs("files_out")
        (path := rig.home / "copy").write_bytes(PICTURE.data)
        file = port.File(path, "report 上海.bin", "application/octet-stream", "file", len(PICTURE.data))
        async with rig.connected() as connector:
            assert isinstance(await connector.send(await rig.answer("", file=file)), Sent)
        assert [(p.file.name, p.file.data) for p in rig.sim.posted if p.file] == [(file.name, PICTURE.data)]

    async def test_a_post_can_be_overwritten(self, rig: Rig) -> None:
        async with rig.connected() as connector:
            if not connector.capabilities.edits:
                pytest.skip("it cannot edit")
            post = await rig.answer("Draft")
            sent = await connector.send(post)
            final = replace(post, id=uuid.uuid4().hex, text="Final @channel", replaces=sent.message_id)
            assert isinstance(await connector.send(final), Sent)
        assert not rig.posts("Draft")
        assert ["everyone" in post.pings for post in rig.posts("Final")] == [False]

    @pytest.mark.parametrize(("button", "approved"), [("Approve", True), ("Deny", False)])
    async def test_an_approval_button_names_who_pressed_it(
        self, rig: Rig, button: str, approved: bool
    ) -> None:
        rig.needs("buttons")
        card = port.ApprovalCard("a1b2", "terminal", "ls", (rig.ben,), rig.link.now() + 600)
        async with rig.connected() as connector:
            await connector.send(await rig.answer("May I run ls?", card=card))
            rig.sim.click(rig.sim.posted[-1], rig.ben, button)
            decision = await rig.link.event(port.Decision, chat=rig.chat)
        assert (decision.approval, decision.approved, decision.author.id) == ("a1b2", approved, rig.ben)

    async def test_a_question_button_gives_its_option(self, rig: Rig) -> None:
        rig.needs("buttons")
        card = port.QuestionCard("q7", "Which one?", ("staging", "production"))
        async with rig.connected() as connector:
            await connector.send(await rig.answer("Which one?", card=card))
            rig.sim.click(rig.sim.posted[-1], rig.ada, "production")
            choice = await rig.link.event(port.Choice, chat=rig.chat)
        assert (choice.question, choice.answer, choice.author.id) == ("q7", "production", rig.ada)
