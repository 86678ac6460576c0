"""Matrix, behind the port."""

from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from urllib.parse import quote

from ..kit import clock, http
from ..kit.nursery import open_helpers
from ..port import (
    NETWORK_DEADLINE,
    Attachment,
    Capabilities,
    Finding,
    Link,
    Message,
    Outage,
    Outcome,
    Page,
    Person,
    Post,
    Progress,
    Setup,
    Target,
    Unavailable,
)
from . import checks, history, media, render, wire
from .api import FAILURES, Api, ApiError, path
from .encryption import Encryption
from .indicator import Indicator
from .intake import Intake, overview
from .membership import Membership
from .reader import Reader
from .rooms import Rooms, members_in
from .sender import Sender
from .settings import BuiltinRules, Settings
from .upgrades import Upgrades


def build(setup: Setup, link: Link) -> "MatrixConnector":
    return MatrixConnector(setup, link)


class MatrixConnector:
    def __init__(self, setup: Setup, link: Link) -> None:
        self._link = link
        self._settings = settings = Settings(setup)
        self._api = api = Api(http.open_client(settings.env, settings.homeserver), settings.token)
        clock.follow(api.client, link)
        self._rooms = rooms = Rooms(api, link)
        self._upgrades = upgrades = Upgrades(rooms, link, setup.audience)
        self._encryption = encryption = Encryption(api, link, setup.env, upgrades.chat_of)
        self._rules = BuiltinRules(setup, link, settings)
        self._reader = Reader(link, rooms, encryption)
        membership = Membership(api, link, rooms, upgrades, settings, setup.audience)
        self._intake = Intake(api, link, settings, rooms, upgrades, membership, encryption, self._reader)
        self._sender = Sender(api, link, rooms, upgrades, encryption, self._rules)
        self._indicator = Indicator(api, rooms, upgrades)
        self.capabilities = Capabilities(
            command_prefix="!",
            opens_threads=settings.opens_threads,
            edits=1000,
            streams=True,
            buttons=True,
            max_file_bytes=settings.max_file_bytes,
            # In an encrypted room, keys go out before the post.
            send_deadline=6 * NETWORK_DEADLINE,
        )

    async def run(self) -> None:
        await self._rules.load_threads()
        try:
            async with open_helpers() as helpers:
                helpers.start_soon(self._indicator.keep_typing)
                await self._intake.run()
        except ApiError as error:
            raise Outage(f"the homeserver refuses a request: {error}; check MATRIX_HOMESERVER") from None

    async def aclose(self) -> None:
        await self._api.client.aclose()

    def is_for_hermes(self, message: Message) -> bool:
        return self._rules.is_for_hermes(message)

    def split(self, markdown: str) -> list[str]:
        return render.split(markdown, self._settings.max_chars)

    async def send(self, post: Post) -> Outcome:
        return await self._sender.send(post)

    async def reconcile(self, post: Post, first_tried_at: float) -> Outcome:
        return await self._sender.reconcile(post, first_tried_at)

    async def show(self, turn: str, target: Target, progress: Progress) -> None:
        await self._indicator.show(turn, target, progress)

    async def mark_seen(self, turn: str, target: Target) -> None:
        await self._indicator.mark_seen(target)

    async def download(self, attachment: Attachment, write: Callable[[bytes], Awaitable[None]]) -> None:
        await media.download(self._api, attachment, write)

    async def fetch(self, chat: str, message_id: str) -> Message:
        with _as_unavailable():
            return await self._reader.fetch(await self._place(chat), message_id)

    async def read_back(self, chat: str, cursor: str | None) -> Page:
        with _as_unavailable(but=Outage):
            return await history.read_back(self._api, self._reader, await self._place(chat), cursor)

    async def read_thread(self, chat: str, thread: str) -> Page:
        with _as_unavailable(but=Outage):
            return await history.read_thread(self._api, self._reader, await self._place(chat), thread)

    async def _place(self, chat: str) -> wire.Place:
        return await self._intake.place(await self._upgrades.room_of(chat))

    def link_to(self, message: Message) -> str:
        return f"https://matrix.to/#/{quote(message.chat)}/{quote(message.id, safe='')}"

    async def zone_of(self, person_id: str) -> str:
        with _as_unavailable():
            profile = await self._api.call("GET", path("profile", person_id))
            return wire.string(profile, "m.tz") or wire.string(profile, "us.cloke.msc4175.tz")

    async def name_of(self, person_id: str) -> str:
        with _as_unavailable():
            return (
                wire.string(await self._api.call("GET", path("profile", person_id)), "displayname")
                or person_id
            )

    async def check(self) -> list[Finding]:
        try:
            return await checks.check(
                self._api, self._rooms, self._encryption, await self._link.enabled_chats()
            )
        except ApiError as error:
            return [
                Finding("error", f"The homeserver refuses a request: {error}", "Check MATRIX_HOMESERVER.")
            ]

    async def list_chats(self) -> Mapping[str, str]:
        """With those that it is invited to, since it joins a room only once that is enabled."""
        with _as_unavailable():
            return checks.room_names(await overview(self._api))

    async def list_members(self, chat: str) -> list[Person]:
        """Of a room that the bot is only invited to, the server shows just who invited it."""
        with _as_unavailable():
            room, us = await self._upgrades.room_of(chat), await self._rooms.us()
            try:
                names = (await self._rooms.members(room)).names
            except ApiError:
                invitation = wire.part(await overview(self._api), "rooms", "invite", room, "invite_state")
                if not invitation:
                    raise
                names = members_in(invitation["events"])
        return [Person(id_, name, "self" if id_ == us else "member") for id_, name in names.items()]


@contextmanager
def _as_unavailable(but: type[Outage] | tuple[()] = ()) -> Iterator[None]:
    try:
        yield
    except but:
        raise
    except FAILURES as error:
        raise Unavailable(str(error)) from None
    except wire.MALFORMED as error:
        raise Unavailable(f"the homeserver's answer is malformed ({type(error).__name__})") from None
