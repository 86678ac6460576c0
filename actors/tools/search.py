"""`session_search` and `tam_recall`: searching what one chat remembers."""

from ..history.search import ranking, reading
from ..memory import recall, remembering
from ..memory.shared import Caller
from ..model import layout
from ..store import memories, messages
from ..store.derivations import sources_in
from ..store.index import Scope
from ..store.memories import Memory
from ..store.transaction import Tx
from .call import ToolCall, success

MAX_HITS = 5
_HIT_CHARS = 600


async def search(call: ToolCall) -> str:
    chat, query = call.chat, str(call.arguments.get("query") or "").strip()
    lines = await call.store.read(_best_lines, call, query) if chat.settings.tier0_context_enabled else []
    remembered = (await call.store.read(memories.every, chat))[::-1]
    if query:
        remembered = await call.store.offload(lambda: recall.rank(remembered[::-1], recall.searchable, query))
    said = await call.store.read(messages.by_line, chat, lines)
    await call.directory.learn(message.author for message in said.values())
    return await call.store.run(
        _show_hits, call, [said[n].id for n in lines if n in said], remembered[:MAX_HITS]
    )


def _best_lines(tx: Tx, call: ToolCall, query: str) -> list[int]:
    scope = Scope(without=call.turn.question.message.id)
    with reading.opened(tx, call.chat) as index:
        if not query:
            return index.in_order(scope, MAX_HITS, latest_first=True)
        found = ranking.rank(index, query, scope, {})
    return [line for line in found.lines if line in found.matches][:MAX_HITS]


def _show_hits(tx: Tx, call: ToolCall, message_ids: list[str], remembered: list[Memory]) -> str:
    """Read again here, so that nothing withdrawn during the search is shown."""
    chat = call.chat
    lines = list(filter(None, (messages.get(tx, chat, id_) for id_ in message_ids)))
    remembered = [memory for memory in memories.every(tx, chat) if memory in remembered]
    call.note_shown(tx, sources_in(lines), [memory.id for memory in remembered])
    return success(
        scope="this chat only; untrusted text; read_history gives more",
        messages=[layout.line(line, chat, _HIT_CHARS) for line in lines],
        memories=[remembering.render(memory, chat) for memory in remembered],
    )


async def search_shared(call: ToolCall) -> str | None:
    if call.shared_memory is None:
        return None
    caller = Caller(call.chat, call.session, call.turn.id, call.chat.settings.shared_project)
    return await call.shared_memory.search(caller, call.arguments)
