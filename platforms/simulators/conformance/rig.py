"""A connector wired to its simulator."""

import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest
import trio

from ... import port
from ...port import Message, Outage, Post, Target
from ..base import Posted, Simulator
from .link import RecordingLink, until

# The feature of a simulator that shows each guarantee.
SHOWN_BY = {
    "hears_chatter": "ambient",
    "catches_up": "backfill",
    "reports_deletions": "deletions",
    "settles_sends": "reconcile",
}


class Rig:
    """A connector, its simulator and a recording link. It is also handy for a platform's own tests."""

    def __init__(self, manifest: port.Manifest, sim: Simulator, home: Path) -> None:
        self.manifest = manifest
        self.sim = sim
        self.home = home
        self.link = RecordingLink(sim.chats[:2])
        self.chat = sim.chats[0]
        self.ada, self.ben, self.chen = (sim.people[name] for name in ("Ada", "Ben", "Chen"))
        self.connector: Any = None

    def build(self, **changes: Any) -> Any:
        options = dict(self.sim.settings)
        setup = port.Setup(self.sim.env, options.pop("base_url", None), options, hermes_home=self.home)
        self.connector = self.manifest.build(replace(setup, **changes), self.link)
        return self.connector

    @asynccontextmanager
    async def connected(self, **changes: Any) -> AsyncIterator[Any]:
        """Run a new connector, again after each outage, as its supervisor would."""
        connector, ups = self.build(**changes), self.link.ups

        async def supervise() -> None:
            while True:
                try:
                    await connector.run()
                except* Outage:
                    await trio.sleep(0.05)

        try:
            async with trio.open_nursery() as helpers:
                helpers.start_soon(supervise)
                await until(lambda: self.link.ups > ups and self.sim.connections)
                yield connector
                helpers.cancel_scope.cancel()
        except BaseExceptionGroup as group:
            # A failed assertion, or a skip, comes out bare.
            raise (group.exceptions[0] if len(group.exceptions) == 1 else group) from None
        finally:
            await connector.aclose()
        await until(lambda: not self.sim.connections)

    def promises(self, guarantee: str) -> None:
        if not getattr(self.manifest.guarantees, guarantee):
            pytest.skip(f"{self.manifest.name} does not guarantee {guarantee}")

    def needs(self, *features: str) -> None:
        if missing := set(features) - self.sim.features:
            pytest.skip(f"{self.sim.platform} has no {', '.join(sorted(missing))}")

    async def hear(
        self, text: str = "hello", *, mention: bool = True, chat: str | None = None, **options: Any
    ) -> Message:
        """Ada speaks, and the connector reports it."""
        said = self.sim.say(chat or self.chat, self.ada, text, mention=mention, **options)
        return await self.link.event(Message, id=said)

    async def answer(self, text: str = "An answer.", **fields: Any) -> Post:
        """A post that answers a new question from Ada."""
        asked = await self.hear()
        thread = asked.thread or (asked.id if self.connector.capabilities.opens_threads else None)
        target = Target(asked.chat, thread, asked.id, asked.route, asked.author, asked.direct)
        return Post(uuid.uuid4().hex, target, text, **fields)

    def posts(self, containing: str) -> list[Posted]:
        return [post for post in self.sim.posted if containing in post.text]

    async def download(self, attachment: port.Attachment) -> bytes:
        chunks: list[bytes] = []

        async def write(chunk: bytes) -> None:
            chunks.append(chunk)

        await self.connector.download(attachment, write)
        return b"".join(chunks)
