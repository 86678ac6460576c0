"""What an event means, where that takes a look at another: edits, reactions and replies."""

from dataclasses import replace

from ..port import Deleted, Echo, Edited, Event, Link, Message, Unavailable
from . import cards, wire
from .api import Json
from .cards import Cards
from .encryption import Encryption
from .rooms import Rooms
from .wire import Place

KEEP_EDITS = 30 * 86400.0


class Reader:
    def __init__(self, link: Link, rooms: Rooms, encryption: Encryption) -> None:
        self._link = link
        self._rooms = rooms
        self._encryption = encryption
        self._cards = Cards(link)

    async def read(self, place: Place, event: Json, in_clear: bool) -> Event | None:
        """`event` is decrypted, and `in_clear` says that it came so."""
        if event["type"] == "m.room.redaction":
            # The server has checked the right to redact only if it could read the event.
            return await self._redaction(place, event) if in_clear else None
        if event["sender"] == place.us:
            post, shown = wire.post_id(event), wire.related(event, "m.replace") or event["event_id"]
            return Echo(place.chat, shown, post) if post and event["type"] != "m.reaction" else None
        if event["type"] == "m.reaction":
            return await self._reaction(place, event)
        if original := wire.related(event, "m.replace"):
            return await self._edit(place, original, event, in_clear)
        message = wire.message(place, event)
        if message and message.mentions_us and await self._inherits_mention(place, event, message):
            return replace(message, mentions_us=False)
        return message

    async def fetch(self, place: Place, id_: str) -> Message:
        """A message as it stands now, with its latest edit. Raises `Unavailable`."""
        original = await self._rooms.event(place.room, id_)
        if original is None or wire.is_redacted(original):
            raise Unavailable("the message is gone")
        if message := await self.as_it_stands(place, original):
            return message
        raise Unavailable("it is not a message")

    async def as_it_stands(self, place: Place, original: Json) -> Message | None:
        """Of an event that was fetched, and so has its latest edit with it. Raises `Unavailable`."""
        edit, content = wire.part(original, "unsigned", "m.relations", "m.replace"), None
        if edit.get("content") and _may_edit(original, edit, edit.get("type") != wire.ENCRYPTED):
            edit = await self._encryption.decrypt_fetched(place.room, edit)
            content = wire.part(edit, "content", "m.new_content") or None
        return wire.message(place, await self._encryption.decrypt_fetched(place.room, original), content)

    async def _edit(self, place: Place, id_: str, edit: Json, in_clear: bool) -> Edited | None:
        """The server lets anyone send an edit of anything, and leaves it to clients to ignore it."""
        original = await self._rooms.event(place.room, id_)
        if original is None or not _may_edit(original, edit, in_clear):
            return None
        message = wire.message(place, original, wire.part(edit, "content", "m.new_content"))
        if message is None:
            return None
        await self._link.save({_edit_key(edit["event_id"]): id_}, KEEP_EDITS)
        return Edited(place.chat, message, min(wire.time_of(edit), place.now + wire.CLOCK_SKEW))

    async def _redaction(self, place: Place, event: Json) -> Deleted | Edited | None:
        if not (id_ := wire.redacted_by(event)):
            return None
        if not (original := (await self._link.load(_edit_key(id_))).get(_edit_key(id_))):
            return Deleted(place.chat, id_)
        try:  # Removing an edit brings back the wording before it.
            return Edited(place.chat, await self.fetch(place, original), wire.time_of(event))
        except Unavailable:
            return Deleted(place.chat, original)

    async def _reaction(self, place: Place, event: Json) -> Event | None:
        key = cards.button(wire.string(wire.part(event, "content", "m.relates_to"), "key"))
        if not (key and (id_ := wire.related(event, "m.annotation"))):
            return None
        card = await self._rooms.event(place.room, id_)
        if card is None or card["sender"] != place.us:
            return None
        person = place.person(event["sender"])
        return await self._cards.pressed(
            place.chat, wire.post_id(card), event["event_id"], person, key, place.direct
        )

    async def _inherits_mention(self, place: Place, event: Json, message: Message) -> bool:
        """Some clients copy into a reply the mentions of what it answers, so a colleague's would call us."""
        if not message.quotes or wire.shows_mention(place, event):
            return False
        quoted = await self._rooms.event(place.room, message.quotes)
        if quoted is None or quoted["sender"] == place.us:
            return False
        try:
            quoted = await self._encryption.decrypt_fetched(place.room, quoted)
        except Unavailable:
            return False
        return place.us in wire.listed_mentions(wire.part(quoted, "content"))


def _may_edit(original: Json, edit: Json, in_clear: bool) -> bool:
    return (
        original["sender"] == edit.get("sender")
        and not wire.is_redacted(original)
        and not wire.related(original, "m.replace")
        and not (in_clear and original["type"] == wire.ENCRYPTED)
    )


def _edit_key(edit: str) -> str:
    return f"edit:{edit}"
