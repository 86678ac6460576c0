"""The account's identity, and its signature on our device, without which clients withhold keys.

An identity is never replaced here. The homeserver would ask for the password, which we do not have.
"""

import os
import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from ...port import Finding
from ..api import Api, ApiError, Json, path
from . import devices, secret_storage
from .encoding import MALFORMED, decode, encode, is_signed, signed
from .vault import Vault, row

_USAGES = ("master", "self_signing", "user_signing")
_DEFAULT_KEY = "m.secret_storage.default_key"
_SET_KEY = "Set MATRIX_RECOVERY_KEY to the account's recovery key, and restart the gateway."
_RESET = "Sign in as the bot in Element, and set up recovery under Settings, Encryption. " + _SET_KEY


class Unsigned(Exception):
    """Why our device cannot be signed."""

    def __init__(self, why: str, fix: str) -> None:
        what = f"The bot's device is not cross-signed, so some clients will withhold keys from it: {why}"
        self.finding = Finding("warning", what, fix)


class CrossSigning:
    def __init__(self, api: Api, vault: Vault, env: Mapping[str, str], user: str, device_id: str) -> None:
        self._api = api
        self._vault = vault
        self._written_key = env.get("MATRIX_RECOVERY_KEY", "").strip()
        self._output_file = env.get("MATRIX_RECOVERY_KEY_OUTPUT_FILE", "").strip()
        self._user = user
        self._device_id = device_id
        # An identity of our making, until the operator has its recovery key.
        self._made = row("identity", user)

    async def check(self) -> Finding:
        """Changes nothing."""
        published = await devices.query(self._api, [self._user])
        if self._is_signed(published):
            return Finding("ok", f"Encryption: the bot's device {self._device_id} is cross-signed")
        try:
            if self._key(published, "master"):
                await self._recover(published, self._recovery_key())
            else:
                await self._storage_for(self._recovery_key())
        except Unsigned as unsigned:
            return unsigned.finding
        if self._device(published):
            return Unsigned("the gateway has not signed it", "Restart the gateway.").finding
        return Finding("ok", "Encryption: the gateway will publish and cross-sign its keys when it starts")

    async def sign(self, device_keys: Json) -> Finding | None:
        """Returns what the operator has yet to do."""
        try:
            published = await devices.query(self._api, [self._user])
            if not self._key(published, "master"):
                await self._make_identity()
                published = await devices.query(self._api, [self._user])
            made = await self._vault.get(self._made)
            if made and _public(_private(made["master"])) != self._key(published, "master"):
                made = None  # Someone has replaced it since.
            if not self._is_signed(published):
                key = await self._recover(
                    published, decode(made["recovery"]) if made else self._recovery_key()
                )
                upload = {
                    self._user: {self._device_id: signed(device_keys, self._user, _public(key), key.sign)}
                }
                if (await self._api.call("POST", "keys/signatures/upload", upload)).get("failures"):
                    raise Unsigned("the homeserver rejects the signature", _RESET)
        except Unsigned as unsigned:
            return unsigned.finding
        except ApiError as error:
            return Unsigned(f"the homeserver refuses with {error}", _RESET).finding
        return await self._hand_over(decode(made["recovery"])) if made else None

    async def _make_identity(self) -> None:
        """Each step can be repeated after a crash. It is published last, once it can be recovered."""
        made = await self._vault.get(self._made) or {
            name: encode(os.urandom(32)) for name in (*_USAGES, "recovery")
        }
        recovery_key = self._recovery_key() or decode(made["recovery"])
        key_id = await self._storage_for(recovery_key)
        self._vault.put(self._made, made | {"recovery": encode(recovery_key)})
        await self._vault.flush()
        if not key_id:
            key_id = secrets.token_hex(16)
            await self._put(f"m.secret_storage.key.{key_id}", secret_storage.describe(recovery_key))
            await self._put(_DEFAULT_KEY, {"key": key_id})
        master, upload = _private(made["master"]), {}
        for usage in _USAGES:
            name, public = f"m.cross_signing.{usage}", _public(_private(made[usage]))
            stored = secret_storage.encrypt(recovery_key, name, made[usage].encode())
            await self._put(name, {"encrypted": {key_id: stored}})
            key = {"user_id": self._user, "usage": [usage], "keys": {f"ed25519:{public}": public}}
            upload[f"{usage}_key"] = signed(key, self._user, _public(master), master.sign)
        await self._api.call("POST", "keys/device_signing/upload", upload)

    async def _storage_for(self, recovery_key: bytes | None) -> str | None:
        """The id of the account's secret storage key, if it has one. Raises `Unsigned` if ours is not it."""
        if not (key_id := (await self._get(_DEFAULT_KEY)).get("key")):
            return None
        description = await self._get(f"m.secret_storage.key.{key_id}")
        try:
            if recovery_key and secret_storage.fits(recovery_key, description):
                return str(key_id)
        except MALFORMED:
            raise Unsigned("the account's secret storage is damaged", _RESET) from None
        if self._written_key:
            raise Unsigned("MATRIX_RECOVERY_KEY is not this account's current recovery key", _SET_KEY)
        raise Unsigned("the account already has a recovery key, and MATRIX_RECOVERY_KEY is not set", _SET_KEY)

    async def _recover(self, published: Json, recovery_key: bytes | None) -> Ed25519PrivateKey:
        """The secret half of the published self-signing key."""
        name = "m.cross_signing.self_signing"
        key_id = await self._storage_for(recovery_key)
        if not (key_id and recovery_key):
            raise Unsigned("the account has an identity, but no recovery key", _RESET)
        stored = await self._get(name)
        try:
            key = _private(secret_storage.decrypt(recovery_key, name, stored["encrypted"][key_id]).decode())
        except MALFORMED:
            raise Unsigned("the recovery key opens no self-signing key", _RESET) from None
        if _public(key) != self._key(published, "self_signing"):
            raise Unsigned("the recovery key is that of an earlier identity", _RESET)
        return key

    async def _hand_over(self, recovery_key: bytes) -> Finding | None:
        text = secret_storage.write_recovery_key(recovery_key)
        if text.replace(" ", "") == "".join(self._written_key.split()):
            self._vault.put(self._made, None)
            await self._vault.flush()
            return None
        what = "The bot's account has a new identity, whose recovery key"
        then = "Keep it safe, set MATRIX_RECOVERY_KEY to it, delete the file and restart the gateway."
        if not self._output_file:
            fix = f"Set MATRIX_RECOVERY_KEY_OUTPUT_FILE to a new file and restart, to get it there. {then}"
            return Finding("warning", f"{what} is only in the data folder", fix)
        file = Path(self._output_file).expanduser()
        try:
            if not file.exists() or file.read_bytes().strip() != text.encode():
                with open(file, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as output:
                    print(text, file=output)
        except OSError as error:
            fix = "Set MATRIX_RECOVERY_KEY_OUTPUT_FILE to a new file, and restart the gateway."
            return Finding("warning", f"{what} cannot be written to {file} ({error.strerror})", fix)
        return Finding("warning", f"{what} is in {file}", then)

    def _recovery_key(self) -> bytes | None:
        try:
            return secret_storage.read_recovery_key(self._written_key) if self._written_key else None
        except ValueError:
            why = "MATRIX_RECOVERY_KEY is mistyped: a recovery key has 48 characters, and is no passphrase"
            raise Unsigned(why, _SET_KEY) from None

    def _is_signed(self, published: Json) -> bool:
        master, key = self._key(published, "master"), self._key(published, "self_signing")
        return (
            bool(master and key)
            and is_signed(published["self_signing_keys"][self._user], self._user, master, master)
            and is_signed(self._device(published), self._user, key, key)
        )

    def _device(self, published: Json) -> Any:
        return published.get("device_keys", {}).get(self._user, {}).get(self._device_id)

    def _key(self, published: Json, usage: str) -> str:
        keys = published.get(f"{usage}_keys", {}).get(self._user, {}).get("keys", {})
        return str(next(iter(keys.values()), ""))

    async def _get(self, kind: str) -> Json:
        try:
            return await self._api.call("GET", path("user", self._user, "account_data", kind))
        except ApiError as error:
            if error.code != "M_NOT_FOUND":
                raise
            return {}

    async def _put(self, kind: str, content: Json) -> None:
        await self._api.call("PUT", path("user", self._user, "account_data", kind), content)


def _private(seed: str) -> Ed25519PrivateKey:
    return Ed25519PrivateKey.from_private_bytes(decode(seed))


def _public(key: Ed25519PrivateKey) -> str:
    return encode(key.public_key().public_bytes_raw())
