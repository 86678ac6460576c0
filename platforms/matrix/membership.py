"""Which rooms the bot enters and leaves, and telling the operator of an enabled room that it is not in."""

import logging
from contextlib import suppress
from dataclasses import dataclass

import trio

from ..port import Audience, Link, Outage
from . import wire
from .api import Api, ApiError, Json, path
from .rooms import Rooms
from .settings import Settings
from .upgrades import Upgrades

log = logging.getLogger(__name__)
RETRY_SECONDS = 60.0

_GROWN = "This is no longer a direct chat. An admin of this bot can invite it to a group."


@dataclass(frozen=True, slots=True)
class Invitation:
    inviter: str
    direct: bool


class Membership:
    def __init__(
        self, api: Api, link: Link, rooms: Rooms, upgrades: Upgrades, settings: Settings, audience: Audience
    ) -> None:
        self._api = api
        self._link = link
        self._rooms = rooms
        self._upgrades = upgrades
        self._settings = settings
        self._audience = audience
        # One that is not welcome stays open, so that enabling its room later is enough.
        self._invitations: dict[str, Invitation] = {}
        self._news = trio.Event()

    async def invited(self, room: str, section: Json) -> None:
        us = await self._rooms.us()
        for event in wire.part(section, "invite_state").get("events", ()):
            if event.get("type") == "m.room.member" and event.get("state_key") == us:
                direct = wire.part(event, "content").get("is_direct") is True
                self._invitations[room] = invitation = Invitation(event["sender"], direct)
                if not await self._is_welcome(room, invitation):
                    setting = "dms" if direct else "enabled_chats"
                    log.warning("matrix: not joining %s for %s (setting: %s)", room, event["sender"], setting)
        self._news.set()

    async def upgraded(self, room: str, tombstone: Json) -> None:
        await self._upgrades.note(room, tombstone)
        self._news.set()

    async def entered(self, room: str) -> None:
        self._invitations.pop(room, None)
        await self._upgrades.confirm(room)
        for id_ in (room, await self._upgrades.chat_of(room)):
            self._link.warn(_absence(id_), None)

    async def left(self, room: str, events: list[Json]) -> None:
        self._invitations.pop(room, None)
        self._rooms.forget(room)
        us, chat = await self._rooms.us(), await self._upgrades.chat_of(room)
        removal = next((event for event in reversed(events) if wire.membership(event, us)), None)
        if (
            removal
            and removal["sender"] != us
            and room == await self._upgrades.room_of(chat)
            and chat in await self._link.enabled_chats()
        ):
            verb = "banned" if wire.membership(removal, us) == "ban" else "removed"
            news = f"{removal['sender']} {verb} the bot from {room}. It comes back if it is invited again."
            self._link.warn(_absence(chat), news)
            await self._link.tell_admins(news)

    async def warn_of_absences(self) -> None:
        joined = await self._rooms.joined()
        for chat in self._audience.chats:
            if await self._upgrades.room_of(chat) not in joined:
                self._link.warn(_absence(chat), f"the bot is not in the enabled room {chat}; invite it")

    async def leave_if_outgrown(self, room: str, chat: str, peer: str) -> bool:
        """For a direct chat that has gained a member: `dms` must not be a way to enable a group."""
        if peer in self._audience.admins or chat in self._audience.chats:
            return False
        if chat not in await self._link.enabled_chats():
            return False
        with suppress(ApiError):
            await self._api.call("POST", path("rooms", room, "leave"), {"reason": _GROWN})
        log.warning("matrix: left %s, a direct chat that has become a group (setting: enabled_chats)", room)
        return True

    async def keep_joining(self) -> None:
        """A task of its own, since joining a room on another server can take minutes."""
        while True:
            self._news, wait = trio.Event(), RETRY_SECONDS
            wanted = await self._upgrades.awaited()
            for room, invitation in list(self._invitations.items()):
                if await self._is_welcome(room, invitation):
                    wanted.setdefault(room, "")
            for room, via in wanted.items():
                try:
                    await self._join(room, via)
                except (ApiError, Outage) as error:
                    self._link.warn(_absence(room), f"the bot cannot join {room}: {error}; invite it")
                    if isinstance(error, Outage) and error.retry_after:
                        await trio.sleep(error.retry_after)
                        wait = 0
            with trio.move_on_after(wait):
                await self._news.wait()

    async def _join(self, room: str, via: str) -> None:
        if invitation := self._invitations.get(room):
            await self._mark(room, invitation)
        await self._api.call(
            "POST", path("join", room), {}, dict.fromkeys(("via", "server_name"), via or None)
        )
        await self.entered(room)

    async def _mark(self, room: str, invitation: Invitation) -> None:
        """Before joining, so that the room's first message is already read as direct, or as not."""
        self._rooms.forget(room)
        await self._rooms.mark_direct(room, invitation.inviter if invitation.direct else None)

    async def _is_welcome(self, room: str, invitation: Invitation) -> bool:
        audience, inviter = self._audience, invitation.inviter
        if inviter in audience.admins or (audience.passes_on and self._settings.hermes_allows(inviter)):
            return True
        chat = await self._upgrades.chat_of(room)
        if chat in audience.chats or (
            invitation.direct and (audience.dms is None or inviter in audience.dms)
        ):
            return True
        # Enabled by a command, unless it is a direct chat that someone now wants back as a group.
        was_direct = await self._rooms.listed_peer(room)
        return not was_direct and chat in await self._link.enabled_chats()


def _absence(room: str) -> str:
    return f"absent:{room}"
