"""Posting under the post's id as the transaction id, and finding out afterwards whether it arrived."""

import json
from contextlib import aclosing, suppress

import trio

from ..port import (
    Link,
    NeedsOperator,
    NotSent,
    NotStored,
    Outage,
    Outcome,
    Post,
    Refused,
    Sent,
    Target,
    Unknown,
)
from . import cards, media, render, timeline, wire
from .api import FAILURES, Api, ApiError, Json, path
from .cards import Cards
from .encryption import CannotEncrypt, Encryption
from .rooms import Rooms
from .settings import BuiltinRules
from .upgrades import Upgrades

# Buttons are a convenience, and must not hold up the chat's next post for long.
BUTTON_SECONDS = 10.0


class Sender:
    def __init__(
        self,
        api: Api,
        link: Link,
        rooms: Rooms,
        upgrades: Upgrades,
        encryption: Encryption,
        rules: BuiltinRules,
    ) -> None:
        self._api = api
        self._link = link
        self._rooms = rooms
        self._upgrades = upgrades
        self._encryption = encryption
        self._rules = rules
        self._cards = Cards(link)

    async def send(self, post: Post) -> Outcome:
        try:
            room = await self._room(post.target)
            encrypted = await self._rooms.is_encrypted(room)
            outcome = await self._post(post, room, encrypted)
        except ApiError as error:
            forbidden = ": the bot is not in the room, or may not post there" if error.status == 403 else ""
            return Refused(f"{error}{forbidden}")
        except (CannotEncrypt, media.TooLarge) as error:
            return Refused(str(error))
        except Outage as outage:
            return NotSent(str(outage), outage.retry_after)
        except (NeedsOperator, NotStored) as error:
            return NotSent(str(error), retry_after=60)
        return await self._finish(post, room, outcome.message_id) if isinstance(outcome, Sent) else outcome

    async def reconcile(self, post: Post, first_tried_at: float) -> Outcome:
        """Look in the room, since sending again is not enough.

        Synapse knows a transaction id for a day, and only from the same device. So the id guards against
        an attempt that is still under way, and the room's history against all others.
        """
        try:
            room = await self._room(post.target)
            # The room may have been upgraded since the attempt.
            for each in dict.fromkeys([room, *await self._upgrades.predecessors(room)]):
                if found := await self._find(each, post.id, first_tried_at - wire.CLOCK_SKEW):
                    return await self._finish(post, each, found)
        except (*FAILURES, timeline.TooLong) as error:
            return Unknown(f"cannot read the room's history: {str(error) or 'it is too long'}")
        return NotSent("not in the room's history")

    async def _room(self, target: Target) -> str:
        """`hermes send` may name a person or an alias in place of a room."""
        chat = target.chat or (target.person.id if target.person else "")
        if chat.startswith("@"):
            return await self._rooms.direct_with(chat, self._encryption.is_available)
        if chat.startswith("#"):
            chat = (await self._api.call("GET", path("directory", "room", chat)))["room_id"]
        return await self._upgrades.room_of(chat)

    async def _post(self, post: Post, room: str, encrypted: bool) -> Outcome:
        target = post.target
        # A message's route is its room. After an upgrade, there is nothing here to attach an answer to.
        relation = _relation(target) if target.route in ("", room) else None
        # Mentioning a bot would ask it a question.
        asker = target.person if target.person and target.person.kind != "bot" and not target.direct else None
        greeted = None if relation or not (target.reply_to or target.private) else asker
        if post.file:
            content = await media.upload(self._api, post.file, post.text, encrypted)
        else:
            content = render.of_post(post, greeted)
        if post.card:
            await self._cards.remember(target.chat, post.id, post.card)
        if post.replaces:
            return await self._put(
                room, "m.room.message", post.id, render.edit(content, post.replaces), encrypted
            )
        if asker and (target.reply_to or greeted):
            content["m.mentions"] = {
                "user_ids": list({asker.id: 0} | {ping.person.id: 0 for ping in post.pings})
            }
        if target.thread:
            await self._rules.join_thread(target.thread)
        if relation:
            try:
                related = {**content, "m.relates_to": relation}
                return await self._put(room, "m.room.message", post.id, related, encrypted)
            except ApiError as error:
                # No thread can start at an event that is gone, or that has a relation of its own.
                if error.status != 400:
                    raise
        return await self._put(room, "m.room.message", post.id, content, encrypted)

    async def _put(self, room: str, kind: str, id_: str, content: Json, encrypted: bool) -> Outcome:
        if encrypted:
            kind, content = wire.ENCRYPTED, await self._encryption.encrypt(room, kind, content)
        where = path("rooms", room, "send", kind, id_)
        answer = await self._api.attempt(self._api.request("PUT", where, {**content, wire.POST_FIELD: id_}))
        return Sent(answer["event_id"]) if isinstance(answer, dict) else answer

    async def _find(self, room: str, post: str, since: float) -> str | None:
        ours = json.dumps({"senders": [await self._rooms.us()]})
        async with aclosing(timeline.backwards(self._api, room, None, filter_=ours)) as pages:
            async for page in pages:
                if found := next((event for event in page if wire.post_id(event) == post), None):
                    return str(found["event_id"])
                if page and wire.time_of(page[-1]) < since:
                    break
        return None

    async def _finish(self, post: Post, room: str, event: str) -> Sent:
        """It has arrived, whatever becomes of its buttons."""
        with suppress(*FAILURES, CannotEncrypt, NotStored), trio.move_on_after(BUTTON_SECONDS):
            if post.replaces:
                await self._remove_buttons(room, post.replaces)
            elif post.card:
                await self._add_buttons(room, event, post.id, cards.buttons(post.card))
        return Sent(post.replaces or event)

    async def _add_buttons(self, room: str, event: str, post: str, keys: list[str]) -> None:
        """The bot reacts first, so that a person need only tap."""
        encrypted, added = await self._rooms.is_encrypted(room), []
        for number, key in enumerate(keys):
            content = {"m.relates_to": {"rel_type": "m.annotation", "event_id": event, "key": key}}
            outcome = await self._put(room, "m.reaction", f"{post}.{number}", content, encrypted)
            if not isinstance(outcome, Sent):
                return
            added.append(outcome.message_id)
            await self._link.save({_buttons_key(event): added}, cards.KEEP_SECONDS)

    async def _remove_buttons(self, room: str, event: str) -> None:
        key = _buttons_key(event)
        if reactions := (await self._link.load(key)).get(key):
            await self._link.save({key: None})
            for reaction in reactions:
                await self._api.call("PUT", path("rooms", room, "redact", reaction, "button"), {})


def _relation(target: Target) -> Json | None:
    if not target.thread:
        return {"m.in_reply_to": {"event_id": target.reply_to}} if target.reply_to else None
    answered = target.reply_to or target.thread
    return {
        "rel_type": "m.thread",
        "event_id": target.thread,
        "m.in_reply_to": {"event_id": answered},
        "is_falling_back": answered == target.thread,
    }


def _buttons_key(event: str) -> str:
    return f"buttons:{event}"
