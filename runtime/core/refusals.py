"""Why a running gateway could not start a platform, for `troupe status` and doctor.

There is no control socket to ask then, and the reason may not show from the operator's shell: the gateway
can have another master key, or another Hermes.
"""

import json
import logging
import os
from pathlib import Path

from ...actors.store.folders import Folders
from ...crypto.keys import write_private

log = logging.getLogger(__name__)


def note(home: Path, platform: str, reason: str | None) -> None:
    """Called by the gateway after each attempt, with None for one that worked."""
    path = Folders(home).refusals
    reasons = {name: why for name, why in {**standing(home), platform: reason}.items() if why}
    try:
        if reasons:
            path.parent.mkdir(parents=True, exist_ok=True)
            write_private(path, json.dumps({"pid": os.getpid(), "reasons": reasons}).encode())
        else:
            path.unlink(missing_ok=True)
    except OSError as error:
        log.warning("could not update %s for `troupe status`: %s", path, error.strerror)


def standing(home: Path) -> dict[str, str]:
    """By platform. Empty once the gateway that noted them has ended."""
    try:
        noted = json.loads(Folders(home).refusals.read_bytes())
        os.kill(noted["pid"], 0)
        return dict(noted["reasons"])
    except (OSError, ValueError, LookupError, TypeError):
        return {}
