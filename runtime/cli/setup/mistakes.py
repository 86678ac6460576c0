"""Configs that are valid, yet leave the bot silent, unguarded or leaking."""

import time
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from dotenv import dotenv_values

from ....platforms.port import Finding
from ....platforms.registry import MANIFESTS
from ...core import blocks, hermes_users
from ...core.config import BROKEN_CHAT, Config, PlatformConfig
from ..terminal.shared import labelled

# By the start of a note's code.
_NOTE_FIXES = {
    "seal:allowlist": "Change that variable in .env, and restart the gateway.",
    "seal:profile_memory": "Set `profile_memory: false`, unless these chats may share what the agent notes.",
    "seal:tools": "For a shell, set `sandbox: true`. Grant the others only where everyone may know "
    "what is said "
    "in other chats.",
    "seal:workrooms": "List the ids of the Tasks that it may reach under `workrooms`.",
    "seal:unvetted": "Grant it only to operators. If it reaches neither this machine nor other chats, "
    "list it in remote_tools.",
    "seal": "Remove that setting, unless everyone in these chats may know what is said in the others.",
}
_MAX_DEPTH = 5


def in_config(config: Config) -> Iterator[Finding]:
    if "troupe" in blocks.enabled_plugins(config.raw):
        yield Finding("ok", f"The plugin is enabled in {config.home / 'config.yaml'}")
    else:
        yield Finding(
            "error",
            "The plugin is not enabled, so Hermes's own adapters answer, under none of troupe's rules",
            "Write `plugins: {enabled: [troupe]}` in config.yaml, and keep it out of plugins.disabled.",
        )
    if not config.raw.get("model"):
        yield Finding("warning", "config.yaml names no model", "Run `hermes model`.")
    yield from _ignored_blocks(config)
    if not config.platforms:
        yield Finding("error", "No platform has a troupe block", "Run `troupe setup`.")


def _ignored_blocks(config: Config) -> Iterator[Finding]:
    in_use = {name: found for name in MANIFESTS if (found := blocks.find(config.raw, name))}
    for name in in_use.keys() - config.platforms.keys():
        yield Finding(
            "warning", f"platforms.{name}.enabled is false", "Remove that line to use its troupe block."
        )
    for path, block in _block_like(config.raw, ()):
        if path[-1].endswith("_tag") or any(block is found.block for found in in_use.values()):
            continue
        name = next(
            (close[0] for key in path if (close := get_close_matches(key.lower(), MANIFESTS))), "<platform>"
        )
        yield Finding(
            "error",
            f"{'.'.join(path)} looks like a troupe block, but nothing reads it there",
            f"Move its keys to platforms.{name}.extra.troupe.",
        )


def _block_like(node: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Mapping[str, Any]]]:
    if not isinstance(node, Mapping) or len(path) > _MAX_DEPTH:
        return
    if path and ("enabled_chats" in node or (path[-1] == "troupe" and path[0] != "plugins")):
        yield path, node
        return
    for key, child in node.items():
        yield from _block_like(child, (*path, str(key)))


def in_block(platform: PlatformConfig, enabled: Sequence[str]) -> Iterator[Finding]:
    policy, settings = platform.policy, platform.policy.settings
    if not policy.owns_membership:
        if not settings.admins:
            yield Finding(
                "warning",
                "There is no admin, so nobody can approve a call or clear a chat",
                "List people's ids under admins, or run `troupe setup`.",
            )
        if not (enabled or settings.dms or policy.everywhere):
            yield Finding(
                "warning",
                "No chat is enabled",
                "List ids under enabled_chats, or have an admin send `/tag admin enable` in a chat.",
            )
    working = [chat for chat in enabled if chat not in policy.broken and not policy.everywhere]
    if all(policy.of(chat).mode == "observe" for chat in working or [""]):
        yield Finding("warning", "mode is observe, so the bot listens and never answers", "Set mode: active.")
    for id_ in (
        ()
        if policy.owns_membership or policy.everywhere or settings.dms
        else settings.chats.keys() - set(enabled)
    ):
        yield Finding(
            "warning",
            f"chats.{id_} has settings, but no such chat is enabled",
            "Correct the id, or add it to enabled_chats.",
        )
    for where, chat in {
        "": settings,
        **{f"chats.{id_}.": chat for id_, chat in settings.chats.items()},
    }.items():
        if chat.mandate.expires and chat.mandate.expires.timestamp() <= time.time():
            yield Finding(
                "warning",
                f"{where}mandate.expires has passed, so the mandate allows nothing",
                "Set a later time, or remove the key.",
            )
    for code, note in platform.notes.items():
        if code.startswith(BROKEN_CHAT):
            yield Finding("error", note, "Correct that in config.yaml. The chat only listens until then.")
            continue
        fix = next(
            (fix for start, fix in _NOTE_FIXES.items() if code.startswith(start)), "See docs/hermes-tag.md."
        )
        yield Finding("warning", note, fix)


def outside_enabled_chats(name: str, platform: PlatformConfig) -> Iterator[Finding]:
    settings = platform.policy.settings
    if settings.other_chats == "hermes" and "dms" not in settings.model_fields_set:
        yield Finding(
            "warning",
            "A member who writes to the bot directly is told to ask for "
            "`hermes pairing approve`, which gives a shell",
            "Set `dms: everyone`, so that direct chats are sealed and "
            "under the mandate. `dms: []` leaves it so.",
        )
    for user in hermes_users.of_platform(name, platform):
        what = (
            f"{labelled(user['id'], user['name'])} is {user['how']}, and gets "
            "Hermes's whole agent outside enabled chats"
        )
        if user["how"] == "paired" and user["id"] not in settings.admins:
            yield Finding(
                "warning", what, f"Unless that is meant, run `hermes pairing revoke {name} {user['id']}`."
            )
        else:
            yield Finding("ok", what)


def second_consumers(name: str, config: Config) -> Iterator[Finding]:
    """Other profiles on this machine that hold the same credentials."""
    variables = MANIFESTS[name].credentials
    ours = [config.env.get(variable) for variable in variables]
    for home in _other_homes(config.home):
        try:
            theirs = dotenv_values(home / ".env", encoding="utf-8-sig")
        except (OSError, UnicodeDecodeError):
            continue
        if any(ours) and ours == [theirs.get(variable) for variable in variables]:
            yield Finding(
                "warning",
                f"The profile in {home} has the same credentials. Two gateways on one app each miss messages",
                f"Give it an app of its own, or remove {variables[0]} from its .env.",
            )


def _other_homes(home: Path) -> list[Path]:
    root = home.parent.parent if home.parent.name == "profiles" else home
    return [other for other in (root, *sorted(root.glob("profiles/*/"))) if other != home]
