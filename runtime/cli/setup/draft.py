"""config.yaml and .env while setup edits them. Nothing reaches the disk before `save`."""

import io
import re
from collections.abc import Iterable, Mapping, MutableMapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from dotenv import set_key
from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.scalarstring import DoubleQuotedScalarString
from ruamel.yaml.util import load_yaml_guess_indent

from ....crypto.keys import write_private
from ...core import blocks
from ...core.config import BadConfig, Config, PlatformConfig, interpret, parse, read

Node = MutableMapping[str, Any]
_NOT_WORDS = {"y", "n", "yes", "no", "on", "off", "true", "false", "null"}


class Draft:
    """Raises `BadConfig`, here and in every method."""

    def __init__(self, home: Path, platform: str) -> None:
        self.path = home / "config.yaml"
        self.credentials: dict[str, str] = {}
        self.before: Config = read(home) if self.path.exists() else interpret(home, {})
        self._platform = platform
        text = self.path.read_text("utf-8-sig") if self.path.exists() else ""
        self._yaml = YAML()
        self._yaml.preserve_quotes = True
        self._yaml.width = 100_000
        _, indent, offset = load_yaml_guess_indent(text)
        if offset is not None:
            self._yaml.indent(mapping=max(offset, 2), sequence=indent, offset=offset)
        document = self._yaml.load(text)
        # A file of comments alone loads as nothing.
        self._preamble = f"{text.rstrip()}\n" if document is None and text.strip() else ""
        self._document: Node = document or CommentedMap()
        self._block = self._claim()

    def set(self, key: str, value: str | int | list[str]) -> None:
        self._block[key] = _scalar(value) if isinstance(value, str) else value

    def has(self, key: str) -> bool:
        return key in self._block

    def add(self, key: str, ids: Iterable[str]) -> None:
        present = getattr(self.config().policy.written, key) if key in self._block else ()
        _extend(self._block, key, (id_ for id_ in dict.fromkeys(ids) if id_ not in present))

    def allow(self, tools: Iterable[str]) -> None:
        """Add to the mandate's tools, or to its default ones."""
        present, mandate = self.config().policy.settings.mandate.tools, _child(self._block, "mandate")
        kept = () if "tools" in mandate else present
        _extend(mandate, "tools", [*kept, *(tool for tool in tools if tool not in present)])

    def config(self) -> PlatformConfig:
        """As the gateway would read it."""
        found = parse(self.before.home, self._text()).platforms[self._platform]
        if isinstance(found, BadConfig):
            raise found
        if found.policy.broken:
            raise BadConfig("; ".join(found.policy.broken.values()))
        return replace(found, setup=replace(found.setup, env={**found.setup.env, **self.credentials}))

    def save(self) -> None:
        """The config first: credentials without it would switch on Hermes's own adapter."""
        self.config()
        try:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_private(self.path.resolve(), self._text().encode())
            _save_variables(self.path.with_name(".env").resolve(), self.credentials)
        except OSError as error:
            raise BadConfig(f"cannot write in {self.path.parent}: {error.strerror}") from None

    def _claim(self) -> Node:
        """Enable the plugin and the platform, and return its block, which may be hermes-tag's."""
        plugins = _child(self._document, "plugins")
        enabled = _extend(plugins, "enabled", ())
        if "troupe" not in enabled:
            enabled.append("troupe")
        if isinstance(disabled := plugins.get("disabled"), list) and "troupe" in disabled:
            disabled.remove("troupe")
        nested = blocks.section(self._document, "gateway", "platforms", self._platform)
        for section in (nested, blocks.section(self._document, "platforms", self._platform)):
            if isinstance(section, MutableMapping) and "enabled" in section:
                section["enabled"] = True
        found = blocks.find(self._document, self._platform)
        if found and isinstance(found.block, CommentedMap):
            return found.block
        block = self._document
        for key in (*(["gateway"] if nested else []), "platforms", self._platform, "extra", "troupe"):
            block = _child(block, key)
        return block

    def _text(self) -> str:
        text = io.StringIO()
        self._yaml.dump(self._document, text)
        return self._preamble + text.getvalue()


def _child(parent: Node, key: str) -> Node:
    if parent.get(key) is None:
        parent[key] = CommentedMap()
    child = parent[key]
    if not isinstance(child, MutableMapping):
        raise BadConfig(f"in config.yaml, {key} must hold keys and values")
    if isinstance(child, CommentedMap) and not child:
        child.fa.set_block_style()  # Or all that goes into a `{}` would be on its line.
    return child


def _extend(parent: Node, key: str, items: Iterable[str]) -> list[Any]:
    if not isinstance(parent.get(key), list):
        parent[key] = CommentedSeq([] if parent.get(key) is None else [parent[key]])
        parent[key].fa.set_flow_style()
    listed: list[Any] = parent[key]
    listed.extend(map(_scalar, items))
    return listed


def _scalar(text: str) -> str:
    """Quoted unless every reader of YAML 1.1, as Hermes is, takes it for a word."""
    is_word = re.fullmatch(r"[A-Za-z][\w-]*", text) and text.lower() not in _NOT_WORDS
    return text if is_word else DoubleQuotedScalarString(text)


def _save_variables(path: Path, variables: Mapping[str, str]) -> None:
    if variables:
        path.touch(mode=0o600)
        path.chmod(0o600)
    for name, value in variables.items():
        set_key(path, name, value, quote_mode="auto")
