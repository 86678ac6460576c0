"""What a shim does, and the handling of text that shims share."""

import re
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from ....platforms.kit import markdown
from ....platforms.port import Attachment, Capabilities, Event, NotSent, Outcome, Ping, Post, Refused, Unknown


@dataclass(frozen=True, slots=True)
class Moved:
    """The service has given a chat a new id."""

    chat: str
    to: str


# Takes what a raw event is read as. True if the adapter must not see it.
Divert = Callable[[Callable[[], Awaitable[Sequence[Event] | Moved]]], Awaitable[bool]]
# Markdown can also spell an @, or the letter after it, as a character reference.
_MENTION = re.compile(r"(?<![A-Za-z0-9])(@|&#0*64;|&#x0*40;|&commat;)(?=[\w&\\])", re.I)
_EVERYONE = re.compile(r"@(all|channel|here)\b|&", re.I)
# Inline code that every dialect takes for that, and an address.
_CODE = re.compile(r"(?<!\S)`[^`\n\\|)]+`")
_ADDRESS = re.compile(r"(?<![^\s(])https?://[\w.-]+/[\w./%-]*@[\w.-]+")
_TAG = re.compile(r"[/!](?=tag(\s|$))", re.I)


class Shim(ABC):
    """All but `split` runs on Hermes's loop. It talks through the adapter's own client.

    It may also have `fetch`, `read_back` and `read_thread`, as a connector may.
    """

    # The adapter's attributes that it relies on. If one is missing, the platform stops.
    seams: ClassVar[tuple[str, ...]]
    capabilities: ClassVar[Capabilities]
    max_chars: ClassVar[int]
    # What its library raises when a request fails, and `OSError`.
    failures: ClassVar[tuple[type[Exception], ...]]

    def __init__(self, adapter: Any, divert: Divert) -> None:
        self.adapter = adapter
        self.divert = divert

    @abstractmethod
    def overrides(self, native: Any) -> Mapping[str, Any]:
        """Attributes for a subclass of `native`. They give `divert` each message first."""

    @abstractmethod
    async def point_at(self, base_url: str) -> None: ...

    @abstractmethod
    def is_up(self) -> bool: ...

    @abstractmethod
    async def send(self, post: Post) -> Outcome:
        """One attempt. The adapter's own `send` would retry, and could post twice."""

    @abstractmethod
    async def read(self, attachment: Attachment) -> bytes: ...

    def has_given_up(self) -> bool:
        """Whether the adapter has stopped trying to reconnect, and must be started afresh."""
        return False

    async def chat_of(self, id_: str) -> str:
        """For an id that Hermes takes for a chat, and that may be a thread's."""
        return id_

    def split(self, text: str) -> list[str]:
        return markdown.split(text, self.max_chars, self.size_of)

    def size_of(self, part: str) -> int:
        return len(part.encode("utf-16-le")) // 2 + part.count("@")


def addressed(text: str, us: str) -> tuple[str, bool]:
    """The text without a leading mention, and whether it addresses us. /tag always does. `us` is a regex."""
    is_mentioned = bool(re.search(us, text, re.I))
    text = re.sub(rf"^\s*(?:{us})[\s,:]*", "", text, flags=re.I).strip()
    return ("/" + text[1:], True) if _TAG.match(text) else (text, is_mentioned)


def with_pings(post: Post, ping: Callable[[Ping], str], spare_code: bool = True) -> str:
    """Its text, in which no @ calls anyone but for `ping`. Code and addresses call nobody, and stay whole."""
    text, pieces, done = post.text, [], 0
    kept = [(each.start, each.end, ping(each)) for each in post.pings]
    kept += [(start, end, text[start:end]) for start, end in _verbatim(text) if spare_code]
    for start, end, written in sorted(kept):
        if start >= done:
            pieces += [_MENTION.sub("\\1\u2060", text[done:start]), written]
            done = end
    return "".join([*pieces, _MENTION.sub("\\1\u2060", text[done:])])


def _verbatim(text: str) -> Iterator[tuple[int, int]]:
    for start, end in list(_fences(text)):
        yield start, end
        text = text[:start] + "\n" * (end - start) + text[end:]
    # One stray backtick could pair the others up differently.
    code = [] if "`" in _CODE.sub("", text) else _CODE.finditer(text)
    yield from (found.span() for found in (*code, *_ADDRESS.finditer(text)) if not _EVERYONE.search(found[0]))


def _fences(text: str) -> Iterator[tuple[int, int]]:
    """Only those that every dialect takes for one: at the margin, closed, and with no backticks inside."""
    starts = [0, *(found.end() for found in re.finditer("\n", text)), len(text)]
    for node in markdown.tree(text).children:
        if node.type == "fence" and node.map:
            start, end = (starts[min(line, len(starts) - 1)] for line in node.map)
            if re.fullmatch(r"```[\w+#-]*\n[^`]*\n```\n?", text[start:end]):
                yield start, end


def outcome_of(status: int, retry_after: float | None = None) -> Outcome:
    """Of a send that the service answered with an error."""
    if status in (401, 429):
        return NotSent(f"HTTP {status}", retry_after)
    return Refused(f"HTTP {status}") if status < 500 else Unknown(f"HTTP {status}")
