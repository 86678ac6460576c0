"""Megolm, outbound: our session in each room, and who has its key.

These sessions are never stored. Each start makes new ones, so no crash or restore can use an index twice.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import trio
import vodozemac

from ...port import Link
from ..api import Api, ApiError, Json, path
from . import devices
from .channels import Channels
from .devices import Device
from .encoding import MEGOLM, canonical
from .errors import CannotEncrypt
from .room_keys import RoomKeys, Session
from .vault import DAY, Vault

# A room may ask for less.
MAX_MESSAGES = 100
MAX_AGE = 7 * DAY
DEVICES_AT_ONCE = 100


@dataclass(slots=True)
class _Outbound:
    started_at: float
    ratchet: vodozemac.GroupSession = field(default_factory=vodozemac.GroupSession)
    # Those that may have the key, and those that certainly were sent it.
    offered: set[Device] = field(default_factory=set)
    reached: set[Device] = field(default_factory=set)


class Sharing:
    def __init__(
        self, api: Api, link: Link, vault: Vault, us: Device, channels: Channels, keys: RoomKeys
    ) -> None:
        self._api = api
        self._link = link
        self._vault = vault
        self._us = us
        self._channels = channels
        self._keys = keys
        self._sessions: dict[str, _Outbound] = {}
        self._locks: defaultdict[str, trio.Lock] = defaultdict(trio.Lock)
        self._told_unreachable: set[Device] = set()

    async def encrypt(self, room: str, kind: str, content: Json) -> Json:
        async with self._locks[room]:
            settings = await self._state(room, "m.room.encryption")
            if settings.get("algorithm", MEGOLM) != MEGOLM:
                raise CannotEncrypt("the room asks for an unknown encryption algorithm")
            # Asked anew for each post: a cache could be behind on who has left.
            members = await self._members(room)
            answer = await devices.query(self._api, members)
            readers = devices.listed(answer, members) - {self._us}
            session = self._session(room, settings, readers)
            await self._share(room, session, readers)
            await self._vault.flush()
            self._warn(room, readers, session.reached, len(answer.get("failures", ())))
            payload = canonical({"type": kind, "content": content, "room_id": room})
            return {
                "algorithm": MEGOLM,
                "sender_key": self._us.curve25519,
                "device_id": self._us.id,
                "session_id": session.ratchet.session_id,
                "ciphertext": session.ratchet.encrypt(payload).to_base64(),
            } | {name: content[name] for name in content if name == "m.relates_to"}

    def share_again(self, curve25519: str) -> None:
        """A device has replaced a broken channel, so it may have missed our keys."""
        for session in self._sessions.values():
            session.reached -= {device for device in session.reached if device.curve25519 == curve25519}

    def _session(self, room: str, settings: Json, readers: set[Device]) -> _Outbound:
        now, session = self._link.now(), self._sessions.get(room)
        if (
            session is None
            or not session.offered <= readers
            or session.ratchet.message_index >= _at_most(MAX_MESSAGES, settings.get("rotation_period_msgs"))
            or (now - session.started_at) * 1000
            >= _at_most(MAX_AGE * 1000, settings.get("rotation_period_ms"))
        ):
            session = self._sessions[room] = _Outbound(now)
            ours = Session(room, self._us.user, session.ratchet.session_id)
            self._keys.add(ours, session.ratchet.session_key.to_base64())
        return session

    async def _share(self, room: str, session: _Outbound, readers: set[Device]) -> None:
        key = {
            "algorithm": MEGOLM,
            "room_id": room,
            "session_id": session.ratchet.session_id,
            "session_key": session.ratchet.session_key.to_base64(),
        }
        lacking = list(readers - session.reached)
        for start in range(0, len(lacking), DEVICES_AT_ONCE):
            some = lacking[start : start + DEVICES_AT_ONCE]
            session.offered.update(some)
            reached = await self._channels.send(some, "m.room_key", key)
            session.reached |= reached
        untold = readers - session.reached - self._told_unreachable
        notice = {"algorithm": MEGOLM, "sender_key": self._us.curve25519, "code": "m.no_olm"}
        await devices.send(self._api, "m.room_key.withheld", {(to.user, to.id): notice for to in untold})
        self._told_unreachable |= untold

    def _warn(self, room: str, readers: set[Device], reached: set[Device], silent_servers: int) -> None:
        left_out = {device.user for device in readers} - {device.user for device in reached} - {self._us.user}
        causes = [f"no device of {user} offers a valid one-time key" for user in sorted(left_out)[:3]]
        causes += [f"{silent_servers} of its homeservers did not answer"] * bool(silent_servers)
        text = f"Not everyone in {room} can read the bot's latest post: {'; '.join(causes)}"
        self._link.warn(f"unreached {room}", text if causes else None)

    async def _members(self, room: str) -> list[str]:
        events = (await self._api.call("GET", path("rooms", room, "members")))["chunk"]
        membership = {event["state_key"]: event["content"].get("membership") for event in events}
        reading = ["join"]
        if "invite" in membership.values():
            visibility = await self._state(room, "m.room.history_visibility")
            reading += ["invite"] * (visibility.get("history_visibility") != "joined")
        return [user for user in membership if membership[user] in reading]

    async def _state(self, room: str, kind: str) -> Json:
        try:
            return await self._api.call("GET", path("rooms", room, "state", kind, ""))
        except ApiError as error:
            if error.code != "M_NOT_FOUND":
                raise
            return {}


def _at_most(limit: float, asked: Any) -> float:
    return min(limit, asked) if isinstance(asked, int) else limit
