"""End-to-end encryption, as the connector sees it. It loads without the extra `matrix`.

The ratchets are vodozemac's. Every change to one is durable before anything depends on it: before the
connector commits a sync's token, before a key is published, and before a ciphertext leaves. So each method
can be repeated with the same input, after a crash, `NotStored`, or any of the API's failures.
"""

from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING

import trio

from ...port import Finding, Link, NeedsOperator, Unavailable
from ..api import Api, Json
from . import devices
from .cross_signing import CrossSigning
from .encoding import ENCRYPTED
from .errors import CannotEncrypt, NoKey, Rejected
from .vault import ChatOf, Vault, row
from .waiting import Late, Waiting

if TYPE_CHECKING:
    from .machine import Machine

__all__ = ["CannotEncrypt", "Encryption", "Late"]

_CLOSED = "The bot can neither read nor post in encrypted rooms"
_YES = ("true", "1", "yes", "on")


async def _same(room: str) -> str:
    return room


class Encryption:
    def __init__(self, api: Api, link: Link, env: Mapping[str, str], chat_of: ChatOf = _same) -> None:
        self._api = api
        self._link = link
        self._env = env
        self._chat_of = chat_of
        self._vault = Vault(link)
        self._waiting = Waiting(link, self._vault, self._open, chat_of)
        self._lock = trio.Lock()
        self._machine: Machine | None = None
        self._user = ""
        self._mode = _mode(env)
        # Why encrypted rooms are closed to us, if they are.
        self._obstacle = ""
        if self._mode == "off":
            self._obstacle = "MATRIX_E2EE_MODE is off"
        elif not find_spec("vodozemac"):
            self._obstacle = "encryption needs an extra: pip install 'hermes-troupe[matrix]'"

    @property
    def is_available(self) -> bool:
        """As far as is known without asking the homeserver."""
        return not self._obstacle

    async def start(self) -> None:
        """Publish and cross-sign our device's keys. Call it before the first sync."""
        await self._waiting.load()
        if machine := await self._ready():
            us = machine.account.device
            signing = CrossSigning(self._api, self._vault, self._env, us.user, us.id)
            todo = await signing.sign(machine.account.device_keys())
            self._link.warn("cross-signing", f"{todo.what}. {todo.fix}" if todo else None)
        elif self._mode == "required":
            raise NeedsOperator(f"Encryption is required, but {self._obstacle}")

    async def receive(self, sync: Json) -> Late:
        """Take in a sync's keys, before its rooms are read."""
        if machine := await self._ready():
            await machine.receive(sync)
        late = await self._waiting.retry()
        await self._vault.flush()
        return late

    async def decrypt(self, room: str, events: Sequence[Json]) -> list[Json]:
        """A timeline with its encrypted events opened. Those that do not open are left out, and wait."""
        machine = await self._ready()
        readable, keyless = await self._waiting.sift(room, events, self._user)
        await self._vault.flush()
        for event in keyless:
            if machine:
                await machine.request_key(room, event)
        return readable

    async def decrypt_fetched(self, room: str, event: Json) -> Json:
        """For one event from outside the timeline. Raises `Unavailable`."""
        if event.get("type") != ENCRYPTED:
            return event
        if not event.get("content"):
            raise Unavailable("it was deleted")
        try:
            plain = await self._open(room, event)
        except (NoKey, Rejected) as failure:
            raise Unavailable(f"it cannot be decrypted: {failure}") from None
        await self._vault.flush()
        return plain

    async def encrypt(self, room: str, kind: str, content: Json) -> Json:
        """The content of an m.room.encrypted event, whose key the room now has. Raises `CannotEncrypt`."""
        if not (machine := await self._ready()):
            raise CannotEncrypt(f"the room is encrypted, and {self._obstacle}")
        return await machine.sharing.encrypt(room, kind, content)

    async def check(self) -> list[Finding]:
        """Changes nothing, so it can run beside a gateway."""
        user, device_id = await self._identify()
        try:
            if self._obstacle:
                raise CannotEncrypt(self._obstacle)
            ours = await self._vault.get(row("public key", user, device_id))
            await devices.is_published(self._api, user, device_id, ours)
        except CannotEncrypt as obstacle:
            return [Finding("error" if self._mode == "required" else "warning", f"{_CLOSED}: {obstacle}")]
        return [await CrossSigning(self._api, self._vault, self._env, user, device_id).check()]

    async def _open(self, room: str, event: Json) -> Json:
        if not (machine := await self._ready()):
            raise NoKey(self._obstacle)
        return await machine.keys.open(await self._chat_of(room), room, event)

    async def _ready(self) -> "Machine | None":
        async with self._lock:
            if not (self._machine or self._obstacle):
                self._user, device_id = await self._identify()
                self._machine = None if self._obstacle else await self._open_machine(device_id)
        return self._machine

    async def _open_machine(self, device_id: str) -> "Machine | None":
        from .machine import Machine

        try:
            return await Machine.open(
                self._api, self._link, self._vault, self._waiting, self._user, device_id
            )
        except CannotEncrypt as obstacle:
            self._obstacle = str(obstacle)
            self._link.warn("encryption", f"{_CLOSED}: {obstacle}")
            return None

    async def _identify(self) -> tuple[str, str]:
        us = await self._api.call("GET", "account/whoami")
        if not us.get("device_id"):
            self._obstacle = self._obstacle or "MATRIX_ACCESS_TOKEN has no device. Get one by signing in"
        return us["user_id"], us.get("device_id", "")


def _mode(env: Mapping[str, str]) -> str:
    """As Hermes's adapter reads it, except that encryption is on unless it is turned off."""
    written = env.get("MATRIX_E2EE_MODE", "").strip().lower()
    if written in ("required", "require", *_YES):
        return "required"
    if written in ("off", "false", "0", "no"):
        return "off"
    if written not in ("", "optional", "prefer", "preferred"):
        raise NeedsOperator("MATRIX_E2EE_MODE must be off, optional or required")
    return "required" if not written and env.get("MATRIX_ENCRYPTION", "").lower() in _YES else "optional"
