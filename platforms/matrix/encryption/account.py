"""Our device: its identity keys, and the one-time keys with which others reach it."""

from typing import Self

import vodozemac

from ...port import Link
from ..api import Api, Json
from . import devices
from .devices import Device
from .encoding import MEGOLM, OLM, decode, signed
from .errors import CannotEncrypt
from .vault import Vault, row

# vodozemac insists on a key. The store's encryption is what protects a pickle.
PICKLE_KEY = bytes(32)
ONE_TIME_KEYS = 50
_KIND = "signed_curve25519"


class Account:
    def __init__(self, api: Api, vault: Vault, user: str, device_id: str, olm: vodozemac.Account) -> None:
        self._api = api
        self._vault = vault
        self._olm = olm
        self._unsent: Json = {}
        self.is_new = False
        self.device = Device(user, device_id, olm.curve25519_key.to_base64(), olm.ed25519_key.to_base64())

    @classmethod
    async def open(cls, api: Api, link: Link, vault: Vault, user: str, device_id: str) -> Self:
        """Load or make the device's keys, and publish them. Raises `CannotEncrypt`."""
        name = row("account", user, device_id)
        pickle = await vault.get(name)
        olm = vodozemac.Account.from_pickle(pickle, PICKLE_KEY) if pickle else vodozemac.Account()
        account = cls(api, vault, user, device_id, olm)
        published = await devices.is_published(api, user, device_id, account.device.ed25519)
        if not published:
            account.is_new = not pickle
            account._save()
            vault.put(row("public key", user, device_id), account.device.ed25519)
            await vault.flush()
            if not await link.load(name):
                raise CannotEncrypt("only the gateway keeps encryption keys")
            await api.call("POST", "keys/upload", {"device_keys": account.device_keys()})
        if account.is_new:
            await account.replenish(0, needs_fallback=True)
        return account

    def device_keys(self) -> Json:
        us = self.device
        keys = {f"curve25519:{us.id}": us.curve25519, f"ed25519:{us.id}": us.ed25519}
        return self._sign({"user_id": us.user, "device_id": us.id, "algorithms": [OLM, MEGOLM], "keys": keys})

    async def keep_stocked(self, sync: Json) -> None:
        """Call it after the sync's messages are read, which may need the fallback key that it retires."""
        counts = sync.get("device_one_time_keys_count", {_KIND: ONE_TIME_KEYS})
        unused = sync.get("device_unused_fallback_key_types", [_KIND])
        await self.replenish(counts.get(_KIND, 0), needs_fallback=_KIND not in unused)

    async def replenish(self, left: int, *, needs_fallback: bool) -> None:
        if not self._unsent and (left <= ONE_TIME_KEYS // 2 or needs_fallback):
            self._olm.generate_one_time_keys(max(ONE_TIME_KEYS - left, 0))
            self._unsent["one_time_keys"] = self._offer(self._olm.one_time_keys)
            if needs_fallback:
                # Both are missing from vodozemac's type stubs.
                self._olm.generate_fallback_key()  # type: ignore[attr-defined]
                fallback = self._olm.fallback_key  # type: ignore[attr-defined]
                self._unsent["fallback_keys"] = self._offer(fallback, fallback=True)
            # Already now: a key that a crash keeps from the server does no harm, and one offered twice does.
            self._olm.mark_keys_as_published()
            self._save()
        if self._unsent:
            await self._vault.flush()
            await self._api.call("POST", "keys/upload", self._unsent)
            self._unsent = {}

    async def replace_one_time_keys(self) -> None:
        """After a restore, the server offers keys whose secret halves we lack. Only a claim removes one."""
        for _ in range(4 * ONE_TIME_KEYS):
            key = (await devices.claim(self._api, [self.device])).get(self.device)
            if not key or key.get("fallback"):
                break
        await self.replenish(0, needs_fallback=True)

    def start_session(self, device: Device, one_time_key: str) -> vodozemac.Session:
        parse = vodozemac.Curve25519PublicKey.from_base64
        return self._olm.create_outbound_session(parse(device.curve25519), parse(one_time_key))

    def accept_session(
        self, sender_key: str, first: vodozemac.PreKeyMessage
    ) -> tuple[vodozemac.Session, bytes]:
        """Uses up the one-time key that the message names."""
        accepted = self._olm.create_inbound_session(
            vodozemac.Curve25519PublicKey.from_base64(sender_key), first
        )
        self._save()
        return accepted

    def _offer(self, keys: dict[str, vodozemac.Curve25519PublicKey], **marks: bool) -> Json:
        return {f"{_KIND}:{id_}": self._sign({"key": key.to_base64(), **marks}) for id_, key in keys.items()}

    def _sign(self, value: Json) -> Json:
        us = self.device
        return signed(value, us.user, us.id, lambda data: decode(self._olm.sign(data).to_base64()))

    def _save(self) -> None:
        self._vault.put(row("account", self.device.user, self.device.id), self._olm.pickle(PICKLE_KEY))
