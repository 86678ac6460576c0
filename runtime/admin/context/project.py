"""Which of a working folder's instruction files Hermes really reads."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ...core.blocks import section

_PLACEHOLDERS = ("", ".", "auto", "cwd")


def working_folder(raw: Mapping[str, Any], env: Mapping[str, str]) -> Path | None:
    """None where it is wherever the gateway happened to be started."""
    terminal = section(raw, "terminal")
    for written in (terminal.get("cwd"), env.get("TERMINAL_CWD"), env.get("MESSAGING_CWD")):
        if (folder := str(written or "").strip()) not in _PLACEHOLDERS:
            return Path(folder).expanduser().resolve()
    return Path.home().resolve() if terminal.get("backend", "local") == "local" else None


def instructions(folder: Path, merges_agents_files: bool) -> list[Path]:
    """The files of the first kind that has any content."""
    upward = _up_to_git_root(folder)
    # The search ends at the first that exists, so an empty .hermes.md hides HERMES.md.
    own = [
        path for parent in upward for name in (".hermes.md", "HERMES.md") if (path := parent / name).is_file()
    ]
    agents = ("AGENTS.override.md", "AGENTS.md", "agents.md")[0 if merges_agents_files else 1 :]
    return (
        _written(own[:1])
        or [
            path
            for parent in (reversed(upward) if merges_agents_files else [folder])
            for path in _written(parent / name for name in agents)[:1]
        ]
        or _written([folder / "CLAUDE.md", folder / "claude.md"])[:1]
        or _written([folder / ".cursorrules", *sorted(folder.glob(".cursor/rules/*.mdc"))])
    )


def emptied(folder: Path) -> list[Path]:
    """Hermes passes over these. They are offered all the same, or one that was saved empty would be lost."""
    names = (
        ".hermes.md",
        "HERMES.md",
        "AGENTS.override.md",
        "AGENTS.md",
        "agents.md",
        "CLAUDE.md",
        "claude.md",
        ".cursorrules",
    )
    paths = (parent / name for parent in _up_to_git_root(folder) for name in names)
    return [
        path
        for path in paths
        if os.path.isfile(path) and not _has_content(path) and path.stat().st_size < 4096
    ]


def _up_to_git_root(folder: Path) -> list[Path]:
    chain = [folder, *folder.parents]
    return chain[: 1 + next((depth for depth, parent in enumerate(chain) if (parent / ".git").exists()), 0)]


def _written(paths: Iterable[Path]) -> list[Path]:
    return [path for path in paths if _has_content(path)]


def _has_content(path: Path) -> bool:
    """Hermes passes over a file that it cannot read."""
    try:
        return bool(path.read_text("utf-8").strip())
    except (OSError, UnicodeDecodeError):
        return False
