"""Getting a harness's token: ready-made, from a one-time link, or by showing a code."""

import hashlib
import re
from collections.abc import Mapping
from typing import Any

import httpx
import trio

from ..kit import http
from ..port import NETWORK_DEADLINE, Link, NeedsOperator, NotStored, Outage, Setup
from . import wire
from .api import Refusal, checked, parsed
from .host import Host

NAME = "Hermes"
CAPABILITIES = ("agents", "new_spaces", "new_agents", "forks", "context_files", "context_windows")
_STATE = "joined"
_ADDRESS = r"https?://[^\s/?#@]+(?:/[^\s?#]*?)?"
_WHY_NOT = {
    "spent": "it has been used already",
    "expired": "it has expired",
    "denied": "the request was denied in Chips",
    "too_many": "Chips allows no more harnesses or attempts just now",
}


class Membership:
    def __init__(self, setup: Setup, link: Link, client: httpx.AsyncClient) -> None:
        self._link = link
        self._client = client
        self._proxy = setup.base_url
        self.url, self._secret, self._joined = _read(setup.env, setup.base_url)
        # A stored token counts only for the link that gave it, so that a new link joins anew.
        self._origin = hashlib.sha256(self._secret.encode()).hexdigest() if self._secret else None
        self._unsaved = False

    @property
    def by_link(self) -> bool:
        return bool(self._secret)

    async def current(self) -> wire.Joined | None:
        """Never joins."""
        if self._joined is None and (stored := (await self._link.load(_STATE)).get(_STATE)):
            same = stored["origin"] == self._origin if self._origin else stored["asked_at"] == self.url
            self._joined = wire.Joined.model_validate(stored) if same else None
        return self._joined and self._joined.model_copy(update={"url": self._proxy or self._joined.url})

    async def join(self, host: Host | None) -> wire.Joined:
        if await self.current() is None:
            await self._check_setup(host)
            try:
                await (self._redeem("join/redeem", self._secret) if self._secret else self._show_code())
            except Refusal as refusal:
                what, fix = (
                    ("CHIPS_JOIN_LINK", "set a new one") if self._secret else ("the code", "try again")
                )
                why = _WHY_NOT.get(refusal.code, str(refusal))
                raise NeedsOperator(f"Chips refused {what}: {why}; {fix} and restart") from None
        await self._store()
        joined = await self.current()
        assert joined
        return joined

    async def _check_setup(self, host: Host | None) -> None:
        """The link works once and its token is shown once, so nothing may go wrong after it."""
        if host and (trouble := await host.trouble()):
            raise NeedsOperator(f"{trouble}. Nothing was asked of Chips, so a join link is still good")
        try:
            await self._link.save({"joining": self._link.now()}, keep_for=3600)
        except NotStored as error:
            raise Outage(f"not joining, since the token could not be kept: {error}") from None

    async def _show_code(self) -> None:
        asked = parsed(wire.JoinCode, await self._post("join", {"name": NAME, "wants": CAPABILITIES}))
        self._link.warn(
            "join", f"to let this agent join, allow the request with the code {asked.code} in Chips"
        )
        deadline = trio.current_time() + asked.expires_in
        try:
            while self._joined is None:
                await trio.sleep(max(asked.interval, 0.1))
                if trio.current_time() > deadline:
                    raise Outage("nobody allowed the join in time; a new code follows")
                try:
                    await self._redeem(f"join/{asked.request_id}/redeem", asked.secret)
                except Outage:
                    continue  # The code on show is still good.
                except Refusal as refusal:
                    if refusal.code != "expired":
                        raise
                    deadline = 0
        finally:
            self._link.warn("join", None)

    async def _redeem(self, path: str, secret: str) -> None:
        # A shutdown in between would spend the secret and lose the token.
        with trio.move_on_after(2 * NETWORK_DEADLINE, shield=True):
            response = await self._post(path, {"secret": secret, **({"name": NAME} if self._secret else {})})
            if response.status_code != 202 or self._secret:
                self._joined, self._unsaved = parsed(wire.Joined, response), True
                await self._store()

    async def _store(self) -> None:
        if self._unsaved and self._joined:
            stored = {**self._joined.model_dump(), "origin": self._origin, "asked_at": self.url}
            await self._link.save({_STATE: stored, "greeting": self._joined.space_id})
            self._unsaved = False

    async def _post(self, path: str, body: Mapping[str, Any]) -> httpx.Response:
        request = self._client.build_request("POST", f"{self.url}/v1/{path}", json=body)
        return checked(await http.read(self._client, request))


def _read(env: Mapping[str, str], base_url: str | None) -> tuple[str, str, wire.Joined | None]:
    """The address, a link's secret, and a ready-made token."""
    link, url, harness, token = (
        env.get(f"CHIPS_{name}", "").strip().strip("<>")
        for name in ("JOIN_LINK", "URL", "HARNESS_ID", "HARNESS_TOKEN")
    )
    if link and not token:
        if not (parts := re.fullmatch(rf"({_ADDRESS})/j/([^\s/?#]+)/?(?:[?#]\S*)?", link)):
            raise NeedsOperator(
                "CHIPS_JOIN_LINK must be the whole link, as in https://<your Chips>/j/<secret>"
            )
        return _address(base_url or parts[1]), parts[2], None
    if not (url or token):
        raise NeedsOperator("set CHIPS_JOIN_LINK to a link from Chips, or CHIPS_URL to join by code")
    url = _address(base_url or url)
    if not token:
        return url, "", None
    if not re.fullmatch(r"hrn_[0-9A-Z]{26}", harness):
        raise NeedsOperator("CHIPS_HARNESS_TOKEN needs CHIPS_HARNESS_ID, which begins with hrn_")
    if not re.fullmatch(r"[!-~]+", token):
        raise NeedsOperator("CHIPS_HARNESS_TOKEN holds a space or a character that no token has")
    return url, "", wire.Joined(url=url, harness_id=harness, token=token)


def _address(written: str) -> str:
    try:
        valid = re.fullmatch(_ADDRESS, written) and httpx.URL(written).host
    except httpx.InvalidURL:
        valid = None
    if not valid:
        raise NeedsOperator("CHIPS_URL must be the address of Chips, starting with https:// or http://")
    return written.rstrip("/")
