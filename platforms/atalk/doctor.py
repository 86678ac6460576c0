"""What `troupe doctor` can learn without spending a token or disturbing a running gateway."""

import httpx

from ..kit import http
from ..port import Finding, Outage
from .answers import Refusal, body_of, pair_again
from .credentials import CredentialFile
from .relay import bearer
from .wire import seconds


async def examine(client: httpx.AsyncClient, file: CredentialFile, now: float) -> list[Finding]:
    if (credentials := file.load()) is None:
        return [
            Finding(
                "warning", "The agent is not paired yet.", "Start the gateway, which uses ATALK_AGENT_TOKEN."
            )
        ]
    findings = []
    if file.path.stat().st_mode & 0o077:
        findings.append(
            Finding("warning", "Others can read the agent's secret keys.", f"chmod 600 {file.path}")
        )
    handle, expiry = credentials.identity.peer.handle, credentials.access_token_expires_at
    request = client.build_request("GET", "/v1/agent-runtime/supervisors", headers=bearer(credentials.token))
    try:
        supervisors = body_of(await http.read(client, request)).get("supervisors") or ()
    except Outage as outage:
        return [
            *findings,
            Finding("error", f"aTalk cannot be reached: {outage}.", "Check the network and ATALK_BASE_URL."),
        ]
    except Refusal as refusal:
        if not refusal.is_about_session:
            return [
                *findings,
                Finding("error", f"aTalk refused the check ({refusal}).", "Check ATALK_BASE_URL."),
            ]
        if credentials.refresh_token and expiry and seconds(expiry) <= now:
            return [
                *findings,
                Finding("warning", f"{handle}'s token has expired.", "Start the gateway to renew it."),
            ]
        return [*findings, Finding("error", f"aTalk refused {handle}'s session.", str(pair_again(refusal)))]
    return [*findings, Finding("ok", f"Paired as {handle}, with {len(supervisors)} supervisor(s).")]
