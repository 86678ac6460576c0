"""Reading the relay's answers."""

import re

import httpx

from ..port import NeedsOperator, Outage
from .wire import Json, Rejected, parse_object

SESSION_CODES = ("AUTH_REQUIRED", "INVALID_REFRESH_TOKEN", "INVALID_SESSION", "PEER_INACTIVE")


class Refusal(Rejected):
    """The relay understood the request and said no. The message is its code."""

    def __init__(self, code: str, status: int) -> None:
        super().__init__(code)
        self.is_about_session = status == 401 or code in SESSION_CODES


def pair_again(code: object) -> NeedsOperator:
    return NeedsOperator(
        f"aTalk no longer accepts this agent's session ({code}). Issue a new activation token in the aTalk "
        "app and set ATALK_AGENT_TOKEN. Keep the credential file: its keys open the agent's Tasks."
    )


def code_of(error: object, fallback: str) -> str:
    """Only the code is kept, since the relay's message could repeat what it was sent."""
    code = str(error.get("code", "")) if isinstance(error, dict) else ""
    return code if re.fullmatch(r"[A-Z0-9_]{1,80}", code) else fallback


def body_of(response: httpx.Response) -> Json:
    try:
        body = parse_object(response.content)
    except Rejected:
        if not response.is_client_error:
            raise Outage(
                f"the answer is not aTalk's (HTTP {response.status_code}); check ATALK_BASE_URL"
            ) from None
        body = {}
    if not response.is_success:
        raise Refusal(code_of(body.get("error"), f"HTTP_{response.status_code}"), response.status_code)
    return body
