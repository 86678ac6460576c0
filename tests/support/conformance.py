"""What every connector must do, tried against its simulator over real sockets.

    class TestSlack(conformance.ConnectorSuite):
        simulator = SlackSimulator

Import the module and not the class, so that pytest collects the suite once. A test is skipped where
the simulator's `features` lack what it needs.
"""

import random
import uuid
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest
import trio
from hermes_troupe.platforms import port
from hermes_troupe.platforms.kit.markdown import PARSER
from hermes_troupe.platforms.kit.nursery import open_helpers
from hermes_troupe.platforms.port import Message, NeedsOperator, NotSent, Outage, Post, Sent, Target
from hermes_troupe.platforms.registry import MANIFESTS
from hermes_troupe.platforms.simulators.base import Upload
from support.link import PATIENCE, RecordingLink, until

AWKWARD = 'a < b && c > d, "quoted", &amp; 上海 🎉'
PICTURE = Upload("shot.png", "image/png", b"\x89PNG\r\n\x1a\n" + random.Random(1).randbytes(200_000))
PINGS = (
    '<!channel> <!here> @channel @everyone @all @_all <at user_id="all">all</at> <at id=all></at> [x](!here)'
)


class Rig:
    """A connector, its simulator and a recording link. It is also handy for a platform's own tests."""

    def __init__(self, sim, home):
        self.sim = sim
        self.home = home
        self.link = RecordingLink(sim.chats[:2])
        self.chat = sim.chats[0]
        self.ada, self.ben, self.chen = (sim.people[name] for name in ("Ada", "Ben", "Chen"))
        self.connector = None

    def build(self, **changes):
        options = dict(self.sim.settings)
        setup = port.Setup(self.sim.env, options.pop("base_url", None), options, hermes_home=self.home)
        self.connector = MANIFESTS[self.sim.platform].build(replace(setup, **changes), self.link)
        return self.connector

    @asynccontextmanager
    async def connected(self, **changes):
        """Run a new connector, again after each outage, as its supervisor would."""
        connector, ups = self.build(**changes), self.link.ups

        async def supervise():
            while True:
                try:
                    await connector.run()
                except* Outage:
                    await trio.sleep(0.05)

        try:
            async with open_helpers() as helpers:
                helpers.start_soon(supervise)
                await until(lambda: self.link.ups > ups and self.sim.connections)
                yield connector
        finally:
            await connector.aclose()
        await until(lambda: not self.sim.connections)

    def needs(self, *features):
        if missing := set(features) - self.sim.features:
            pytest.skip(f"{self.sim.platform} has no {', '.join(sorted(missing))}")

    async def hear(self, text="hello", *, mention=True, chat=None, **options):
        """Ada speaks, and the connector reports it."""
        said = self.sim.say(chat or self.chat, self.ada, text, mention=mention, **options)
        return await self.link.event(Message, id=said)

    async def answer(self, text="An answer.", **fields):
        """A post that answers a new question from Ada."""
        asked = await self.hear()
        thread = asked.thread or (asked.id if self.connector.capabilities.opens_threads else None)
        target = Target(asked.chat, thread, asked.id, asked.route, asked.author, asked.direct)
        return Post(uuid.uuid4().hex, target, text, **fields)

    def posts(self, containing):
        return [post for post in self.sim.posted if containing in post.text]

    async def download(self, attachment):
        chunks = []

        async def write(chunk):
            chunks.append(chunk)

        await self.connector.download(attachment, write)
        return b"".join(chunks)


class ConnectorSuite:
    simulator = None

    @pytest.fixture
    def rig(self, tmp_path):
        with self.simulator() as sim:
            yield Rig(sim, tmp_path)

    # Receiving

    async def test_a_mention_arrives_as_it_was_typed(self, rig):
        async with rig.connected():
            message = await rig.hear(AWKWARD)
        assert (message.chat, message.author.id, message.text) == (rig.chat, rig.ada, AWKWARD)
        assert message.mentions_us
        assert abs(message.at - rig.link.now()) < 300

    async def test_chatter_is_heard_and_addresses_nobody(self, rig):
        rig.needs("ambient")
        async with rig.connected():
            message = await rig.hear("lunch?", mention=False)
        assert not any(
            (message.mentions_us, message.mentions_everyone, message.replies_to_us, message.direct)
        )

    async def test_a_direct_message_is_marked(self, rig):
        async with rig.connected():
            message = await rig.hear(mention=False, chat=rig.sim.dm(rig.ada))
        assert message.direct

    async def test_authors_have_names(self, rig):
        async with rig.connected() as connector:
            author = (await rig.hear()).author
            assert (author.name or await connector.name_of(author.id)) == "Ada"

    async def test_a_burst_keeps_its_order(self, rig):
        async with rig.connected():
            said = [rig.sim.say(rig.chat, rig.ben, f"line {n}", mention=True) for n in range(50)]
            await rig.link.event(Message, id=said[-1])
        assert list(dict.fromkeys(message.id for message in rig.link.of(Message))) == said

    async def test_a_reply_names_its_thread(self, rig):
        rig.needs("threads")
        async with rig.connected():
            root = await rig.hear()
            assert (await rig.hear(thread=root.id)).thread == root.id

    async def test_a_quote_can_be_read(self, rig):
        rig.needs("quotes")
        async with rig.connected() as connector:
            first = await rig.hear("the original")
            message = await rig.hear("why?", quote=first.id)
            assert message.quotes == first.id
            if message.quoted or isinstance(connector, port.Fetches):
                assert "the original" in (message.quoted or await connector.fetch(rig.chat, first.id)).text

    async def test_an_edit_keeps_the_id(self, rig):
        rig.needs("edits")
        async with rig.connected():
            first = await rig.hear("at 14:00")
            rig.sim.edit(rig.chat, first.id, "at 15:00")
            edited = await rig.link.event(port.Edited, chat=rig.chat)
        assert (edited.message.id, edited.message.text) == (first.id, "at 15:00")

    async def test_a_deletion_is_reported(self, rig):
        rig.needs("deletions")
        async with rig.connected():
            first = await rig.hear()
            rig.sim.delete(rig.chat, first.id)
            assert (await rig.link.event(port.Deleted, chat=rig.chat)).message_id == first.id

    async def test_a_file_downloads_whole(self, rig):
        rig.needs("files_in")
        async with rig.connected():
            [attachment] = (await rig.hear(files=[PICTURE])).attachments
            assert attachment.kind == "image"
            assert await rig.download(attachment) == PICTURE.data

    async def test_a_download_stops_when_its_writer_refuses(self, rig):
        rig.needs("files_in")

        async def refuse(chunk):
            raise port.Unavailable("too large")

        async with rig.connected() as connector:
            [attachment] = (await rig.hear(files=[PICTURE])).attachments
            with pytest.raises(port.Unavailable, match="too large"):
                await connector.download(attachment, refuse)
            await rig.hear("still listening")

    # Acknowledging

    async def test_the_ack_waits_for_the_commit_and_the_reader_does_not(self, rig):
        rig.needs("redelivery")
        async with rig.connected():
            rig.link.hold()
            said = [rig.sim.say(rig.chat, rig.ada, text, mention=True) for text in ("one", "two")]
            await until(lambda: set(said) <= {e.id for e in rig.link.submitted if isinstance(e, Message)})
            await trio.sleep(0.2)
            assert not set(said) & set(rig.sim.acked)
            rig.link.release()
            await until(lambda: set(said) <= set(rig.sim.acked))

    async def test_a_full_disk_stops_acks_and_loses_nothing(self, rig):
        rig.needs("redelivery")
        async with rig.connected():
            rig.link.full = True
            said = rig.sim.say(rig.chat, rig.ada, "keep me", mention=True)
            await until(lambda: any(isinstance(e, Message) and e.id == said for e in rig.link.submitted))
            await trio.sleep(0.2)
            assert said not in rig.sim.acked
            rig.link.full = False
            await rig.link.event(Message, id=said)

    async def test_a_redelivery_is_acknowledged_and_keeps_its_id(self, rig):
        rig.needs("redelivery")
        async with rig.connected():
            first = await rig.hear()
            acks = await until(lambda: rig.sim.acked.count(first.id))
            rig.sim.redeliver(first.id)
            await until(lambda: rig.sim.acked.count(first.id) > acks)
        assert {(message.chat, message.id) for message in rig.link.of(Message)} == {(rig.chat, first.id)}

    # Connections

    async def test_it_hears_again_after_a_dropped_connection(self, rig):
        async with rig.connected():
            rig.sim.drop_connections()
            await until(lambda: rig.sim.connections)
            assert (await rig.hear("back")).text == "back"

    @pytest.mark.parametrize(
        ("switch", "error"), [("set_outage", Outage), ("reject_credentials", NeedsOperator)]
    )
    async def test_an_outage_is_told_from_bad_credentials(self, rig, switch, error):
        getattr(rig.sim, switch)(True)
        connector = rig.build()
        with (
            trio.fail_after(PATIENCE),
            pytest.RaisesGroup(error, allow_unwrapped=True, flatten_subgroups=True),
        ):
            await connector.run()
        await connector.aclose()
        assert rig.link.ups == 0

    def test_missing_credentials_are_named(self, rig):
        if not (names := MANIFESTS[rig.sim.platform].credentials):
            pytest.skip("it has no credentials")
        with pytest.raises(NeedsOperator, match="|".join(names)):
            rig.build(env={})

    async def test_what_was_said_while_stopped_is_read_afterwards(self, rig):
        rig.needs("backfill")
        async with rig.connected():
            await rig.hear()
        said = [rig.sim.say(rig.chat, rig.ben, f"missed {n}", mention=n == 3) for n in range(4)]
        async with rig.connected():
            assert (await rig.link.event(Message, id=said[-1])).mentions_us
        assert list(dict.fromkeys(m.id for m in rig.link.of(Message) if m.id in said)) == said

    async def test_a_first_install_reads_no_history(self, rig):
        rig.needs("backfill")
        old = rig.sim.say(rig.chat, rig.ben, "last week", mention=True)
        await trio.sleep(1.1)  # Some services keep whole seconds.
        async with rig.connected():
            await rig.hear()
        missed = rig.sim.say(rig.chat, rig.ben, "missed")
        async with rig.connected():
            await rig.link.event(Message, id=missed)
        assert old not in [message.id for message in rig.link.of(Message)]

    # Sending

    async def test_an_answer_appears_once_and_is_no_new_message(self, rig):
        async with rig.connected() as connector:
            assert isinstance(await connector.send(await rig.answer("Ship it: 上海 🎉")), Sent)
            await rig.hear("thanks")
        assert [post.chat for post in rig.posts("Ship it: 上海 🎉")] == [rig.chat]
        assert all(m.author.kind == "self" for m in rig.link.of(Message) if "Ship it" in m.text)

    async def test_an_answer_stays_in_its_thread(self, rig):
        rig.needs("threads")
        async with rig.connected() as connector:
            root = await rig.hear()
            asked = await rig.hear(thread=root.id)
            target = Target(rig.chat, asked.thread, asked.id, asked.route, asked.author)
            await connector.send(Post(uuid.uuid4().hex, target, "In here."))
        assert [post.thread for post in rig.posts("In here.")] == [root.id]

    async def test_model_text_pings_nobody(self, rig):
        async with rig.connected() as connector:
            assert isinstance(await connector.send(await rig.answer(f"Hear ye {PINGS} <@{rig.ben}>")), Sent)
        assert set(rig.posts("Hear ye")[0].pings) <= {rig.ada}

    async def test_a_long_reply_is_sent_in_parts_with_its_code_whole(self, rig):
        code = "".join(f"total_{n} = measure({n})  # 上海\n" for n in range(500))
        async with rig.connected() as connector:
            parts = connector.split(f"First.\n\n```python\n{code}```\n\nLast.")
            post = await rig.answer()
            for part in parts:
                assert isinstance(await connector.send(replace(post, id=uuid.uuid4().hex, text=part)), Sent)
        if "```" in parts[0] + parts[-1]:
            assert "".join(t.content for p in parts for t in PARSER.parse(p) if t.type == "fence") == code
        shown = "".join(post.text for post in rig.sim.posted)
        assert all(f"measure({n})" in shown for n in range(500))

    async def test_a_throttled_send_can_be_tried_again(self, rig):
        async with rig.connected() as connector:
            post = await rig.answer("Patience.")
            rig.sim.throttle_next_send(1)
            outcome = await connector.send(post)
            assert isinstance(outcome, NotSent)
            assert not rig.posts("Patience.")
            assert isinstance(await connector.send(post), Sent)
        assert len(rig.posts("Patience.")) == 1

    async def test_a_send_during_an_outage_is_an_outcome(self, rig):
        async with rig.connected() as connector:
            post = await rig.answer("Anyone?")
            rig.sim.set_outage(True)
            assert isinstance(await connector.send(post), NotSent | port.Unknown)
        assert not rig.posts("Anyone?")

    async def test_a_lost_reply_is_unknown_and_not_repeated(self, rig):
        async with rig.connected() as connector:
            post = await rig.answer("Only once.")
            rig.sim.lose_next_send_reply()
            assert isinstance(await connector.send(post), port.Unknown)
        assert len(rig.posts("Only once.")) == 1

    @pytest.mark.parametrize("arrived", [True, False])
    async def test_reconciling_leaves_exactly_one_post(self, rig, arrived):
        rig.needs("reconcile")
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

    async def test_a_file_uploads_whole(self, rig):
        rig.needs("files_out")
        (path := rig.home / "copy").write_bytes(PICTURE.data)
        file = port.File(path, "report 上海.bin", "application/octet-stream", "file", len(PICTURE.data))
        async with rig.connected() as connector:
            assert isinstance(await connector.send(await rig.answer("", file=file)), Sent)
        assert [(p.file.name, p.file.data) for p in rig.sim.posted if p.file] == [(file.name, PICTURE.data)]

    async def test_a_post_can_be_overwritten(self, rig):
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
    async def test_an_approval_button_names_who_pressed_it(self, rig, button, approved):
        rig.needs("buttons")
        card = port.ApprovalCard("a1b2", "terminal", "ls", (rig.ben,), rig.link.now() + 600)
        async with rig.connected() as connector:
            await connector.send(await rig.answer("May I run ls?", card=card))
            rig.sim.click(rig.sim.posted[-1], rig.ben, button)
            decision = await rig.link.event(port.Decision, chat=rig.chat)
        assert (decision.approval, decision.approved, decision.author.id) == ("a1b2", approved, rig.ben)

    async def test_a_question_button_gives_its_option(self, rig):
        rig.needs("buttons")
        card = port.QuestionCard("q7", "Which one?", ("staging", "production"))
        async with rig.connected() as connector:
            await connector.send(await rig.answer("Which one?", card=card))
            rig.sim.click(rig.sim.posted[-1], rig.ada, "production")
            choice = await rig.link.event(port.Choice, chat=rig.chat)
        assert (choice.question, choice.answer, choice.author.id) == ("q7", "production", rig.ada)
