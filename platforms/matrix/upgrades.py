"""Following a room to its successor. The chat keeps its first id, and so its settings, history and memory."""

from ..port import Audience, Link
from . import wire
from .api import ApiError, Json
from .rooms import Rooms

_UPGRADE = "upgrade:"


class Upgrades:
    """A successor counts once both rooms name each other. Else a moderator could annex another chat."""

    def __init__(self, rooms: Rooms, link: Link, audience: Audience) -> None:
        """A successor that is listed in the config is a chat of its own."""
        self._rooms = rooms
        self._link = link
        self._audience = audience
        # By old room: its successor, a server that knows that one, and whether it is confirmed.
        self._known: dict[str, Json] | None = None

    async def note(self, room: str, tombstone: Json) -> None:
        successor = wire.string(wire.part(tombstone, "content"), "replacement_room")
        known = (await self._all()).get(room, {})
        if successor.startswith("!") and successor not in (room, known.get("room")):
            via = wire.string(tombstone, "sender").partition(":")[2]
            await self._set(room, {"room": successor, "via": via, "confirmed": None})

    async def awaited(self) -> dict[str, str]:
        """The successors that the bot has yet to join, each with a server to join through."""
        return {
            each["room"]: each["via"] for each in (await self._all()).values() if each["confirmed"] is None
        }

    async def confirm(self, room: str) -> None:
        """Call for a room that the bot is in, before its events are read."""
        for old, upgrade in list((await self._all()).items()):
            if upgrade["room"] == room and upgrade["confirmed"] is None:
                try:
                    creation = await self._rooms.state(room, "m.room.create")
                except ApiError:
                    continue
                confirmed = wire.part(creation, "predecessor").get("room_id") == old
                await self._set(old, {**upgrade, "confirmed": confirmed})

    async def chat_of(self, room: str) -> str:
        return _last(room, {new: old for old, new in (await self._successors()).items()})

    async def room_of(self, chat: str) -> str:
        return _last(chat, await self._successors())

    async def predecessors(self, room: str) -> list[str]:
        return [old for old, new in (await self._successors()).items() if new == room]

    async def _successors(self) -> dict[str, str]:
        upgrades = (await self._all()).items()
        return {
            old: up["room"]
            for old, up in upgrades
            if up["confirmed"] and up["room"] not in self._audience.chats
        }

    async def _all(self) -> dict[str, Json]:
        if self._known is None:
            saved = await self._link.load(_UPGRADE)
            self._known = self._known or {key.removeprefix(_UPGRADE): each for key, each in saved.items()}
        return self._known

    async def _set(self, room: str, upgrade: Json) -> None:
        await self._link.save({_UPGRADE + room: upgrade})
        (await self._all())[room] = upgrade


def _last(room: str, steps: dict[str, str]) -> str:
    """Each step is used up, since two rooms can name each other."""
    while room in steps:
        room = steps.pop(room)
    return room
