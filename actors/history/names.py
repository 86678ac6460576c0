"""People's and chats' display names, and people's time zones, for services whose events carry only ids."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from zoneinfo import ZoneInfo

import trio

from ...platforms.port import Connector, KnowsAliases, KnowsZones, Lists, Names, Person, Unavailable
from ..model.schedule import BadZone, zone_named
from ..model.wording import storable

_MAX_NAMES = 20_000
_MAX_NAME_CHARS = 64
_LOOKUP_SECONDS = 3
_LISTING_SECONDS = 10
_KEEP_SECONDS = 6 * 3600
_RETRY_SECONDS = 600
# People travel.
_ZONE_SECONDS = 3600


class Directory:
    def __init__(self, connector: Connector) -> None:
        self._connector = connector
        self._names: dict[str, str] = {}
        self._fresh_until: dict[str, float] = {}
        self._lookups = trio.CapacityLimiter(4)
        self._chats: Mapping[str, str] = {}
        self._chats_fresh_until = float("-inf")
        self._members: dict[str, tuple[list[Person] | None, float]] = {}
        self._zones: dict[str, tuple[ZoneInfo | None, float]] = {}

    def name_of(self, person: Person) -> str:
        """One short line, whatever its owner typed."""
        name = person.name or self._names.get(person.id) or person.id
        return " ".join(storable(name).split())[:_MAX_NAME_CHARS]

    async def chats(self, may_ask: bool) -> Mapping[str, str]:
        """Names by id. Empty where the service keeps no list."""
        if may_ask and trio.current_time() >= self._chats_fresh_until and isinstance(self._connector, Lists):
            self._chats_fresh_until = trio.current_time() + _RETRY_SECONDS
            with suppress(Unavailable), trio.move_on_after(_LOOKUP_SECONDS):
                listed = await self._connector.list_chats()
                self._chats = {chat: name[:_MAX_NAME_CHARS] for chat, name in listed.items() if name != chat}
        return self._chats

    def chat_name(self, chat: str) -> str | None:
        return self._chats.get(chat)

    def zone_of(self, person: Person) -> ZoneInfo | None:
        """Their own, where the service gives it."""
        return self._zones.get(person.id, (None,))[0]

    async def learn_setting(
        self, chat: str, direct: bool, asker: Person, before_waiting: Callable[[], None]
    ) -> None:
        """Look up the chat's name and the asker's zone, unless they are known."""
        now, connector = trio.current_time(), self._connector
        list_at = self._chats_fresh_until + (_KEEP_SECONDS if chat in self._chats else 0)
        async with trio.open_nursery() as nursery:
            if isinstance(connector, Lists) and not direct and now >= list_at:
                nursery.start_soon(self.chats, True)
            if isinstance(connector, KnowsZones) and now >= self._zones.get(asker.id, (None, now))[1]:
                nursery.start_soon(self._look_up_zone, connector, asker)
            if nursery.child_tasks:
                before_waiting()

    async def _look_up_zone(self, zones: KnowsZones, person: Person) -> None:
        zone = self.zone_of(person)
        with suppress(Unavailable, BadZone), trio.move_on_after(_LOOKUP_SECONDS):
            zone = zone_named(await zones.zone_of(person.id))
        self._zones[person.id] = zone, trio.current_time() + _ZONE_SECONDS

    async def with_aliases(self, person: Person) -> Person:
        if isinstance(self._connector, KnowsAliases):
            with suppress(Unavailable), trio.move_on_after(_LOOKUP_SECONDS):
                found = await self._connector.aliases_of(person.id)
                return replace(person, aliases=tuple(dict.fromkeys([*person.aliases, *found])))
        return person

    async def people_in(self, chat: str, asker: Person, speakers: Iterable[Person]) -> dict[Person, str]:
        """The chat's members with their names. Where the service lists none, those who have spoken."""
        listed, fresh_until = self._members.get(chat, (None, float("-inf")))
        if trio.current_time() >= fresh_until and isinstance(self._connector, Lists):
            with suppress(Unavailable), trio.move_on_after(_LISTING_SECONDS):
                listed = await self._connector.list_members(chat)
            self._members[chat] = listed, trio.current_time() + _RETRY_SECONDS
        heard = {person.id: person for person in [*speakers, asker]}
        for person in listed or ():
            self._names[person.id] = person.name or self._names.get(person.id, "")
        await self.learn(heard.values())
        people = {
            **{each.id: heard.get(each.id, each) for each in listed or heard.values()},
            asker.id: asker,
        }.values()
        return {person: self.name_of(person) for person in people if person.kind in ("member", "guest")}

    async def learn(
        self,
        people: Iterable[Person],
        seconds: float = _LOOKUP_SECONDS,
        before_waiting: Callable[[], None] = lambda: None,
    ) -> None:
        """Look up the nameless, in the order given, for `seconds` at most."""
        if len(self._fresh_until) > _MAX_NAMES:
            self._fresh_until.clear()
            self._names.clear()
            self._zones.clear()
            self._members.clear()
        now = trio.current_time()
        nameless = {}
        for person in people:
            if person.name:
                self._names[person.id] = person.name
                self._fresh_until[person.id] = now + _KEEP_SECONDS
            elif person.kind != "self" and self._fresh_until.get(person.id, now) <= now:
                nameless[person.id] = person
        if nameless and isinstance(self._connector, Names):
            before_waiting()
            with trio.move_on_after(max(seconds, 0)):
                async with trio.open_nursery() as nursery:
                    for person_id in nameless:
                        await self._lookups.acquire_on_behalf_of(slot := object())
                        nursery.start_soon(self._look_up, self._connector, person_id, slot)

    async def _look_up(self, names: Names, person_id: str, slot: object) -> None:
        try:
            self._names[person_id] = await names.name_of(person_id)
            self._fresh_until[person_id] = trio.current_time() + _KEEP_SECONDS
        except Unavailable:
            self._fresh_until[person_id] = trio.current_time() + _RETRY_SECONDS
        finally:
            self._lookups.release_on_behalf_of(slot)
