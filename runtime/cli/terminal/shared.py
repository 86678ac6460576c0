"""What the commands that talk to a profile have in common."""

import argparse
import json
from collections.abc import Awaitable, Callable, Iterable, Sequence
from datetime import datetime, tzinfo
from functools import partial
from typing import Concatenate, ParamSpec, TypeVar

import trio
from rich.console import Console
from rich.table import Table

from ...admin import control
from ...admin.operations.site import Refusal, Site
from ...core.config import default_home
from ...hermes.installed import HERMES
from .failure import Failure

P = ParamSpec("P")
T = TypeVar("T")


def ask(function: Callable[Concatenate[Site, P], Awaitable[T]], *args: P.args, **kwargs: P.kwargs) -> T:
    """Run an operation, with the gateway running or stopped."""
    try:
        result: T = trio.run(partial(control.call, default_home(), HERMES, function, *args, **kwargs))
    except Refusal as refusal:
        raise Failure(str(refusal)) from None
    return result


def add_json_flag(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def print_json(data: object) -> int:
    print(json.dumps(data, indent=2, ensure_ascii=False))
    return 0


def console() -> Console:
    """Ids come from outside, so nothing is read as markup. Piped output is not wrapped."""
    terminal = Console(markup=False, emoji=False, highlight=False)
    return (
        terminal
        if terminal.is_terminal
        else Console(markup=False, emoji=False, highlight=False, width=10_000)
    )


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]], empty: str = "") -> None:
    table = Table(box=None, pad_edge=False)
    for column in columns:
        table.add_column(column, overflow="fold")
    for row in rows:
        table.add_row(*("" if cell is None else str(cell) for cell in row))
    if table.row_count or empty:
        console().print(table if table.row_count else empty)


def printable(name: str) -> str:
    """Anyone can name a chat, so a name must not steer the terminal."""
    return "".join(character if character.isprintable() else "�" for character in name)


def labelled(id_: str, name: str | None) -> str:
    return printable(f"{name} ({id_})" if name and name != id_ else id_)


def when(at: float | None) -> str:
    return f"{datetime.fromtimestamp(at):%Y-%m-%d %H:%M:%S}" if at else "-"


def moment_in(flag: str, written: str, zone: tzinfo | None = None) -> float:
    """In `zone` unless it names its own. None is this machine's."""
    try:
        moment = datetime.fromisoformat(written.strip())
        return moment.replace(tzinfo=moment.tzinfo or zone).timestamp()
    except (ValueError, OverflowError, OSError):
        raise Failure(f"{flag} takes a date such as 2030-01-31, not {written[:40]!r}") from None
