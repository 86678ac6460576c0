"""Operations' access to the Hermes that is installed beside us. It is imported only when asked."""

from collections.abc import Iterable
from pathlib import Path

from ..admin.hermes_access import HermesAccess, NotPaused


class _Installed(HermesAccess):
    def has_newer_rules(self) -> bool:
        try:
            from agent import prompt_builder
        except ImportError:
            return super().has_newer_rules()
        return hasattr(prompt_builder, "_agents_md_directory_chain")

    def pause_jobs(self, home: Path, entries: Iterable[str], reason: str) -> None:
        """Through Hermes, which holds the lock that its scheduler takes."""
        try:
            from cron import jobs

            with jobs.use_cron_store(home):
                for entry in entries:
                    jobs.pause_job(entry, reason)
        except ImportError:
            super().pause_jobs(home, entries, reason)
        except (OSError, RuntimeError, ValueError) as error:
            raise NotPaused(str(error)) from None


HERMES = _Installed()
