"""Acknowledge in order, and only what is durable, without making the reader wait for a commit."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any, Generic, TypeVar

import trio

from ..port import NotStored, Outage, Receipt
from .nursery import open_helpers

MAX_PENDING = 1024

Ack = TypeVar("Ack")


class Acks(Generic[Ack]):
    def __init__(self, send: Callable[..., Awaitable[None]]) -> None:
        self._send = send
        self._pending: list[tuple[Receipt | None, Ack]] = []
        self._changed = trio.lowlevel.ParkingLot()

    async def add(self, receipt: Receipt | None, ack: Ack) -> None:
        """Send `ack` once `receipt` is durable; None means that there was nothing to store.

        Returns at once, unless the store has fallen `MAX_PENDING` events behind.
        """
        self._pending.append((receipt, ack))
        self._changed.unpark_all()
        while len(self._pending) >= MAX_PENDING:
            await self._changed.park()

    async def _run(self) -> None:
        while True:
            while not self._pending:
                await self._changed.park()
            batch = self._pending.copy()
            await self._settle(batch)
            del self._pending[: len(batch)]
            self._changed.unpark_all()

    async def _settle(self, batch: list[tuple[Receipt | None, Ack]]) -> None:
        durable = None
        for receipt, _ in batch:
            if receipt is not None and receipt is not durable:
                await stored(receipt)
                durable = receipt
        await self._send(*(ack for _, ack in batch))

    async def _drain(self) -> None:
        while self._pending:
            await self._changed.park()


@asynccontextmanager
async def acknowledging(send: Callable[..., Awaitable[None]]) -> AsyncIterator[Acks[Any]]:
    """`send(*acks)` writes a batch, as `Socket.send` does. A block that ends well waits for its last ack.

    If the store fails, the block ends in an `Outage`: nothing later is acknowledged either, so no
    cursor moves past the loss, and the service delivers it all again to the next connection.
    """
    acks = Acks[Any](send)
    async with open_helpers() as helpers:
        helpers.start_soon(acks._run)
        yield acks
        await acks._drain()


async def stored(receipt: Receipt) -> None:
    """Wait for a commit, where a failed one must end the connection."""
    try:
        await receipt.wait()
    except NotStored as error:
        raise Outage(f"cannot store events: {error}") from None
