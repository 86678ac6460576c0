"""Socket Mode: receive, hand over, and acknowledge once stored."""

import json
import logging
from collections.abc import Mapping

import trio

from ..kit import sockets
from ..kit.acks import Acks, acknowledging
from ..kit.nursery import open_helpers
from ..port import NETWORK_DEADLINE, Link, NeedsOperator, Outage, Receipt
from . import stubs, wire
from .api import Api, ApiError
from .backfill import Backfill
from .text import Json
from .workspaces import Workspace, Workspaces

# Slack warns about 10 s before it closes a socket.
DRAIN_SECONDS = 15.0

logger = logging.getLogger(__name__)


class Intake:
    """One connection's life, over any number of planned changes of socket."""

    def __init__(self, app: Api, workspaces: Workspaces, link: Link, env: Mapping[str, str]) -> None:
        self._app = app
        self._workspaces = workspaces
        self._link = link
        self._env = env
        self._backfill = Backfill(workspaces, link)
        self._teams: Mapping[str, Workspace] = {}
        self._open_sockets = 0

    async def run(self) -> None:
        self._teams = await self._workspaces.identify()
        await self._backfill.prepare()
        async with open_helpers() as helpers:
            retiring: trio.Event = await helpers.start(self._serve_socket)
            self._link.up()
            helpers.start_soon(self._backfill.run)
            helpers.start_soon(self._workspaces.watch_tokens)
            while True:
                await trio.sleep(1)  # However often Slack asks for a new socket.
                await retiring.wait()
                retiring = await helpers.start(self._serve_socket)

    async def _serve_socket(self, task_status: trio.TaskStatus[trio.Event]) -> None:
        """Started at Slack's hello, with an event that is set when the socket needs a successor."""
        retiring = trio.Event()
        try:
            async with sockets.connect(await self._address(), self._env) as socket:
                await self._hello(socket)
                task_status.started(retiring)
                async with acknowledging(socket.send) as acks:
                    await self._read(socket, acks)
                    retiring.set()
                    with trio.move_on_after(DRAIN_SECONDS):
                        while True:
                            await self._read(socket, acks)
        except sockets.Closed:
            if not retiring.is_set():
                raise
        self._open_sockets -= 1

    async def _address(self) -> str:
        try:
            return str((await self._app.call("apps.connections.open"))["url"])
        except ApiError as error:
            fix = "Switch on Socket Mode, and give SLACK_APP_TOKEN the scope connections:write"
            raise NeedsOperator(f"Slack opens no socket ({error.code}). {fix}") from None

    async def _hello(self, socket: sockets.Socket) -> None:
        hello: Json = {}
        with trio.move_on_after(NETWORK_DEADLINE):
            hello = _frame(await socket.receive())
        if hello.get("type") != "hello":
            _check_goodbye(hello)
            raise Outage("Slack did not say hello")
        if not self._open_sockets:
            self._backfill.note_gap()
        self._open_sockets += 1
        shared = "Another program may be connected as this Slack app, and would take some of its events."
        self._link.warn(
            "slack_second_consumer", shared if hello.get("num_connections", 1) > self._open_sockets else None
        )

    async def _read(self, socket: sockets.Socket, acks: Acks[str]) -> None:
        """Until Slack announces the socket's end."""
        while True:
            match frame := _frame(await socket.receive()):
                case {"envelope_id": str(envelope)}:
                    await acks.add(await self._submit(frame), f'{{"envelope_id":{json.dumps(envelope)}}}')
                case {"type": "disconnect"}:
                    return _check_goodbye(frame)
            match frame:
                case {"payload": {"event": {"type": "tokens_revoked" | "app_uninstalled"}}}:
                    self._workspaces.doubt_tokens()

    async def _submit(self, envelope: Json) -> Receipt | None:
        try:
            if not (workspace := self._workspace(payload := envelope["payload"])):
                return None
            await stubs.complete(payload, workspace.api)
            event = wire.parse(envelope["type"], payload, workspace.us)
        except wire.MALFORMED as error:
            logger.warning("Skipped a malformed Slack envelope (%s)", type(error).__name__)
            return None
        if not event:
            return None
        self._workspaces.remember(event.chat, workspace)
        return self._link.submit([await workspace.with_true_author(event)])

    def _workspace(self, payload: Json) -> Workspace | None:
        team = wire.installed_team(payload)
        if team in self._teams:
            return self._teams[team]
        if len(self._teams) == 1 and (payload.get("enterprise_id") or payload.get("enterprise")):
            return next(iter(self._teams.values()))  # One token serves a whole Enterprise Grid.
        self._link.warn(
            "slack_unknown_workspace",
            f"Workspace {team} sends events, but SLACK_BOT_TOKEN has no token for it.",
        )
        return None


def _frame(data: str | bytes) -> Json:
    try:
        frame = json.loads(data)
    except (ValueError, RecursionError):
        frame = None
    if isinstance(frame, dict):
        return frame
    logger.warning("Skipped a Slack frame that is no JSON object")
    return {}


def _check_goodbye(frame: Json) -> None:
    match frame.get("reason"):
        case "link_disabled":
            raise NeedsOperator("Socket Mode is switched off. Switch it on in the Slack app's settings")
        case "too_many_websockets":
            raise Outage("the Slack app has too many sockets open", retry_after=60)
