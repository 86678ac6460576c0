"""Reading the settings of the Hermes adapter that a connector replaces."""

import json
import re
from typing import Any

from ..port import NeedsOperator, Setup


class BuiltinSettings:
    """Each is `platforms.<platform>.extra.<name>`, else the variable `<PLATFORM>_<NAME>`."""

    def __init__(self, setup: Setup, platform: str) -> None:
        self._setup = setup
        self._platform = platform

    def value(self, name: str) -> Any:
        value = self._setup.extra.get(name)
        return self._setup.env.get(f"{self._platform}_{name}".upper()) if value is None else value

    def text(self, name: str) -> str:
        return str(self.value(name) or "").strip()

    def flag(self, name: str, default: bool) -> bool:
        word = str(self.value(name)).strip().lower()
        return word not in ("false", "0", "no", "off") if default else word in ("true", "1", "yes", "on")

    def ids(self, name: str) -> frozenset[str]:
        return frozenset(_listed(self.value(name)))

    def patterns(self, name: str) -> list[re.Pattern[str]]:
        """A variable holds them as JSON, or apart by commas or lines."""
        patterns = self._setup.extra.get(name)
        if patterns is None:
            try:
                patterns = json.loads(self.text(name))
            except ValueError:
                patterns = _listed(self.text(name))
        try:
            listed = patterns if isinstance(patterns, list) else [patterns]
            return [re.compile(str(pattern), re.IGNORECASE) for pattern in listed if pattern]
        except re.error as error:
            raise NeedsOperator(f"{self._platform}'s {name} has a bad regular expression: {error}") from None


def _listed(value: Any) -> list[str]:
    items = value if isinstance(value, list) else re.split("[,\n]", str(value or ""))
    return [word for item in items if (word := str(item).strip())]
