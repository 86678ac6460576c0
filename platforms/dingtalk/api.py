"""DingTalk's HTTP APIs. A call is repeated only after a refused token, when it surely had no effect."""

from collections.abc import Callable
from typing import Any

import httpx
import trio

from ..kit import http
from ..kit.builtin import BuiltinSettings
from ..port import NETWORK_DEADLINE, File, NeedsOperator, NotSent, Outage, Setup, Unknown
from .wire import BOT_TOPIC, Json

API_URL = "https://api.dingtalk.com"
# Webhooks and uploads.
OLD_API_URL = "https://oapi.dingtalk.com"
RATE_LIMIT_SECONDS = 60.0

_RENEW_EARLY_SECONDS = 300
_TOO_FAST = (
    "send.too.fast",
    "send.byToken.tooFast",
    "too.many.group",
    "too.many.people",
    "Forbidden.AccessDenied.QpsLimitForApi",
    "Forbidden.AccessDenied.QpsLimitForAppkeyAndApi",
    "130101",
)
_PERHAPS_DONE = ("system.error", "-1")
_BAD_TOKEN = ("InvalidAuthentication", "token.notExisted", "40014")
NO_SCOPE = "Forbidden.AccessDenied.AccessTokenPermissionDenied"
_ADVICE = {
    NO_SCOPE: "the app lacks a scope, such as qyapi_robot_sendmsg",
    "Forbidden.AccessDenied.ApiCountLimitForOrg": "the organisation's monthly API quota is used up",
    "310000": "a security setting of the bot forbids it",
}


class ApiError(Exception):
    """DingTalk understood the call and said no. Its own wording may quote the post, so it is left out."""

    def __init__(self, code: str, status: int = 200) -> None:
        super().__init__(f"DingTalk answered {code}" + (f": {_ADVICE[code]}" if code in _ADVICE else ""))
        self.code = code
        self.is_bad_token = status == 401 or code in _BAD_TOKEN


# All that `Api.call` raises.
FAILURES = (ApiError, NeedsOperator, Outage)
Answer = Json | NotSent | Unknown


class Api:
    def __init__(self, setup: Setup, settings: BuiltinSettings) -> None:
        self._id, self._secret = _credential(setup, "client_id"), _credential(setup, "client_secret")
        self.robot = settings.text("robot_code") or self._id
        self.client = http.open_client(setup.env, setup.base_url or API_URL)
        self._old_url = (setup.base_url or OLD_API_URL).rstrip("/")
        self._token = ""
        self._renew_at = 0.0
        self._renewing = trio.Lock()

    async def socket_address(self) -> str:
        """Good for one connection, within 90 s."""
        body = {
            "clientId": self._id,
            "clientSecret": self._secret,
            "subscriptions": [{"type": "CALLBACK", "topic": BOT_TOPIC}],
            "ua": "hermes-troupe",
        }
        match await self._sign_in("/v1.0/gateway/connections/open", body):
            case {"endpoint": str(endpoint), "ticket": str(ticket)}:
                return f"{endpoint}{'&' if '?' in endpoint else '?'}{httpx.QueryParams(ticket=ticket)}"
        raise Outage("DingTalk named no socket; check base_url and proxy")

    async def token(self) -> str:
        async with self._renewing:
            if not self._token or trio.current_time() >= self._renew_at:
                body = {"appKey": self._id, "appSecret": self._secret}
                match await self._sign_in("/v1.0/oauth2/accessToken", body):
                    case {"accessToken": str(token), "expireIn": int(seconds)}:
                        self._token = token
                        self._renew_at = trio.current_time() + seconds - _RENEW_EARLY_SECONDS
                    case _:
                        raise Outage("DingTalk gave no token; check base_url and proxy")
            return self._token

    async def attempt(self, path: str, body: Json, method: str = "POST") -> Answer:
        """For a call with an effect. Raises `ApiError`, and whatever getting a token does."""
        return await self._with_token(
            lambda token: self.client.build_request(
                method, path, json=body, headers={"x-acs-dingtalk-access-token": token}
            )
        )

    async def call(self, path: str, body: Json, method: str = "POST") -> Json:
        """For a call that is safe to repeat."""
        return _or_outage(await self.attempt(path, body, method))

    async def upload(self, file: File, kind: str) -> str:
        """Returns the media id. Nobody sees an upload, so it is safe to repeat."""
        with file.path.open("rb") as source:

            def request(token: str) -> httpx.Request:
                return self.client.build_request(
                    "POST",
                    f"{self._old_url}/media/upload",
                    params={"access_token": token},
                    data={"type": kind},
                    files={"media": (file.name, source, file.mime)},
                )

            answer = _or_outage(await self._with_token(request, http.TRANSFER_DEADLINE))
        if "media_id" not in answer:
            raise Outage("DingTalk gave no media id")
        return str(answer["media_id"])

    def is_webhook(self, url: str) -> bool:
        """An address comes with each message, and an answer must go to DingTalk alone."""
        roots = (API_URL, OLD_API_URL) if self._old_url == OLD_API_URL else (self._old_url,)
        return url.startswith(tuple(f"{root}/" for root in roots)) and url.isprintable()

    async def post_to_webhook(self, url: str, body: Json) -> Answer:
        answer = await self._send(self.client.build_request("POST", url, json=body))
        if isinstance(answer, dict) and "errcode" not in answer:
            return Unknown("the webhook did not say whether it took the post")
        return answer

    async def _sign_in(self, path: str, body: Json) -> Json:
        try:
            return _or_outage(await self._send(self.client.build_request("POST", path, json=body)))
        except ApiError as error:
            if not (error.is_bad_token or error.code == "invalidClientIdOrSecret"):
                raise Outage(str(error), RATE_LIMIT_SECONDS) from None
            raise NeedsOperator(
                f"DingTalk rejects DINGTALK_CLIENT_ID or DINGTALK_CLIENT_SECRET ({error.code}). "
                "Copy them again from the app's credentials page"
            ) from None

    async def _with_token(
        self, request: Callable[[str], httpx.Request], deadline: float = NETWORK_DEADLINE
    ) -> Answer:
        try:
            return await self._send(request(await self.token()), deadline)
        except ApiError as error:
            if not error.is_bad_token:
                raise
        self._token = ""
        return await self._send(request(await self.token()), deadline)

    async def _send(self, request: httpx.Request, deadline: float = NETWORK_DEADLINE) -> Answer:
        response = await http.attempt(self.client, request, deadline)
        return _read(response) if isinstance(response, httpx.Response) else response


def _read(response: httpx.Response) -> Answer:
    """The older API reports failure as an `errcode` inside HTTP 200, the newer as a `code` in a 4xx."""
    try:
        answer: Any = response.json()
    except ValueError:
        answer = None
    if not isinstance(answer, dict):
        if response.is_success:
            return Unknown("HTTP 200 with no answer from DingTalk's API; check base_url and proxy")
        answer = {}
    code = str(answer.get("errcode") or answer.get("code") or "")[:80]
    if response.is_success and not code:
        return dict(answer)
    if code in _TOO_FAST:
        return NotSent(f"rate limited ({code})", RATE_LIMIT_SECONDS)
    if code in _PERHAPS_DONE:
        return Unknown(f"DingTalk failed inside ({code})")
    raise ApiError(code or f"HTTP {response.status_code}", response.status_code)


def _or_outage(answer: Answer) -> Json:
    if isinstance(answer, dict):
        return answer
    raise Outage(answer.reason, answer.retry_after if isinstance(answer, NotSent) else None)


def _credential(setup: Setup, name: str) -> str:
    """As in Hermes, the variable wins over the config."""
    variable = f"DINGTALK_{name.upper()}"
    if not (value := str(setup.env.get(variable) or setup.extra.get(name) or "").strip()):
        raise NeedsOperator(f"{variable} is not set. Copy it from the app's credentials page into .env")
    return value
