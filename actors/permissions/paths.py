"""Keeping a tool's arguments inside the chat. Shell commands are not parsed."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from ..model import tools
from ..model.tools import Argument

MAX_PATH_CHARS = 4096
MAX_PATHS = 200
# An argument that its tool's record does not describe is judged by its name.
_PATH_KEY = re.compile(
    r"((^|_)(path|dir|directory|folder|file|filename)|Path|Dir|File)s?$|^(cwd|workdir|filepath)$"
)
_SOURCE_KEY = re.compile(r"(^|_)(url|uri|image|video|audio|media|source)s?$", re.I)
_REMOTE = re.compile(r"(https?://|data:)", re.I)
# Such as a language code or a URN.
_NO_FILE = re.compile(r"(?!file:)[\w:-]+", re.I)
_BARE_HOST = re.compile(r"[\w-]++(\.[\w-]++)++(:\d++)?([/?#]|$)")
_CONTROL = re.compile(r"[\x00-\x1f\x7f\x85\u2028\u2029]")
_PATCH_HEADER = re.compile(r"\*\*\*\s*+(\w++)\s++File:(.*)", re.I)
# Hermes runs tsc, go vet or rustfmt on these. Each follows the file's imports, and quotes what it finds.
_COMPILED = (".ts", ".go", ".rs")


class Outside(Exception):
    """The call could reach past the chat. `advice` tells the model what would work."""

    def __init__(self, advice: str = "") -> None:
        self.advice = advice


def confine(
    tool: str,
    arguments: Mapping[str, Any],
    workspace: Path,
    is_ours: Callable[[Path], bool],
    has_a_shell: bool = False,
) -> tuple[dict[str, Any], list[Path]]:
    """The arguments with each path made absolute and free of links, and those paths. Raises `Outside`."""
    confiner = _Confiner(tools.named(tool), workspace, is_ours, has_a_shell)
    try:
        return confiner.arguments(arguments), confiner.found
    except (OSError, RuntimeError, ValueError):
        raise Outside from None


class _Confiner:
    def __init__(
        self, tool: tools.Tool, workspace: Path, is_ours: Callable[[Path], bool], has_a_shell: bool
    ) -> None:
        self.found: list[Path] = []
        self._tool = tool
        self._workspace = workspace
        self._is_ours = is_ours
        self._has_a_shell = has_a_shell

    def arguments(self, given: Mapping[str, Any]) -> dict[str, Any]:
        folders = {
            key: str(self._workspace)
            for key, kind in self._tool.arguments.items()
            if kind is Argument.FOLDER and not str(given.get(key) or "").strip()
        }
        return {key: self._visit(str(key), value) for key, value in {**given, **folders}.items()}

    def _visit(self, key: str, value: Any) -> Any:
        kind = self._tool.arguments.get(key)
        if value in (None, "") or kind is Argument.IN_SKILL:
            return value
        if kind is Argument.SCHEMA:
            _require_local_references(json.loads(value) if isinstance(value, str) else value)
            return value
        if kind and not isinstance(value, str | list if kind is Argument.SOURCE else str):
            raise Outside(f"`{key}` must be text")
        if isinstance(value, Mapping):
            return {inner: self._visit(str(inner), item) for inner, item in value.items()}
        if isinstance(value, list):
            return [self._visit(key, item) for item in value]
        if not isinstance(value, str):
            return value
        if kind is Argument.PATTERN:
            # The same to rg, grep and find, but no option.
            return f"[-]{value[1:]}" if value.startswith("-") else value
        if kind is Argument.PATCH or key == "patch":
            return "\n".join(map(self._patch_line, value.split("\n")))
        if kind in (Argument.FILE, Argument.EDITED, Argument.FOLDER):
            return self._resolve(value, kind)
        return self._by_name(key, value, is_source=kind is Argument.SOURCE)

    def _by_name(self, key: str, value: str, is_source: bool) -> Any:
        text, is_path, may_be_source = value.strip(), _PATH_KEY.search(key), _SOURCE_KEY.search(key)
        # Some models write a list as JSON text, and the agent reads it as the list.
        if text.startswith(("[", "{")) and (is_path or may_be_source or key == "tasks"):
            with suppress(json.JSONDecodeError):
                return self._visit(key, json.loads(text))
        if is_path and text:
            return self._resolve(text)
        if not text or not (is_source or (may_be_source and not _NO_FILE.fullmatch(text))):
            return value
        if scheme := _REMOTE.match(text):
            return scheme[0].lower() + text[scheme.end() :]
        if key.lower() in ("url", "urls") and _BARE_HOST.match(text):
            return f"https://{text}"
        return self._resolve(text, Argument.FILE if is_source else None)

    def _patch_line(self, line: str) -> str:
        """Hermes reads a patch line by line, and only a move's header has two names."""
        if not (header := _PATCH_HEADER.match(line)):
            return line
        verb, names = header.groups()
        if verb.lower() != "move":
            kind = Argument.FILE if verb.lower() == "delete" else Argument.EDITED
            return f"*** {verb} File: {self._resolve(names, kind)}"
        ends = [self._resolve(name, Argument.FILE) for name in names.split("->")]
        if len(ends) != 2 or any("->" in end for end in ends):
            raise Outside("a move is written `*** Move File: old -> new`, with no other arrow")
        return f"*** {verb} File: {ends[0]} -> {ends[1]}"

    def _resolve(self, written: str, kind: Argument | None = None) -> str:
        written = written.strip()
        if len(written) > MAX_PATH_CHARS or len(self.found) >= MAX_PATHS:
            raise Outside(f"a call may name {MAX_PATHS} paths, each of up to {MAX_PATH_CHARS} characters")
        local = unquote(urlsplit(written).path) if written.lower().startswith("file:") else written
        path = (self._workspace / Path(local).expanduser()).resolve()
        if not self._is_ours(path):
            raise Outside
        # Tools trim a name, or end it at a line break, and would then mean another file.
        if _CONTROL.search(text := str(path)) or text != text.strip():
            raise Outside("a path may not hold a control character or end in a space")
        # A search that finds no such folder may read the name as a list of folders.
        if kind is Argument.FOLDER and not path.exists() and re.search(r"[\s,]", text):
            raise Outside("there is no such folder; name one that exists")
        if kind in (Argument.FILE, Argument.EDITED) and (path.is_dir() or path == self._workspace.resolve()):
            raise Outside("that is a folder; name a file in it")
        if kind is Argument.EDITED and path.suffix.lower() in _COMPILED and not self._has_a_shell:
            raise Outside(
                f"a {path.suffix} file would be compiled, which can read outside this chat's folder; "
                f"name it {path.name}.txt"
            )
        self.found.append(path)
        return text


def _require_local_references(schema: Any) -> None:
    if isinstance(schema, Mapping):
        for key in ("$ref", "$dynamicRef", "$recursiveRef"):
            if isinstance(target := schema.get(key), str) and not target.startswith("#"):
                raise Outside("a schema may refer only to its own parts, with `#`")
        schema = list(schema.values())
    for part in schema if isinstance(schema, list) else ():
        _require_local_references(part)


def sizes(paths: Iterable[Path]) -> list[int]:
    # `Path.is_file` would raise for a name that is too long.
    return [path.stat().st_size for path in paths if os.path.isfile(path)]


def digests(paths: Iterable[Path]) -> dict[str, str]:
    """What each regular file holds now."""
    found = {}
    for path in paths:
        if os.path.isfile(path):
            with path.open("rb") as file:
                found[str(path)] = hashlib.file_digest(file, "sha256").hexdigest()
    return found
