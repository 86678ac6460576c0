"""Showing findings, and asking questions."""

import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from getpass import getpass
from itertools import islice

from rich.table import Table
from rich.text import Text

from ....platforms.port import Finding
from .failure import Failure
from .shared import console, labelled

_MAX_IN_A_LIST = 50
_MAX_IN_A_LINE = 8
_MARKS = {"ok": Text("  ✓", "green"), "warning": Text("  !", "bold yellow"), "error": Text("  ✗", "bold red")}


class NoSuchChoice(Failure):
    pass


def heading(title: str) -> None:
    console().print(Text(f"\n{title}", "bold"))


def show(findings: Iterable[Finding]) -> None:
    grid = Table.grid(padding=(0, 1))
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    for finding in findings:
        grid.add_row(_MARKS[finding.level], finding.what)
        if finding.fix:
            grid.add_row("", Text(finding.fix, "cyan"))
    if grid.row_count:
        with (terminal := console()).capture() as captured:
            terminal.print(grid)
        print("\n".join(line.rstrip() for line in captured.get().splitlines()), flush=True)


def ask(question: str, secret: bool = False) -> str:
    try:
        return (getpass if secret else input)(f"{question}: ").strip()
    except EOFError:
        raise Failure("setup was left unfinished, and changed nothing") from None


def confirm(question: str, given: bool) -> None:
    """For what cannot be undone. Raises `Failure` unless `--yes` was `given` or the operator types it."""
    if not (given or sys.stdin.isatty()):
        raise Failure("nothing was changed. Pass --yes to go on")
    if not given and ask(f"{question} Type yes").lower() != "yes":
        raise Failure("nothing was changed")


def choose(question: str, choices: Mapping[str, str], taken: Sequence[str] = ()) -> list[str]:
    """`choices` are names by id. Returns the ids, which may be none."""
    for number, (id_, name) in enumerate(islice(choices.items(), _MAX_IN_A_LIST), 1):
        print(f"  {number:>2}  {labelled(id_, name)}{'  ✓' if id_ in taken else ''}")
    if len(choices) > _MAX_IN_A_LIST:
        print(f"      and {len(choices) - _MAX_IN_A_LIST} more, which you can give by name or id")
    while True:
        try:
            return [id_ for word in words(ask(question)) for id_ in _picked(word, choices)]
        except NoSuchChoice as mistake:
            print(f"  {mistake}")


def _picked(word: str, choices: Mapping[str, str]) -> list[str]:
    numbered = {str(number): id_ for number, id_ in enumerate(islice(choices, _MAX_IN_A_LIST), 1)}
    if all(part in numbered for part in word.split()):
        return [numbered[part] for part in word.split()]
    return [resolve(word, choices)]


def words(typed: str) -> list[str]:
    return [word.strip() for word in re.split("[,，]", typed) if word.strip()]


def resolve(word: str, choices: Mapping[str, str]) -> str:
    """The id for an id or a name. With nothing to choose from, the word is taken for an id."""
    if word in choices or not choices:
        return word
    found = [id_ for id_, name in choices.items() if _folded(name) == _folded(word)]
    if len(found) > 1:
        raise NoSuchChoice(f"several are called {word}; give one of {', '.join(found)}")
    if not found:
        by_name = {_folded(name): id_ for id_, name in choices.items()}
        if close := get_close_matches(_folded(word), by_name, n=1):
            id_ = by_name[close[0]]
            raise NoSuchChoice(f"there is no {word}; did you mean {some_of({id_: choices[id_]})}?")
        raise NoSuchChoice(f"{word} is not among {some_of(choices)}")
    return found[0]


def some_of(choices: Mapping[str, str]) -> str:
    first = [labelled(id_, name) for id_, name in islice(choices.items(), _MAX_IN_A_LINE)]
    return ", ".join(first) + (f" and {more} more" if (more := len(choices) - len(first)) else "")


def _folded(name: str) -> str:
    return name.lstrip("#@").casefold()
