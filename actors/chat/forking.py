"""A fork: an audited copy of one chat's history and memory. Afterwards the two are apart."""

from dataclasses import replace

from ...platforms.port import Fork
from ..memory import remembering
from ..model.chat import Chat
from ..store import chats, derivations, ledger, media, memories, messages
from ..store.transaction import Tx


def fork(tx: Tx, chat: Chat, event: Fork) -> None:
    copy, source = chat, chats.find(tx, chat.platform, event.source)
    lines = messages.recent(tx, source, chat.settings.tier0_max_count) if source else []
    remembered = memories.every(tx, source) if source else []
    for line in lines:
        moved = replace(line, chat=copy.external_id, route="")
        messages.add(tx, [messages.row(tx, copy, moved, line.at + chat.settings.keep_seconds)])
        media.want(tx, copy, moved)
    for memory in remembered:
        sources = derivations.sources_of(tx, source, "memory", memory.id) if source else []
        remembering.remember(tx, chat, replace(memory, session=""), sources)
    counts = {"messages": len(lines), "memories": len(remembered)}
    ledger.record(tx, copy, "forked_from", requester=event.author.id, action=event.source, counts=counts)
    if source:
        ledger.record(
            tx, source, "forked_to", requester=event.author.id, action=copy.external_id, counts=counts
        )
