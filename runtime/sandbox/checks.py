"""For doctor and setup: whether a sandbox starts here."""

import tempfile
from pathlib import Path

from ...actors.model.settings import Sandbox
from ...platforms.port import Finding
from .shell import open_shell
from .walls import CannotStart


async def check(hermes_home: Path, settings: Sandbox) -> list[Finding]:
    with tempfile.TemporaryDirectory() as folder:
        try:
            async with open_shell(hermes_home, settings, Path(folder), Path(folder, "attachments")) as shell:
                await shell.prove()
        except CannotStart as problem:
            return [
                Finding(
                    "error", f"The sandbox cannot start, so shell calls are refused: {problem}", problem.fix
                )
            ]
    if not settings.network:
        return [Finding("ok", "The sandbox starts")]
    reach = "sandbox.network is on, so members' commands can reach this host's own services and its network"
    return [
        Finding(
            "warning", reach, "Set `network: false`, or keep the gateway's user from them with a firewall."
        )
    ]
