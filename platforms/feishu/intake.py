"""What is done with an event, whether it came by socket or by webhook."""

import logging
from dataclasses import replace
from math import inf

import trio

from ..port import Link, Message, NeedsOperator, Outage, Receipt
from . import wire
from .api import QUOTA_SPENT, Api, ApiError
from .content import Json
from .people import People
from .settings import Settings

_TENANT = "tenant"

logger = logging.getLogger(__name__)


class Intake:
    def __init__(self, api: Api, settings: Settings, people: People, link: Link) -> None:
        self._api = api
        self._settings = settings
        self._people = people
        self._link = link
        self._us = wire.Identity(settings.app_id, "")
        self._moved, self._moves = trio.open_memory_channel[wire.Membership](inf)

    async def identify(self) -> wire.Identity:
        """Feishu is asked once, and not at each reconnection."""
        if not self._us.open_id:
            tenant = (await self._link.load(_TENANT)).get(_TENANT, "")
            self._us = wire.Identity(self._settings.app_id, await self._own_id(), tenant)
        return self._us

    def take(self, envelope: Json) -> Receipt | None:
        """Never waits. None means that there is nothing to store, and the event can be acknowledged."""
        state = None
        try:
            header = envelope["header"]
            if (tenant := header.get("tenant_key")) and not self._us.tenant:
                self._us, state = replace(self._us, tenant=str(tenant)), {_TENANT: str(tenant)}
            event = wire.parse(header["event_type"], envelope, self._us)
        except wire.MALFORMED as error:
            logger.warning("Skipped a malformed Feishu event (%s)", type(error).__name__)
            event = None
        if isinstance(event, wire.Membership):
            self._moved.send_nowait(event)
        elif event:
            if isinstance(event, Message):
                self._people.saw(event)
            return self._link.submit([event], state)
        return self._link.submit([], state) if state else None

    async def watch_membership(self) -> None:
        """Apart from `take`, since asking which chats are enabled by now means waiting."""
        async for change in self._moves:
            is_missed = not change.is_member and change.chat in await self._link.enabled_chats()
            gone = f"The bot is no longer in the enabled chat {change.chat}"
            self._link.warn(f"feishu_left:{change.chat}", gone if is_missed else None)

    async def _own_id(self) -> str:
        try:
            match await self._api.get("/open-apis/bot/v3/info"):
                case {"bot": {"open_id": str(open_id)}} if open_id:
                    return open_id
            problem = "it has no open id"
        except ApiError as error:
            if error.code == QUOTA_SPENT and not self._settings.bot_open_id:
                raise Outage(str(error), retry_after=600) from None
            problem = str(error)
        if not self._settings.bot_open_id:
            raise NeedsOperator(f"the app has no bot ({problem}). Add the Bot feature, and publish a version")
        return self._settings.bot_open_id
