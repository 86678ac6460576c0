"""The little that operations need of Hermes. `runtime.hermes.installed` supplies the real thing."""

from collections.abc import Iterable
from pathlib import Path


class NotPaused(Exception):
    pass


class HermesAccess:
    """As it stands, it answers for a Python that has no Hermes."""

    def has_newer_rules(self) -> bool:
        """Whether each profile has its own working folder, with an AGENTS file per folder from git's root."""
        return False

    def pause_jobs(self, home: Path, entries: Iterable[str], reason: str) -> None:
        """Take jobs away from Hermes's scheduler. `hermes cron resume` undoes it."""
        raise NotPaused("Hermes is not installed beside troupe; run `hermes troupe import` instead")
