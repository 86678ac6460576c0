"""Regular expressions that are compiled when first used. All of ours together take a tenth of a second."""

import re
from functools import cached_property


class Pattern:
    def __init__(self, source: str) -> None:
        self._source = source

    @cached_property
    def regex(self) -> re.Pattern[str]:
        return re.compile(self._source)

    def occurs(self, text: str) -> bool:
        return self.regex.search(text) is not None

    def erase(self, text: str) -> str:
        return self.regex.sub(" ", text)


def either(words: str, unspaced: str = "") -> Pattern:
    """Any of these patterns, separated by white space. In `words`, each is whole and `_` is a space."""
    whole = "|".join(words.split()).replace("_", " ")
    return Pattern("|".join([rf"(?<![a-zà-ÿ0-9])(?:{whole})(?![a-zà-ÿ0-9])", *unspaced.split()]))
