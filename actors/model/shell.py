"""What a turn needs of a sandbox, which the runtime supplies."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Protocol

from ...platforms.port import Operation
from .settings import Sandbox


class Shell(Protocol):
    async def run(self, operation: Operation) -> str:
        """The result, as JSON, of a tool that is `sandboxed`. If no sandbox can start, that is a failure."""


# Takes the settings, the chat's folder and that of the turn's attachments. Leaving it ends every process.
OpenShell = Callable[[Sandbox, Path, Path], AbstractAsyncContextManager[Shell]]
