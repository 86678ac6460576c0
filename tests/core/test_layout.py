"""The shape of the package, and the words that it ships."""

import ast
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
HERMES = {
    "agent",
    "asyncio",
    "cron",
    "gateway",
    "hermes_cli",
    "hermes_constants",
    "hermes_state",
    "model_tools",
    "tools",
}


def imports(source):
    """(whether it is ours, its dotted path as a tuple)"""
    for node in ast.walk(ast.parse((ROOT / source).read_text())):
        if isinstance(node, ast.Import):
            yield from ((False, tuple(alias.name.split("."))) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = (
                *(source.parts[: -node.level] if node.level else ()),
                *filter(None, (node.module or "").split(".")),
            )
            yield from ((bool(node.level), (*base, alias.name)) for alias in node.names)


def is_allowed(source, ours, target):
    where = source.parts
    if not ours:
        return target[0] != "hermes_troupe" and (
            target[0] not in HERMES or where[:2] == ("runtime", "hermes")
        )
    if where[:2] == ("platforms", "simulators"):
        return target[:2] == where[:2]
    if (where[0], target[0]) == ("actors", "platforms"):
        return target[1] == "port"
    return LAYERS.index(target[0]) >= LAYERS.index(where[0])


def test_imports_run_one_way():
    assert not is_allowed(Path("actors/turns/runner.py"), True, ("runtime", "tree"))
    assert [
        (str(s), target) for s in SOURCES for ours, target in imports(s) if not is_allowed(s, ours, target)
    ] == []


def test_actors_name_no_platform():
    names = re.compile("|".join(rf"\b{name}\b" for name in [*MANIFESTS, "lark"]), re.I)
    assert [str(s) for s in SOURCES if s.parts[0] == "actors" and names.search((ROOT / s).read_text())] == []


def test_the_package_list_matches_the_tree_and_the_versions_agree():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    found = {"hermes_troupe", *(".".join(["hermes_troupe", *source.parent.parts]) for source in SOURCES)}
    assert set(project["tool"]["setuptools"]["packages"]) == found
    assert f"version: {project['project']['version']}\n" in (ROOT / "plugin.yaml").read_text()


def test_every_phrase_has_both_languages_with_the_same_fields():
    def fields(text):
        return {field for _, field, _, _ in string.Formatter().parse(text) if field}

    assert [key for key, texts in catalogue().items() if fields(texts["en"]) != fields(texts["zh"])] == []
    used = {key for s in SOURCES for key in re.findall(r'phrase\(\s*"(\w+)"', (ROOT / s).read_text())}
    assert used | {f"help_{name.replace(' ', '_')}" for name in COMMANDS} <= catalogue().keys()
