"""What people said and what came of it, as seen from outside the gateway.

The order in which the gateway took two events is known only if one was acknowledged before the other was
first offered. So a promise that depends on order binds only then, or once the gateway has had time to act.
"""

import itertools
import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from math import inf

import trio

# How long a gateway that is running, with room on its disk, may take to act on what it has acknowledged.
GRACE_SECONDS = 10
# With fewer digits, a temporary folder's random name would now and then hold one.
_WORD = re.compile(r"zq\d{5}w")


class Broken(AssertionError):
    """A promise did not hold."""


def words_in(text):
    """Each message brings one word that occurs nowhere else, which shows where its text has got to."""
    return sorted(set(_WORD.findall(text)))


@dataclass(eq=False)
class Said:
    """One event. `offered`, `acked` and `settled` are positions in the trace."""

    kind: str
    chat: tuple[str, str]
    event: object
    at: float
    word: str | None = None
    # The message that it edits, deletes or quotes, the person that it lends to, or the approval's id.
    about: object = None
    offered: float = inf
    acked: float = inf
    settled: float = inf
    # The furthest that the gateway's clock had gone when it was settled.
    settled_by: float = inf

    @property
    def id(self):
        return getattr(self.event, "id", self.kind)

    def precedes(self, other):
        return self.acked < other.offered

    def __str__(self):
        if self.kind in ("edit", "delete"):
            return f"{'/'.join(self.chat)} {self.kind} {self.about.id}"
        return f"{'/'.join(self.chat)} {self.kind} {self.id}"


class History:
    def __init__(self):
        self.trace = []
        # How often each kind of thing happened, to show that a run exercised it.
        self.tally = Counter()
        self.broken = None
        self.on_broken = lambda: None
        self.messages = {}
        self.by_word = {}
        self.furthest = 0.0
        self._by_chat = defaultdict(list)
        self._numbers = itertools.count(1)
        self._calm_since = inf
        self._unsettled = []

    @property
    def now(self):
        return len(self.trace)

    def number(self):
        return next(self._numbers)

    def note(self, what, *details):
        clock = trio.current_time()
        while self._unsettled and clock - max(self._unsettled[0][0], self._calm_since) >= GRACE_SECONDS:
            _, said = self._unsettled.pop(0)
            said.settled, said.settled_by = self.now, self.furthest
        self.tally[what] += 1
        self.trace.append((clock, what, *details))

    def set_calm(self, calm):
        self._calm_since = trio.current_time() if calm else inf

    def add(self, said):
        self._by_chat[said.chat, said.kind].append(said)
        self.messages[said.id] = said
        if said.word:
            self.by_word[said.word] = said
        self.note("said", said, said.word or "", said.about or "")

    def offer(self, said):
        self.note("offered again" if said.offered < inf else "offered", said)
        said.offered = min(said.offered, self.now)

    def ack(self, said):
        self.note("acked", said)
        if said.acked == inf:
            said.acked = self.now
            self._unsettled.append((trio.current_time(), said))

    def said(self, chat, *kinds):
        return [said for kind in kinds for said in self._by_chat[chat, kind]]

    def offered(self, chat, *kinds):
        return [said for said in self.said(chat, *kinds) if said.offered < inf]

    def require(self, holds, promise, *details):
        """Recorded and not raised, since a supervisor would swallow an exception."""
        if not holds and not self.broken:
            self.broken = " ".join(map(str, (f"{promise}:", *details)))
            self.note("BROKEN", self.broken)
            self.on_broken()

    def lines(self):
        return [f"{clock:10.3f} {' '.join(map(str, rest)).strip()}" for clock, *rest in self.trace]
