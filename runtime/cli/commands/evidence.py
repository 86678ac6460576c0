"""`troupe evidence`: run the selector that live turns use on a transcript or a Slack export."""

import argparse
import json
import sys
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from ....actors.history.evidence.model import WINDOW, Line, Pick, Selection
from ....actors.history.evidence.reasons import REASONS
from ....actors.history.evidence.selector import select
from ....actors.history.search.ranking import rank
from ....actors.history.search.reading import index_lines
from ....actors.store.index import Scope
from ...admin.exports.slack_export import is_export, read_export
from ...admin.exports.transcripts import Entry, Unreadable, read_transcript
from ..terminal.failure import Failure

Question = tuple[str, Sequence[Line], Line]  # the chat, its history, and the question itself

_EXCERPT = 100  # characters
_SEARCH_PICKS = 100


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file",
        nargs="?",
        default="-",
        metavar="FILE",
        help="a JSON Lines transcript, or a Slack export as a zip or a folder (default: standard input)",
    )
    parser.add_argument("--explain", action="store_true", help="show each pick with its text and its reason")
    parser.add_argument(
        "--json", action="store_true", help="with --explain: JSON Lines, with the reasons added"
    )
    parser.add_argument(
        "--search", action="store_true", help="rank each chat's whole history, as read_history does"
    )
    parser.add_argument("--chat", metavar="NAME", help="only this chat or channel")
    parser.add_argument("--ask", metavar="TEXT", help="ask this at the end of each chat, and nothing else")
    parser.add_argument("--as", dest="asker", metavar="NAME", help="who asks it (default: a newcomer)")
    parser.add_argument(
        "--bot",
        metavar="NAME",
        help="in a Slack export, mentions of this member are the questions (default: any bot)",
    )


def run(args: argparse.Namespace) -> int:
    if args.asker and args.ask is None:
        raise Failure("--as says who asks the question given with --ask, which is missing")
    source = "standard input" if args.file == "-" else args.file
    asked = False
    try:
        for chat, history, ask in _questions(_in_chat(_entries(args), args.chat), args):
            selection = _search(history, ask) if args.search else select(history, ask)
            if args.explain and not args.json:
                print(_explanation(chat, history, ask, selection), flush=True)
            else:
                print(json.dumps(_answer(ask, selection, with_reasons=args.explain)), flush=True)
            asked = True
    except Unreadable as fault:
        raise Failure(f"{source}: {fault}") from None
    if not asked:
        print(
            f"troupe: nobody asks the bot anything in {source}. Try --ask TEXT, or --bot NAME for an export.",
            file=sys.stderr,
        )
    return 0


def _search(history: Sequence[Line], ask: Line) -> Selection:
    names = {line.author: line.author for line in history}
    with closing(index_lines(enumerate(history))) as index:
        best = rank(index, ask.text, Scope(), names).lines[:_SEARCH_PICKS]
    return Selection("plain", tuple(Pick(history[line].id, "shared_words") for line in best), ())


def _entries(args: argparse.Namespace) -> Iterator[Entry]:
    path = Path(args.file)
    try:
        if args.file != "-" and is_export(path):
            yield from read_export(path, args.bot)
        elif args.bot:
            raise Unreadable('--bot is for Slack exports; a transcript marks its questions with "ask": true')
        elif args.file == "-":
            yield from read_transcript(sys.stdin.buffer)
        else:
            with path.open("rb") as stream:
                yield from read_transcript(stream)
    except OSError as error:
        raise Unreadable(error.strerror or str(error)) from None


def _in_chat(entries: Iterable[Entry], chat: str | None) -> Iterator[Entry]:
    seen = set()
    for entry in entries:
        seen.add(entry.chat)
        if chat in (None, entry.chat, f"#{entry.chat}"):
            yield entry
    if chat and seen.isdisjoint([chat, chat.removeprefix("#")]):
        raise Unreadable(f"no chat is named {chat!r}; it has {_plain(', '.join(sorted(seen))) or 'none'}")


def _questions(entries: Iterable[Entry], args: argparse.Namespace) -> Iterator[Question]:
    histories: dict[str, deque[Line]] = defaultdict(lambda: deque(maxlen=None if args.search else WINDOW))
    warned = False
    for entry in entries:
        history = histories[entry.chat]
        if history and entry.line.at < history[-1].at and not warned:
            print(
                f"troupe: {entry.line.id!r} is older than the line before it; using line order",
                file=sys.stderr,
            )
            warned = True
        if entry.asks and args.ask is None:
            yield entry.chat, list(history), entry.line
        history.append(replace(entry.line, with_bot=entry.asks))
    if args.ask is not None:
        for chat, history in histories.items():
            asker = _known_as(args.asker, chat, history) if args.asker else "you"
            yield chat, list(history), Line(f"{chat}:ask", asker, args.ask, history[-1].at + 60)


def _known_as(name: str, chat: str, history: Iterable[Line]) -> str:
    """The author that `name` means. Who asks changes the picks, so a misspelling must not pass unseen."""
    authors = sorted({line.author for line in history})
    alike = [author for author in authors if author.casefold() == name.removeprefix("@").casefold()]
    if name in authors:
        return name
    if not alike:
        print(
            f"troupe: {name!r} has not spoken lately in {_plain(chat)}; asking as a newcomer", file=sys.stderr
        )
    return alike[0] if alike else name


def _answer(ask: Line, selection: Selection, *, with_reasons: bool) -> dict[str, object]:
    groups = {"messages": selection.messages, "media": selection.media}
    answer: dict[str, object] = {"id": ask.id, "scope": selection.scope}
    answer |= {name: [pick.id for pick in picks] for name, picks in groups.items()}
    if with_reasons:
        answer["reasons"] = {name: {pick.id: pick.reason for pick in picks} for name, picks in groups.items()}
    return answer


def _explanation(chat: str, history: Sequence[Line], ask: Line, selection: Selection) -> str:
    messages, media = (
        {pick.id: pick.reason for pick in picks} for picks in (selection.messages, selection.media)
    )
    rows = [f"{_plain(chat)}  {_shown(ask)}"]
    for line in history:
        if line.id in messages:
            rows.append(f"  {_shown(line)}  ({REASONS[messages[line.id]][0]})")
        for item in line.media:
            if item.id in media:
                rows.append(
                    f"    + {item.kind} {_plain(item.name or item.id)}  ({REASONS[media[item.id]][0]})"
                )
    if len(rows) == 1:
        rows.append("  nothing: no earlier message bears on it")
    return "\n".join([*rows, ""])


def _shown(line: Line) -> str:
    when = datetime.fromtimestamp(line.at, UTC).strftime("%Y-%m-%d %H:%M")
    return f"{when} [{_plain(line.id)}] {_plain(line.author)}: {_plain(line.text)}".rstrip()


def _plain(text: str) -> str:
    """One short line that cannot steer a terminal."""
    text = " ".join(text.split())
    text = text if len(text) <= _EXCERPT else f"{text[: _EXCERPT - 1]}…"
    return "".join(char if char.isprintable() else "\ufffd" for char in text)
