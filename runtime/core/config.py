"""From a Hermes home to each platform's settings, or to a message that names the bad key."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from dotenv import dotenv_values
from pydantic import ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from ...actors.model.chat import Policy
from ...actors.model.schedule import BadZone, zone_named
from ...actors.model.settings import (
    EVERYONE,
    Block,
    ChatSettings,
    Limits,
    Mandate,
    PlatformSettings,
    Sandbox,
    Triggers,
    overlay,
)
from ...crypto.keys import MASTER_KEY_VARIABLE
from ...platforms.port import Audience, Setup
from ...platforms.registry import MANIFESTS
from . import blocks, cautions
from . import tag_settings as legacy

_MODELS: dict[str, type[Block]] = {
    "mandate": Mandate,
    "triggers": Triggers,
    "limits": Limits,
    "total_limits": Limits,
    "sandbox": Sandbox,
}
BROKEN_CHAT = "config:chat:"
_OCTAL = re.compile(r"\b0[0-7]+\b")


Stamp = tuple[int, int, int] | None


class BadConfig(Exception):
    pass


@dataclass(frozen=True)
class PlatformConfig:
    policy: Policy
    setup: Setup
    # What the operator should know at start, by code.
    notes: Mapping[str, str]


@dataclass(frozen=True)
class Config:
    home: Path
    raw: Mapping[str, Any]
    env: Mapping[str, str]
    # A platform with a bad block stays claimed, so that no other adapter takes its place.
    # A reload changes these in place.
    platforms: dict[str, PlatformConfig | BadConfig]
    # Of config.yaml, as it was read.
    stamp: Stamp = None

    @property
    def master_secret(self) -> str | None:
        return self.env.get(MASTER_KEY_VARIABLE)


def default_home() -> Path:
    """As Hermes finds it: the variable, else the profile chosen with `hermes profile use`."""
    if written := os.environ.get("HERMES_HOME", "").strip():
        return Path(written).expanduser()
    root = Path.home() / ".hermes"
    chosen = root / "active_profile"
    profile = chosen.read_text().strip() if chosen.exists() else ""
    return root / "profiles" / profile if profile not in ("", "default") else root


def stamp_of(home: Path) -> Stamp:
    """Differs after each save of config.yaml."""
    try:
        found = (home / "config.yaml").stat()
    except OSError:
        return None
    return found.st_ino, found.st_size, found.st_mtime_ns


def read(home: Path) -> Config:
    """Raises `BadConfig` if config.yaml is missing or is not YAML."""
    path = home / "config.yaml"
    try:
        return parse(home, path.read_text("utf-8-sig"))
    except FileNotFoundError:
        raise BadConfig(f"{path} does not exist. Set HERMES_HOME, or run `troupe setup`") from None
    except (UnicodeDecodeError, OSError) as error:
        raise BadConfig(f"{path} cannot be read as UTF-8 text: {error}") from None


def parse(home: Path, text: str) -> Config:
    """As if config.yaml held `text`."""
    path = home / "config.yaml"
    try:
        raw = _load(text, "safe") or {}
    except (YAMLError, ValueError) as error:  # A date such as 2030-31-01 is a ValueError.
        why = str(error).replace('in "<unicode string>", ', "at ").partition("\nTo suppress")[0].strip()
        raise BadConfig(f"{path} cannot be read as YAML: {why}") from None
    if not isinstance(raw, Mapping):
        raise BadConfig(f"{path} must hold keys and values")
    return interpret(home, raw, text)


def _load(text: str, kind: str) -> Any:
    # Pure, since the C parser refuses `[line:c1]`, which Hermes takes.
    yaml = YAML(typ=kind, pure=True)
    yaml.version = (1, 1)  # As Hermes reads it.
    return yaml.load(text)


def interpret(home: Path, raw: Mapping[str, Any], text: str | None = None) -> Config:
    """`raw` is anyone's reading of `text`, which by default is what config.yaml holds."""
    try:
        saved = dotenv_values(home / ".env", encoding="utf-8-sig")
    except (UnicodeDecodeError, OSError) as error:
        raise BadConfig(f"{home / '.env'} cannot be read as UTF-8 text: {error}") from None
    env = {**_inherited(home), **{name: value for name, value in saved.items() if value is not None}}
    platforms: dict[str, PlatformConfig | BadConfig] = {}
    claims = blocks.claims(raw, env.get, home)
    spelling = _spelling(home, text) if claims else {}
    for name, found in claims.items():
        if spelt := blocks.find(spelling, name):
            found = found._replace(block=_with_zeros(found.block, spelt.block))
        try:
            platforms[name] = _platform(name, found, raw, env, home)
        except BadConfig as problem:
            platforms[name] = problem
    return Config(home, raw, env, platforms, stamp_of(home))


def _spelling(home: Path, text: str | None) -> Any:
    """The config with every value as it was typed, if any looks like an octal number."""
    with suppress(YAMLError, ValueError, OSError):
        text = (home / "config.yaml").read_text("utf-8-sig") if text is None else text
        if _OCTAL.search(text):
            return _load(text, "base")
    return {}


def _with_zeros(value: Any, spelt: Any) -> Any:
    """YAML 1.1 reads the id 0123, as DingTalk has them, as 83, which may be someone else's."""
    if isinstance(value, Mapping) and isinstance(spelt, Mapping):
        keys = {int(key, 8): key for key in map(str, spelt) if _OCTAL.fullmatch(key)}
        named = {keys.get(key, key): item for key, item in value.items()}
        return {key: _with_zeros(item, spelt.get(str(key))) for key, item in named.items()}
    if isinstance(value, list) and isinstance(spelt, list) and len(value) == len(spelt):
        return list(map(_with_zeros, value, spelt))
    return spelt if _OCTAL.fullmatch(str(spelt)) and int(spelt, 8) == value else value


def _inherited(home: Path) -> Mapping[str, str]:
    """A multiplexed profile must not connect as the gateway's own bot, whose variables the process has."""
    if home.parent.name != "profiles" or home.resolve() == default_home().resolve():
        return os.environ
    credentials = {variable for entry in MANIFESTS.values() for variable in entry.credentials}
    return {name: value for name, value in os.environ.items() if name not in credentials}


def _platform(
    name: str, found: blocks.Found, raw: Mapping[str, Any], env: Mapping[str, str], home: Path
) -> PlatformConfig:
    entry, plugins = MANIFESTS[name], blocks.enabled_plugins(raw)
    if entry.replaces_builtin and legacy.PLUGIN in plugins:
        raise BadConfig(legacy.BOTH_ENABLED)
    if not isinstance(found.block, Mapping | None):
        raise BadConfig(f"{found.path} must hold keys and values, such as enabled_chats and admins")
    block = _expanded(found.block or {}, env)
    notes = dict(legacy.notes(name, block, home)) if found.legacy else {}
    block = legacy.translate(name, block) if found.legacy else block
    options = {
        key: str(value).strip() for key, *_ in entry.options if (value := block.pop(key, None)) is not None
    }
    if not entry.replaces_builtin:
        block["other_chats"] = "ignore"
    with suppress(BadZone):  # Hermes passes over a bad one too.
        zone = zone_named(str(env.get("HERMES_TIMEZONE") or raw.get("timezone")).strip())
        block["timezone"] = block.get("timezone") or zone.key
    settings, broken = _validated(
        overlay(entry.defaults, block), found.path, tuple(each.key for each in entry.options)
    )
    policy = Policy(settings, entry.owns_membership, broken)
    if not (entry.owns_membership or {"enabled_chats", "dms"} & block.keys()):
        raise BadConfig(f"{found.path}.enabled_chats is missing: list the chats that the bot should serve")
    platform = blocks.platform_section(raw, name)
    extra = {**blocks.section(raw, name), **platform, **_expanded(blocks.section(platform, "extra"), env)}
    if found.legacy:
        extra |= legacy.BUILTIN_OVERRIDES
    layers = settings.layers()
    setup = Setup(
        env,
        settings.base_url,
        options,
        extra,
        home,
        plugins,
        any(chat.tier0_context_enabled for chat in layers),
        audience_of(policy),
        any(chat.triggers.bots for chat in layers),
    )
    notes |= {f"{BROKEN_CHAT}{chat}": f"{why}. That chat is stopped" for chat, why in broken.items()}
    return PlatformConfig(policy, setup, notes | dict(cautions.about(name, settings, env)))


def audience_of(policy: Policy) -> Audience:
    settings = policy.settings
    return Audience(
        frozenset(settings.enabled_chats),
        None if EVERYONE in settings.dms else frozenset(settings.dms),
        frozenset(settings.admins),
        settings.other_chats == "hermes",
    )


def _validated(
    block: dict[str, Any], path: str, options: tuple[str, ...]
) -> tuple[PlatformSettings, dict[str, str]]:
    """A chat with a bad key keeps its good ones, and only listens. Returns also what is wrong, by chat."""
    try:
        return PlatformSettings.model_validate(block), {}
    except ValidationError as invalid:
        errors = invalid.errors()
    if not all(len(e["loc"]) > 1 and e["loc"][0] == "chats" and e["loc"][2:3] != ("[key]",) for e in errors):
        raise BadConfig("; ".join(_explain(path, error, options) for error in errors))
    chats, broken = dict(block["chats"]), {}
    for chat, written in block["chats"].items():
        if own := [error for error in errors if str(error["loc"][1]) == str(chat)]:
            bad = {str(key) for error in own for key in error["loc"][2:3]}
            good = {k: v for k, v in blocks.section(written).items() if isinstance(k, str) and k not in bad}
            chats[chat] = good | {"mode": "observe"}
            broken[str(chat)] = "; ".join(_explain(path, error, options) for error in own)
    return PlatformSettings.model_validate(block | {"chats": chats}), broken


def _expanded(value: Any, env: Mapping[str, str]) -> Any:
    """With `${NAME}` filled in, as Hermes does."""
    if isinstance(value, Mapping):
        return {
            key.strip() if isinstance(key, str) else key: _expanded(item, env) for key, item in value.items()
        }
    if isinstance(value, list):
        return [_expanded(item, env) for item in value]
    if isinstance(value, str) and value.startswith("${") and value.endswith("}"):
        return env.get(value[2:-1], value)
    return value


def _explain(path: str, error: ErrorDetails, options: tuple[str, ...]) -> str:
    keys = [str(part) for part in error["loc"] if part != "[key]"]
    where = ".".join([path, *keys])
    if error["type"] != "extra_forbidden":
        return f"{where}: {error['msg'].removeprefix('Value error, ')}"
    *parents, key = keys
    by_person = len(parents) > 1 and parents[-2] == "people"
    model = Mandate if by_person else _MODELS.get(parents[-1], ChatSettings) if parents else PlatformSettings
    known = [*model.model_fields, *(() if parents else options)]
    homes = [name for name, other in _MODELS.items() if key in other.model_fields]
    if homes:
        return f"{where} is not a setting there; it belongs under {homes[0]}"
    close = get_close_matches(key.lower(), known, n=1)
    return f"{where} is not a setting" + (
        f"; did you mean {close[0]}?" if close else f" (known: {', '.join(known)})"
    )
