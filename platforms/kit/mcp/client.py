"""An MCP client for calling tools. The official one is pinned to a different major version by each Hermes."""

import itertools
from collections.abc import Mapping
from typing import Any, Protocol

import trio

from ...port import NETWORK_DEADLINE, Outage
from . import wire
from .wire import Json, NoAnswer, NotDelivered, SessionGone

_HELLO = {
    "protocolVersion": wire.PROTOCOL,
    "capabilities": {},
    "clientInfo": {"name": "hermes-troupe", "version": "1"},
}
_MAX_TOOL_PAGES = 50


class Transport(Protocol):
    async def exchange(self, request: Json) -> Json:
        """The response to `request`. Raises `NotDelivered` or `NoAnswer`."""

    async def notify(self, notification: Json) -> None: ...


class Client:
    """It opens a session when it needs one. Any number of tasks may call at once."""

    def __init__(self, transport: Transport, start_deadline: float = NETWORK_DEADLINE) -> None:
        self._transport = transport
        self._start_deadline = start_deadline
        self._ids = itertools.count(1)
        self._opening = trio.Lock()
        self._greeting: Json | None = None

    async def version(self) -> str:
        """The server's name and version."""
        with wire.expecting("initialize"):
            server = (await self._open())["serverInfo"]
            return f"{server['name']} {server['version']}"

    async def tools(self) -> dict[str, Json]:
        """The schema of each tool's arguments, by its name."""
        schemas: dict[str, Json] = {}
        params: Json = {}
        for _ in range(_MAX_TOOL_PAGES):
            page = await self.request("tools/list", params)
            with wire.expecting("tools/list"):
                schemas |= {tool["name"]: dict(tool["inputSchema"]) for tool in page["tools"]}
            if not page.get("nextCursor"):
                break
            params = {"cursor": page["nextCursor"]}
        return schemas

    async def call(self, tool: str, arguments: Mapping[str, Any], deadline: float = NETWORK_DEADLINE) -> Json:
        """An argument that is None is left out, since servers refuse a null."""
        given = {name: value for name, value in arguments.items() if value is not None}
        return wire.tool_output(
            tool, await self.request("tools/call", {"name": tool, "arguments": given}, deadline)
        )

    async def request(
        self, method: str, params: Mapping[str, Any], deadline: float = NETWORK_DEADLINE
    ) -> Json:
        greeting = await self._open()
        try:
            return await self._exchange(method, params, deadline)
        except SessionGone:
            if self._greeting is greeting:  # Else another task has already replaced the session.
                self._greeting = None
        await self._open()
        return await self._exchange(method, params, deadline)

    async def _open(self) -> Json:
        async with self._opening:
            if self._greeting is None:
                self._greeting = await self._greet()
            return self._greeting

    async def _greet(self) -> Json:
        """However this fails, the call that waited for it was not made."""
        try:
            with trio.fail_after(self._start_deadline):
                greeting = await self._exchange("initialize", _HELLO, float("inf"))
                await self._transport.notify(wire.message("notifications/initialized", {}))
        except trio.TooSlowError:
            raise NotDelivered(f"it was not ready within {self._start_deadline:g} s") from None
        except Outage as outage:
            raise NotDelivered(str(outage), outage.retry_after) from None
        return greeting

    async def _exchange(self, method: str, params: Mapping[str, Any], deadline: float) -> Json:
        with trio.move_on_after(deadline):
            response = await self._transport.exchange(wire.message(method, params, next(self._ids)))
            return wire.result_of(method, response)
        raise NoAnswer(f"no answer within {deadline:g} s")
