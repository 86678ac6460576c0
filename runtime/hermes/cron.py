"""Taking a job away from Hermes's scheduler."""

from collections.abc import Iterable
from pathlib import Path


class NotPaused(Exception):
    pass


def pause(home: Path, entries: Iterable[str], reason: str) -> None:
    """Through Hermes, which holds the lock that its scheduler takes. `hermes cron resume` undoes it."""
    try:
        from cron import jobs

        with jobs.use_cron_store(home):
            for entry in entries:
                jobs.pause_job(entry, reason)
    except ImportError:
        raise NotPaused("Hermes is not installed beside troupe; run `hermes troupe import` instead") from None
    except (OSError, RuntimeError, ValueError) as error:
        raise NotPaused(str(error)) from None
