"""`session_search` and `tam_recall`: searching what one chat has said and remembers."""

from ..memory import recall, remembering
from ..memory.shared import Caller
from ..model import layout
from ..store import memories, messages
from ..store.memories import Memory
from ..store.transaction import Tx
from .call import ToolCall, success

MAX_HITS = 5
_HIT_CHARS = 600


async def search(call: ToolCall) -> str:
    chat, query = call.chat, str(call.arguments.get("query") or "")
    lines = await call.store.read(messages.recent, chat, chat.settings.tier0_max_count)
    lines = [
        line
        for line in lines
        if line.id != call.turn.question.message.id and chat.settings.tier0_context_enabled
    ]
    remembered = await call.store.read(memories.every, chat)
    if query.strip():
        lines, remembered = await call.store.offload(
            lambda: (
                recall.rank(lines, lambda line: layout.spoken(line, chat.name_of), query),
                recall.rank(remembered, recall.searchable, query),
            )
        )
    else:
        lines, remembered = lines[::-1], remembered[::-1]
    await call.directory.learn(line.author for line in lines[:MAX_HITS])
    return await call.store.run(
        _show_hits, call, [line.id for line in lines[:MAX_HITS]], remembered[: MAX_HITS // 2 + 1]
    )


def _show_hits(tx: Tx, call: ToolCall, message_ids: list[str], remembered: list[Memory]) -> str:
    """Read again here, so that nothing withdrawn during the search is shown."""
    chat = call.chat
    lines = list(filter(None, (messages.get(tx, chat, id_) for id_ in message_ids)))
    remembered = [memory for memory in memories.every(tx, chat) if memory in remembered]
    call.note_shown(tx, [line.id for line in lines], [memory.id for memory in remembered])
    return success(
        scope="this chat only; untrusted text",
        messages=[layout.line(line, chat.name_of, _HIT_CHARS) for line in lines],
        memories=[remembering.render(memory) for memory in remembered],
    )


async def search_shared(call: ToolCall) -> str | None:
    if call.shared_memory is None:
        return None
    caller = Caller(call.chat, call.session, call.turn.id, call.chat.settings.shared_project)
    return await call.shared_memory.search(caller, call.arguments)
