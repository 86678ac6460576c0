"""Reporting bugs and backing off, for everything that supervises."""

import logging
import random
import traceback

from ...crypto.keys import Unreadable

log = logging.getLogger(__name__)


def report(what: str, error: BaseException) -> None:
    """Log where it happened. An exception's own message is left out, since it may quote a chat."""
    if isinstance(error, BaseExceptionGroup):
        for inner in error.exceptions:
            report(what, inner)
    elif isinstance(error, Unreadable):
        log.error("%s: %s", what, error)  # Ours names only the row or the key.
    else:
        log.error("%s: %s\n%s", what, type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))


def backoff(failures: int, first: float = 0.5, most: float = 60) -> float:
    """Doubling, with jitter so that those who failed together do not retry together."""
    return min(first * 2.0 ** min(failures, 20), most) * random.uniform(0.5, 1)
