"""The shape of the package, and the words that it ships."""

import re
import string
import tomllib
from pathlib import Path

from hermes_troupe.actors.chat.commands.tag import COMMANDS
from hermes_troupe.actors.model.phrases import catalogue
from hermes_troupe.platforms.registry import MANIFESTS

ROOT = Path(__file__).parents[2]
LAYERS = ["runtime", "actors", "platforms", "crypto"]
SOURCES = [path.relative_to(ROOT) for layer in LAYERS for path in (ROOT / layer).rglob("*.py")]


def test_actors_name_no_platform():
    names = re.compile("|".join(rf"\b{name}\b" for name in [*MANIFESTS, "lark"]), re.I)
    assert [str(s) for s in SOURCES if s.parts[0] == "actors" and names.search((ROOT / s).read_text())] == []


def test_the_package_list_matches_the_tree_and_the_versions_agree():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    found = {"hermes_troupe", *(".".join(["hermes_troupe", *source.parent.parts]) for source in SOURCES)}
    assert set(project["tool"]["setuptools"]["packages"]) == found
    assert f"version: {project['project']['version']}\n" in (ROOT / "plugin.yaml").read_text()


def test_the_import_rules_name_every_platform_and_have_no_exceptions():
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    by_type = {contract["type"]: contract for contract in contracts}
    found = {
        f"hermes_troupe.platforms.{s.parts[1].removesuffix('.py')}"
        for s in SOURCES
        if s.parts[0] == "platforms"
    }
    hidden_from_actors = found - {"hermes_troupe.platforms.port", "hermes_troupe.platforms.__init__"}
    assert set(by_type["protected"]["protected_modules"]) == hidden_from_actors
    platforms = {
        f"hermes_troupe.platforms.{path.parent.name}" for path in ROOT.glob("platforms/*/manifest.py")
    }
    assert set(by_type["independence"]["modules"]) == platforms & hidden_from_actors
    assert [contract["name"] for contract in contracts if "ignore_imports" in contract] == []


def test_every_phrase_has_both_languages_with_the_same_fields():
    def fields(text):
        return {field for _, field, _, _ in string.Formatter().parse(text) if field}

    assert [key for key, texts in catalogue().items() if fields(texts["en"]) != fields(texts["zh"])] == []
    used = {key for s in SOURCES for key in re.findall(r'phrase\(\s*"(\w+)"', (ROOT / s).read_text())}
    assert used | {f"help_{name.replace(' ', '_')}" for name in COMMANDS} <= catalogue().keys()
