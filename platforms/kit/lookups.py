"""For a platform whose adapter is Hermes's: the few reads that doctor, setup and names need."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from typing import Any

from ..port import (
    Attachment,
    Capabilities,
    Finding,
    Link,
    NeedsOperator,
    Outage,
    Outcome,
    Post,
    Refused,
    Setup,
    Unavailable,
)
from . import http

_ELSEWHERE = "only a running gateway talks to this service"


class Lookups(ABC):
    """A connector that neither receives nor sends. `variable` names its token."""

    capabilities = Capabilities()
    variable: str

    def __init__(self, setup: Setup, link: Link, base_url: str, scheme: str = "") -> None:
        self.token = setup.env.get(self.variable, "").strip()
        if not (self.token and self.token.isascii() and self.token.isprintable() and " " not in self.token):
            raise NeedsOperator(f"set {self.variable} to the bot's token")
        self.link = link
        self._headers = {"authorization": f"{scheme} {self.token}"} if scheme else {}
        self._base_url = (setup.base_url or base_url).rstrip("/")
        if not http.is_address(self._base_url):
            raise NeedsOperator("the server's address must begin with https://")
        self._client = http.open_client(setup.env, self._base_url)

    async def get(self, path: str, **query: Any) -> Any:
        """Raises `Unavailable`."""
        request = self._client.build_request(
            "GET", self._base_url + path, params=query, headers=self._headers
        )
        try:
            response = await http.read(self._client, request)
            if not response.is_success:
                raise Unavailable(f"HTTP {response.status_code}")
            return response.json()
        except Outage as outage:
            raise Unavailable(str(outage).replace(self.token, "…")) from None
        except ValueError:
            raise Unavailable("the answer is not JSON; check the server's address") from None

    async def check(self) -> list[Finding]:
        try:
            findings = await self.check_bot()
        except Unavailable as why:
            return [
                Finding(
                    "error",
                    f"The bot could not be looked up: {why}",
                    f"Check {self.variable} and the network.",
                )
            ]
        for chat in await self.link.enabled_chats():
            try:
                await self.look_up_chat(chat)
            except Unavailable as why:
                findings.append(
                    Finding(
                        "error",
                        f"The bot cannot see the chat {chat}: {why}",
                        "Add it there, or correct the id.",
                    )
                )
        return findings

    @abstractmethod
    async def check_bot(self) -> list[Finding]: ...

    @abstractmethod
    async def look_up_chat(self, chat: str) -> object: ...

    async def run(self) -> None:
        raise NeedsOperator(_ELSEWHERE)

    def split(self, markdown: str) -> list[str]:
        return [markdown]

    async def send(self, post: Post) -> Outcome:
        return Refused(_ELSEWHERE)

    async def download(self, attachment: Attachment, write: Callable[[bytes], Awaitable[None]]) -> None:
        raise Unavailable(_ELSEWHERE)

    async def aclose(self) -> None:
        await self._client.aclose()
