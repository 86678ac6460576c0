"""The chatmux daemon: its MCP endpoint and its database."""

from collections.abc import Callable
from typing import Any, TypeVar

import httpx
import trio

from ..kit.http import tls_context
from ..kit.mcp.client import Client
from ..kit.mcp.streamable import Streamable
from ..kit.mcp.wire import expecting
from ..port import NeedsOperator, Unavailable
from . import database, wire
from .settings import Settings

T = TypeVar("T")
_PAGE = 200
_MAX_CHATS = 5000


class Daemon:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.remembered_id: str | None = None
        # A transport of our own takes no proxy from the environment.
        pool = httpx.AsyncHTTPTransport(verify=tls_context(), uds=settings.socket)
        self.transport = Streamable(httpx.AsyncClient(transport=pool), settings.url)
        self.client = Client(self.transport)

    async def aclose(self) -> None:
        await self.transport.aclose()

    async def query(self, read: Callable[..., T], *args: Any) -> T:
        """Run a function of `database`."""
        return await trio.to_thread.run_sync(read, self.settings.database, *args)

    async def own_id(self) -> str:
        why = "its database holds no direct message yet"
        try:
            if found := self.settings.self_id or await self.query(database.own_id):
                return found
        except Unavailable as failure:
            why = str(failure)
        if self.remembered_id:
            return self.remembered_id
        raise NeedsOperator(f"set self_id to the account's user id. chatmux cannot tell it: {why}")

    async def status(self) -> wire.Status:
        with expecting("get_status"):
            return wire.status(await self.client.call("get_status", {}))

    async def chats(self) -> dict[str, str]:
        names: dict[str, str] = {}
        for offset in range(0, _MAX_CHATS, _PAGE):
            page = await self.client.call(
                "list_chats", {"platform": "line", "limit": _PAGE, "offset": offset}
            )
            with expecting("list_chats"):
                names |= {chat["id"]: chat["name"] or chat["id"] for chat in page["chats"]}
                if len(page["chats"]) < _PAGE:
                    break
        return names
