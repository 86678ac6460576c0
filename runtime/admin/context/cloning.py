"""Making a profile like another one, but connected to nothing. It blocks."""

import shutil
import tempfile
from collections.abc import Collection
from pathlib import Path

from dotenv import dotenv_values, set_key
from ruamel.yaml import YAML

from . import profiles
from .profiles import Profile, Unusable

MAX_PROFILES = 50
_CONNECTING = ("gateway", "platforms", "extra", "multiplex_profiles", "profile_routes")
_MEMORY = ("SOUL.md", "memories/USER.md", "memories/MEMORY.md")
# Hermes would download it again before the new profile's first answer.
_MODEL_CATALOGUE = "models_dev_cache.json"


def clone(source: Profile, name: str, with_memory: bool, platforms: Collection[str]) -> None:
    """The settings and variables of `platforms` stay behind, or Hermes would connect twice as one bot."""
    existing = {profile.name: profile for profile in profiles.every(source.host)}
    if name in existing:
        return
    if len(existing) >= MAX_PROFILES:
        raise Unusable(f"there are {MAX_PROFILES} profiles already; remove one with `hermes profile delete`")
    folder = existing[profiles.DEFAULT].home / "profiles"
    try:
        folder.mkdir(exist_ok=True)
        # It appears whole or not at all.
        with tempfile.TemporaryDirectory(dir=folder, prefix=".troupe-") as scratch:
            home = Path(scratch) / name
            home.mkdir(mode=0o700)
            _copy_settings(source.home, home, platforms)
            _copy_files(source.home, home, with_memory)
            home.rename(folder / name)
    except OSError as error:
        raise Unusable(f"the profile {name} cannot be written: {error.strerror}") from None
    except RecursionError:
        raise Unusable(f"{source.home / 'skills'} holds folders too deep to copy; remove those") from None


def _copy_settings(source: Path, home: Path, platforms: Collection[str]) -> None:
    if profiles.settings(source)[0]:
        # Each value stays as it was written, since to Hermes `off` and `"off"` differ.
        yaml = YAML()
        yaml.preserve_quotes = True
        config = yaml.load((source / "config.yaml").read_text("utf-8-sig"))
        for key in (*_CONNECTING, *platforms):
            config.pop(key, None)
        yaml.dump(config, home / "config.yaml")
    (home / ".env").touch(mode=0o600)
    prefixes = ("TROUPE_", "GATEWAY_", *(f"{platform.upper()}_" for platform in platforms))
    for variable, value in dotenv_values(source / ".env", encoding="utf-8-sig", interpolate=False).items():
        if value and not variable.startswith(prefixes):
            set_key(home / ".env", variable, value, quote_mode="auto")


def _copy_files(source: Path, home: Path, with_memory: bool) -> None:
    (home / "memories").mkdir()
    for name in (_MODEL_CATALOGUE, *(_MEMORY if with_memory else ())):
        if (source / name).exists():
            shutil.copy2(source / name, home / name)
    if with_memory and (source / "skills").is_dir():
        shutil.copytree(source / "skills", home / "skills", symlinks=True)
    # Where troupe is installed as a folder, the new profile must find it too.
    if (source / "plugins").is_dir():
        (home / "plugins").symlink_to((source / "plugins").resolve())
