"""Reading the service's own documents that a turn's messages link to. Their text is never stored."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import trio

from ...platforms.port import NETWORK_DEADLINE, Connector, Message, ReadsLinks, Unavailable
from ..model import layout
from .attachments import MAX_DOCUMENT_CHARS

MAX_LINKS = 3
_ADDRESS = re.compile(r"https?://[\w./%#?=&:+~-]{1,500}", re.ASCII)


@dataclass(slots=True)
class Linked:
    # Items for the model.
    documents: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    # For the operator, without the addresses.
    unread: list[str] = field(default_factory=list)


async def read_links(
    connector: Connector, ask: Message, shown: Iterable[Message], before_waiting: Callable[[], None]
) -> Linked:
    """With the asker's rights, whoever posted the link. The question's own links come first."""
    linked = Linked()
    if not isinstance(connector, ReadsLinks):
        return linked
    found = (url.rstrip(".:?") for message in (ask, *shown) for url in _ADDRESS.findall(message.text))
    for count, url in enumerate(filter(connector.is_document, dict.fromkeys(found))):
        try:
            if count >= MAX_LINKS:
                raise Unavailable(f"only {MAX_LINKS} linked documents are read for one question")
            before_waiting()
            with trio.fail_after(NETWORK_DEADLINE):
                text = await connector.read_document(url, ask.chat, ask.author)
        except (Unavailable, trio.TooSlowError) as failure:
            why = str(failure) or "the service did not answer in time"
            linked.left_out.append(layout.item(f"The document at {url}: {why}"))
            linked.unread.append(f"a linked document: {why}")
            if count >= MAX_LINKS:
                break
        else:
            cut = f"\n(cut here, of {len(text):,} characters)" if text[MAX_DOCUMENT_CHARS:] else ""
            linked.documents.append(layout.item(f"The document at {url}:\n{text[:MAX_DOCUMENT_CHARS]}{cut}"))
    return linked
