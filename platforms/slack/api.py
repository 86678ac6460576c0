"""Slack's Web API, under one token. Nothing here retries: a repeated post would appear twice."""

import json
from typing import Any

import httpx

from ..kit import http
from ..port import NeedsOperator, NotSent, Outage, Unknown

DEFAULT_URL = "https://slack.com/api/"

_NOT_DONE = ("ratelimited", "rate_limited", "request_timeout", "team_added_to_org")
_PERHAPS_DONE = ("internal_error", "fatal_error", "service_unavailable")
_BAD_TOKEN = (
    "invalid_auth",
    "not_authed",
    "account_inactive",
    "token_revoked",
    "token_expired",
    "not_allowed_token_type",
)


class ApiError(Exception):
    """Slack understood the call and said no."""

    def __init__(self, method: str, code: str, needed: str = "") -> None:
        super().__init__(f"{method}: {code}" + (f" (add the scope {needed})" if needed else ""))
        self.code = code


# All that `Api.call` raises.
FAILURES = (ApiError, NeedsOperator, Outage)


class Api:
    def __init__(self, client: httpx.AsyncClient, token: str, source: str) -> None:
        """`source` tells the operator where the token came from."""
        self.client = client
        self.authorization = {"authorization": f"Bearer {token}"}
        self.source = source
        # Known after any call, where Slack tells.
        self.scopes: frozenset[str] | None = None

    async def attempt(self, method: str, **args: Any) -> dict[str, Any] | NotSent | Unknown:
        """For a call with an effect. Raises `ApiError`, or `NeedsOperator` for a bad token."""
        # Every method takes a form, but only some take JSON.
        form = {k: v if isinstance(v, str) else json.dumps(v) for k, v in args.items() if v is not None}
        request = self.client.build_request("POST", method, data=form, headers=self.authorization)
        response = await http.attempt(self.client, request)
        if not isinstance(response, httpx.Response):
            return response
        if "x-oauth-scopes" in response.headers:
            self.scopes = frozenset(response.headers["x-oauth-scopes"].replace(",", " ").split())
        match answer := _json(response):
            case {"ok": True}:
                return dict(answer)
            case {"error": str(code)} if code in _NOT_DONE:
                return NotSent(code, http.retry_after(response))
            case {"error": str(code)} if code in _PERHAPS_DONE:
                return Unknown(code)
            case {"error": str(code)} if code in _BAD_TOKEN:
                raise NeedsOperator(
                    f"Slack rejects {self.source} ({code}). Copy it again from the app's page"
                )
            case {"error": str(code)}:
                raise ApiError(method, code, answer.get("needed", ""))
        return Unknown(
            f"HTTP {response.status_code} with no answer from Slack's API; check base_url and proxy"
        )

    async def call(self, method: str, **args: Any) -> dict[str, Any]:
        """For a call that is safe to repeat. Raises `Outage` too."""
        match await self.attempt(method, **args):
            case NotSent(reason, wait):
                raise Outage(f"{method}: {reason}", wait)
            case Unknown(reason):
                raise Outage(f"{method}: {reason}")
            case answer:
                return answer

    async def items(self, method: str, key: str, **args: Any) -> list[Any]:
        """All pages of a listing."""
        items: list[Any] = []
        cursor = None
        while True:
            page = await self.call(method, limit=200, cursor=cursor, **args)
            items += page[key]
            if not (cursor := next_cursor(page)):
                return items


def next_cursor(page: dict[str, Any]) -> str | None:
    return page.get("response_metadata", {}).get("next_cursor") or None


def _json(response: httpx.Response) -> Any:
    try:
        return response.json()
    except ValueError:
        return None
