"""A room's events since the last sync: what the server left out is paged in, and the past is cut off."""

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing

from . import wire
from .api import Api, Json, path

PAGE = 250
MAX_PAGES = 40


class TooLong(Exception):
    """There is more than `MAX_PAGES` of it."""


async def backwards(
    api: Api, room: str, start: str | None, end: str | None = None, filter_: str | None = None
) -> AsyncGenerator[list[Json], None]:
    """Pages of events, newest first, from one token back to another. Raises `TooLong`."""
    for _ in range(MAX_PAGES):
        query = {"dir": "b", "from": start, "to": end, "limit": PAGE, "filter": filter_}
        page = await api.call("GET", path("rooms", room, "messages"), query=query)
        yield page["chunk"]
        # A page may be empty and not the last, where the bot may not see its events.
        if page.get("end") in (None, start):
            return
        start = page["end"]
    raise TooLong


class Timeline:
    """One room's part of one sync. `events` is oldest first, and keeps what was read before any failure."""

    def __init__(self, api: Api, room: str, section: Json, us: str) -> None:
        self._api = api
        self._room = room
        self._us = us
        self._given = wire.part(section, "timeline")
        self.events: list[Json] = list(self._given.get("events", ()))
        self.is_limited = bool(self._given.get("limited") and self._given.get("prev_batch"))

    async def fill(self, since: str, is_successor: bool) -> None:
        if self.is_limited:
            await self._prepend(self._given["prev_batch"], since)
        # What was said between the invitation and the join may be older than the last sync.
        if (join := self._last("join")) is None:
            return
        if is_successor:
            await self._prepend(since, None)
        elif self._was_invited(join) and self._last("invite", join) is None:
            await self._prepend(since, None, self._is_invite)

    def cut(self, began: float, is_successor: bool) -> None:
        """A room that the bot has just joined comes with its past, of which little was meant for it."""
        if (join := self._last("join")) is None:
            return
        invite = self._last("invite", join) if self._was_invited(join) else None
        start = 0 if is_successor else join if invite is None else invite
        before = [event for event in self.events[start:join] if wire.time_of(event) >= began]
        self.events = before + self.events[join:]

    @property
    def has_join(self) -> bool:
        return self._last("join") is not None

    async def _prepend(
        self, start: str, end: str | None, is_enough: Callable[[Json], bool] = lambda event: False
    ) -> None:
        async with aclosing(backwards(self._api, self._room, start, end)) as pages:
            async for page in pages:
                merged = {event["event_id"]: event for event in (*reversed(page), *self.events)}
                self.events = list(merged.values())
                if any(map(is_enough, page)):
                    return

    def _last(self, membership: str, before: int | None = None) -> int | None:
        indexes = reversed(range(len(self.events) if before is None else before))
        return next((n for n in indexes if wire.membership(self.events[n], self._us) == membership), None)

    def _was_invited(self, join: int) -> bool:
        return wire.part(self.events[join], "unsigned", "prev_content").get("membership") == "invite"

    def _is_invite(self, event: Json) -> bool:
        return wire.membership(event, self._us) == "invite"
