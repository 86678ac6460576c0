"""A TAM team server with one user. It recalls by shared words, and its deletions only hide."""

import json
import re
from typing import Any

import trio
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from .server import Hangup, Server

Json = dict[str, Any]
TOKEN = "tam-simulated-token"
_PERSONAL = {"kind": "personal"}
_TOOLS = ("memory_save", "memory_recall", "memory_export", "memory_delete", "memory_scopes")


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w{4,}", text.lower()))


class TamSimulator(Server):
    def __init__(self) -> None:
        super().__init__(Starlette(routes=[Route("/mcp/", self._handle, methods=["POST"])]))
        self.records: list[Json] = []
        self.calls: list[tuple[str, Json]] = []
        self.down = False
        # Tools that do not answer while they are listed here.
        self.stalled: set[str] = set()
        # Saves with these words in them get this error code.
        self.refusals: dict[str, str] = {}
        self.loses_next_reply = False
        self._saved: dict[str, Json] = {}

    async def _handle(self, request: Request) -> Response:
        message = await request.json()
        if self.down:
            return Response(status_code=503)
        if request.headers.get("authorization") != f"Bearer {TOKEN}":
            return Response(status_code=401)
        result: Json
        match message["method"]:
            case "initialize":
                result = {"serverInfo": {"name": "simulated-tam", "version": "14"}}
            case "tools/list":
                result = {"tools": [{"name": name, "inputSchema": {}} for name in _TOOLS]}
            case "tools/call":
                output = await self._call(message["params"]["name"], message["params"]["arguments"])
                if self.loses_next_reply:
                    self.loses_next_reply = False
                    return Hangup()
                result = {
                    "content": [{"type": "text", "text": json.dumps(output)}],
                    "isError": "code" in output,
                }
            case _:
                return Response(status_code=202)
        return JSONResponse({"jsonrpc": "2.0", "id": message["id"], "result": result})

    async def _call(self, tool: str, arguments: Json) -> Json:
        self.calls.append((tool, arguments))
        while tool in self.stalled:
            await trio.sleep(0.02)
        match tool:
            case "memory_save":
                return self._save(arguments)
            case "memory_recall":
                return self._recall(arguments)
            case "memory_export":
                return {"data": self.records[arguments["after"] :][: arguments["limit"]]}
        self.records[arguments["id"] - 1]["status"] = "deleted"
        return {"data": self.records[arguments["id"] - 1]}

    def _save(self, arguments: Json) -> Json:
        for words, code in self.refusals.items():
            if words in arguments["content"]:
                return {"error": "refused", "code": code}
        if arguments["request_id"] not in self._saved:
            fixed = {"status": "active", "revision": 1, "created_by": {"display_name": "Alice"}}
            self.records.append(arguments | fixed | {"id": len(self.records) + 1})
            self._saved[arguments["request_id"]] = self.records[-1]
        return {"scope": _PERSONAL, "data": self._saved[arguments["request_id"]] | {"saved": True}}

    def _recall(self, arguments: Json) -> Json:
        scored = [
            record | {"score": len(_words(arguments["query"]) & _words(record["content"]))}
            for record in self.records
            if record["status"] == "active" and arguments.get("project") in (None, record["project"])
        ]
        best = sorted((record for record in scored if record["score"]), key=lambda record: -record["score"])
        return {"results": [{"scope": _PERSONAL, "record": record} for record in best[: arguments["limit"]]]}
