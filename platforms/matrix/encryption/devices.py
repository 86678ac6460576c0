"""People's devices, as their homeservers list them, and plain messages to them."""

import uuid
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from ..api import Api, Json, path
from .encoding import MALFORMED, decode, is_signed
from .errors import CannotEncrypt


@dataclass(frozen=True, slots=True)
class Device:
    user: str
    id: str
    curve25519: str
    ed25519: str


def parse(user: str, device_id: str, keys: Any) -> Device | None:
    """None unless the keys name this very device and are signed by it."""
    try:
        curve25519, ed25519 = (keys["keys"][f"{kind}:{device_id}"] for kind in ("curve25519", "ed25519"))
        if (keys["user_id"], keys["device_id"], len(decode(curve25519))) != (user, device_id, 32):
            return None
    except MALFORMED:
        return None
    return Device(user, device_id, curve25519, ed25519) if is_signed(keys, user, device_id, ed25519) else None


async def query(api: Api, users: Iterable[str]) -> Json:
    return await api.call("POST", "keys/query", {"device_keys": {user: [] for user in users}})


async def is_published(api: Api, user: str, device_id: str, our_key: str | None) -> bool:
    """Whether the server has our device's keys. Raises `CannotEncrypt` if it has others in their place."""
    keys = (await query(api, [user])).get("device_keys", {}).get(user, {}).get(device_id)
    if keys and not (our_key and is_signed(keys, user, device_id, our_key)):
        # Clients distrust a device whose keys change, and their owner may still be using them.
        raise CannotEncrypt(
            f"the device of MATRIX_ACCESS_TOKEN ({device_id}) has the keys of another client or data "
            "folder. Sign the bot in again, and use the new token only here"
        )
    return bool(keys)


def listed(answer: Json, users: Iterable[str]) -> set[Device]:
    """The sound devices of `users` in the answer to a `query`."""
    return {
        device
        for user in users
        for device_id, keys in answer.get("device_keys", {}).get(user, {}).items()
        if (device := parse(user, device_id, keys))
    }


async def claim(api: Api, devices: Iterable[Device]) -> dict[Device, Json]:
    """Take a one-time key of each device that has one left. Their signatures are not yet checked."""
    wanted: Json = {}
    for device in (devices := list(devices)):
        wanted.setdefault(device.user, {})[device.id] = "signed_curve25519"
    given = (await api.call("POST", "keys/claim", {"one_time_keys": wanted})).get("one_time_keys", {})
    return {
        device: key for device in devices for key in given.get(device.user, {}).get(device.id, {}).values()
    }


async def send(api: Api, kind: str, contents: Mapping[tuple[str, str], Json]) -> None:
    """`contents` is by user and device id, where "*" is all of a user's devices."""
    messages: Json = {}
    for (user, device_id), content in contents.items():
        messages.setdefault(user, {})[device_id] = content
    if messages:
        await api.call("PUT", path("sendToDevice", kind, uuid.uuid4().hex), {"messages": messages})
