"""The boundary between conversations and the services that carry them.

A connector turns a service's traffic into events, hands them to its `Link`, and acknowledges them only
once they are stored. In the other direction it sends one `Post` at a time and says what became of it.
`Connector` is all that it must offer; its abilities are optional, and its `Manifest` describes it.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .abilities import *  # noqa: F403
    from .connector import *  # noqa: F403
    from .events import *  # noqa: F403
    from .manifest import *  # noqa: F403
    from .posts import *  # noqa: F403
else:

    def __getattr__(name):
        """Import each part on first use: every start of Hermes reads the manifests, and needs no more."""
        for part in ("manifest", "events", "posts", "connector", "abilities"):
            if name in (names := vars(import_module(f".{part}", __name__))):
                return globals().setdefault(name, names[name])
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
