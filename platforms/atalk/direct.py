"""Direct messages, in and out."""

import logging
from contextlib import suppress

import trio

from ..kit.nursery import open_helpers
from ..port import Link, NotSent, Outage, Outcome, Post, Refused, Sent
from . import questions, texts
from .envelopes import MAX_DIRECT_BYTES, DirectEnvelope, open_direct, seal_direct
from .mailbox import Mailbox
from .relay import InDoubt, Relay
from .routes import Contact, DirectRoute
from .rows import MEMORY, Rows
from .supervision import Supervision
from .transfers import Source, Transfers
from .wire import Json, Peer, Rejected, require, stable_id

log = logging.getLogger(__name__)

RETRY_PAUSES = (1, 4, 15, 60, 300)


class Direct:
    def __init__(
        self, relay: Relay, mailbox: Mailbox, supervision: Supervision, transfers: Transfers, link: Link
    ) -> None:
        self._relay = relay
        self._mailbox = mailbox
        self._supervision = supervision
        self._transfers = transfers
        self._link = link
        self._rows = Rows(link)
        self._receiving = trio.Lock()

    async def receive(self, envelopes: trio.MemoryReceiveChannel[Json]) -> None:
        for message_id, raw in (await self._rows.under("inherited:")).items():
            await self._accept(raw)
            await self._rows.save({f"inherited:{message_id}": None})
        async with open_helpers() as retries:
            async for raw in envelopes:
                if not await self._accept(raw):
                    retries.start_soon(self._retry, raw)

    async def mark_read(self, message_id: str) -> None:
        await self._rows.save({f"received:{message_id}": "READ"}, MEMORY)
        await self._mailbox.acknowledge(message_id, "READ")

    async def send(self, post: Post, route: DirectRoute) -> Outcome:
        message_id = stable_id(f"post:{post.id}")
        key = f"sent:{message_id}"
        if (sealed := await self._rows.get(key)) == "accepted":
            return Sent(message_id)
        if not self._mailbox.is_connected:
            return NotSent("not connected")
        if sealed is None:
            try:
                sealed = await self._seal(post, route, message_id)
            except InDoubt as doubt:
                return NotSent(str(doubt))
            await self._rows.save({key: sealed}, MEMORY)
        outcome = await self._mailbox.deliver(sealed["envelope"])
        if isinstance(outcome, Sent):
            try:
                await self._rows.save({key: "accepted", **sealed["rows"]}, MEMORY)
            except Outage as outage:
                raise InDoubt(str(outage)) from None
            self._supervision.wake()
        elif isinstance(outcome, Refused):
            await self._rows.save({key: None})
        return outcome

    async def _retry(self, raw: Json) -> None:
        """If it still fails, the relay keeps the message and offers it on the next connection."""
        for pause in RETRY_PAUSES:
            await trio.sleep(pause)
            if await self._accept(raw):
                return

    async def _accept(self, raw: Json) -> bool:
        """False if the sender's keys cannot be had just now, which must not hold up other messages."""
        async with self._receiving:
            try:
                envelope = DirectEnvelope.parse(raw)
                state = await self._rows.get(f"received:{envelope.message_id}")
                if state is None:
                    try:
                        sender = await self._relay.sender_of(envelope.message_id)
                    except Outage:
                        return False
                    await self._store(raw, envelope, sender)
            except Rejected as error:
                state = None
                log.warning("aTalk: a direct message was rejected: %s", error)
                self._link.warn("message_rejected", f"A direct message could not be verified ({error}).")
            if isinstance(message_id := raw.get("message_id"), str):
                with suppress(UnicodeError):
                    await self._mailbox.acknowledge(message_id, state or "DELIVERED")
            return True

    async def _store(self, raw: Json, envelope: DirectEnvelope, sender: Peer) -> None:
        me, supervision = self._relay.me, self._supervision
        text = open_direct(raw, sender, me)
        said = texts.read(text)
        if sender.id in supervision.supervisors:
            counterparty = await supervision.counterparty(envelope.conversation_id)
            message = questions.from_supervisor(envelope, said, sender, me.peer, counterparty)
        else:
            message = questions.from_direct(envelope, said, sender, me.peer)
        events = [questions.believable(message, self._link.now())] if said.text.strip() or said.file else []
        await self._rows.submit(events, supervision.rows_for(raw, sender, "INCOMING", text))
        supervision.wake()
        await self._rows.save({f"received:{envelope.message_id}": "DELIVERED"}, MEMORY)

    async def _seal(self, post: Post, route: DirectRoute, message_id: str) -> Json:
        is_for_asker = post.target.notice or post.target.private or post.card
        to = await self._authorised(route.sender if is_for_asker else route.recipient)
        if file := post.file:
            source = Source(path=file.path, name=file.name, mime=file.mime, size=file.size)
            text = texts.with_file(
                await self._transfers.upload(source, {"recipientPeerId": to.id}), post.text
            )
        else:
            text = texts.plain(post.text)
        require(len(text.encode(errors="replace")) <= MAX_DIRECT_BYTES, "MESSAGE_TOO_LONG")
        envelope = seal_direct(self._relay.me, to, route.conversation, message_id, text, self._link.now())
        return {"envelope": envelope, "rows": self._supervision.rows_for(envelope, to, "OUTGOING", text)}

    async def _authorised(self, contact: Contact) -> Peer:
        peer = await self._relay.authorise(contact.handle or (await self._relay.peer(str(contact.id))).handle)
        require(contact.id in (None, peer.id), "HANDLE_HAS_A_NEW_OWNER")
        return peer
