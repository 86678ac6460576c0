"""MCP's Streamable HTTP transport. A server may answer with JSON or with an event stream."""

from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress

import httpx
import trio

from ...port import NeedsOperator, Outage
from ..http import CONNECT_DEADLINE, retry_after
from . import wire
from .wire import Json, NoAnswer, NotDelivered, SessionGone

_SESSION = "mcp-session-id"
_BEFORE_SENDING = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout, httpx.ProxyError)
# The client sets each call's deadline, and a push stream may be silent for hours.
_TIMEOUT = httpx.Timeout(None, connect=CONNECT_DEADLINE, pool=CONNECT_DEADLINE)
_CLOSE_DEADLINE = 0.5


class Unauthorised(NeedsOperator):
    pass


class Streamable:
    def __init__(self, client: httpx.AsyncClient, url: str, headers: Mapping[str, str] = {}) -> None:
        self._client = client
        self._url = url
        self._headers = {
            "accept": "application/json, text/event-stream",
            "content-type": "application/json",
            **headers,
        }
        self._session: dict[str, str] = {}

    async def exchange(self, request: Json) -> Json:
        if opens_session := request["method"] == "initialize":
            self._session = {}
        async with self._stream("POST", request) as response:
            received = await _messages(response)
        answer = next((each for each in received if wire.answered_id(each) == request["id"]), None)
        if answer is None:
            raise NoAnswer("the response held no answer")
        if opens_session:
            version = wire.result_of("initialize", answer).get("protocolVersion", wire.PROTOCOL)
            self._session = {"mcp-protocol-version": str(version)}
            if _SESSION in response.headers:
                self._session[_SESSION] = response.headers[_SESSION]
        return answer

    async def notify(self, notification: Json) -> None:
        async with self._stream("POST", notification) as response:
            await response.aread()

    async def listen(self, on_push: Callable[[], object]) -> None:
        """Call `on_push` when the stream opens, and for whatever it brings. It ends in an `Outage`."""
        async with self._stream("GET") as response:
            on_push()
            async for _ in response.aiter_raw():
                on_push()
        raise Outage("the server closed its stream")

    async def aclose(self) -> None:
        """A server may keep a session for ever unless it is told."""
        if _SESSION in self._session:
            with trio.move_on_after(_CLOSE_DEADLINE, shield=True), suppress(Outage, Unauthorised):
                async with self._stream("DELETE"):
                    pass
        with trio.CancelScope(shield=True):
            await self._client.aclose()

    @asynccontextmanager
    async def _stream(self, method: str, body: Json | None = None) -> AsyncIterator[httpx.Response]:
        headers, content = self._headers | self._session, wire.encode(body) if body else None
        try:
            async with self._client.stream(
                method, self._url, headers=headers, content=content, timeout=_TIMEOUT
            ) as response:
                _check_status(response, in_session=_SESSION in headers)
                yield response
        except _BEFORE_SENDING as error:
            raise NotDelivered(f"cannot connect ({type(error).__name__})") from None
        except httpx.RequestError as error:
            raise NoAnswer(f"the connection broke ({type(error).__name__})") from None


def _check_status(response: httpx.Response, in_session: bool) -> None:
    status = f"HTTP {response.status_code}"
    if response.status_code == 404 and in_session:
        raise SessionGone("the session has ended")
    if response.status_code in (401, 403):
        raise Unauthorised(f"it refuses access ({status})")
    if response.is_server_error:
        raise NoAnswer(status)
    if not response.is_success:
        raise NotDelivered(status, retry_after(response))


async def _messages(response: httpx.Response) -> list[Json]:
    """A server ends a request's stream with the answer, so there is nothing to gain from reading it early."""
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > wire.MAX_MESSAGE_BYTES:
            raise NoAnswer(f"the answer is over {wire.MAX_MESSAGE_BYTES // 2**20} MB")
    is_stream = response.headers.get("content-type", "").startswith("text/event-stream")
    return list(filter(None, map(wire.decode, wire.events(bytes(body)) if is_stream else [bytes(body)])))
