"""What `troupe doctor` must ask of Hermes itself. Importing this fails where Hermes is not installed."""

import fnmatch
import re
from collections.abc import Iterator
from difflib import get_close_matches
from importlib.metadata import entry_points
from pathlib import Path
from types import SimpleNamespace

import hermes_cli
from gateway.config import GatewayConfig
from toolsets import TOOLSETS

from ...actors.model.settings import ChatSettings
from ...actors.model.tools import TOOLS
from ...platforms.port import Finding
from ...platforms.registry import MANIFESTS
from ..core import blocks, dependencies
from ..core.config import Config, PlatformConfig
from . import profiles, proof, seams

OLDEST = (0, 19)
NEWEST_TESTED = (0, 22)


def examine(config: Config) -> Iterator[Finding]:
    yield _version(hermes_cli.__version__)
    yield from _seams()
    yield from _proof(config.home)
    yield from _installation(config.home)
    yield from _profiles(config)
    yield from _misspelt_tools(config)


def _version(written: str) -> Finding:
    version = tuple(map(int, re.findall(r"\d+", written)[:2]))
    if version < OLDEST:
        return Finding(
            "error", f"Hermes {written} is too old", "Run `hermes update`: 0.19 is the oldest that works."
        )
    if version > NEWEST_TESTED:
        return Finding(
            "warning",
            f"Hermes {written} is newer than any that this hermes-troupe was tested on",
            "Upgrade hermes-troupe, and run `troupe demo` to try the two together.",
        )
    return Finding("ok", f"Hermes {written}")


def _seams() -> Iterator[Finding]:
    found = seams.check()
    if all(found.values()):
        yield Finding("ok", f"It has all {len(found)} private parts that troupe relies on")
    for name in (name for name, exists in found.items() if not exists):
        yield Finding(
            "error",
            f"This Hermes lacks a private part that troupe relies on: {name}",
            "Upgrade hermes-troupe, or go back to the Hermes that it last worked with.",
        )


def _proof(home: Path) -> Iterator[Finding]:
    if proof.is_proven(home):
        yield Finding("ok", "The seal and the gate are proven to hold on it")
    elif failure := proof.last_failure(home):
        yield Finding("error", f"It failed its trial: {failure}", "Each start of the gateway tries it again.")
    else:
        yield Finding(
            "warning",
            "This Hermes has not been tried here yet",
            "The gateway does that when it next starts, before it connects.",
        )


def _installation(home: Path) -> Iterator[Finding]:
    if not (entry_points(group="hermes_agent.plugins", name="troupe") or (home / "plugins/troupe").is_dir()):
        yield Finding(
            "error",
            "Hermes cannot find the plugin",
            f"Install hermes-troupe into Hermes's environment, or put it in {home / 'plugins/troupe'}.",
        )
    if missing := dependencies.missing():
        what, _, fix = missing.partition(". ")
        yield Finding("error", what, fix)


def _misspelt_tools(config: Config) -> Iterator[Finding]:
    """Plugins and MCP servers add names that Hermes learns only as it runs."""
    known = {tool for toolset in TOOLSETS.values() for tool in toolset["tools"]} | set(TOOLS)
    known |= {tool for manifest in MANIFESTS.values() for tool in manifest.tool_names}
    servers = [re.sub(r"\W", "_", str(name)) for name in blocks.section(config.raw, "mcp_servers")]
    has_plugins = bool(blocks.enabled_plugins(config.raw) - {"troupe"})
    mandates = [mandate for chat in _chats(config) for mandate in (chat.mandate, *chat.people.values())]
    named = {
        tool for mandate in mandates for tool in (*mandate.tools, *mandate.ask_first, *mandate.grantable)
    }
    for tool in sorted(name for name in named if not fnmatch.filter(known, name)):
        what, rest = (
            f"A mandate names {tool}, which is no tool of Hermes's",
            tool.removeprefix("mcp_").lstrip("_"),
        )
        if tool.startswith("mcp_"):
            if not any(
                rest.startswith(f"{name}_") or fnmatch.fnmatchcase(f"{name}_x", rest) for name in servers
            ):
                yield Finding(
                    "warning", what, f"The servers under mcp_servers are: {', '.join(servers) or 'none'}."
                )
        elif close := get_close_matches(tool, known, 1, cutoff=0.85):
            yield Finding("warning", what, f"Did you mean {close[0]}?")
        elif not has_plugins:
            yield Finding("warning", what, "`hermes tools` shows those that there are.")


def _chats(config: Config) -> list[ChatSettings]:
    platforms = [
        each.policy.settings for each in config.platforms.values() if isinstance(each, PlatformConfig)
    ]
    return [chat for platform in platforms for chat in platform.layers()]


def _profiles(config: Config) -> Iterator[Finding]:
    written = blocks.section(config.raw, "gateway").get("multiplex_profiles")
    multiplex = GatewayConfig.from_dict({"multiplex_profiles": config.raw.get("multiplex_profiles", written)})
    # Newer versions leave it None when it is unset, and then switch it on.
    runner = SimpleNamespace(
        config=SimpleNamespace(multiplex_profiles=multiplex.multiplex_profiles is not False)
    )
    used = dict.fromkeys(chat.profile for chat in _chats(config))
    for obstacle in {profiles.obstacle(runner, profile, config.home): None for profile in used}:
        if obstacle:
            yield Finding(
                "error", f"No turn can run: {obstacle}", "Change that setting, and restart the gateway."
            )
