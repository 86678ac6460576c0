"""The files that a profile's agent is built from, and reading them. All of it blocks."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from ...core.blocks import section
from ..hermes_access import HermesAccess
from . import profiles, project
from .profiles import Profile, Unusable

TAKES_EFFECT = "A change reaches new conversations at once, and others after /new or their next compaction."
# Hermes cuts an instruction file at 6% of the window, at four characters a token, within these bounds.
_FEWEST_CHARS, _MOST_CHARS = 20_000, 500_000


@dataclass(frozen=True, slots=True)
class ContextFile:
    name: str
    title: str
    role: Literal["identity", "instructions", "about_you", "memory"]
    path: Path
    # In characters.
    limit: int

    @property
    def holds_entries(self) -> bool:
        return self.role in ("about_you", "memory")


@dataclass(frozen=True, slots=True)
class Contents:
    text: str
    hash: str


def of(profile: Profile, hermes: HermesAccess, with_memory: bool = True) -> list[ContextFile]:
    raw, _ = profiles.settings(profile.home)
    memory, folder, limit = section(raw, "memory"), profile.home / "memories", _instructions_limit(raw)
    files = [ContextFile("SOUL.md", "Identity", "identity", profile.home / "SOUL.md", limit)]
    if with_memory and memory.get("user_profile_enabled", True):
        most = _count(memory, "user_char_limit") or 1375
        files.append(ContextFile("USER.md", "About its user", "about_you", folder / "USER.md", most))
    if with_memory and memory.get("memory_enabled", True):
        most = _count(memory, "memory_char_limit") or 2200
        files.append(ContextFile("MEMORY.md", "Its own notes", "memory", folder / "MEMORY.md", most))
    return files + _project_files(profile, limit, hermes.has_newer_rules())


def named(files: list[ContextFile], name: str) -> ContextFile:
    """A name is only ever looked up, never used as a path. Case and `.md` do not matter."""
    for file in files:
        if name.strip().lower().removesuffix(".md") == file.name.lower().removesuffix(".md"):
            return file
    raise Unusable(f"{name!r} is not one of the context files: {', '.join(file.name for file in files)}")


def read(file: ContextFile) -> Contents:
    """A file that does not exist yet is empty."""
    try:
        data = file.path.read_bytes() if file.path.exists() else b""
        return Contents(data.decode("utf-8-sig"), hashlib.sha256(data).hexdigest()[:16])
    except UnicodeDecodeError:
        raise Unusable(f"{file.name} is not UTF-8 text, so Hermes cannot read it") from None
    except OSError as error:
        raise Unusable(f"{file.name} cannot be read: {error.strerror}") from None


def _project_files(profile: Profile, limit: int, newer: bool) -> list[ContextFile]:
    folder = project.working_folder(*profiles.settings(profile.home if newer else profile.host))
    if folder is None:
        return []
    titles = dict.fromkeys(project.instructions(folder, merges_agents_files=newer), "Project instructions")
    titles |= dict.fromkeys(project.emptied(folder), "Empty, so not read")
    return [
        ContextFile(os.path.relpath(path, folder), title, "instructions", path, limit)
        for path, title in titles.items()
    ]


def _instructions_limit(raw: Mapping[str, Any]) -> int:
    """With no window in the config, the most that Hermes reads with any model."""
    window = _count(section(raw, "model"), "context_length")
    by_window = max(_FEWEST_CHARS, min(int(window * 4 * 0.06), _MOST_CHARS)) if window else _MOST_CHARS
    return _count(raw, "context_file_max_chars") or by_window


def _count(block: Mapping[str, Any], key: str) -> int:
    written = str(block.get(key)).strip()
    return int(written) if written.isdecimal() else 0
