"""Olm: the private channels between our device and each other one, which carry room keys."""

import hashlib
import json
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import asdict, dataclass, field

import vodozemac

from ..api import Api, Json
from . import devices
from .account import PICKLE_KEY, Account
from .devices import Device
from .encoding import ENCRYPTED, MALFORMED, OLM, canonical, decode, encode, is_signed
from .errors import Rejected
from .vault import KEEP_UNUSED, Vault, row

MAX_SESSIONS = 8
# More than a homeserver puts in one sync, and so more than it can offer twice.
REMEMBERED_MESSAGES = 200
REPAIR_INTERVAL = 3600


class Broken(Exception):
    """None of our sessions with the sender opens its message."""


@dataclass(slots=True)
class _Peer:
    # Pickled sessions, the latest used first.
    sessions: list[str] = field(default_factory=list)
    # Ids of sessions that a restore turned back. Sending on one would use a message key twice.
    retired: list[str] = field(default_factory=list)
    # Digests of messages read. A ratchet opens each only once, so a second copy would look like damage.
    read: list[str] = field(default_factory=list)
    repaired_at: float = 0.0


class Channels:
    def __init__(self, api: Api, vault: Vault, account: Account, now: Callable[[], float]) -> None:
        self._api = api
        self._vault = vault
        self._account = account
        self._us = account.device
        self._now = now
        self._peers: dict[str, _Peer] = {}

    async def load(self, *, restored: bool) -> None:
        for saved in (await self._vault.load(row("peer", self._us.curve25519))).values():
            peer = self._peers[saved["key"]] = _Peer(**saved["peer"])
            if restored:
                peer.retired = [_unpickle(pickle).session_id for pickle in peer.sessions]
                self._save(saved["key"])

    async def send(self, recipients: Collection[Device], kind: str, content: Json) -> set[Device]:
        """Returns those that it could be encrypted for."""
        await self._connect([device for device in recipients if not self._sending_session(device)])
        contents = {
            device: sealed for device in recipients if (sealed := self._encrypt(device, kind, content))
        }
        await self._vault.flush()
        await devices.send(self._api, ENCRYPTED, {(to.user, to.id): contents[to] for to in contents})
        return set(contents)

    async def repair(self, device: Device) -> None:
        """Start a new session with a device whose messages do not open, and have it use that one."""
        peer = self._peers.setdefault(device.curve25519, _Peer())
        if self._now() - peer.repaired_at >= REPAIR_INTERVAL:
            await self._connect([device])
            await self.send([device], "m.dummy", {})
            peer.repaired_at = self._now()
            self._save(device.curve25519)

    def decrypt(self, sender_key: str, content: Json) -> Json | None:
        """The unchecked payload, or None if it was read before. Raises `Broken` or any of MALFORMED."""
        ours = content["ciphertext"][self._us.curve25519]
        digest = encode(hashlib.sha256(ours["body"].encode()).digest()[:12])
        peer = self._peers.get(sender_key) or _Peer()
        if digest in peer.read:
            return None
        message = vodozemac.AnyOlmMessage.from_parts(ours["type"], decode(ours["body"]))
        session, plaintext = self._open(sender_key, peer, message)
        peer.read = [*peer.read, digest][-REMEMBERED_MESSAGES:]
        self._peers[sender_key] = peer
        self._keep(sender_key, session)
        return dict(json.loads(plaintext))

    def check(self, sender: str, sender_key: str, payload: Json, known: Collection[Device]) -> None:
        """Raise `Rejected` unless the payload is for us, and from a device of `sender` that has this key."""
        if (payload["recipient"], payload["recipient_keys"]["ed25519"]) != (self._us.user, self._us.ed25519):
            raise Rejected("its key was meant for another device")
        if payload["sender"] != sender:
            raise Rejected("its key was sent under another's name")
        # A device may have been signed out since. Newer clients therefore send their keys along.
        if (keys := payload.get("sender_device_keys")) is not None:
            known = [device] if (device := devices.parse(sender, keys["device_id"], keys)) else []
        claimed = sender, sender_key, payload["keys"]["ed25519"]
        if not any((device.user, device.curve25519, device.ed25519) == claimed for device in known):
            raise Rejected("its key came from a device that the sender's homeserver does not list")

    def _open(
        self, sender_key: str, peer: _Peer, message: vodozemac.AnyOlmMessage
    ) -> tuple[vodozemac.Session, bytes]:
        first = message.to_pre_key()
        for session in map(_unpickle, peer.sessions):
            with suppress(vodozemac.OlmDecryptionException):
                return session, session.decrypt(message)
            if first and session.session_matches(first):
                raise Broken  # With a fallback key, accepting it again would turn the session back.
        if first:
            with suppress(vodozemac.SessionCreationException):
                return self._account.accept_session(sender_key, first)
        raise Broken

    async def _connect(self, strangers: Collection[Device]) -> None:
        for device, key in (await devices.claim(self._api, strangers) if strangers else {}).items():
            if is_signed(key, device.user, device.id, device.ed25519):
                with suppress(*MALFORMED):
                    self._keep(device.curve25519, self._account.start_session(device, key["key"]))

    def _sending_session(self, device: Device) -> vodozemac.Session | None:
        peer = self._peers.get(device.curve25519) or _Peer()
        return next(
            (each for each in map(_unpickle, peer.sessions) if each.session_id not in peer.retired), None
        )

    def _encrypt(self, device: Device, kind: str, content: Json) -> Json | None:
        if not (session := self._sending_session(device)):
            return None
        payload = {
            "type": kind,
            "content": content,
            "sender": self._us.user,
            "sender_device": self._us.id,
            "keys": {"ed25519": self._us.ed25519},
            "recipient": device.user,
            "recipient_keys": {"ed25519": device.ed25519},
        }
        try:
            message_type, body = session.encrypt(canonical(payload)).to_parts()
        except vodozemac.OlmEncryptionException:
            return None
        self._keep(device.curve25519, session)
        return {
            "algorithm": OLM,
            "sender_key": self._us.curve25519,
            "ciphertext": {device.curve25519: {"type": message_type, "body": encode(body)}},
        }

    def _keep(self, key: str, session: vodozemac.Session) -> None:
        peer = self._peers.setdefault(key, _Peer())
        others = [pickle for pickle in peer.sessions if _unpickle(pickle).session_id != session.session_id]
        peer.sessions = [session.pickle(PICKLE_KEY), *others][:MAX_SESSIONS]
        self._save(key)

    def _save(self, key: str) -> None:
        saved = {"key": key, "peer": asdict(self._peers[key])}
        self._vault.put(row("peer", self._us.curve25519, key), saved, KEEP_UNUSED)


def _unpickle(pickle: str) -> vodozemac.Session:
    return vodozemac.Session.from_pickle(pickle, PICKLE_KEY)
