"""aTalk behind the port: the parts put together, and their errors turned into outcomes."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

import trio

from ..kit import http, markdown
from ..kit.nursery import open_helpers
from ..port import (
    MAX_FILE_BYTES,
    Attachment,
    Capabilities,
    Ended,
    Finding,
    Link,
    NeedsConsent,
    NeedsOperator,
    NotSent,
    Operation,
    Outage,
    Outcome,
    Permitted,
    Post,
    Progress,
    Refused,
    Sent,
    Setup,
    Spent,
    Target,
    Unavailable,
    Unknown,
)
from . import doctor
from .bookkeeper import Bookkeeper
from .credentials import CredentialFile
from .direct import Direct
from .guard import Guard
from .journal import Journal
from .mailbox import Mailbox
from .parking import Parking
from .poller import Poller
from .publisher import Executed, Publisher
from .relay import InDoubt, Relay
from .requests import Draft, file_draft
from .routes import DirectRoute, FileHandle, TaskRoute, route_of
from .rows import Rows
from .schemas import TOOLS
from .session import Session
from .supervision import Supervision
from .switching import Settings, delete_old_media, import_once
from .timeline import Timeline
from .tools import Tools
from .transfers import Source, Transfers, hashed
from .turns import Turns
from .verdicts import Denied
from .wire import Rejected, clip, compact, stable_id

MAX_CHARACTERS = 32_000
TIDY_INTERVAL = 3600.0
# Seconds between looks at a reply that waits for consent. A file must be decrypted and hashed for each.
CONSENT_PAUSE = 3.0
CONSENT_PAUSE_PER_BYTE = 60.0 / MAX_FILE_BYTES


def build(setup: Setup, link: Link) -> "ATalk":
    if "atalk-platform" in setup.plugins:
        raise NeedsOperator(
            "remove atalk-platform from plugins.enabled: two plugins cannot share one aTalk agent"
        )
    settings = Settings.read(setup)
    file = CredentialFile(settings.credential_path)
    if file.load() is None and not settings.activation_token:
        raise NeedsOperator(
            f"{file.path} does not exist; set ATALK_AGENT_TOKEN to a token from the aTalk app"
        )
    return ATalk(setup, settings, file, link)


class ATalk:
    capabilities = Capabilities(
        needs_mention=True,
        max_file_bytes=MAX_FILE_BYTES,
        send_deadline=http.TRANSFER_DEADLINE,
        lanes=1,
        shows_steps=True,
    )

    def __init__(self, setup: Setup, settings: Settings, file: CredentialFile, link: Link) -> None:
        self._settings = settings
        self._file = file
        self._link = link
        self._client = http.open_client(setup.env, settings.base_url)
        self._relay = relay = Relay(
            self._client, Session(self._client, file, settings.activation_token, link.now)
        )
        self._transfers = transfers = Transfers(relay)
        self._preparing = trio.Lock()
        self._is_prepared = False

        self._mailbox = Mailbox(relay, link, setup.env)
        self._supervision = Supervision(relay, self._mailbox, link)
        self._direct = Direct(relay, self._mailbox, self._supervision, transfers, link)

        journal = Journal(relay, link)
        guard, books = Guard(relay, journal, link), Bookkeeper(relay, journal, link)
        timeline = Timeline(relay, link)
        self._publisher = Publisher(relay, guard, journal, books, transfers, timeline, link)
        parking = Parking(relay, guard, self._publisher, link)
        self._turns = Turns(relay, guard, parking, books, settings.tool_prices, link)
        self._tools = Tools(relay, guard, timeline, self._publisher, parking, self._supervision)
        self.poller = Poller(relay, self._supervision, (parking, books), link)

    async def run(self) -> None:
        await self._prepare()
        await self._supervision.refresh()
        async with self._mailbox.connected() as envelopes, open_helpers() as helpers:
            self._link.up()
            helpers.start_soon(self._supervision.keep_fresh)
            helpers.start_soon(self._supervision.send_queued)
            helpers.start_soon(self.poller.run)
            if self._file.sidecar.exists():
                helpers.start_soon(self._tidy)
            await self._direct.receive(envelopes)

    def split(self, text: str) -> list[str]:
        return markdown.split(text, MAX_CHARACTERS)

    async def send(self, post: Post) -> Outcome:
        try:
            await self._prepare()
            if isinstance(route := route_of(post.target), DirectRoute):
                return await self._direct.send(post, route)
            return await self._reply(post, route)
        except InDoubt as doubt:
            return Unknown(str(doubt))
        except Outage as outage:
            return NotSent(str(outage), outage.retry_after)
        except NeedsOperator:
            return NotSent("the session needs the operator")
        except Rejected as error:
            return Refused(str(error))

    async def reconcile(self, post: Post, first_tried_at: float) -> Outcome:
        """A second try finds the first one's effect, or repeats its very bytes, which the relay knows."""
        return await self.send(post)

    async def download(self, attachment: Attachment, write: Callable[[bytes], Awaitable[None]]) -> None:
        try:
            await self._prepare()
            handle = FileHandle.read(attachment.handle)
            if handle.question is None:
                await self._transfers.download(handle.descriptor, write)
                return
            route = TaskRoute.read(handle.question.route)
            attestation = await self._turns.permit_reading(route, attachment, handle)
            await self._transfers.download(handle.descriptor, write)
            await self._turns.was_read(route, attestation)
        except (Outage, NeedsOperator, Rejected) as error:
            raise Unavailable(str(error)) from None

    async def may_start(self, target: Target) -> Permitted | Refused:
        """Raises `Outage` if the mandate cannot be fetched just now."""
        try:
            route = route_of(target)
            return await self._turns.may_start(route) if isinstance(route, TaskRoute) else Permitted()
        except NeedsOperator as error:
            raise Outage(str(error)) from None
        except Rejected as error:
            return Refused(str(error))

    async def may_run(self, target: Target, operation: Operation) -> Permitted | NeedsConsent | Refused:
        try:
            route = route_of(target)
            if isinstance(route, DirectRoute) or any(tool["name"] == operation.tool for tool in TOOLS):
                return Permitted()
            return await self._turns.may_run(route, target, operation)
        except (Outage, NeedsOperator, ValueError) as error:
            return Refused(f"the Task's mandate cannot be checked ({error})")

    async def ran(self, target: Target, operation: Operation, succeeded: bool) -> None:
        with suppress(Outage):
            if isinstance(route := route_of(target), TaskRoute):
                await self._turns.ran(route, operation, succeeded)

    async def show(self, turn: str, target: Target, progress: Progress) -> None:
        with suppress(Outage, NeedsOperator, Rejected):
            match route_of(target), progress:
                case DirectRoute(message=str(message_id)), Ended():
                    await self._direct.mark_read(message_id)
                case TaskRoute(), Spent() as spent:
                    self._turns.spent(turn, spent)
                case TaskRoute() as route, Ended():
                    await self._turns.ended(turn, route)

    async def call_tool(self, operation: Operation, caller: Target | None, workspace: Path) -> str:
        try:
            await self._prepare()
        except (Outage, NeedsOperator) as error:
            return compact({"error": f"aTalk is not connected ({error})"})
        return compact(await self._tools.call(operation, caller, workspace))

    async def check(self) -> list[Finding]:
        return await doctor.examine(self._client, self._file, self._link.now())

    async def aclose(self) -> None:
        self._file.unlock()
        await self._client.aclose()

    async def _prepare(self) -> None:
        async with self._preparing:
            if not self._is_prepared:
                await self._relay.session.token()
                await import_once(self._file.sidecar, Rows(self._link))
                self._is_prepared = True

    async def _reply(self, post: Post, route: TaskRoute) -> Outcome:
        operation_id, pause = stable_id(f"post:{post.id}"), CONSENT_PAUSE
        if file := post.file:
            source = await hashed(Source(path=file.path, name=file.name, mime=file.mime, size=file.size))
            fields = {"description": clip(post.text, 4000)} if post.text.strip() else {}
            draft = file_draft(route.task, route.thread, operation_id, source, fields, asker=route.asker)
            pause += file.size * CONSENT_PAUSE_PER_BYTE
        else:
            body = post.text.encode(errors="replace").decode()
            content = {"kind": "message", "body": body, "replyToEventId": route.event}
            draft = Draft(
                task=route.task,
                thread=route.thread,
                operation_id=operation_id,
                content=content,
                asker=route.asker,
            )
        match await self._publisher.publish(draft):
            case Executed():
                return Sent(draft.event_id)
            case Denied() as denied:
                return Refused(str(denied))
            case _:
                return NotSent("waiting for consent", pause, parked=True)

    async def _tidy(self) -> None:
        while True:
            await trio.to_thread.run_sync(delete_old_media, self._settings.media_directory, self._link.now())
            await trio.sleep(TIDY_INTERVAL)
