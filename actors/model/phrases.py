"""Everything that the bot says in its own words. The words are in phrases.toml."""

import tomllib
from functools import cache
from pathlib import Path


@cache
def catalogue() -> dict[str, dict[str, str]]:
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))


def phrase(language: str, key: str, /, **values: object) -> str:
    return catalogue()[key][language].format(**values)
