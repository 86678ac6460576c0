"""People's names. A chat's member list gives a hundred for one call, and needs no access to contacts."""

import math
from contextlib import suppress
from urllib.parse import quote

import trio

from ..port import Message, Person, Unavailable
from .api import Api, ApiError, path

MAX_MEMBERS = 1000
MAX_REMEMBERED = 20_000
RELIST_SECONDS = 3600.0


class People:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._last_seen_in: dict[str, str] = {}
        self._names: dict[str, str] = {}
        self._aliases: dict[str, tuple[str, ...]] = {}
        self._relist_at: dict[str, float] = {}
        self._listing = trio.StrictFIFOLock()

    def saw(self, message: Message) -> None:
        if len(self._last_seen_in) > MAX_REMEMBERED:
            self._last_seen_in.clear()
            self._aliases.clear()
        if message.author.aliases:
            self._aliases[message.author.id] = message.author.aliases
        self._last_seen_in[message.author.id] = message.chat

    async def name_of(self, person_id: str) -> str:
        async with self._listing:
            chat = self._last_seen_in.get(person_id)
            if chat and self._relist_at.get(chat, -math.inf) <= trio.current_time():
                with suppress(ApiError):
                    await self.members(chat)
                self._relist_at[chat] = trio.current_time() + RELIST_SECONDS
        return self._names.get(person_id) or await self._from_contacts(person_id)

    async def aliases_of(self, person_id: str) -> tuple[str, ...]:
        if person_id not in self._aliases:
            user = (await self._api.get(f"/open-apis/contact/v3/users/{quote(person_id, safe='')}"))["user"]
            self._aliases[person_id] = tuple(
                str(user[key]) for key in ("user_id", "union_id") if user.get(key)
            )
        return self._aliases[person_id]

    async def members(self, chat: str) -> list[Person]:
        items = await self._api.items(path("chats/{}/members", chat), MAX_MEMBERS, page_size=100)
        members = [Person(item["member_id"], item.get("name") or "") for item in items]
        if len(self._names) > MAX_REMEMBERED:
            self._names.clear()
            self._relist_at.clear()
        self._names |= {person.id: person.name for person in members}
        return members

    async def _from_contacts(self, person_id: str) -> str:
        if person_id.startswith("ou_"):
            match await self._api.get(f"/open-apis/contact/v3/users/{quote(person_id, safe='')}"):
                case {"user": {"name": str(name)}} if name:
                    return name
        raise Unavailable("Feishu gives no name for this person")
