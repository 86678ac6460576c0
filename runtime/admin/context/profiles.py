"""The Hermes profiles on this machine, as seen from the one that runs troupe."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...core import config

DEFAULT = "default"


class Unusable(Exception):
    """The profile or file cannot be used as asked. The message says why."""


@dataclass(frozen=True, slots=True)
class Profile:
    name: str
    home: Path
    # The home of the gateway that runs it.
    host: Path


def every(own_home: Path) -> list[Profile]:
    """Its own comes first."""
    root = own_home.parent.parent if own_home.parent.name == "profiles" else own_home
    folders = sorted(path for path in (root / "profiles").glob("[a-z0-9]*") if path.is_dir())
    # Hermes keeps the default profile's pairing codes in profiles/default, which is no profile.
    named = [path for path in folders if path.name != DEFAULT]
    found = [Profile(DEFAULT, root, own_home), *(Profile(path.name, path, own_home) for path in named)]
    return sorted(found, key=lambda profile: profile.home != own_home)


def find(own_home: Path, name: str | None) -> Profile:
    profiles = every(own_home)
    for profile in profiles:
        if not name or profile.name == name.strip().lower():
            return profile
    raise Unusable(f"there is no profile {name!r}; there are: {', '.join(p.name for p in profiles)}")


def settings(home: Path) -> tuple[Mapping[str, Any], Mapping[str, str]]:
    """Its config.yaml, which a new profile lacks, and its variables."""
    try:
        found = config.read(home) if (home / "config.yaml").exists() else config.interpret(home, {})
    except config.BadConfig as problem:
        raise Unusable(str(problem)) from None
    return found.raw, found.env
