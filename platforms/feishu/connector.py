"""Feishu and Lark, behind the port."""

from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager

from ..kit.gaps import Gaps
from ..kit.nursery import open_helpers
from ..port import (
    NETWORK_DEADLINE,
    Attachment,
    Capabilities,
    Finding,
    Link,
    Message,
    NeedsOperator,
    NotStored,
    Outage,
    Outcome,
    Page,
    Person,
    Post,
    Progress,
    Setup,
    Target,
    Unavailable,
    Unknown,
)
from . import checks, directory, documents, render, settings, uploads, wire
from .api import FAILURES, Api, path
from .backfill import Backfill
from .connection import MAX_PING_SECONDS, MAX_SILENT_PINGS, LongConnection, find_endpoint
from .doubts import Doubts
from .history import History
from .indicator import Indicator
from .intake import Intake
from .people import People
from .rules import BuiltinRules
from .sender import Sender

MAX_LISTED_CHATS = 2000
# A dead socket is noticed within one more ping than may go unanswered. The rest is for unequal clocks.
OVERLAP = (MAX_SILENT_PINGS + 1) * MAX_PING_SECONDS + 60


def build(setup: Setup, link: Link) -> "FeishuConnector":
    return FeishuConnector(setup, link)


class FeishuConnector:
    capabilities = Capabilities(
        edits=20,
        streams=True,
        buttons=True,
        max_file_bytes=uploads.MAX_FILE_BYTES,
        send_interval=0.2,
        send_deadline=4 * NETWORK_DEADLINE,
    )

    def __init__(self, setup: Setup, link: Link) -> None:
        self._env = setup.env
        self._link = link
        self._settings = settings.read(setup)
        self._rules = BuiltinRules(setup)
        self._api = api = Api(self._settings, setup.env)
        api.tell_time_to(link)
        self._history = History(api)
        self._people = People(api)
        self._intake = Intake(api, self._settings, self._people, link)
        self._backfill = Backfill(api, self._history, self._people, link)
        self._doubts = Doubts(self._history, link, self._settings.app_id)
        self._sender = Sender(api, self._history, self._doubts, link)
        self._indicator = Indicator(api, self._settings.reactions)
        self._scopes = checks.ScopeCheck(api, link, setup.hears_bots)

    async def run(self) -> None:
        us = await self._intake.identify()
        cursor = Gaps(self._link, OVERLAP)
        gaps = await cursor.load()

        async def catch_up() -> None:
            await self._backfill.read(gaps, us)
            await cursor.keep_closed()

        def on_open() -> None:
            self._link.up()
            helpers.start_soon(self._scopes.report_once)
            helpers.start_soon(catch_up)

        async with open_helpers() as helpers:
            helpers.start_soon(self._intake.watch_membership)
            if self._settings.webhook:
                from .webhook import Webhook  # A web server, which most gateways can do without.

                await Webhook(self._settings.webhook, self._intake, self._link).run(on_open)
            else:
                await LongConnection(self._api, self._settings, self._intake, self._env).run(on_open)

    async def aclose(self) -> None:
        await self._api.aclose()

    def is_for_hermes(self, message: Message) -> bool:
        return self._rules.is_for_hermes(message)

    def split(self, markdown: str) -> list[str]:
        return render.split(markdown)

    async def send(self, post: Post) -> Outcome:
        return await self._sender.send(post)

    async def reconcile(self, post: Post, first_tried_at: float) -> Outcome:
        try:
            return await self._doubts.reconcile(post, first_tried_at)
        except (NeedsOperator, NotStored) as error:
            return Unknown(str(error))

    async def show(self, turn: str, target: Target, progress: Progress) -> None:
        await self._indicator.show(turn, target, progress)

    async def mark_seen(self, turn: str, target: Target) -> None:
        await self._indicator.mark_seen(turn, target)

    async def download(self, attachment: Attachment, write: Callable[[bytes], Awaitable[None]]) -> None:
        message_id, _, source = attachment.handle.rpartition(" ")
        with _as_unavailable():
            url = path("messages/{}/resources/{}?type={}", message_id, attachment.id, source)
            await self._api.download(url, write)

    async def fetch(self, chat: str, message_id: str) -> Message:
        with _as_unavailable():
            message = await self._history.message(chat, message_id, await self._intake.identify())
        self._people.saw(message)
        return message

    async def read_back(self, chat: str, cursor: str | None) -> Page:
        with _as_unavailable(but=Outage):
            return self._seen(await self._history.read_back(chat, cursor, await self._intake.identify()))

    async def read_thread(self, chat: str, thread: str) -> Page:
        with _as_unavailable(but=Outage):
            return self._seen(await self._history.read_thread(chat, thread, await self._intake.identify()))

    def _seen(self, page: Page) -> Page:
        for message in page.messages:
            self._people.saw(message)
        return page

    async def name_of(self, person_id: str) -> str:
        with _as_unavailable():
            return await self._people.name_of(person_id)

    async def aliases_of(self, person_id: str) -> tuple[str, ...]:
        with _as_unavailable():
            return await self._people.aliases_of(person_id)

    def is_document(self, url: str) -> bool:
        return documents.is_document(url)

    async def read_document(self, url: str, chat: str, asker: Person) -> str:
        with _as_unavailable():
            return await documents.read(self._api, url, chat, asker)

    async def list_chats(self) -> Mapping[str, str]:
        with _as_unavailable():
            items = await self._api.items(path("chats"), MAX_LISTED_CHATS, page_size=100)
            return {item["chat_id"]: item.get("name") or item["chat_id"] for item in items}

    async def list_members(self, chat: str) -> list[Person]:
        with _as_unavailable():
            return await self._people.members(chat)

    async def find_by_email(self, email: str) -> str:
        with _as_unavailable():
            return await directory.find_by_email(self._api, email)

    async def check(self) -> list[Finding]:
        try:
            us = await self._intake.identify()
            if not self._settings.webhook:
                await find_endpoint(self._api, self._settings)  # Never dialled, it takes no events.
        except FAILURES as error:
            return [Finding("error", f"Cannot connect to {self._settings.base_url}: {error}")]
        return [
            Finding("ok", f"{us.app_id} is the bot {us.open_id}"),
            *await self._scopes.findings(),
            *await checks.memberships(self._api, await self._link.enabled_chats()),
        ]


@contextmanager
def _as_unavailable(but: type[Outage] | tuple[()] = ()) -> Iterator[None]:
    try:
        yield
    except but:
        raise
    except FAILURES as error:
        raise Unavailable(str(error)) from None
    except wire.MALFORMED as error:
        raise Unavailable(f"Feishu's answer is malformed ({type(error).__name__})") from None
