"""Finding our blocks in Hermes's config. Kept light, since it runs on every start of Hermes."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ...platforms.registry import MANIFESTS


class Found(NamedTuple):
    # Its place in config.yaml, for messages.
    path: str
    block: Any
    # Written for hermes-tag.
    legacy: bool = False


def section(config: Any, *path: str) -> Mapping[str, Any]:
    for key in path:
        config = config.get(key) if isinstance(config, Mapping) else None
    return config if isinstance(config, Mapping) else {}


def platform_section(config: Mapping[str, Any], name: str) -> Mapping[str, Any]:
    return {**section(config, "gateway", "platforms", name), **section(config, "platforms", name)}


def enabled_plugins(config: Mapping[str, Any]) -> frozenset[str]:
    written = (section(config, "plugins").get(key) for key in ("enabled", "disabled"))
    listed, refused = (frozenset(map(str, each if isinstance(each, list) else ())) for each in written)
    return listed - refused


def find(config: Mapping[str, Any], name: str) -> Found | None:
    """A `troupe` block wins over hermes-tag's; among places, the first here wins whole."""
    platform = platform_section(config, name)
    places = {
        "extra": section(config, "extra"),
        f"platforms.{name}.extra": section(platform, "extra"),
        f"platforms.{name}": platform,
    }
    for where in list(places)[1:]:
        if "troupe" in places[where]:
            return Found(f"{where}.troupe", places[where]["troupe"])
    for where, place in places.items():
        if (key := f"{name}_tag") in place:
            block = section(place, key)
            enabled = str(block.get("enabled")).strip().lower() in ("true", "yes", "on", "1")
            return Found(f"{where}.{key}", block, legacy=True) if enabled else None
    return None


def claims(config: Mapping[str, Any], variable: Callable[[str], str | None], home: Path) -> dict[str, Found]:
    """The platforms that the operator gave us, and no others."""
    claimed = {}
    for name, entry in MANIFESTS.items():
        platform = platform_section(config, name)
        found = find(config, name)
        if found is None and entry.owns_membership:
            paired = _has_pairing(entry.paired_file, home, bool(variable(f"{name.upper()}_BASE_URL")))
            if platform or paired or any(map(variable, entry.credentials)):
                found = Found(f"platforms.{name}.extra.troupe", {})
        if found and platform.get("enabled") is not False:
            claimed[name] = found
    return claimed


def _has_pairing(file: str, home: Path, names_the_service: bool) -> bool:
    """All of a user's Hermes homes see the one file, and a second must not take the agent unasked."""
    path = Path(file).expanduser()
    is_meant = path.parent.parent.resolve() == home.resolve() or (
        names_the_service and home.parent.name != "profiles"
    )
    return bool(file) and is_meant and path.exists()
