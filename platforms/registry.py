"""Finds the platforms: each folder here that has a manifest, and those that other packages offer."""

import logging
import re
from importlib import import_module, metadata
from pathlib import Path

from .port import Manifest

ENTRY_POINTS = "hermes_troupe.platforms"

log = logging.getLogger(__name__)


def discover() -> tuple[dict[str, Manifest], list[str]]:
    """The manifests by name, and why any other package's platform was left out."""
    folders = [path.parent.name for path in Path(__file__).parent.glob("*/manifest.py")]
    ours = [import_module(f".{name}.manifest", __package__).MANIFEST for name in folders if name != "port"]
    found = {each.name: each for each in sorted(ours, key=lambda each: (each.rank, each.name))}
    problems = []
    for point in metadata.entry_points(group=ENTRY_POINTS):
        try:
            found[point.name] = _checked(point.load(), point.name, found)
        except (Exception, SystemExit) as error:  # noqa: BLE001 - one broken package stops no other
            problems.append(f"the platform {point.name} ({point.value}) is left out: {error!r}")
            log.error("%s", problems[-1])
    return found, problems


def _checked(manifest: object, name: str, taken: dict[str, Manifest]) -> Manifest:
    """Reads now what is later read of every platform at once, where an error would stop them all."""
    if not isinstance(manifest, Manifest):
        raise TypeError("the entry point must name a Manifest")
    if manifest.name != name or not re.fullmatch("[a-z][a-z0-9_]*", name):
        raise ValueError("the entry point and its manifest need the same name, in a-z, 0-9 and _")
    if clash := {name, *manifest.aliases.keys()} & {n for m in taken.values() for n in (m.name, *m.aliases)}:
        raise ValueError(f"another platform is called {min(clash)}")
    _ = manifest.credentials, manifest.tool_names, [option.key for option in manifest.options]
    return manifest


MANIFESTS, PROBLEMS = discover()
