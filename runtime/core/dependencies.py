"""A directory install may come without our dependencies. This says how to get them."""

import re
import shlex
import sys
import tomllib
from functools import cache
from importlib import metadata, util
from pathlib import Path

_PROJECT = Path(__file__).parents[2] / "pyproject.toml"


@cache
def missing() -> str | None:
    if not _PROJECT.exists():  # Installed by pip, which saw to them.
        return None
    required = tomllib.loads(_PROJECT.read_text("utf-8"))["project"]["dependencies"]
    absent = [requirement for requirement in required if not _is_installed(re.split("[<>=]", requirement)[0])]
    if not absent:
        return None
    pip = (
        [sys.executable, "-m", "pip", "install"]
        if util.find_spec("pip")
        else ["uv", "pip", "install", "--python", sys.executable]
    )
    command = shlex.join([*pip, *absent])
    return f"hermes-troupe lacks some dependencies. Install them, then restart Hermes:\n  {command}"


def _is_installed(name: str) -> bool:
    try:
        metadata.distribution(name)
    except metadata.PackageNotFoundError:
        return False
    return True
