"""Feishu's HTTP API: the tenant token, and what each answer says about the call's fate."""

import json
from collections.abc import Awaitable, Callable, Mapping
from typing import Any
from urllib.parse import quote

import httpx
import trio

from ..kit import clock, http
from ..port import NETWORK_DEADLINE, Link, NeedsOperator, NotSent, Outage, Unknown
from .settings import Settings

Answer = dict[str, Any]

NO_PERMISSION = (230027, 99991672)
QUOTA_SPENT = 99991403
BAD_CREDENTIALS = (
    "Check FEISHU_APP_ID, FEISHU_APP_SECRET, and that FEISHU_DOMAIN is the app's (feishu or lark)"
)

_RENEW_BEFORE = 600.0
_THROTTLED = (11232, 11233, 230020, 99991400)
_STILL_SENDING = 230049
_STALE_TOKEN = (99991661, 99991663)
_BAD_APP = (10003, 10005, 10013, 10014, 10015)
# Feishu's own explanations may quote what was sent, so they are never passed on.
_MEANINGS = {
    230002: "the bot is not in the chat",
    230006: "the app's bot ability is off",
    230011: "the message was recalled",
    230013: "the person is outside the app's availability",
    230018: "the chat's settings forbid it",
    230019: "the topic is gone",
    230022: "the content filter stopped it",
    230025: "it is too long",
    230028: "the tenant's data-loss rules stopped it, as for an e-mail address or a phone number",
    230035: "the bot may not post there",
    230053: "the person has blocked the bot",
    QUOTA_SPENT: "the tenant's monthly quota of API calls is spent",
} | dict.fromkeys(NO_PERMISSION, "the app lacks a scope; run `troupe doctor`")


class ApiError(Exception):
    """Feishu understood the call and said no."""

    def __init__(self, code: int) -> None:
        super().__init__(f"Feishu's code {code}" + (f": {_MEANINGS[code]}" if code in _MEANINGS else ""))
        self.code = code


# All that `Api.call` raises.
FAILURES = (ApiError, NeedsOperator, Outage)


def path(template: str, *ids: str) -> str:
    """Under the messaging API, with each id kept to one segment."""
    return "/open-apis/im/v1/" + template.format(*(quote(id_, safe="").replace(".", "%2E") for id_ in ids))


class Api:
    def __init__(self, settings: Settings, env: Mapping[str, str]) -> None:
        self._settings = settings
        self._client = http.open_client(env, settings.base_url)
        self._client.event_hooks["response"].append(_leave_429_to_its_body)
        self._renewing = trio.Lock()
        self._token = ""
        self._renew_at = 0.0

    def tell_time_to(self, link: Link) -> None:
        clock.follow(self._client, link)

    async def aclose(self) -> None:
        await self._client.aclose()

    async def attempt(self, method: str, url: str, **request: Any) -> Answer | NotSent | Unknown:
        """For a call with an effect. Raises `ApiError`, or what getting a token raises."""
        try:
            return await self._exchange(method, url, headers=await self._authorization(), **request)
        except ApiError as error:
            if error.code not in _STALE_TOKEN:
                raise
        self._token = ""
        return await self._exchange(method, url, headers=await self._authorization(), **request)

    async def call(self, method: str, url: str, **request: Any) -> Answer:
        """For a call that is safe to repeat. Raises `Outage` too."""
        return _answered(await self.attempt(method, url, **request))

    async def call_without_token(self, url: str, body: Answer, headers: Mapping[str, str] = {}) -> Answer:
        return _answered(await self._exchange("POST", url, headers=headers, body=body))

    async def get(self, url: str, **params: str | int) -> Answer:
        return await self.call("GET", url, params=params)

    async def items(
        self, url: str, most: int, is_last: Callable[[Answer], bool] = lambda item: False, **params: str | int
    ) -> list[Answer]:
        """Pages of a listing, until there are `most` items or a page ends in one that `is_last`."""
        items: list[Answer] = []
        while True:
            page = await self.get(url, **params)
            items += (latest := page.get("items") or [])
            if not (latest and page.get("has_more")) or len(items) >= most or is_last(items[-1]):
                return items
            params["page_token"] = page["page_token"]

    async def download(self, url: str, write: Callable[[bytes], Awaitable[None]]) -> None:
        def check(response: httpx.Response) -> None:
            if response.status_code in (400, 401):
                raise ApiError(_STALE_TOKEN[0])  # Perhaps: the code is in a body that is not read.

        try:
            await http.download(self._client, url, write, headers=await self._authorization(), check=check)
        except ApiError:
            self._token = ""
            await http.download(self._client, url, write, headers=await self._authorization())

    async def _authorization(self) -> dict[str, str]:
        async with self._renewing:
            if not self._token or trio.current_time() >= self._renew_at:
                await self._renew()
            return {"authorization": f"Bearer {self._token}"}

    async def _renew(self) -> None:
        login = {"app_id": self._settings.app_id, "app_secret": self._settings.app_secret}
        try:
            answer = await self.call_without_token("/open-apis/auth/v3/tenant_access_token/internal", login)
        except ApiError as error:
            if error.code in _BAD_APP:
                raise NeedsOperator(
                    f"the app's credentials are refused ({error}). {BAD_CREDENTIALS}"
                ) from None
            raise Outage(f"no token was issued ({error})") from None
        match answer:
            case {"tenant_access_token": str(token), "expire": int(seconds)}:
                self._token, self._renew_at = token, trio.current_time() + seconds - _RENEW_BEFORE
            case _:
                raise Outage("no token was issued; check base_url")

    async def _exchange(
        self, method: str, url: str, headers: Mapping[str, str], body: Answer | None = None, **options: Any
    ) -> Answer | NotSent | Unknown:
        if body is not None:
            headers = {**headers, "content-type": "application/json; charset=utf-8"}
            options["content"] = json.dumps(body, ensure_ascii=False).encode(errors="replace")
        request = self._client.build_request(method, url, headers=headers, **options)
        deadline = http.TRANSFER_DEADLINE if "files" in options else NETWORK_DEADLINE
        response = await http.attempt(self._client, request, deadline)
        return _interpreted(response) if isinstance(response, httpx.Response) else response


def _interpreted(response: httpx.Response) -> Answer | NotSent | Unknown:
    try:
        answer = response.json()
    except ValueError:
        answer = None
    match answer:
        case {"code": 0, "data": dict(data)}:
            return data
        case {"code": 0}:
            return dict(answer)
        case {"code": int(code)} if code in _THROTTLED:
            return NotSent("rate limited", http.retry_after(response, "x-ogw-ratelimit-reset"))
        case {"code": int(code)} if code == _STILL_SENDING:
            return Unknown("Feishu is still sending it")
        case {"code": int(code)}:
            raise ApiError(code)
    return Unknown(f"HTTP {response.status_code} with no answer from Feishu's API; check base_url and proxy")


def _answered(result: Answer | NotSent | Unknown) -> Answer:
    if isinstance(result, dict):
        return result
    raise Outage(result.reason, result.retry_after if isinstance(result, NotSent) else None)


async def _leave_429_to_its_body(response: httpx.Response) -> None:
    """Only the code in the body tells a rate limit, which passes, from a spent quota, which does not."""
    if response.status_code == 429 and "json" in response.headers.get("content-type", ""):
        response.status_code = 400
