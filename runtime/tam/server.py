"""One connection to TAM: a child process, or a team server. The model never gets TAM's own tools."""

import logging
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from pathlib import Path

from ...platforms.kit.http import open_client
from ...platforms.kit.mcp import stdio
from ...platforms.kit.mcp.client import Client, Transport
from ...platforms.kit.mcp.streamable import Streamable, Unauthorised
from ...platforms.kit.mcp.wire import Json, Rejected, decode, expecting
from ...platforms.port import NeedsOperator
from . import settings as tam_json
from . import wire
from .settings import Settings
from .wire import Hit, Record

log = logging.getLogger(__name__)
# The most that a team server gives at once.
PAGE = 50
_PERSONAL = {"kind": "personal"}
_NEVER_ACCEPTED = ("invalid_request", "conflict")


class Server:
    def __init__(self, client: Client, version: str, is_team: bool, deadline: float) -> None:
        self.version = version
        self.is_team = is_team
        self._client = client
        self._deadline = deadline

    async def save(self, record: Record) -> bool:
        """Safe to repeat. False if TAM will never take it."""
        try:
            answer = await self._call("memory_save", wire.save_arguments(record, self.is_team))
        except Rejected as refusal:
            if (decode(refusal.detail.encode()) or {}).get("code") not in _NEVER_ACCEPTED:
                raise
            answer = {"saved": False}
        with expecting("memory_save"):
            if not (saved := bool(answer.get("data", answer)["saved"])):
                log.warning("TAM declined to keep record %s", record.id)
        return saved

    async def recall(self, query: str, project: str | None, limit: int) -> list[Hit]:
        """Only these arguments are safe: `expand_context`, for one, returns other projects' records."""
        # On a team server, a colleague could share records under a chat's project name.
        own = self.is_team and project and wire.is_chat_project(project)
        arguments = {"query": query, "project": project, "limit": min(limit, PAGE)}
        answer = await self._call("memory_recall", arguments | {"scope": _PERSONAL if own else None})
        with expecting("memory_recall"):
            return wire.hits(answer, project)

    async def delete(self, is_doomed: Callable[[str], bool], project: str) -> None:
        """The project's records whose context is doomed. A team server only hides them.

        They are found by listing, since a save whose answer was lost has an id that we never learnt.
        """
        with expecting("memory_export"):
            for row in await self._rows(project):
                if row["project"] == project and row["status"] == "active" and is_doomed(row["context"]):
                    how = (
                        {"expected_revision": row["revision"], "reason": "forgotten in its chat"}
                        if self.is_team
                        else {"hard": True}
                    )
                    await self._call("memory_delete", {"id": row["id"], **how})

    async def _rows(self, project: str) -> list[Json]:
        if not self.is_team:
            exported = await self._call("memory_export", {"project": project, "save_to_file": False})
            return list(exported["knowledge"])
        rows: list[Json] = []
        after = 0
        while page := (await self._call("memory_export", {"after": after, "limit": PAGE}))["data"]:
            rows += (row for row in page if row["project"] == project)
            after = page[-1]["id"]
        return rows

    async def _call(self, tool: str, arguments: Json) -> Json:
        return await self._client.call(tool, arguments, self._deadline)


@asynccontextmanager
async def connect(settings: Settings, env: Mapping[str, str], home: Path) -> AsyncIterator[Server]:
    """Raises `Outage` or `NeedsOperator`, also from within the block."""
    try:
        async with AsyncExitStack() as stack:
            client = Client(await _transport(stack, settings, env, home), settings.startup_timeout)
            version, tools = await client.version(), await client.tools()
            if not {"memory_save", "memory_recall"} <= tools.keys():
                raise NeedsOperator(f"{version} is not total-agent-memory; see {tam_json.FILE}")
            yield Server(client, version, "memory_scopes" in tools, settings.request_timeout)
    except Unauthorised:
        raise NeedsOperator(f"the team server refuses {tam_json.TOKEN_VARIABLE}") from None


async def _transport(
    stack: AsyncExitStack, settings: Settings, env: Mapping[str, str], home: Path
) -> Transport:
    if settings.mode == "local":
        child = stdio.spawn(tam_json.command(settings, env), tam_json.child_env(settings, env), home)
        return await stack.enter_async_context(child)
    url, headers = tam_json.endpoint(settings), {"authorization": f"Bearer {tam_json.token(env)}"}
    return await stack.enter_async_context(aclosing(Streamable(open_client(env, url), url, headers)))
