"""Megolm, inbound: the keys that open a room's events.

A key opens its session from one index onwards, and the homeserver keeps the ciphertext for ever. So the
key that we keep for what is still to come moves past each event that is read. The key to an event that was
read is the chat's content: it expires, and goes with a clear.
"""

import json
from typing import NamedTuple, Self

import trio
import vodozemac

from ...port import ChatContent, Origin
from ..api import Json
from .encoding import MALFORMED, MEGOLM
from .errors import NoKey, Rejected
from .vault import DAY, KEEP_UNUSED, Vault, row

# So long after it was read, a message can be fetched again, as when someone replies to it.
KEEP_READ = 30 * DAY
KEEP_EXCUSES = 7 * DAY

_WITHHELD = {
    "m.unverified": "the sender's client gives keys only to verified devices; see `troupe doctor`",
    "m.blacklisted": "the sender has blocked the bot's device",
    "m.unauthorised": "the sender's client says that the bot may not have its key",
    "m.no_olm": "the sender's client could not reach the bot's device",
}


class Session(NamedTuple):
    """A key counts only for the room that it was given for, and only for events of the user who gave it."""

    room: str
    sender: str
    id: str

    @classmethod
    def of(cls, room: str, event: Json) -> Self:
        return cls(room, event["sender"], event["content"]["session_id"])

    def at(self, kind: str, index: int) -> str:
        return row(kind, *self, str(index))


class RoomKeys:
    def __init__(self, vault: Vault) -> None:
        self._vault = vault
        self._lock = trio.Lock()

    def add(self, session: Session, key: str, *, forwarded: bool = False) -> None:
        """Raises any of MALFORMED."""
        ratchet = _import(key) if forwarded else vodozemac.InboundGroupSession(vodozemac.SessionKey(key))
        if ratchet.session_id != session.id:
            raise ValueError("the key is another session's")
        self._keep(session, ratchet, ratchet.first_known_index)

    def excuse(self, session: Session, reason: str) -> None:
        """Note why a key is missing."""
        self._vault.put(row("excuse", *session), reason, KEEP_EXCUSES)

    def withheld(self, sender: str, content: Json) -> None:
        reason = _WITHHELD.get(content["code"], "the sender's client withholds its key")
        # m.no_olm is about a device, and names no session.
        self.excuse(Session(content.get("room_id", ""), sender, content.get("session_id", "")), reason)

    async def open(self, chat: str, room: str, event: Json) -> Json:
        """The event as it was before encryption. Raises `NoKey` or `Rejected`."""
        try:
            if event["content"]["algorithm"] != MEGOLM:
                raise Rejected("it is encrypted with an unknown algorithm")
            async with self._lock:
                return await self._open(chat, Session.of(room, event), event)
        except MALFORMED:
            raise Rejected("its ciphertext is damaged") from None

    async def _open(self, chat: str, session: Session, event: Json) -> Json:
        message = vodozemac.MegolmMessage.from_base64(event["content"]["ciphertext"])
        index = message.message_index()
        read = await self._vault.get(session.at("read", index))
        if read and read["event"] != event["event_id"]:
            raise Rejected("it is a replay of an earlier message")
        if read:
            return _plain(session.room, event, _import(read["key"]).decrypt(message).plaintext)
        ahead = await self._reaching("key", session, index)
        # One that overtook this event has moved the key past it.
        keys = ahead or await self._reaching("read", session, index)
        if not keys:
            raise NoKey(await self._why_not(session))
        key = min(keys.values(), key=lambda each: each["from"])
        ratchet = _import(key["key"])
        plain = _plain(session.room, event, ratchet.decrypt(message).plaintext)
        receipt = ChatContent(key | {"event": event["event_id"]}, Origin(chat))
        self._vault.put(session.at("read", index), receipt, KEEP_READ)
        if ahead:
            self._keep(session, ratchet, index + 1)
            for name in ahead:
                self._vault.put(name, None, KEEP_UNUSED)
        return plain

    async def _reaching(self, kind: str, session: Session, index: int) -> dict[str, Json]:
        rows = await self._vault.load(row(kind, *session))
        return {name: key for name, key in rows.items() if key["from"] <= index}

    async def _why_not(self, session: Session) -> str:
        if await self._vault.load(row("key", *session)):
            return "the bot's key starts after it: the earlier one never came, has expired or was cleared"
        return (
            await self._vault.get(row("excuse", *session))
            or await self._vault.get(row("excuse", "", session.sender, ""))
            or "the sender's client has not given the bot its key"
        )

    def _keep(self, session: Session, ratchet: vodozemac.InboundGroupSession, index: int) -> None:
        if key := ratchet.export_at(index):
            self._vault.put(session.at("key", index), {"from": index, "key": key.to_base64()}, KEEP_UNUSED)


def _import(key: str) -> vodozemac.InboundGroupSession:
    return vodozemac.InboundGroupSession.import_session(vodozemac.ExportedSessionKey(key))


def _plain(room: str, event: Json, plaintext: bytes) -> Json:
    payload = json.loads(plaintext)
    if payload["room_id"] != room:
        raise Rejected("it was encrypted for another room")
    if payload["type"] == "m.room.redaction":
        raise Rejected("it hides a redaction, which only the homeserver can authorise")
    # Relations travel in clear, for the homeserver to check and to aggregate.
    relation = {name: value for name, value in event["content"].items() if name == "m.relates_to"}
    return event | {"type": str(payload["type"]), "content": {**payload["content"], **relation}}
