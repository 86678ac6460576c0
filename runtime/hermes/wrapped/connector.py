"""A wrapped adapter as a connector. It is called on the Trio thread, and hands each call to Hermes's loop."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import outcome
import trio

from ....platforms.port import (
    MAX_FILE_BYTES,
    Attachment,
    Link,
    NotSent,
    Outage,
    Outcome,
    Post,
    Setup,
    Unavailable,
    Unknown,
)
from ....platforms.registry import MANIFESTS
from ..host import Host
from .shim import Shim

T = TypeVar("T")
_POLL_SECONDS = 0.5
_WAIT_SECONDS = 30


class WrappedConnector:
    def __init__(self, host: Host, name: str, setup: Setup, link: Link) -> None:
        self._host = host
        self._name = name
        self._link = link
        manifest, shim = MANIFESTS[name], self._wrapper.shim
        self.capabilities = replace(shim.capabilities, lacks=manifest.guarantees.lacking)
        self.split = shim.split
        # Abilities are found by their methods, so it has just those that the shim or the lookups have.
        lookups = manifest.build(setup, link)
        self.aclose = lookups.aclose
        for method in ("name_of", "list_chats", "list_members"):
            if hasattr(lookups, method):
                setattr(self, method, getattr(lookups, method))
        for method in ("fetch", "read_back", "read_thread"):
            if hasattr(shim, method):
                setattr(self, method, partial(self._look_up, method))

    @property
    def _wrapper(self) -> Any:
        """Hermes replaces an adapter that has failed."""
        return self._host.adapters[self._name]

    @property
    def _is_up(self) -> bool:
        return bool(self._wrapper.is_joined and self._wrapper.shim.is_up())

    async def run(self) -> None:
        """The adapter reconnects by itself. This only starts it, and reports."""
        if await self._on_loop(self._wrapper.start_native) and await self._comes_up():
            self._link.up()
            while self._is_up:
                await trio.sleep(_POLL_SECONDS)
        raise Outage("Hermes's adapter is not connected; see Hermes's log, or run `troupe doctor`")

    async def send(self, post: Post) -> Outcome:
        if not self._is_up:
            return NotSent("Hermes's adapter is not connected", _POLL_SECONDS * 4)
        shim: Shim = self._wrapper.shim
        try:
            return await self._on_loop(partial(shim.send, post))
        except shim.failures as error:
            return Unknown(type(error).__name__)

    async def download(self, attachment: Attachment, write: Callable[[bytes], Awaitable[None]]) -> None:
        if (attachment.size or 0) > MAX_FILE_BYTES:
            raise Unavailable("it is larger than 100 MiB")
        await write(await self._look_up("read", attachment))

    async def _look_up(self, method: str, *arguments: Any) -> Any:
        if not await self._comes_up():
            raise Unavailable("Hermes's adapter is not connected")
        shim: Shim = self._wrapper.shim
        try:
            return await self._on_loop(partial(getattr(shim, method), *arguments))
        except shim.failures as error:  # Their words may hold an address with the token in it.
            raise Unavailable(f"the service did not give it ({type(error).__name__})") from None

    async def _comes_up(self) -> bool:
        with trio.move_on_after(_WAIT_SECONDS):
            while not self._is_up:
                await trio.sleep(_POLL_SECONDS / 10)
        return self._is_up

    async def _on_loop(self, work: Callable[[], Awaitable[T]]) -> T:
        """If this is cancelled, the work goes on, and its result is dropped."""
        done = trio.Event()
        results: list[outcome.Outcome[T]] = []

        async def run() -> None:
            try:
                results.append(outcome.Value(await work()))
            except asyncio.CancelledError:
                results.append(outcome.Error(ConnectionError("Hermes is stopping")))
                raise
            except Exception as error:  # noqa: BLE001 - it is the caller's
                results.append(outcome.Error(error))
            finally:
                self._host.bridge.soon(done.set)

        self._host.spawn(run)
        await done.wait()
        return results[0].unwrap()
