"""What a question gets beyond its few recent lines: a recap's span, its thread, or the best old lines."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, tzinfo

from ...platforms.port import Message
from ..model import layout
from ..model.chat import Chat
from ..store import archives, messages
from ..store.index import Index, Scope
from ..store.transaction import Tx
from . import recap
from .recap import Recap
from .search import ranking, reading

# In a span, a longer line is cut, so that one pasted log does not push out the rest.
_LINE_CHARS = 1500
_SHORTEST_LINE_CHARS = 40
_OLD_LINES = 8
# An old line is offered if it holds this share of what the question is about.
_LEAST_MATCH = 0.3
# A span that is too long gives this share of its room to the lines on the question's subject.
_SUBJECT_SHARE = 0.4
_ON_SUBJECT = 100


@dataclass(frozen=True, slots=True)
class Lookback:
    # Best first, each with its reason and its text for the model.
    lines: Mapping[Message, tuple[str, str]] = field(default_factory=dict)
    # For a recap or a thread: what it covers, and how many of its lines found no room.
    scope: Scope | None = None
    left_out: int = 0


def look_back(tx: Tx, chat: Chat, ask: Message, zone: tzinfo, names: Mapping[str, str]) -> Lookback:
    """`names` are the speakers', by id, and `zone` is the asker's. For a reader."""
    question = layout.spoken(ask, chat.name_of)
    named = ranking.named_in(question, names)
    wanted = recap.asked_for(question, datetime.fromtimestamp(ask.at, zone), bool(named))
    # Someone who is only talked about is not the one whose lines are wanted.
    if (head := recap.before_subject(question)) is not None:
        named = ranking.named_in(head, names)
    if not (wanted or ask.thread or archives.get(tx, chat)):
        return Lookback()
    with reading.opened(tx, chat) as index:
        search = _Search(tx, chat, index, ask, names)
        if wanted:
            span = search.span(search.scope_of(wanted, named), "recap", wanted.count)
        elif ask.thread:
            span = search.span(Scope(thread=ask.thread, without=ask.id), "thread")
        else:
            span = Lookback()
        # People misremember when a subject came up, so it is looked for outside their span too.
        is_bounded = head is None and wanted and (wanted.since or wanted.thread or wanted.since_asker_spoke)
        older = search.older() if archives.get(tx, chat) and not is_bounded else {}
    return replace(span, lines={**older, **span.lines})


class _Search:
    def __init__(self, tx: Tx, chat: Chat, index: Index, ask: Message, names: Mapping[str, str]) -> None:
        self._tx = tx
        self._chat = chat
        self._index = index
        self._ask = ask
        self._names = names
        self._rankings: dict[Scope, ranking.Ranking] = {}

    def scope_of(self, wanted: Recap, named: Iterable[str]) -> Scope:
        ask = self._ask
        scope = Scope(speakers=tuple(person for person in named if person != ask.author.id), without=ask.id)
        if wanted.since:
            until = wanted.until.timestamp() if wanted.until else scope.until
            return replace(scope, since=wanted.since.timestamp(), until=until)
        if wanted.since_asker_spoke:
            # Not since the "I'm back!" that came just before the question.
            theirs = Scope(until=ask.at - 120, speakers=(ask.author.id,), without=ask.id)
            last = self._read(self._index.in_order(theirs, 1, latest_first=True))
            return replace(scope, since=last[0].at if last else 0, thread=ask.thread)
        return replace(scope, thread=ask.thread)

    def span(self, scope: Scope, reason: str, count: int | None = None) -> Lookback:
        """All of it if it fits. Else a thread's first line, those on the subject, and the latest."""
        room = self._chat.settings.max_recap_chars
        most = min(count or room, room // _SHORTEST_LINE_CHARS + 1)
        found = self._index.in_order(scope, most, latest_first=True)
        latest = self._read(found)
        total = min(self._index.count(scope), count or float("inf")) - (len(found) - len(latest))
        lines = self._fit(latest, room, reason, chars=room)
        if len(lines) < total:
            root = messages.get(self._tx, self._chat, scope.thread) if scope.thread else None
            on_subject = self._read(self._rank(scope).lines[:_ON_SUBJECT]) if not count else []
            first = self._fit([*filter(None, [root]), *on_subject], int(room * _SUBJECT_SHARE), reason)
            lines = self._fit([*first, *latest], room, reason)
        return Lookback(lines, scope, max(int(total) - len(lines), 0))

    def older(self) -> dict[Message, tuple[str, str]]:
        found = self._rank(Scope(without=self._ask.id))
        best = found.lines[:_OLD_LINES]
        good = [line for line in best if found.matches.get(line, 0) >= _LEAST_MATCH]
        beside = {
            line for before, after in self._index.around(good, 2).values() for line in (*before, *after)
        }
        lines = self._read([line for line in best if line in good or line in beside])
        return self._fit(lines, self._chat.settings.max_context_chars, "older", chars=600)

    def _rank(self, scope: Scope) -> ranking.Ranking:
        if scope not in self._rankings:
            question = layout.spoken(self._ask, self._chat.name_of)
            self._rankings[scope] = ranking.rank(self._index, question, scope, self._names, _ON_SUBJECT)
        return self._rankings[scope]

    def _read(self, lines: list[int]) -> list[Message]:
        """Without what members said after the question: a later question would be answered twice."""
        held = messages.by_line(self._tx, self._chat, lines)
        said = (held[line] for line in lines if line in held)
        return [each for each in said if each.at <= self._ask.at or each.author.kind == "self"]

    def _fit(
        self, said: Iterable[Message], room: int, reason: str, chars: int = _LINE_CHARS
    ) -> dict[Message, tuple[str, str]]:
        fitting = {}
        for message in dict.fromkeys(said):
            text = layout.line(message, self._chat, chars, layout.files_in(message))
            if (room := room - len(text) - 1) < 0:
                break
            fitting[message] = reason, text
        return fitting
