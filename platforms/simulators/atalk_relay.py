"""aTalk's relay: sessions, the mailbox, blobs and Task routes on one port, with switches for its faults."""

import json
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route, WebSocketRoute
from starlette.websockets import WebSocket

from .atalk_people import Json, Refusal, insist, is_signed, when
from .atalk_tasks import Workroom
from .server import ChatServer, Hangup, Peer

Handler = Callable[[Request, str], Awaitable[Json | Response]]


@dataclass
class Fault:
    # Part of a request's line, such as "POST /v1/attachments".
    fragment: str
    # A status to answer with, "lose" to hang up after carrying it out, or something to do before it.
    effect: int | Literal["lose"] | Callable[[], object]
    times: int
    after: int


class RelayServer(ChatServer):
    def __init__(self) -> None:
        routes: dict[str, Handler] = {
            "POST /v1/agents/activate": self._activate,
            "POST /v1/agent-runtime/session/refresh": self._refresh,
            "GET /v1/agent-runtime/supervisors": self._supervisors,
            "POST /v1/messages/authorize": self._authorize,
            "GET /v1/messages/{id}/sender-keys": self._sender_keys,
            "GET /v1/peers/{id}/keys": self._peer_keys,
            "GET,POST,DELETE /v1/attachments/{id}": self._attachment,
            "GET /v1/workrooms": self._list,
            "GET /v1/workrooms/{id}": self._detail,
            "GET /v1/workrooms/{id}/events": self._events,
            "POST /v1/workrooms/{id}/events": self._append_event,
            "POST /v1/workrooms/{id}/receipts": self._append_receipt,
        }
        served = [
            Route(line.split()[1], partial(self._serve_http, handler), methods=line.split()[0].split(","))
            for line, handler in routes.items()
        ]
        super().__init__([*served, WebSocketRoute("/v1/ws", self._serve_socket)])
        self.directory: dict[str, Json] = {}
        self.supervisors: dict[str, list[str]] = {}
        self.workrooms: dict[str, Workroom] = {}
        self.blobs: dict[str, bytes] = {}
        self.envelopes: dict[str, Json] = {}
        # By message id, the last state that its recipient acknowledged.
        self.states: dict[str, str] = {}
        self.requests: list[str] = []
        self.token_lifetime = 3600.0
        # By recipient: "FAILED" for such a receipt, or the code of an error.
        self.undeliverable: dict[str, str] = {}
        self._faults: list[Fault] = []
        self._tokens: dict[tuple[str, str], str] = {}
        self._answered: dict[str, Json] = {}
        self._online: dict[Peer, str] = {}

    # Sessions and faults

    def open_session(self, peer_id: str) -> Json:
        access = self._issue("access", peer_id)
        expiry = when(self.token_lifetime)
        return {
            "token": access,
            "refreshToken": self._issue("refresh", peer_id),
            "accessTokenExpiresAt": expiry,
        }

    def activation_token(self, peer_id: str) -> str:
        return self._issue("activation", peer_id)

    def expire_tokens(self, peer_id: str) -> None:
        self.call(self._withdraw, peer_id, ("access",))

    def revoke_session(self, peer_id: str) -> None:
        self.call(self._withdraw, peer_id, ("access", "refresh"))
        self.close_sockets(peer_id, 4001)

    def close_sockets(self, peer_id: str, code: int) -> None:
        for peer in self.call(self._sockets_of, peer_id):
            self.spawn(peer.socket.close, code)

    def fault(self, fragment: str, effect: Any, times: int = 1, after: int = 0) -> None:
        """Applies to the next `times` matching requests, once `after` of them have passed."""
        self._faults.append(Fault(fragment, effect, times, after))

    def clear_faults(self) -> None:
        self._faults = []

    def redeliver(self, message_id: str) -> None:
        self.call(self._push, self.envelopes[message_id])

    def post_envelope(self, envelope: Json) -> None:
        self.envelopes[envelope["message_id"]] = envelope
        self._push(envelope)

    def on_activated(self) -> None:
        """For a subclass that watches."""

    def on_envelope(self, envelope: Json) -> None:
        """For a subclass that watches."""

    def on_record(self, workroom: Workroom, record: Json) -> None:
        """For a subclass that watches."""

    def _issue(self, kind: str, peer_id: str) -> str:
        self._tokens[kind, token := secrets.token_hex(16)] = peer_id
        return token

    def _withdraw(self, peer_id: str, kinds: tuple[str, ...]) -> None:
        self._tokens = {
            key: who for key, who in self._tokens.items() if who != peer_id or key[0] not in kinds
        }

    # HTTP

    async def _serve_http(self, handler: Handler, request: Request) -> Response:
        await request.body()
        self.requests.append(line := f"{request.method} {request.url.path}")
        effect = self._take_fault(line)
        try:
            if isinstance(effect, int):
                raise Refusal("INJECTED", effect)
            insist(not self.down, "UNAVAILABLE", 503)
            insist(not self.rejecting, "INVALID_SESSION", 401)
            caller = self._tokens.get(
                ("access", request.headers.get("authorization", "").removeprefix("Bearer ")), ""
            )
            insist(caller or handler in (self._activate, self._refresh), "INVALID_SESSION", 401)
            answer = await handler(request, caller)
        except Refusal as refusal:
            return JSONResponse({"error": {"code": refusal.code, "message": "refused"}}, refusal.status)
        if effect == "lose":
            return Hangup()
        return answer if isinstance(answer, Response) else JSONResponse(answer)

    def _take_fault(self, line: str) -> object:
        for fault in self._faults:
            if fault.fragment in line and fault.times:
                fault.after -= 1
                if fault.after < 0:
                    fault.times -= 1
                    if not callable(fault.effect):
                        return fault.effect
                    fault.effect()
        return None

    async def _activate(self, request: Request, caller: str) -> Json:
        body = await request.json()
        if (key := json.dumps(body, sort_keys=True)) not in self._answered:
            peer_id = self._tokens.pop(("activation", body["activationToken"]), "")
            insist(peer_id, "INVALID_ACTIVATION_TOKEN", 401)
            self.directory[peer_id] |= {
                name: body[name] for name in ("signingPublicKey", "encryptionPublicKey")
            }
            self._answered[key] = self.open_session(peer_id) | {"peer": self.directory[peer_id]}
            self.on_activated()
        return self._answered[key]

    async def _refresh(self, request: Request, caller: str) -> Json:
        body = await request.json()
        if (key := json.dumps(body, sort_keys=True)) not in self._answered:
            peer_id = self._tokens.get(("refresh", body["refreshToken"]), "")
            insist(peer_id, "INVALID_REFRESH_TOKEN", 401)
            self._withdraw(peer_id, ("access", "refresh"))
            self._answered[key] = self.open_session(peer_id)
        return self._answered[key]

    async def _supervisors(self, request: Request, caller: str) -> Json:
        return {"supervisors": [self.directory[peer_id] for peer_id in self.supervisors.get(caller, [])]}

    async def _authorize(self, request: Request, caller: str) -> Json:
        handle = (await request.json())["recipientHandle"]
        found = [peer for peer in self.directory.values() if peer["handle"] == handle]
        insist(found, "RECIPIENT_NOT_FOUND", 404)
        return {"recipient": found[0]}

    async def _sender_keys(self, request: Request, caller: str) -> Json:
        insist(request.path_params["id"] in self.envelopes, "NOT_FOUND", 404)
        return self.directory[self.envelopes[request.path_params["id"]]["sender_peer_id"]]

    async def _peer_keys(self, request: Request, caller: str) -> Json:
        insist(request.path_params["id"] in self.directory, "NOT_FOUND", 404)
        return self.directory[request.path_params["id"]]

    async def _attachment(self, request: Request, caller: str) -> Json | Response:
        part = request.path_params["id"]
        if request.method == "POST":
            insist({"recipientPeerId", "workroomId"} & set(request.query_params), "SCOPE_REQUIRED", 400)
            insist(part not in self.blobs, "ATTACHMENT_EXISTS")
            self.blobs[part] = await request.body()
            return {}
        insist(part in self.blobs, "NOT_FOUND", 404)
        if request.method == "DELETE":
            del self.blobs[part]
        return Response(self.blobs[part]) if request.method == "GET" else {}

    async def _list(self, request: Request, caller: str) -> Json:
        ours = [workroom for workroom in list(self.workrooms.values()) if caller in workroom.roles]
        start = int(request.query_params.get("cursor", 0))
        end = start + int(request.query_params["limit"])
        details = [workroom.detail(caller) for workroom in ours[start:end]]
        return {"workrooms": details, "nextCursor": str(end) if end < len(ours) else None}

    async def _detail(self, request: Request, caller: str) -> Json:
        return self._workroom(request, caller).detail(caller)

    async def _events(self, request: Request, caller: str) -> Json:
        records, after = (
            list(self._workroom(request, caller).records),
            int(request.query_params["afterSequence"]),
        )
        end = after + int(request.query_params["limit"])
        return {"events": records[after:end], "nextAfterSequence": end if end < len(records) else None}

    async def _append_event(self, request: Request, caller: str) -> Json | Response:
        workroom, body = self._workroom(request, caller), await request.json()
        is_post = body["event"]["kind"] != "cost"
        if is_post and (seconds := self.take_throttle()) is not None:
            return JSONResponse(
                {"error": {"code": "WORKROOM_RATE_LIMITED"}}, 429, {"retry-after": str(seconds)}
            )
        record, is_new = workroom.append_event(caller, body)
        if is_new:
            self.on_record(workroom, record)
        return Hangup() if is_post and self.take_lost_reply() else {"record": record, "created": is_new}

    async def _append_receipt(self, request: Request, caller: str) -> Json:
        self._workroom(request, caller).append_receipt(caller, (await request.json())["signedReceipt"])
        return {}

    def _workroom(self, request: Request, caller: str) -> Workroom:
        workroom = self.workrooms.get(request.path_params["id"])
        if workroom is None or caller not in workroom.roles:
            raise Refusal("WORKROOM_NOT_FOUND", 404)
        return workroom

    # The socket

    async def _serve_socket(self, socket: WebSocket) -> None:
        await self.serve_peer(socket, self._on_frame)

    def _on_frame(self, peer: Peer, text: str) -> None:
        match json.loads(text):
            case {"kind": "AUTH", "token": token}:
                self._authenticate(peer, token)
            case {"kind": "DELIVER", "envelope": envelope}:
                self._deliver(peer, envelope)
            case {"kind": "ACK", "messageId": message_id, "state": state}:
                self.acked.append(message_id)
                self.states[message_id] = state
                _send(peer, "ACK_RECEIVED", messageId=message_id, state=state)
            case {"kind": "PING"}:
                _send(peer, "PONG")

    def _authenticate(self, peer: Peer, token: str) -> None:
        if self.rejecting or not (caller := self._tokens.get(("access", token))):
            self.spawn(peer.socket.close, 4001)
            return
        self._online[peer] = caller
        _send(peer, "READY", peer=self.directory[caller], serverTime=when())
        for message_id, envelope in self.envelopes.items():
            if envelope["recipient_peer_id"] == caller and message_id not in self.states:
                _send(peer, "MESSAGE", envelope=envelope)

    def _deliver(self, peer: Peer, envelope: Json) -> None:
        message_id, unsigned = envelope["message_id"], {k: v for k, v in envelope.items() if k != "signature"}
        problem = self.undeliverable.get(envelope["recipient_peer_id"])
        if not is_signed(unsigned, envelope["signature"], self.directory[self._online[peer]]):
            problem = "INVALID_SIGNATURE"
        elif self.envelopes.get(message_id, envelope) != envelope:
            problem = "MESSAGE_ID_REUSED"
        elif self.take_throttle() is not None:
            problem = "RATE_LIMITED"
        if not problem and message_id not in self.envelopes:
            self.post_envelope(envelope)
            self.on_envelope(envelope)
        if problem not in (None, "FAILED"):
            _send(peer, "ERROR", code=problem, message="refused", messageId=message_id)
        elif self.take_lost_reply():
            peer.drop()
        else:
            _send(peer, "RECEIPT", messageId=message_id, state=problem or "QUEUED")

    def _push(self, envelope: Json) -> None:
        for peer in self._sockets_of(envelope["recipient_peer_id"]):
            _send(peer, "MESSAGE", envelope=envelope)

    def _sockets_of(self, peer_id: str) -> list[Peer]:
        return [peer for peer in self.peers if self._online.get(peer) == peer_id]


def _send(peer: Peer, kind: str, /, **fields: Any) -> None:
    peer.push(json.dumps({"kind": kind, **fields}))
