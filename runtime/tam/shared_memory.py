"""TAM as the shared memory of enabled chats, each in a project of its own.

Saves and erasures are queued in the transaction that causes them, and one task carries them out in turn.
Our own record of what was saved decides what may be recalled, so forgetting never waits for TAM.
"""

import hashlib
import logging
from collections.abc import Collection, Mapping
from itertools import zip_longest
from pathlib import Path
from typing import Any

import trio

from ...actors.memory.shared import Caller, Recalled
from ...actors.model.agent import failure
from ...actors.model.chat import ChatRow, Policy
from ...actors.model.phrases import phrase
from ...actors.store import chats, derivations, shared_records
from ...actors.store.database import Store
from ...actors.store.memories import Memory
from ...actors.store.shared_records import Erasure, Queued
from ...actors.store.transaction import Tx
from ...actors.store.wakeups import WakeUp
from ...platforms.port import Finding, NeedsOperator, Outage, Unavailable
from ..core import blocks
from ..core.config import BadConfig, Config, read
from ..core.link import PlatformLink
from ..core.tree import Tree
from . import settings as tam_json
from . import stub, text, wire
from .keeper import Keeper, passing_over_refusal
from .server import PAGE, Server, connect
from .wire import Hit, Record

log = logging.getLogger(__name__)
ROUND_SECONDS = 60
CLEAR_WAIT_SECONDS = 15
_CONTEXT = "hermes-troupe memory "
# TAM logs each query, and without this keeps the log for ever.
_LOG_RETENTION = {"MEMORY_RAW_LOG_RETENTION_DAYS": "1"}


def attach(tree: Tree, config: Config) -> None:
    """Also where no chat uses TAM now, since one that did must still be able to forget."""
    memory = TamMemory(tree.store, tree.links, config.home, config.env, start_at_once=_is_in_chats(config))
    tree.shared_memory = memory
    tree.keep_running("shared memory", memory.run)


def _is_in_chats(config: Config) -> bool:
    platforms = (each for each in config.platforms.values() if not isinstance(each, BadConfig))
    return any(_uses_tam(platform.policy) for platform in platforms)


def _uses_tam(policy: Policy) -> bool:
    return any(chat.memory == "tam" for chat in policy.settings.layers())


class TamMemory:
    def __init__(
        self,
        store: Store,
        links: Mapping[str, PlatformLink],
        home: Path,
        env: Mapping[str, str],
        start_at_once: bool,
    ) -> None:
        self._links = links
        self._store = store
        self._keeper = Keeper(home, {**_LOG_RETENTION, **env}, self._show_health)
        self._start_at_once = start_at_once
        self._wakeup = WakeUp()
        self._offered = WakeUp()
        self._erased = trio.Event()

    # Queueing

    def _take_offers(self, tx: Tx) -> None:
        for chat, memory in shared_records.take_offers(tx):
            self._queue(tx, chat, memory)

    async def _sift(self) -> None:
        """Apply tam.json to what the chats have offered, also while TAM is down."""
        while True:
            await self._store.insist(self._take_offers)
            await self._offered.wait()

    def _queue(self, tx: Tx, chat: ChatRow, memory: Memory) -> None:
        settings, is_note = self._keeper.settings, memory.kind == "note"
        content = (
            memory.text if is_note else text.turn(memory.text, memory.answer, settings, memory.author_name)
        )
        if content and (is_note or settings.auto_capture):
            shared_records.open_project(tx, chat, wire.CHAT_PROJECT_PREFIX)
            shared_records.enqueue(tx, chat, memory, content)
            if shared_records.trim_queue(tx, chat, settings.pending_limit):
                log.warning("%s: the queue for TAM is full (pending_limit); its oldest was dropped", chat)

    async def left_after_clear(self, chat: ChatRow, language: str) -> list[str]:
        with trio.move_on_after(CLEAR_WAIT_SECONDS):
            while not self._keeper.problem:
                erased = self._erased
                if not await self._store.insist(shared_records.owes_erasure, chat):
                    break
                await erased.wait()
        state = await self._store.insist(shared_records.project_state, chat)
        left = {
            "left_shared_pending": await self._store.insist(shared_records.owes_erasure, chat),
            "left_shared_hidden": state == "hidden",
            "left_shared_queries": state is not None,
        }
        return [phrase(language, key) for key, applies in left.items() if applies]

    # Recalling

    async def recall(self, caller: Caller, query: str) -> list[Recalled]:
        settings = self._keeper.settings
        if not (settings.auto_recall and (query := text.query(query))):
            return []
        made_in = await self._store.run(self._prepare, caller)
        wanted = {id_ for id_, session in made_in.items() if session != caller.session} - caller.known
        try:
            hits = await self._find(caller, query, wanted, settings.recall_timeout)
        except Unavailable as why:
            log.info("%s: nothing is recalled: %s", caller.chat, why)
            return []
        shown = await self._store.run(self._show, caller, text.within_budget(hits, settings))
        return [Recalled(hit.content, hit.author) for hit in shown]

    async def search(self, caller: Caller, arguments: Mapping[str, Any]) -> str:
        try:
            query, limit = text.search_terms(arguments)
            wanted = await self._store.run(self._prepare, caller)
            hits = await self._find(caller, query, wanted, self._keeper.settings.request_timeout)
        except (ValueError, Unavailable) as why:
            return failure(str(why))
        return text.search_result(await self._store.run(self._show, caller, hits[:limit]))

    def _prepare(self, tx: Tx, caller: Caller) -> dict[str, str]:
        self._expire(tx, [caller.chat.id])
        return shared_records.sessions(tx, caller.chat)

    async def _find(self, caller: Caller, query: str, wanted: Collection[str], deadline: float) -> list[Hit]:
        """Of the chat's own memories those that are wanted, by turns with the shared project's."""
        shared = (caller.shared_project or "").strip()
        shared = "" if wire.is_chat_project(shared) else shared
        if not (wanted or shared):
            self._keeper.require_up()
            return []
        # Its row also records that TAM has seen this chat's questions.
        project = await self._store.run(shared_records.open_project, caller.chat, wire.CHAT_PROJECT_PREFIX)
        until = trio.current_time() + deadline
        own = await self._keeper.recall(query, project, PAGE, deadline) if wanted else []
        own = [Hit(hit.project, hit.content, hit.context) for hit in own if _memory_id(hit.context) in wanted]
        left = max(until - trio.current_time(), 0)
        others = await self._keeper.recall(query, shared, text.MAX_TOOL_HITS, left) if shared else []
        return [hit for pair in zip_longest(own, others) for hit in pair if hit]

    def _show(self, tx: Tx, caller: Caller, hits: list[Hit]) -> list[Hit]:
        """Checked again, so that nothing forgotten meanwhile is shown, and noted, so that it can be later."""
        alive = shared_records.sessions(tx, caller.chat)
        own = {hit: _memory_id(hit.context) for hit in hits if wire.is_chat_project(hit.project)}
        shown = [id_ for id_ in own.values() if id_ in alive]
        derivations.note_shown(tx, caller.chat, caller.turn, caller.session, [], shown)
        return [hit for hit in hits if hit not in own or own[hit] in alive]

    # Working off the queue

    def wake(self) -> None:
        self._offered.ring()
        self._wakeup.ring()

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._keep_time)
            nursery.start_soon(self._sift)
            while not (self._start_at_once or await self._store.insist(shared_records.has_work)):
                await self._wakeup.wait()
            await self._keeper.run(self._work)

    async def _keep_time(self) -> None:
        while True:
            await trio.sleep(ROUND_SECONDS)
            await self._store.insist(self._expire)

    async def _work(self, server: Server) -> None:
        position = 0
        while True:
            for erasure in await self._store.insist(shared_records.erasures):
                with passing_over_refusal():
                    await self._erase(server, erasure)
            if queued := await self._store.insist(shared_records.next_queued, position):
                position = queued.seq
                with passing_over_refusal():
                    await server.save(_record(queued))
                    await self._store.insist(shared_records.mark_saved, queued)
            else:
                position = 0
                await self._wakeup.wait(ROUND_SECONDS)

    async def _erase(self, server: Server, erasure: Erasure) -> None:
        doomed = erasure.memories
        await server.delete(lambda context: doomed is None or _memory_id(context) in doomed, erasure.project)
        await self._store.insist(shared_records.finish, erasure, "hidden" if server.is_team else "erased")
        self._announce()

    def _announce(self) -> None:
        self._erased.set()
        self._erased = trio.Event()

    def _expire(self, tx: Tx, only: list[int] | None = None) -> None:
        for chat_id in only or shared_records.users(tx):
            chat = chats.get(tx, chat_id)
            link = self._links.get(chat.platform)
            if link and (ttl := link.policy.of(chat.external_id).tier1_ttl_seconds):
                shared_records.doom_older(tx, chat, tx.now - ttl)

    def _show_health(self) -> None:
        self._announce()
        for link in self._links.values():
            link.warnings.pop("tam", None)
            if self._keeper.problem and _uses_tam(link.policy):
                link.warnings["tam"] = f"TAM is not available, so saves wait: {self._keeper.problem}"


def _memory_id(context: str) -> str:
    return context.removeprefix(_CONTEXT)


def _record(queued: Queued) -> Record:
    id_ = hashlib.sha256(f"{queued.project} {queued.id}".encode()).hexdigest()[:32]
    return Record(id_, queued.project, queued.text, _CONTEXT + queued.id, queued.type)


async def check(home: Path, env: Mapping[str, str]) -> list[Finding]:
    """For doctor: connect once. Nothing is reported where TAM is not in use."""
    try:
        config = read(home)
    except BadConfig:
        return []
    in_chats = _is_in_chats(config)
    if not (in_chats or blocks.section(config.raw, "memory").get("provider") == stub.NAME):
        return []
    findings = []
    if folder := stub.earlier_plugin(home):
        what = f"The earlier tam plugin is in {folder}, and takes the place of ours"
        what += "; it can recall the enabled chats' turns anywhere" if in_chats else ""
        fix = f"Delete that folder and restart Hermes. {tam_json.FILE} and the memories carry over."
        findings.append(Finding("error" if in_chats else "warning", what, fix))
    try:
        settings, warnings = tam_json.interpret(tam_json.read(home))
        findings += (Finding("warning", warning) for warning in warnings)
        async with connect(settings, env, home) as server:
            findings.append(Finding("ok", f"TAM answers: {server.version}"))
    except (Outage, NeedsOperator) as why:
        findings.append(Finding("error", f"TAM is not available: {why}", "Run `hermes memory setup tam`."))
    return findings
