"""Hermes runs an unknown profile as the default one, memory and all, so routing fails closed here."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hermes_cli.config import load_config_readonly
from hermes_cli.profiles import get_profile_dir, profile_exists
from hermes_constants import get_default_hermes_root, reset_hermes_home_override, set_hermes_home_override

from ..core import blocks

# In these, another program runs the tools, and neither the gate nor the seal is asked.
_BYPASSING_MODES = {
    "openai_runtime": "codex_app_server",
    "api_mode": "codex_app_server",
    "provider": "copilot-acp",
}


def homes() -> list[Path]:
    root = get_default_hermes_root()
    return [root, *sorted(path for path in (root / "profiles").glob("*") if path.is_dir())]


@contextmanager
def inside(home: Path) -> Iterator[None]:
    token = set_hermes_home_override(home)
    try:
        yield
    finally:
        reset_hermes_home_override(token)


def home_of(profile: str | None, own_home: Path) -> Path:
    return Path(get_profile_dir(profile)) if profile else own_home


def obstacle(runner: Any, profile: str | None, own_home: Path) -> str | None:
    """Why no turn may run in this profile."""
    if profile and not profile_exists(profile):
        return f"the Hermes profile {profile!r} does not exist (setting: profile)"
    home = home_of(profile, own_home)
    with inside(home):
        config = load_config_readonly()
    if home.resolve() != own_home.resolve():
        if not runner.config.multiplex_profiles:
            return f"routing to the profile {profile!r} needs gateway.multiplex_profiles: true"
        if loads_plugins_per_profile(home, own_home) and "troupe" not in blocks.enabled_plugins(config):
            return f"the profile {profile!r} lacks troupe in plugins.enabled, so it would run unguarded"
    model = blocks.section(config, "model")
    for key, value in _BYPASSING_MODES.items():
        if str(model.get(key)).strip().lower() == value:
            return f"model.{key}: {value} bypasses Hermes's tool loop, so no mandate could be enforced"
    return None


def loads_plugins_per_profile(home: Path, own_home: Path) -> bool:
    """Seen from what Hermes does, since a missing field would be read as "no", which lets the turn run."""
    from hermes_cli.plugins import get_plugin_manager

    with inside(home):
        theirs = get_plugin_manager()
    with inside(own_home):
        return get_plugin_manager() is not theirs or hasattr(theirs, "scope_key")
