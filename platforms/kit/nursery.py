"""A nursery for connectors, whose expected errors come out bare."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import trio

from ..port import NeedsOperator, Outage


@asynccontextmanager
async def open_helpers() -> AsyncIterator[trio.Nursery]:
    """Its tasks are cancelled when the block ends.

    A lone error is raised without its group. So is the gravest of several expected ones, since a dying
    connection usually fails its reader and its writer at once.
    """
    try:
        async with trio.open_nursery() as nursery:
            yield nursery
            nursery.cancel_scope.cancel()
    except BaseExceptionGroup as group:
        errors = sorted(group.exceptions, key=lambda error: isinstance(error, Outage))
        if len(errors) > 1 and not all(isinstance(error, Outage | NeedsOperator) for error in errors):
            raise
        raise errors[0] from errors[0].__cause__
