"""Our device at work: it takes in what other devices send it, and asks them for what is missing."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Self

from ...port import Link, Outage
from ..api import Api, ApiError, Json
from . import devices
from .account import Account
from .channels import Broken, Channels
from .devices import Device
from .encoding import ENCRYPTED, MALFORMED, MEGOLM, OLM
from .errors import Rejected
from .room_keys import RoomKeys, Session
from .sharing import Sharing
from .vault import Vault
from .waiting import Waiting

log = logging.getLogger(__name__)


class Machine:
    def __init__(self, api: Api, link: Link, vault: Vault, account: Account, waiting: Waiting) -> None:
        self._api = api
        self._link = link
        self._vault = vault
        self._waiting = waiting
        self._channels = Channels(api, vault, account, link.now)
        self._requested: set[Session] = set()
        self._answered: list[Session] = []
        self.account = account
        self.keys = RoomKeys(vault)
        self.sharing = Sharing(api, link, vault, account.device, self._channels, self.keys)

    @classmethod
    async def open(cls, api: Api, link: Link, vault: Vault, waiting: Waiting, user: str, device: str) -> Self:
        machine = cls(api, link, vault, await Account.open(api, link, vault, user, device), waiting)
        # A restore deletes the cursors, and leaves older ratchets than the other devices have seen.
        restored = not machine.account.is_new and not await link.load("cursor")
        await machine._channels.load(restored=restored)
        if restored:
            await machine.account.replace_one_time_keys()
        return machine

    async def receive(self, sync: Json) -> None:
        events = [each for each in sync.get("to_device", {}).get("events", ()) if "sender" in each]
        senders = {event["sender"] for event in events if event.get("type") == ENCRYPTED}
        known = devices.listed(await devices.query(self._api, senders), senders) if senders else set()
        broken: set[Device] = set()
        for event in events:
            try:
                self._take(event["type"], event["sender"], event["content"], known)
            except Broken:
                claimed = event["sender"], event["content"]["sender_key"]
                broken |= {device for device in known if (device.user, device.curve25519) == claimed}
                log.warning("matrix: a key from %s did not open", event["sender"])
            except Rejected as reason:
                log.warning("matrix: ignored a message from a device of %s: %s", event["sender"], reason)
            except MALFORMED:
                log.warning("matrix: ignored a malformed message from a device of %s", event["sender"])
        await self._vault.flush()
        for device in broken:
            with self._best_effort("repair a channel to a device"):
                await self._channels.repair(device)
        while self._answered:
            with self._best_effort("withdraw a request for a key"):
                await self._request(self._answered.pop(), {"action": "request_cancellation"})
        with self._best_effort("publish one-time keys"):
            await self.account.keep_stocked(sync)

    async def request_key(self, room: str, event: Json) -> None:
        """Ask the sender's devices, once for each session."""
        with suppress(*MALFORMED), self._best_effort("ask for a key"):
            if (session := Session.of(room, event)) not in self._requested:
                body = {"algorithm": MEGOLM, "room_id": room, "session_id": session.id}
                if isinstance(sender_key := event["content"].get("sender_key"), str):
                    body["sender_key"] = sender_key
                await self._request(session, {"action": "request", "body": body})
                self._requested.add(session)

    async def _request(self, session: Session, content: Json) -> None:
        content |= {"request_id": session.id, "requesting_device_id": self.account.device.id}
        await devices.send(self._api, "m.room_key_request", {(session.sender, "*"): content})

    def _take(self, kind: str, sender: str, content: Json, known: set[Device]) -> None:
        """Never waits, so no commit can hold a ratchet's step without the key that it gave."""
        if kind == "m.room_key.withheld":
            self.keys.withheld(sender, content)
            self._waiting.wake(content.get("room_id", ""))
        if kind != ENCRYPTED or content["algorithm"] != OLM:
            return
        sender_key = content["sender_key"]
        if not (payload := self._channels.decrypt(sender_key, content)):
            return
        if payload["type"] == "m.dummy":
            self._channels.check(sender, sender_key, payload, known)
            self.sharing.share_again(sender_key)
        elif payload["type"] in ("m.room_key", "m.forwarded_room_key"):
            key, forwarded = payload["content"], payload["type"] == "m.forwarded_room_key"
            # Only the device that made a session can vouch for whose it is.
            if key["algorithm"] != MEGOLM or (forwarded and key["sender_key"] != sender_key):
                raise Rejected("it is not a key to a session of that device's own")
            session = Session(key["room_id"], sender, key["session_id"])
            self._waiting.wake(session.room)
            try:
                self._channels.check(sender, sender_key, payload, known)
            except Rejected as reason:
                self.keys.excuse(session, str(reason))
                raise
            self.keys.add(session, key["session_key"], forwarded=forwarded)
            if session in self._requested:
                self._requested.remove(session)
                self._answered.append(session)

    @contextmanager
    def _best_effort(self, what: str) -> Iterator[None]:
        """For calls whose failure must not keep messages from being read."""
        try:
            yield
        except (ApiError, Outage) as failure:
            log.warning("matrix: could not %s: %s", what, failure)
