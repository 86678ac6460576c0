"""`tam.json`, in the earlier `tam` plugin's format. How to connect must be right; the rest only warns."""

import json
import math
import os
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from ...crypto.keys import write_private
from ...platforms.kit.http import is_loopback
from ...platforms.port import NeedsOperator
from ..core import config
from .wire import is_chat_project

FILE = "tam.json"
TOKEN_VARIABLE = "TAM_API_TOKEN"
MAX_PROJECT_CHARS = 128

_RANGES = {
    "recall_limit": (1, 20),
    "recall_budget_tokens": (100, 8000),
    "min_turn_chars": (0, 2000),
    "max_turn_chars": (500, 50_000),
    "pending_limit": (10, 5000),
    "request_timeout": (1, 120),
    "startup_timeout": (5, 600),
    "recall_timeout": (0.5, 7.5),
    "shutdown_timeout": (0.5, 30),
}
_KINDS: Mapping[type, str] = {str: "text", tuple: "a list", dict: "keys and values"}
_CHOICES = {"mode": ("local", "remote"), "recall_scope": ("all", "project")}
_TRUTHS = {
    "true": True,
    "yes": True,
    "on": True,
    "1": True,
    "false": False,
    "no": False,
    "off": False,
    "0": False,
}
# With a default in place of one of these, memories would go to the wrong place.
_VITAL = ("mode", "command", "args", "memory_dir", "env", "url", "project")
_INHERITED = re.compile(
    r"PATH|HOME|USER|LOGNAME|LANG|LC_\w+|TZ|TMPDIR|SSL_CERT_\w+|(?i:HTTPS?_PROXY|NO_PROXY)"
    r"|(XDG|TAM|MEMORY|CLAUDE_MEMORY|HF|FASTEMBED|OLLAMA)_\w+"
)
_SECRET = re.compile(r"(KEY|(^|_)(TOKEN|SECRET|PASSWORD))(_|$)")


@dataclass(frozen=True, slots=True)
class Settings:
    mode: str = "local"
    command: str = "tam"
    args: tuple[str, ...] = ()
    memory_dir: str = ""
    env: Mapping[str, str] = field(default_factory=dict)
    url: str = ""
    project: str = "hermes"
    auto_capture: bool = True
    auto_recall: bool = True
    recall_scope: str = "all"
    recall_limit: int = 6
    recall_budget_tokens: int = 800
    min_turn_chars: int = 80
    max_turn_chars: int = 6000
    pending_limit: int = 200
    request_timeout: float = 15.0
    startup_timeout: float = 90.0
    recall_timeout: float = 5.0
    shutdown_timeout: float = 5.0


def read(home: Path) -> dict[str, Any]:
    """The file as it was written. Without one, everything has its default."""
    path = home / FILE
    try:
        written = json.loads(path.read_text("utf-8-sig").strip() or "{}")
    except FileNotFoundError:
        return {}
    except (OSError, ValueError) as error:
        raise NeedsOperator(f"{path} cannot be read as UTF-8 JSON: {error}") from None
    if not isinstance(written, dict):
        raise NeedsOperator(f"{path} must hold keys and values")
    return written


def write(home: Path, written: Mapping[str, Any]) -> None:
    write_private(home / FILE, f"{json.dumps(written, indent=2, ensure_ascii=False)}\n".encode())


def interpret(written: Mapping[str, Any]) -> tuple[Settings, list[str]]:
    """The settings, and a warning for each thing that was ignored or changed."""
    defaults = {each.name: getattr(Settings(), each.name) for each in fields(Settings)}
    values, warnings = {}, []
    for key, value in written.items():
        if key not in defaults:
            advice = f"; the token belongs in .env, as {TOKEN_VARIABLE}" if "token" in key.lower() else ""
            warnings.append(f"{FILE}: {key} is not a setting{advice}")
        elif value is not None and value != "":
            try:
                values[key] = _value(key, value, defaults[key])
            except ValueError as error:
                if key in _VITAL:
                    raise NeedsOperator(f"{FILE}: {key} must be {error}") from None
                warnings.append(f"{FILE}: {key} must be {error}, so it stays {defaults[key]}")
            else:
                if key in _RANGES and values[key] != float(value):
                    warnings.append(f"{FILE}: {key} is taken as {values[key]}")
    return Settings(**values), warnings


def _value(key: str, value: Any, default: Any) -> Any:
    """Raises `ValueError` with what was expected."""
    word = str(value).strip().lower()
    match default, value:
        case bool(), _:
            return _one_of(word, _TRUTHS, "true or false")
        case int() | float(), _:
            if not re.fullmatch(r"-?\d+(\.\d+)?", word) or not math.isfinite(float(word)):
                raise ValueError("a number")
            return type(default)(min(max(float(word), _RANGES[key][0]), _RANGES[key][1]))
        case str(), _ if key in _CHOICES:
            return _one_of(word, {choice: choice for choice in _CHOICES[key]}, " or ".join(_CHOICES[key]))
        case str(), str() if key == "project":
            return _project(value.strip())
        case str(), str() if key == "memory_dir" and os.path.expanduser(value.strip()).startswith("~"):
            raise ValueError("a folder, such as ~/.tam")
        case str(), str():
            return value.strip() or default
        case tuple(), list():
            return tuple(map(str, value))
        case dict(), dict():
            return {name: each if isinstance(each, str) else json.dumps(each) for name, each in value.items()}
    raise ValueError(_KINDS[type(default)])


def _one_of(word: str, meanings: Mapping[str, Any], expected: str) -> Any:
    if word not in meanings:
        raise ValueError(expected)
    return meanings[word]


def _project(name: str) -> str:
    if not 0 < len(name) <= MAX_PROJECT_CHARS or is_chat_project(name):
        raise ValueError(f"1 to {MAX_PROJECT_CHARS} characters, and not an enabled chat's project")
    return name


def endpoint(settings: Settings) -> str:
    """The team server's MCP address. `/mcp` without its slash would answer with a redirect."""
    try:
        url = urlsplit(settings.url)
        _ = url.port  # Only reading it checks it.
    except ValueError:
        url = urlsplit("")
    if url.scheme not in ("http", "https") or not url.hostname or url.username:
        raise NeedsOperator(f"{FILE}: url must be the team server's address, such as https://tam.example.com")
    if url.scheme == "http" and not is_loopback(url.hostname):
        raise NeedsOperator(f"{FILE}: url must be https, or the token would cross the network in the clear")
    return url._replace(path=url.path.rstrip("/").removesuffix("/mcp") + "/mcp/").geturl()


def token(env: Mapping[str, str]) -> str:
    found = env.get(TOKEN_VARIABLE, "").strip()
    if not re.fullmatch(r"[!-~]+", found):
        raise NeedsOperator(f"set {TOKEN_VARIABLE} in .env to a token from `tam-team token-create`")
    return found


def command(settings: Settings, env: Mapping[str, str]) -> list[str]:
    if not (found := shutil.which(os.path.expanduser(settings.command), path=env.get("PATH"))):
        raise NeedsOperator(
            f"{settings.command} is not a program that can be run. Install total-agent-memory in an "
            f"environment of its own, and set command in {FILE} to its `tam`"
        )
    return [str(Path(found).absolute()), *settings.args]


def child_env(settings: Settings, env: Mapping[str, str]) -> dict[str, str]:
    """No key or token is inherited. One that TAM needs for itself goes under `env` in the file."""
    inherited = {name: env[name] for name in env if _INHERITED.fullmatch(name) and not _SECRET.search(name)}
    folder = {"TAM_MEMORY_DIR": str(Path(settings.memory_dir).expanduser())} if settings.memory_dir else {}
    own = {name: value for name, value in settings.env.items() if name != TOKEN_VARIABLE}
    return inherited | folder | own


def environment(home: Path) -> dict[str, str]:
    """One process may serve several profiles, so the token is read from this home's own file."""
    return dict(config.interpret(home, {}).env)
