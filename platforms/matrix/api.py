"""Matrix's client-server API, under one access token. Nothing here retries."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

import httpx

from ..kit import http
from ..port import NETWORK_DEADLINE, NeedsOperator, NotSent, Outage, Unknown

CLIENT = "/_matrix/client/v3/"
# What to wait when a server says to slow down, but not for how long.
DEFAULT_WAIT = 5.0

_BAD_TOKEN = ("M_UNKNOWN_TOKEN", "M_MISSING_TOKEN", "M_USER_DEACTIVATED", "M_USER_LOCKED")

Json = dict[str, Any]


class ApiError(Exception):
    """The homeserver understood the call and said no. Its words may quote a chat, so only `body` has them."""

    def __init__(self, status: int, body: Json) -> None:
        self.status = status
        self.body = body
        # Empty in a request for interactive authentication.
        self.code = str(body.get("errcode", ""))[:80]
        super().__init__(f"{self.code} (HTTP {status})".lstrip())


# All that `Api.call` raises.
FAILURES = (ApiError, NeedsOperator, Outage)


def path(*segments: str) -> str:
    """Join ids and words into a path, so that no id can name another endpoint."""
    return "/".join(quote(segment, safe="").replace("..", "%2E%2E") for segment in segments)


class Api:
    """A `path` is under /_matrix/client/v3/ unless it starts with a slash. Queries drop what is None."""

    def __init__(self, client: httpx.AsyncClient, token: str) -> None:
        self.client = client
        self.authorization = {"authorization": f"Bearer {token}"}

    def request(
        self,
        method: str,
        path: str,
        body: Mapping[str, Any] | None = None,
        query: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> httpx.Request:
        """`options` are those of httpx's `build_request`."""
        return self.client.build_request(
            method,
            path if path.startswith("/") else CLIENT + path,
            json=body,
            params={name: value for name, value in (query or {}).items() if value is not None},
            headers=self.authorization | options.pop("headers", {}),
            **options,
        )

    async def attempt(
        self, request: httpx.Request, deadline: float = NETWORK_DEADLINE
    ) -> Json | NotSent | Unknown:
        """For a call with an effect. Raises `ApiError`, or `NeedsOperator` for a bad token."""
        response = await http.attempt(self.client, request, deadline, _wait)
        if not isinstance(response, httpx.Response):
            return response
        # A reverse proxy refuses a large upload with a page of its own.
        answer = {"errcode": "M_TOO_LARGE"} if response.status_code == 413 else _json(response)
        if answer is None or not (response.is_success or "errcode" in answer or "flows" in answer):
            return Unknown(
                f"HTTP {response.status_code} with no answer from a homeserver; check MATRIX_HOMESERVER"
            )
        if response.is_success:
            return answer
        error = ApiError(response.status_code, answer)
        if error.code in _BAD_TOKEN:
            raise NeedsOperator(
                f"The homeserver rejects MATRIX_ACCESS_TOKEN ({error.code}). Sign the bot in again"
            )
        if error.code == "M_LIMIT_EXCEEDED":
            return NotSent("rate limited", _wait(response))
        raise error

    async def read(self, request: httpx.Request, deadline: float = NETWORK_DEADLINE) -> Json:
        """For a call that is safe to repeat. Raises `Outage` too."""
        match await self.attempt(request, deadline):
            case NotSent(reason, wait):
                raise Outage(reason, wait)
            case Unknown(reason):
                raise Outage(reason)
            case answer:
                return answer

    async def call(
        self,
        method: str,
        path: str,
        body: Mapping[str, Any] | None = None,
        query: Mapping[str, Any] | None = None,
    ) -> Json:
        """`read`, for an ordinary request."""
        return await self.read(self.request(method, path, body, query))


def _wait(response: httpx.Response) -> float:
    """The header is the standard, but only whole seconds; older servers have only the field."""
    match _json(response):
        case {"retry_after_ms": int(milliseconds)} if 0 <= milliseconds < 86_400_000:
            return milliseconds / 1000
    return http.retry_after(response) or DEFAULT_WAIT


def _json(response: httpx.Response) -> Json | None:
    try:
        answer = response.json()
    except (ValueError, RecursionError):
        return None
    return answer if isinstance(answer, dict) else None
