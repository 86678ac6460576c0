"""The folder by which Hermes finds our memory provider. Hermes 0.19 knows no other way."""

import logging
import os
from pathlib import Path

log = logging.getLogger(__name__)
NAME = "tam"
_MARK = "# Written by hermes-troupe"
_STUB = f"""{_MARK}, which keeps it up to date. Delete this folder after uninstalling.
# This package stands in for ours, however that was installed, so that `hermes memory` needs no plugin loaded.
__path__ = [{str(Path(__file__).resolve().parents[2])!r}]


def register(ctx):
    from .runtime.hermes.tam import TamProvider

    ctx.register_memory_provider(TamProvider())
"""


def earlier_plugin(home: Path) -> Path | None:
    """The folder, if another plugin's code is in it."""
    folder = home / "plugins" / NAME
    source = folder / "__init__.py"
    is_foreign = source.is_file() and not source.read_bytes().startswith(_MARK.encode())
    return folder if is_foreign else None


def install(home: Path) -> None:
    source = home / "plugins" / NAME / "__init__.py"
    try:
        if not (earlier_plugin(home) or (source.exists() and source.read_bytes() == _STUB.encode())):
            source.parent.mkdir(parents=True, exist_ok=True)
            # Replaced whole, since half a file would pass for another plugin's.
            draft = source.with_suffix(f".{os.getpid()}")
            draft.write_bytes(_STUB.encode())
            draft.replace(source)
    except OSError as error:
        log.warning("`hermes memory` will not offer tam: %s", error)
