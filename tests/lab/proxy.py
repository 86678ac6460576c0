"""A proxy between the bot and a real Synapse. It answers nothing by itself, other than to play a fault."""

import json
import re
from urllib.parse import unquote

import httpx
import trio
from hermes_troupe.platforms.kit.nursery import open_helpers
from hermes_troupe.platforms.simulators.server import ChatServer, Hangup
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

_EFFECT = re.compile(r"/_matrix/client/v3/rooms/([^/]+)/(send|redact)/([^/]+)/[^/]+")
_PASSED = ("authorization", "content-type", "retry-after")


class _Poll:
    """A /sync that is under way, which is what a connection is in Matrix."""

    def __init__(self):
        self.scope = trio.CancelScope()

    def drop(self):
        self.scope.cancel()


class FaultProxy(ChatServer):
    """`requests` has each (method, address) that came. One that matches a pattern in `failing` gets a 502."""

    def __init__(self, synapse):
        super().__init__([Route("/{path:path}", self._pass, methods=["GET", "PUT", "POST", "DELETE"])])
        self.synapse = synapse
        self.requests = []
        self.failing = set()

    async def _serve(self, listening):
        async with httpx.AsyncClient(timeout=120, trust_env=False) as self._upstream:
            await super()._serve(listening)

    def accepted(self, room, event, kind, content):
        """Synapse has taken an event from the bot. Called on a thread, before the bot is told."""

    async def _pass(self, request):
        path = request.scope["raw_path"].decode()
        address = f"{path}?{request.scope['query_string'].decode()}"
        self.requests.append((request.method, unquote(address)))
        body = await request.body()
        effect = _EFFECT.fullmatch(path)
        is_post = effect and effect[2] == "send" and b'"m.annotation"' not in body
        if self.down or any(re.search(pattern, unquote(address)) for pattern in self.failing):
            return Response("Bad Gateway", 502)
        if is_post and (seconds := self.take_throttle()):
            return JSONResponse({"errcode": "M_LIMIT_EXCEEDED", "retry_after_ms": int(seconds * 1000)}, 429)
        headers = {name: value for name, value in request.headers.items() if name in _PASSED}
        if self.rejecting:
            headers["authorization"] = "Bearer revoked"
        onward = self._upstream.build_request(
            request.method, self.synapse.url + address, content=body, headers=headers
        )
        try:
            answer = await (
                self._poll(request, onward)
                if "since" in request.query_params
                else self._upstream.send(onward)
            )
        except httpx.TransportError:
            return Response("Bad Gateway", 502)
        if answer is None:
            return Hangup()
        if effect and answer.is_success:
            room, verb, last = map(unquote, effect.groups())
            kind, content = (
                (last, json.loads(body)) if verb == "send" else ("m.room.redaction", {"redacts": last})
            )
            lose = is_post and self.take_lost_reply()
            await trio.to_thread.run_sync(self.accepted, room, answer.json()["event_id"], kind, content)
            if lose:
                return Hangup()
        return Response(
            answer.content, answer.status_code, {k: v for k, v in answer.headers.items() if k in _PASSED}
        )

    async def _poll(self, request, onward):
        """None if it is dropped, or the bot has gone."""

        async def watch():
            await request.receive()
            poll.drop()

        answer, poll = None, _Poll()
        self.peers.append(poll)
        try:
            with poll.scope:
                async with open_helpers() as helpers:
                    helpers.start_soon(watch)
                    answer = await self._upstream.send(onward)
        finally:
            if poll in self.peers:
                self.peers.remove(poll)
        return answer
