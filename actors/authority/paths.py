"""Keeping the paths in a tool's arguments inside the conversation. Shell commands are not parsed."""

import hashlib
import json
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

_PATH_KEY = re.compile(
    r"((^|_)(path|dir|directory|folder|file|filename)|Path|Dir|File)s?$|^(cwd|workdir|filepath)$"
)
# These take a web address or a local path.
_SOURCE_KEY = re.compile(r"(^|_)(url|uri|image|video|audio|media|source)s?$", re.I)
_REMOTE = re.compile(r"(https?://|data:)", re.I)
# Such as a language code or a URN.
_NO_FILE = re.compile(r"(?!file:)[\w:-]+", re.I)
_BARE_HOST = re.compile(r"[\w-]+(\.[\w-]+)+(:\d+)?([/?#]|$)")
# Their paths lie within a skill, and they refuse any other.
_SELF_CONFINING = frozenset({"skill_view", "skill_manage"})
# The file headers of a multi-file patch.
_PATCH_HEADER = re.compile(r"^(\s*\*\*\*\s*\w+\s+File:\s*)(.+?)\s*$", re.M | re.I)


class Outside(Exception):
    pass


def confine(
    tool: str, arguments: Mapping[str, Any], workspace: Path, is_ours: Callable[[Path], bool]
) -> tuple[dict[str, Any], list[Path]]:
    """The arguments with each path made absolute and free of links, and those paths. Raises `Outside`."""
    found: list[Path] = []

    def resolve(written: str) -> str:
        local = unquote(urlsplit(written).path) if written.lower().startswith("file:") else written
        try:
            path = (workspace / Path(local).expanduser()).resolve()
            # A search that finds no such folder may read the name as a list of folders.
            is_a_list = tool == "search_files" and not path.exists() and re.search(r"[\s,]", str(path))
        except (OSError, RuntimeError, ValueError):
            raise Outside from None
        if is_a_list or not is_ours(path):
            raise Outside
        found.append(path)
        return str(path)

    def visit(key: str, value: Any) -> Any:
        if isinstance(value, Mapping):
            return {inner: visit(str(inner), item) for inner, item in value.items()}
        if isinstance(value, list):
            return [visit(key, item) for item in value]
        if not isinstance(value, str) or not value.strip():
            return value
        if key == "patch":
            return _PATCH_HEADER.sub(
                lambda m: m[1] + " -> ".join(resolve(p.strip()) for p in m[2].split("->")), value
            )
        text, is_path, is_source = value.strip(), _PATH_KEY.search(key), _SOURCE_KEY.search(key)
        # Some models write a list as JSON text, and the agent reads it as the list.
        if text.startswith("[") and (is_path or is_source or key == "tasks"):
            with suppress(ValueError):
                return visit(key, json.loads(text))
        if is_path:
            return resolve(text)
        if not is_source or _NO_FILE.fullmatch(text):
            return value
        if scheme := _REMOTE.match(text):
            return scheme[0].lower() + text[scheme.end() :]
        return (
            f"https://{text}" if key.lower() in ("url", "urls") and _BARE_HOST.match(text) else resolve(text)
        )

    return dict(arguments) if tool in _SELF_CONFINING else visit("", arguments), found


def sizes(paths: Iterable[Path]) -> list[int]:
    return [path.stat().st_size for path in paths if path.is_file()]


def digests(paths: Iterable[Path]) -> dict[str, str]:
    """What each regular file holds now."""
    found = {}
    for path in paths:
        if path.is_file():
            with path.open("rb") as file:
                found[str(path)] = hashlib.file_digest(file, "sha256").hexdigest()
    return found
