"""Reading a room's past and its threads. What was encrypted before the bot joined stays unreadable."""

from collections.abc import Sequence

from ..port import MAX_THREAD_REPLIES, Page, Unavailable
from . import wire
from .api import Api, Json, path
from .reader import Reader

PAGE = 100


async def read_back(api: Api, reader: Reader, place: wire.Place, cursor: str | None) -> Page:
    query = {"dir": "b", "from": cursor, "limit": PAGE}
    answer = await api.call("GET", path("rooms", place.room, "messages"), query=query)
    further = None if answer.get("end") == cursor else answer.get("end")
    return await _page(reader, place, answer["chunk"], further)


async def read_thread(api: Api, reader: Reader, place: wire.Place, thread: str) -> Page:
    url = "/_matrix/client/v1/" + path("rooms", place.room, "relations", thread, "m.thread")
    events: list[Json] = []
    cursor = None
    for _ in range(MAX_THREAD_REPLIES // PAGE):
        answer = await api.call("GET", url, query={"from": cursor, "limit": PAGE})
        events += answer["chunk"]
        if not (cursor := answer.get("next_batch")):
            break
    return await _page(reader, place, events, None)


async def _page(reader: Reader, place: wire.Place, events: Sequence[Json], cursor: str | None) -> Page:
    messages, unreadable = [], 0
    for event in filter(_is_said, events):
        try:
            if message := await reader.as_it_stands(place, event):
                messages.append(message)
        except (Unavailable, *wire.MALFORMED):
            unreadable += 1
    return Page(messages, cursor, unreadable=unreadable)


def _is_said(event: Json) -> bool:
    is_aside = wire.related(event, "m.replace") or wire.related(event, "m.annotation")
    return event["type"] in ("m.room.message", wire.ENCRYPTED) and not (is_aside or wire.is_redacted(event))
