"""Chips's HTTP routes and its socket, for one harness."""

import json
import mimetypes
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route, WebSocketRoute
from starlette.websockets import WebSocket

from . import chips_rules as rules
from .base import Upload
from .chips_rules import Refusal
from .chips_workspace import Json, Workspace, new_id
from .server import ChatServer, Hangup, Peer

PIECE_BYTES = 4 * 1024 * 1024
Handler = Callable[[Request], Awaitable[Json | Response]]


@dataclass
class _Session:
    # None until its hello.
    accepts: list[str] | None = None
    subscribed: bool = False


class ChipsServer(ChatServer):
    def __init__(self) -> None:
        routes: dict[tuple[str, str], Handler] = {
            ("POST", "join"): self._ask_to_join,
            ("POST", "join/redeem"): self._redeem_link,
            ("POST", "join/{request}/redeem"): self._redeem_code,
            ("POST", "harnesses/{harness}/events"): self._post_event,
            ("POST", "runs/{run}/events"): self._post_event,
            ("GET", "harnesses/{harness}/agents"): self._list_agents,
            ("POST", "harnesses/{harness}/agents"): self._register,
            ("POST", "harnesses/{harness}/spaces"): self._claim,
            ("PUT", "harnesses/{harness}/status"): self._put_status,
            ("PUT", "harnesses/{harness}/context"): self._put_shared,
            ("PUT", "agents/{agent}/context"): self._put_context,
            ("PUT", "agents/{agent}/context-window"): self._put_window,
            ("POST", "uploads"): self._begin_upload,
            ("PUT", "uploads/{file}"): self._put_upload,
            ("GET", "attachments/{file}"): self._get_attachment,
        }
        super().__init__(
            [
                WebSocketRoute("/v1/ws", self._socket),
                *(
                    Route(f"/v1/{path}", self._guarded(do), methods=[verb])
                    for (verb, path), do in routes.items()
                ),
            ]
        )
        self.workspace = Workspace(self.posted, self._deliver)
        self.home = new_id("spc")
        self.token, self.link_secret = f"chips_at_{secrets.token_hex(16)}", secrets.token_urlsafe(16)
        self.link_spent = False
        # A join by code: `allowed` is None until a person decides.
        self.join_request: Json = {}
        self.max_file_bytes = 25 * 1024 * 1024
        self.health: Json | None = None
        # Chips's own conformance check leaves them out of its hello.
        self.lists_capabilities = True
        # Every copy that the harness has put, by agent. Those of its shared set are under "".
        self.contexts: dict[str, list[Json]] = {}
        self.windows: dict[str, list[Json]] = {}
        # What it refused of the harness. A harness that conforms leaves this empty.
        self.refused: list[str] = []
        self.duplicates = 0
        self.pongs: list[Any] = []
        self._sessions: dict[Peer, _Session] = {}
        self._uploading: dict[str, tuple[str, int | None, bytearray]] = {}
        self._lose_ack_of = ""

    @property
    def connections(self) -> int:
        return sum(peer in self._sessions and self._sessions[peer].subscribed for peer in list(self.peers))

    def lose_next_send_reply(self, of: str = "message.post") -> None:
        self._lose_ack_of = of

    def push(self, frame: Json, accepted_as: str | None = None) -> None:
        """Now or never: these frames are not in the log."""

        def send() -> None:
            for peer in self.peers:
                if accepted_as is None or accepted_as in (self._sessions[peer].accepts or ()):
                    peer.push(json.dumps(frame))

        self.call(send)

    def _deliver(self, event: Json) -> None:
        for peer in self.peers:
            if self._sessions[peer].subscribed:
                peer.push(json.dumps({"frame": "event", "event": event}))

    def _accept(self, event: Json) -> Json | None:
        """None if the answer is to be lost."""
        if event.get("type") == "message.post" and (seconds := self.take_throttle()) is not None:
            raise Refusal("rate_limited", "slow down", retry_after_seconds=seconds)
        ack = self.workspace.accept(event)
        self.duplicates += ack["duplicate"]
        if event["type"] != self._lose_ack_of:
            return ack
        self._lose_ack_of = ""
        return None

    def _noted(self, refusal: Refusal) -> Json:
        if refusal.status != 429:
            self.refused.append(str(refusal))
        return refusal.error

    def _is_harness(self, client: Request | WebSocket) -> bool:
        return not self.rejecting and client.headers.get("authorization") == f"Bearer {self.token}"

    # The socket

    async def _socket(self, socket: WebSocket) -> None:
        if self.down or not self._is_harness(socket):
            await socket.send_denial_response(Response(status_code=503 if self.down else 401))
            return
        await self.serve_peer(socket, self._on_frame, lambda peer: self._sessions.update({peer: _Session()}))
        self.health = self.health if self.peers else None

    def _on_frame(self, peer: Peer, text: str) -> None:
        frame = json.loads(text)
        try:
            answers = self._answer(peer, frame)
        except Refusal as refusal:
            key = frame.get("event", {}).get("idempotency_key")
            answers = [
                {"frame": "error", **self._noted(refusal), **({"idempotency_key": key} if key else {})}
            ]
        for answer in answers:
            peer.push(json.dumps(answer))

    def _answer(self, peer: Peer, frame: Json) -> list[Json]:
        session, workspace = self._sessions[peer], self.workspace
        match frame:
            case {"frame": "hello", "protocol": {"min": 1}, "client": {"name": str(), "version": str()}}:
                session.accepts = frame.get("accepts", [])
                return [{"frame": "event", "event": self._hello()}]
            case _ if session.accepts is None:
                raise Refusal("invalid_frame", "say hello first")
            case {"frame": "subscribe", "workspace_id": workspace.id}:
                session.subscribed, missed = True, workspace.log[frame.get("since", len(workspace.log)) :]
                if "events" not in session.accepts:
                    return [{"frame": "event", "event": event} for event in missed]
                return [
                    {"frame": "events", "events": missed[n : n + 500]} for n in range(0, len(missed), 500)
                ]
            case {"frame": "event", "event": dict(event)}:
                if ack := self._accept(event):
                    return [{"frame": "ack", **ack}]
                self._drop_peers()
            case {"frame": "pong", "ts": ts}:
                self.pongs.append(ts)
            case _:
                raise Refusal("invalid_frame", "not a frame of this protocol")
        return []

    def _hello(self) -> Json:
        workspace = self.workspace
        harness = {
            "harness_id": workspace.harness,
            "display_name": "Hermes",
            "owner_id": workspace.people["Ada"],
            **({"capabilities": workspace.capabilities} if self.lists_capabilities else {}),
        }
        agents = {"agents": list(workspace.agents.values())} if "agents" in workspace.capabilities else {}
        return {"type": "hello", "workspace_id": workspace.id, "harness": harness, "autonomy": 1, **agents}

    # HTTP

    def _guarded(self, handler: Handler) -> Callable[[Request], Awaitable[Response]]:
        async def guarded(request: Request) -> Response:
            if self.down:
                return Response(status_code=503)
            try:
                if not request.url.path.startswith("/v1/join") and not self._is_harness(request):
                    raise Refusal("unauthorized", "no such token")
                if request.path_params.get("harness", self.workspace.harness) != self.workspace.harness:
                    raise Refusal("forbidden", "another harness")
                answer = await handler(request)
            except Refusal as refusal:
                return JSONResponse({"error": self._noted(refusal)}, refusal.status)
            return answer if isinstance(answer, Response) else JSONResponse(answer)

        return guarded

    def _joined(self) -> Json:
        workspace = self.workspace
        return {
            "kind": "harness",
            "url": self.url,
            "harness_id": workspace.harness,
            "token": self.token,
            "space_id": self.home,
            "capabilities": workspace.capabilities,
        }

    async def _redeem_link(self, request: Request) -> Json:
        if (await request.json()).get("secret") != self.link_secret:
            raise Refusal("unauthorized", "no such link")
        if self.link_spent:
            raise Refusal("forbidden", "the link was used", refusal="spent")
        self.link_spent = True
        return self._joined()

    async def _ask_to_join(self, request: Request) -> Json:
        asked = {
            "request_id": new_id("jon"),
            "secret": secrets.token_hex(8),
            "code": secrets.token_hex(3).upper(),
        }
        self.join_request = {**await request.json(), **asked, "allowed": None}
        return {**asked, "expires_in": 600, "interval": 0.1}

    async def _redeem_code(self, request: Request) -> Json | Response:
        if (await request.json()).get("secret") != self.join_request.get("secret", ""):
            raise Refusal("unauthorized", "no such request")
        if self.join_request["allowed"] is False:
            raise Refusal("forbidden", "a person said no", refusal="denied")
        return self._joined() if self.join_request["allowed"] else JSONResponse({}, 202)

    async def _post_event(self, request: Request) -> Response:
        event = await request.json()
        in_run = None if event.get("type") == "run.started" else event.get("run_id")
        if request.path_params.get("run") != in_run:
            raise Refusal("invalid_event", "the event belongs on the other route")
        ack = self._accept(event)
        return JSONResponse(ack, 200 if ack["duplicate"] else 201) if ack else Hangup()

    async def _list_agents(self, request: Request) -> Json:
        return {"agents": list(self.workspace.agents.values())}

    async def _register(self, request: Request) -> Json:
        self._require("agents")
        return self.workspace.register(await request.json())

    async def _claim(self, request: Request) -> Json:
        self._require("new_spaces")
        return self.workspace.claim(await request.json())

    async def _put_status(self, request: Request) -> Json:
        rules.check(rules.Health, body := await request.json())
        self.health = body
        return {}

    async def _put_shared(self, request: Request) -> Json:
        self._require("context_files")
        rules.check(rules.SharedContext, body := await request.json())
        self.contexts.setdefault("", []).append(body)
        return {}

    async def _put_context(self, request: Request) -> Json:
        return await self._put_copy(request, "context_files", rules.Context, self.contexts)

    async def _put_window(self, request: Request) -> Json:
        return await self._put_copy(request, "context_windows", rules.Window, self.windows)

    async def _put_copy(
        self, request: Request, capability: str, shape: type[rules.Shape], copies: dict[str, list[Json]]
    ) -> Json:
        self._require(capability)
        if (agent := request.path_params["agent"]) not in self.workspace.agents:
            raise Refusal("not_found", "no such agent")
        rules.check(shape, body := await request.json())
        copies.setdefault(agent, []).append(body)
        return {}

    def _require(self, capability: str) -> None:
        if capability not in self.workspace.capabilities:
            raise Refusal("forbidden", f"the harness was not granted {capability}")

    async def _begin_upload(self, request: Request) -> Json:
        body, file_id = await request.json(), new_id("att")
        self._uploading[file_id] = body["filename"], body.get("byte_size"), bytearray()
        return {"attachment_id": file_id, "pieces": "byte_size" in body}

    async def _put_upload(self, request: Request) -> Json:
        name, size, data = self._uploading[file_id := request.path_params["file"]]
        piece, offset = await request.body(), request.query_params.get("offset")
        if max(size or 0, len(data) + len(piece)) > self.max_file_bytes:
            raise Refusal("payload_too_large", "over the workspace's limit")
        if offset is not None and (int(offset) != len(data) or len(piece) > PIECE_BYTES):
            raise Refusal("invalid_frame", "pieces of 4 MiB, in order")
        data += piece
        if offset is None or len(data) == size:
            mime = mimetypes.guess_type(name)[0] or "application/octet-stream"
            self.workspace.files[file_id] = Upload(name, mime, bytes(data))
        return {"received_bytes": len(data)}

    async def _get_attachment(self, request: Request) -> Response:
        if (file := self.workspace.files.get(request.path_params["file"])) is None:
            raise Refusal("not_found", "no such attachment")
        return Response(file.data, media_type=file.mime)
