"""Chips, behind the port."""

from collections.abc import Awaitable, Callable
from contextlib import suppress

import httpx

from ..kit import clock, http, markdown
from ..port import (
    MAX_FILE_BYTES,
    NETWORK_DEADLINE,
    Attachment,
    Capabilities,
    Finding,
    Link,
    NeedsOperator,
    NotSent,
    NotStored,
    Operation,
    Outage,
    Outcome,
    Permitted,
    Post,
    Progress,
    Setup,
    Target,
    Unavailable,
)
from . import bodies, wire
from .api import Api, Refusal
from .harness import Harness
from .host import Host
from .joining import Membership


def build(setup: Setup, link: Link, host: Host | None = None) -> "ChipsConnector":
    """With no host, as outside the gateway, it only talks."""
    return ChipsConnector(setup, link, host)


class ChipsConnector:
    # An agent works on one thing at a time in its room.
    capabilities = Capabilities(
        max_file_bytes=MAX_FILE_BYTES, send_deadline=3 * NETWORK_DEADLINE, lanes=1, shows_steps=True
    )

    def __init__(self, setup: Setup, link: Link, host: Host | None) -> None:
        self._env = setup.env
        self._link = link
        self._host = host
        self._client = http.open_client(setup.env)
        clock.follow(self._client, link)
        self._membership = Membership(setup, link, self._client)
        self._harness: Harness | None = None

    async def run(self) -> None:
        await self._harness_of(await self._membership.join(self._host)).run()

    async def aclose(self) -> None:
        await self._client.aclose()

    def split(self, text: str) -> list[str]:
        return markdown.split(
            text, bodies.MAX_POST_UNITS, lambda part: bodies.units(bodies.defuse(part, None))
        )

    async def send(self, post: Post) -> Outcome:
        harness = await self._joined()
        return await harness.sender.send(post) if harness else NotSent("the harness has not joined yet")

    async def reconcile(self, post: Post, first_tried_at: float) -> Outcome:
        """Chips knows a repeat by its key, so the way to find out is to send it again."""
        return await self.send(post)

    async def show(self, turn: str, target: Target, progress: Progress) -> None:
        with suppress(NotStored):
            if harness := await self._joined():
                await harness.show(turn, target, progress)

    def is_owner(self, person_id: str) -> bool:
        return self._harness is not None and self._harness.roster.is_owner(person_id)

    async def may_start(self, target: Target) -> Permitted:
        """After a restart, work waits for the hello, or the owner's would run with a member's rights."""
        if self._harness is None or self._harness.roster.harness is None:
            raise Outage("Chips has not yet said who owns the harness")
        return Permitted()

    async def may_run(self, target: Target, operation: Operation) -> Permitted:
        return Permitted()

    async def ran(self, target: Target, operation: Operation, succeeded: bool) -> None:
        """Chips keeps no account of calls."""

    async def download(self, attachment: Attachment, write: Callable[[bytes], Awaitable[None]]) -> None:
        if (harness := await self._joined()) is None:
            raise Unavailable("the harness has not joined yet")
        await harness.api.download(attachment, write)

    async def check(self) -> list[Finding]:
        """It opens no socket, and leaves a join link unspent."""
        url, findings = httpx.URL(self._membership.url), []
        if url.scheme == "http" and url.host not in ("localhost", "127.0.0.1", "::1"):
            findings.append(Finding("warning", "the token travels to Chips unencrypted", "use https://"))
        if (harness := await self._joined()) is None:
            how = (
                "within the link's 15 minutes"
                if self._membership.by_link
                else "and allow the request with its code"
            )
            return [
                *findings,
                Finding("warning", "the harness has not joined yet", f"start the gateway {how}"),
            ]
        try:
            await harness.api.call("GET", f"{harness.api.harness_path}/agents")
        except NeedsOperator as problem:
            what, _, fix = str(problem).partition("; ")
            return [*findings, Finding("error", what, fix)]
        except (Outage, Refusal) as problem:
            return [*findings, Finding("error", f"Chips: {problem}", "check CHIPS_URL and CHIPS_HARNESS_ID")]
        return [*findings, Finding("ok", f"Chips accepts the token of {harness.api.harness_id}")]

    async def _joined(self) -> Harness | None:
        joined = await self._membership.current()
        return self._harness_of(joined) if joined else None

    def _harness_of(self, joined: wire.Joined) -> Harness:
        self._harness = self._harness or Harness(Api(self._client, joined), self._link, self._host, self._env)
        return self._harness
