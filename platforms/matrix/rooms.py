"""What the homeserver knows of the bot and its rooms: who is in them, and which are direct or encrypted."""

from collections.abc import Iterable
from dataclasses import dataclass

import trio

from ..port import Link
from . import wire
from .api import Api, ApiError, Json, path

_ENCRYPTED = "encrypted:"


@dataclass(frozen=True, slots=True)
class Roster:
    # Display names by id, of those who have joined or are invited.
    names: dict[str, str]
    # The bot came by an invitation to a direct chat.
    invited_direct: bool = False


class Rooms:
    def __init__(self, api: Api, link: Link) -> None:
        self._api = api
        self._link = link
        self._us = ""
        self._rosters: dict[str, Roster] = {}
        self._directs: Json | None = None
        # The list of direct chats can only be written whole.
        self._writing_directs = trio.Lock()
        self._opening = trio.Lock()

    async def us(self) -> str:
        self._us = self._us or (await self._api.call("GET", "account/whoami"))["user_id"]
        return self._us

    async def joined(self) -> list[str]:
        return list((await self._api.call("GET", "joined_rooms"))["joined_rooms"])

    async def state(self, room: str, kind: str) -> Json | None:
        try:
            return await self._api.call("GET", path("rooms", room, "state", kind, ""))
        except ApiError as error:
            if error.code != "M_NOT_FOUND":
                raise
            return None

    async def event(self, room: str, id_: str) -> Json | None:
        """None if it is not there, or not for the bot to see."""
        try:
            return await self._api.call("GET", path("rooms", room, "event", id_))
        except ApiError:
            return None

    async def is_encrypted(self, room: str) -> bool:
        """Asked afresh before each post in clear. Once true it stays so, whatever the server says later."""
        key = _ENCRYPTED + room
        if key in await self._link.load(key):
            return True
        if await self.state(room, "m.room.encryption") is None:
            return False
        await self._link.save({key: True})
        return True

    # Members

    async def members(self, room: str) -> Roster:
        """As the server has them now."""
        answer = await self._api.call(
            "GET", path("rooms", room, "members"), query={"not_membership": "leave"}
        )
        us, names = await self.us(), members_in(answer["chunk"])
        ours: Json = next((event for event in answer["chunk"] if event["state_key"] == us), {})
        return Roster(names, wire.part(ours, "unsigned", "prev_content").get("is_direct") is True)

    async def roster(self, room: str) -> Roster:
        """`members`, kept up to date by `follow`. Empty for a room that the bot may no longer read."""
        if room not in self._rosters:
            try:
                self._rosters[room] = await self.members(room)
            except ApiError:
                return Roster({})
        return self._rosters[room]

    def follow(self, room: str, events: Iterable[Json]) -> None:
        if room in self._rosters:
            _apply(self._rosters[room].names, events)

    def forget(self, room: str) -> None:
        self._rosters.pop(room, None)

    # Direct chats

    async def peer_of(self, room: str) -> str | None:
        """Whom the room was made a direct chat with. It may have grown since."""
        roster, us = await self.roster(room), await self.us()
        present = (person for person in roster.names if roster.invited_direct and person != us)
        return await self.listed_peer(room) or next(present, None)

    async def listed_peer(self, room: str) -> str | None:
        """`peer_of`, by the account's list of direct chats alone."""
        if (directs := self._directs) is None:
            directs = self._directs = await self._read_directs()
        return next((person for person, rooms in directs.items() if room in rooms), None)

    def forget_directs(self) -> None:
        self._directs = None

    async def mark_direct(self, room: str, person: str | None) -> None:
        """List the room in the account's direct chats, as clients do. None takes it off."""
        async with self._writing_directs:
            directs = await self._read_directs()
            directs = {each: [id_ for id_ in rooms if id_ != room] for each, rooms in directs.items()}
            if person:
                directs.setdefault(person, []).append(room)
            directs = {each: rooms for each, rooms in directs.items() if rooms}
            await self._api.call("PUT", await self._directs_path(), directs)
            self._directs = directs

    async def direct_with(self, person: str, encrypted: bool) -> str:
        """A room that only this person shares with the bot. If there is none, it is made."""
        async with self._opening:
            both, joined = {person, await self.us()}, await self.joined()
            for room in reversed((await self._read_directs()).get(person, [])):
                if room in joined and (await self.members(room)).names.keys() == both:
                    return str(room)
            encryption = {"type": "m.room.encryption", "content": {"algorithm": "m.megolm.v1.aes-sha2"}}
            request = {"preset": "trusted_private_chat", "is_direct": True, "invite": [person]}
            made = await self._api.call(
                "POST", "createRoom", {**request, "initial_state": [encryption] if encrypted else []}
            )
            await self.mark_direct(made["room_id"], person)
            return str(made["room_id"])

    async def _read_directs(self) -> Json:
        try:
            directs = await self._api.call("GET", await self._directs_path())
        except ApiError as error:
            if error.code != "M_NOT_FOUND":
                raise
            return {}
        return {person: rooms for person, rooms in directs.items() if isinstance(rooms, list)}

    async def _directs_path(self) -> str:
        return path("user", await self.us(), "account_data", "m.direct")


def members_in(events: Iterable[Json]) -> dict[str, str]:
    names: dict[str, str] = {}
    _apply(names, events)
    return names


def _apply(names: dict[str, str], events: Iterable[Json]) -> None:
    for event in events:
        if event.get("type") == "m.room.member" and "state_key" in event:
            content = wire.part(event, "content")
            if content.get("membership") in ("join", "invite"):
                names[event["state_key"]] = wire.string(content, "displayname")
            else:
                names.pop(event["state_key"], None)
