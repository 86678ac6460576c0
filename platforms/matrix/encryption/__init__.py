"""End-to-end encryption, as the connector sees it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ...port import Finding, Link, Unavailable
from ..api import Api, Json
from .encoding import ENCRYPTED


class CannotEncrypt(Exception):
    """Nothing can be posted in an encrypted room until the operator acts."""


@dataclass(frozen=True, slots=True)
class Late:
    """Events whose keys have come at last, by room, and the state to commit together with them."""

    events: dict[str, list[Json]] = field(default_factory=dict)
    state: dict[str, None] = field(default_factory=dict)


class Encryption:
    def __init__(self, api: Api, link: Link, env: Mapping[str, str]) -> None:
        pass

    async def start(self) -> None:
        pass

    async def receive(self, sync: Json) -> Late:
        return Late()

    async def decrypt(self, room: str, events: Sequence[Json]) -> list[Json]:
        return [event for event in events if event.get("type") != ENCRYPTED]

    async def decrypt_fetched(self, room: str, event: Json) -> Json:
        if event.get("type") == ENCRYPTED:
            raise Unavailable("it is encrypted")
        return event

    async def encrypt(self, room: str, kind: str, content: Json) -> Json:
        raise CannotEncrypt("encryption is not available")

    async def check(self) -> list[Finding]:
        return []
