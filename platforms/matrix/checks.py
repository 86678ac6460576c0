"""What doctor and setup try: the token, and the bot's place in each enabled room. Nothing is changed."""

from collections.abc import Collection
from importlib.util import find_spec
from typing import Any

from ..port import Finding
from . import wire
from .api import Api, ApiError, Json
from .encryption import Encryption
from .intake import overview
from .rooms import Rooms

MAX_ROOMS = 40


def room_names(sync: Json) -> dict[str, str]:
    """By id, of the rooms that the bot is in or is invited to. One with no name has its id."""
    names = {}
    for room, state in _states(sync, "join", "invite").items():
        names[room] = (
            wire.string(wire.part(state, "m.room.name"), "name")
            or wire.string(wire.part(state, "m.room.canonical_alias"), "alias")
            or room
        )
        if _successor(state):
            names[room] += " (before its upgrade)"
    return names


async def check(api: Api, rooms: Rooms, encryption: Encryption, chats: Collection[str]) -> list[Finding]:
    findings = [Finding("ok", f"MATRIX_ACCESS_TOKEN is the bot {await rooms.us()}")]
    sync = await overview(api) if chats else {}
    joined, invited = _states(sync, "join"), _states(sync, "invite")
    for chat in list(chats)[:MAX_ROOMS]:
        room, upgraded = chat, dict(joined)
        while successor := _successor(upgraded.pop(room, {})):
            room = successor
        if room in invited:
            findings.append(Finding("ok", f"The bot is invited to {room}, and joins when the gateway runs"))
        elif room not in joined:
            what = (
                f"the enabled room {chat}" if room == chat else f"{room}, which replaces the enabled {chat}"
            )
            fix = "Invite it. enabled_chats takes ids, such as !abc123:example.org, and not names or aliases."
            findings.append(Finding("error", f"The bot is not in {what}", fix))
        else:
            findings += await _in_room(rooms, encryption, room)
    if find_spec("mautrix"):
        what = "Outside the gateway, `hermes send` and `hermes cron run` post with Hermes's own adapter"
        fix = "It may post in clear in an encrypted room. Keep them to other rooms, or uninstall mautrix."
        findings.append(Finding("warning", what, fix))
    return findings + await encryption.check()


async def _in_room(rooms: Rooms, encryption: Encryption, room: str) -> list[Finding]:
    try:
        encrypted = await rooms.state(room, "m.room.encryption") is not None
        levels = await rooms.state(room, "m.room.power_levels") or {}
    except ApiError as error:
        return [Finding("warning", f"The state of {room} cannot be read: {error}")]
    if encrypted and not encryption.is_available:
        fix = "Run `pip install 'hermes-troupe[matrix]'` in Hermes's environment, and leave encryption on."
        return [Finding("error", f"{room} is encrypted, so the bot can neither read nor post there", fix)]
    kind = wire.ENCRYPTED if encrypted else "m.room.message"
    has: Any = wire.part(levels, "users").get(await rooms.us(), levels.get("users_default", 0))
    needs: Any = wire.part(levels, "events").get(kind, levels.get("events_default", 0))
    if float(has) < float(needs):
        return [Finding("error", f"The bot may not post in {room}", f"Raise its power level to {needs}.")]
    return []


def _states(sync: Json, *kinds: str) -> dict[str, Json]:
    """By room, the content of each type of state."""
    return {
        room: {
            event.get("type"): event.get("content")
            for part in ("state", "invite_state")
            for event in wire.part(section, part).get("events", ())
        }
        for kind in kinds
        for room, section in wire.part(sync, "rooms", kind).items()
    }


def _successor(state: Json) -> str:
    return wire.string(wire.part(state, "m.room.tombstone"), "replacement_room")
