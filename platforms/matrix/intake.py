"""The /sync loop. A batch and the token after it are one commit, and only then is the token used."""

import json
import secrets
from collections.abc import Iterator
from contextlib import contextmanager

from ..kit.acks import stored
from ..kit.nursery import open_helpers
from ..port import NETWORK_DEADLINE, Deleted, Event, Link, NeedsOperator, Outage
from . import wire
from .api import Api, ApiError, Json
from .encryption import Encryption
from .membership import Membership
from .reader import Reader
from .rooms import Rooms
from .settings import Settings
from .timeline import MAX_PAGES, PAGE, Timeline, TooLong
from .upgrades import Upgrades

POLL_SECONDS = 25
# An account in many large rooms takes its server this long.
OVERVIEW_DEADLINE = 300.0
TIMELINE_LIMIT = 50
# After so many tries of one batch, what a room's server cannot give is skipped, so that the others go on.
MAX_TRIES = 8

_CURSOR = "cursor:sync"
_NOTHING = {"not_types": ["*"]}
_TOMBSTONE = "m.room.tombstone"


def _filter(timeline: Json, state: list[str]) -> str:
    room = {"timeline": timeline, "state": {"types": state}, "ephemeral": _NOTHING, "account_data": _NOTHING}
    return json.dumps({"room": room, "presence": _NOTHING, "account_data": {"types": ["m.direct"]}})


async def overview(api: Api) -> Json:
    """A sync without messages: the rooms, their names and the open invitations. It acknowledges nothing."""
    # Synapse answers a repeated request from a cache, for minutes. A type that nothing has makes it new.
    state = ["m.room.name", "m.room.canonical_alias", _TOMBSTONE, f"hermes_troupe.{secrets.token_hex(8)}"]
    query = {"filter": _filter({"limit": 1, **_NOTHING}, state), "set_presence": "offline"}
    return await api.read(
        api.request("GET", "sync", None, query, timeout=OVERVIEW_DEADLINE), OVERVIEW_DEADLINE
    )


class Intake:
    def __init__(
        self,
        api: Api,
        link: Link,
        settings: Settings,
        rooms: Rooms,
        upgrades: Upgrades,
        membership: Membership,
        encryption: Encryption,
        reader: Reader,
    ) -> None:
        self._api = api
        self._link = link
        self._settings = settings
        self._rooms = rooms
        self._upgrades = upgrades
        self._membership = membership
        self._encryption = encryption
        self._reader = reader
        self._has_looked_around = False
        self._tries = 0

    async def run(self) -> None:
        us = await self._rooms.us()
        cursor = (await self._link.load(_CURSOR)).get(_CURSOR)
        await self._encryption.start()
        if cursor is None or cursor["account"] != us:
            began, sync = self._link.now(), await overview(self._api)
            await self._look_around(sync)
            cursor = await self._commit({**sync, "rooms": {}}, {"account": us, "began": began})
        elif not self._has_looked_around:
            await self._look_around(await overview(self._api))
        async with open_helpers() as helpers:
            sync = await self._sync(cursor["since"], 0)
            self._link.up()
            helpers.start_soon(self._membership.keep_joining)
            while True:
                cursor = await self._commit(sync, cursor)
                sync = await self._sync(cursor["since"], POLL_SECONDS)

    async def place(self, room: str) -> wire.Place:
        names = (await self._rooms.roster(room)).names
        direct = len(names) <= 2 and await self._rooms.peer_of(room) is not None
        chat, us = await self._upgrades.chat_of(room), await self._rooms.us()
        return wire.Place(room, chat, us, self._link.now(), names, direct, self._settings.ignored)

    async def _look_around(self, sync: Json) -> None:
        """Invitations and upgrades are told once, perhaps before the config allowed them."""
        for room, section in wire.part(sync, "rooms", "join").items():
            await self._notice_upgrade(room, wire.part(section, "state").get("events", []))
        for room, section in wire.part(sync, "rooms", "invite").items():
            await self._membership.invited(room, section)
        await self._membership.warn_of_absences()
        self._has_looked_around = True

    async def _sync(self, since: str, seconds: int) -> Json:
        filter_ = _filter({"limit": TIMELINE_LIMIT}, [_TOMBSTONE])
        query, deadline = (
            {"since": since, "timeout": seconds * 1000, "filter": filter_},
            seconds + NETWORK_DEADLINE,
        )
        try:
            return await self._api.read(
                self._api.request("GET", "sync", None, query, timeout=deadline), deadline
            )
        except ApiError as error:
            if error.status != 400:
                raise
            raise NeedsOperator(
                f"The homeserver refuses the saved position, {error}. Run `troupe cursor reset matrix`"
            ) from None

    async def _commit(self, sync: Json, cursor: Json) -> Json:
        """Returns the cursor that follows."""
        self._tries += 1
        late = await self._encryption.receive(sync)
        if wire.part(sync, "account_data").get("events"):
            self._rooms.forget_directs()
        joined, left = (wire.part(sync, "rooms", kind) for kind in ("join", "leave"))
        events: list[Event] = []
        for room, plain in late.events.items():
            events += await self._read(room, plain, set())
        for room, section in joined.items():  # First, since a successor may be in the same batch.
            for name in ("state", "timeline"):
                await self._notice_upgrade(room, wire.part(section, name).get("events", []))
        for room, section in (*joined.items(), *left.items()):
            with self._sparing_others(room, "its events"):
                if room in joined:
                    await self._membership.entered(room)
                events += await self._read_room(room, section, cursor)
        for room, section in wire.part(sync, "rooms", "invite").items():
            await self._membership.invited(room, section)
        following = {**cursor, "since": sync["next_batch"]}
        if events or late.state or following != cursor:
            await stored(self._link.submit(events, {**late.state, _CURSOR: following}))
        self._tries = 0
        for room, section in left.items():
            await self._membership.left(room, wire.part(section, "timeline").get("events", []))
        return following

    async def _notice_upgrade(self, room: str, events: list[Json]) -> None:
        for event in events:
            if event.get("type") == _TOMBSTONE and event.get("state_key") == "":
                await self._membership.upgraded(room, event)

    async def _read_room(self, room: str, section: Json, cursor: Json) -> list[Event]:
        timeline = Timeline(self._api, room, section, await self._rooms.us())
        is_successor = await self._upgrades.chat_of(room) != room
        with self._sparing_others(room, "what was said while the bot was away"):
            await timeline.fill(cursor["since"], is_successor)
        if timeline.is_limited or timeline.has_join:
            self._rooms.forget(room)
        self._rooms.follow(room, timeline.events)
        timeline.cut(cursor["began"], is_successor)
        said = [
            event for event in timeline.events if "state_key" not in event and not wire.is_redacted(event)
        ]
        in_clear = {event["event_id"] for event in said if event["type"] != wire.ENCRYPTED}
        return await self._read(room, await self._encryption.decrypt(room, said), in_clear)

    async def _read(self, room: str, plain: list[Json], in_clear: set[str]) -> list[Event]:
        if not plain:
            return []
        place, events = await self.place(room), []
        for each in plain:
            with self._sparing_others(room, "an event"):
                if event := await self._reader.read(place, each, each["event_id"] in in_clear):
                    events.append(event)
        peer = None if place.direct else await self._rooms.peer_of(room)
        if peer and await self._membership.leave_if_outgrown(room, place.chat, peer):
            return [event for event in events if isinstance(event, Deleted)]
        return events

    @contextmanager
    def _sparing_others(self, room: str, what: str) -> Iterator[None]:
        """Trouble that may pass has the whole batch tried again. Other trouble costs only `what`."""
        try:
            yield
        except TooLong:
            self._skip(room, f"only the last {MAX_PAGES * PAGE:,} events of {what} were read")
        except (ApiError, Outage) as error:
            if isinstance(error, Outage) and (error.retry_after or self._tries < MAX_TRIES):
                raise
            self._skip(room, f"{what} could not be read: {error}")
        except wire.MALFORMED as error:
            self._skip(room, f"{what} could not be read: it is malformed ({type(error).__name__})")

    def _skip(self, room: str, why: str) -> None:
        self._link.warn(f"unread:{room}", f"in {room}, {why}")
