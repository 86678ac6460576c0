"""chatmux's MCP endpoint: sessions, answers as event streams, and a push stream for each session."""

import json
import math
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import trio
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route

from .server import ChatServer, Hangup

Json = dict[str, Any]
VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05", "2024-10-07")

_STREAM = "text/event-stream"
_TYPES: Mapping[str, type | tuple[type, ...]] = {"string": str, "number": (int, float)}
_CAPABILITIES = {"tools": {"listChanged": True}, "resources": {"listChanged": True, "subscribe": True}}


@dataclass(frozen=True)
class Tool:
    """`run` gives the result, or None to break the connection instead."""

    run: Callable[..., Awaitable[Json | None]]
    types: Mapping[str, str] = field(default_factory=dict)
    required: tuple[str, ...] = ()

    @property
    def schema(self) -> Json:
        properties = {name: {"type": kind} for name, kind in self.types.items()}
        return {"type": "object", "properties": properties, "required": list(self.required)}

    def accepts(self, arguments: Json) -> bool:
        wanted = (name for name in self.types if name in arguments or name in self.required)
        return all(isinstance(arguments.get(name), _TYPES[self.types[name]]) for name in wanted)


@dataclass
class Session:
    subscribed: bool = False
    stream: trio.MemorySendChannel[str] | None = None


class McpServer(ChatServer):
    def __init__(self, tools: Mapping[str, Tool]) -> None:
        super().__init__([Route("/mcp", self._handle, methods=["GET", "POST", "DELETE"])])
        self.tools = dict(tools)
        self.sessions: dict[str, Session] = {}
        # Each tool call that got as far as its tool.
        self.calls: list[tuple[str, Json]] = []

    @property
    def connections(self) -> int:
        return sum(session.stream is not None for session in list(self.sessions.values()))

    def drop_connections(self) -> None:
        """As when the daemon restarts, the sessions go too."""
        self.call(self._end_sessions, list(self.sessions))

    def push(self) -> None:
        update = {"method": "notifications/resources/updated", "params": {"uri": "chat://chats"}}
        for session in self.sessions.values():
            if session.subscribed and session.stream:
                session.stream.send_nowait(_event(update))

    def _end_sessions(self, ids: list[str]) -> None:
        for id_ in ids:
            if (session := self.sessions.pop(id_, None)) and session.stream:
                session.stream.close()

    async def _handle(self, request: Request) -> Response:
        id_ = request.headers.get("mcp-session-id")
        message = await request.json() if request.method == "POST" else {}
        version = request.headers.get("mcp-protocol-version", VERSIONS[0])
        if self.down:
            return Hangup()
        if id_ and id_ not in self.sessions:
            return _error(404, "Session not found")
        if message and _STREAM not in request.headers.get("accept", ""):
            return _error(406, f"Not Acceptable: Client must accept both application/json and {_STREAM}")
        if message.get("method") == "initialize":
            return self._initialise(message)
        if not id_:
            return _error(400, "Bad Request: Server not initialized")
        if version not in VERSIONS:
            supported = f"(supported versions: {', '.join(VERSIONS)})"
            return _error(400, f"Bad Request: Unsupported protocol version: {version} {supported}")
        if request.method == "GET":
            return self._open_stream(self.sessions[id_])
        if request.method == "DELETE":
            self._end_sessions([id_])
            return Response(media_type="text/plain")
        if "id" not in message:
            return Response(status_code=202, media_type="text/plain")
        return await self._answer(id_, message)

    def _initialise(self, message: Json) -> Response:
        self.sessions[id_ := str(uuid.uuid4())] = Session()
        asked = message["params"]["protocolVersion"]
        result = {
            "protocolVersion": asked if asked in VERSIONS else VERSIONS[0],
            "capabilities": _CAPABILITIES,
            "serverInfo": {"name": "chatmux", "version": "0.1.0"},
        }
        return _reply(id_, message, result)

    def _open_stream(self, session: Session) -> Response:
        if session.stream:
            return _error(409, "Conflict: Only one SSE stream is allowed per session")
        session.stream, pushes = trio.open_memory_channel[str](math.inf)

        async def frames() -> AsyncIterator[str]:
            try:
                async for frame in pushes:
                    yield frame
            finally:
                session.stream = None

        return StreamingResponse(frames(), media_type=_STREAM)

    async def _answer(self, id_: str, message: Json) -> Response:
        result: Json | None = {}
        match message["method"]:
            case "tools/list":
                result = {
                    "tools": [{"name": name, "inputSchema": t.schema} for name, t in self.tools.items()]
                }
            case "resources/subscribe":
                self.sessions[id_].subscribed = True
            case "tools/call":
                result = await self._call(message["params"]["name"], message["params"].get("arguments", {}))
        return Hangup() if result is None else _reply(id_, message, result)

    async def _call(self, name: str, arguments: Json) -> Json | None:
        if not (tool := self.tools.get(name)):
            return _text(f"MCP error -32602: Tool {name} not found") | {"isError": True}
        if not tool.accepts(arguments):
            problem = f"Input validation error: Invalid arguments for tool {name}"
            return _text(f"MCP error -32602: {problem}") | {"isError": True}
        self.calls.append((name, known := {key: arguments[key] for key in tool.types if key in arguments}))
        output = await tool.run(**known)
        return None if output is None else _text(json.dumps(output, ensure_ascii=False, indent=2))


def _text(text: str) -> Json:
    return {"content": [{"type": "text", "text": text}]}


def _event(message: Json) -> str:
    return f"event: message\ndata: {json.dumps(message | {'jsonrpc': '2.0'}, ensure_ascii=False)}\n\n"


def _reply(session: str, request: Json, result: Json) -> Response:
    body = _event({"result": result, "id": request["id"]})
    return Response(body, media_type=_STREAM, headers={"mcp-session-id": session})


def _error(status: int, message: str) -> Response:
    body = {"jsonrpc": "2.0", "error": {"code": -32000, "message": message}}
    return JSONResponse(body if status == 404 else body | {"id": None}, status)
