"""Showing how a turn is going. Best effort: it never delays or fails the turn."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

import trio

from ...platforms.port import (
    NETWORK_DEADLINE,
    Connector,
    Ended,
    MarksSeen,
    NotStored,
    Progress,
    ShowsProgress,
    Step,
    Target,
)
from ..model.agent import Over
from ..model.chat import Chat, Cleared
from ..model.faults import report
from ..model.wording import inline, shorten, storable
from ..store import outbox
from ..store.database import Store
from ..store.transaction import Tx
from ..store.wakeups import WakeUp
from . import drafts

T = TypeVar("T")
# A turn that is quicker than this shows no message of its steps.
QUIET_SECONDS = 10
# Between two edits. Those of steps grow further apart, since some services allow a message only 20.
_TEXT_SECONDS = 1.5
_STEP_SECONDS = 4
_STEP_GROWTH = 1.25
_MAX_STEP_SECONDS = 60
_WORDS_CHARS = 300
_MAX_WAITING = 200
_DELIVERY_WAIT_SECONDS = 60
# Enough to gather a turn's evidence, which a request made meanwhile would slow down.
_HEAD_START_SECONDS = 0.05


class Reporter:
    """Tells the service, which may show a reaction or that the bot is typing."""

    def __init__(
        self, nursery: trio.Nursery, store: Store, connector: Connector, chat: Chat, turn: str, target: Target
    ) -> None:
        self._nursery = nursery
        self._store = store
        self._connector = connector
        self._chat = chat
        self._turn = turn
        self._target = target
        # None stands for the mark on a question that waits.
        self._send, self._receive = trio.open_memory_channel[Progress | None](float("inf"))
        self.has_begun = False

    def start_beside(self, task: Callable[[T], Awaitable[None]], argument: T) -> None:
        """Run a task that shows progress. If it crashes, the turn goes on."""

        async def guarded() -> None:
            try:
                await task(argument)
            except Exception as error:  # noqa: BLE001
                report(f"{self._chat}: showing progress failed", error)

        self._nursery.start_soon(guarded)

    def mark_seen(self) -> None:
        if not self.has_begun and isinstance(self._connector, MarksSeen):
            self._queue(None)

    def tell(self, progress: Progress) -> None:
        if self._send.statistics().current_buffer_used < _MAX_WAITING or isinstance(progress, Ended):
            self._queue(progress)

    def _queue(self, progress: Progress | None) -> None:
        if not self.has_begun:
            self._nursery.start_soon(self._run)
        self.has_begun = True
        self._send.send_nowait(progress)

    async def _run(self) -> None:
        # Where steps are shown, a post belongs to its turn's run, which must be open by then.
        if not self._chat.capabilities.shows_steps:
            await trio.sleep(_HEAD_START_SECONDS)
        async for progress in self._receive:
            try:
                await self._show(progress)
            except Exception as error:  # noqa: BLE001
                report(f"{self._chat}: showing progress failed", error)
            if isinstance(progress, Ended):
                return

    async def _show(self, progress: Progress | None) -> None:
        connector = self._connector
        if isinstance(progress, Ended) and isinstance(connector, ShowsProgress):
            with trio.move_on_after(_DELIVERY_WAIT_SECONDS):
                while await self._store.run(outbox.is_on_its_way, self._chat, self._turn):
                    await trio.sleep(0.2)
        with trio.move_on_after(NETWORK_DEADLINE):
            if progress is None and isinstance(connector, MarksSeen):
                await connector.mark_seen(self._turn, self._target)
            elif progress and isinstance(connector, ShowsProgress):
                await connector.show(self._turn, self._target, progress)


class Narrator:
    """Keeps a turn's draft up to date: with its step and the model's words, never arguments or results."""

    def __init__(self, store: Store, chat: Chat, turn: str, target: Target) -> None:
        self._store = store
        self._chat = chat
        self._show = partial(drafts.show, chat=chat, turn=turn, target=target)
        self._changed = WakeUp()
        self._running = trio.CancelScope()
        self._step = self._words = ""
        self.streams = chat.settings.progress == "text" and bool(chat.capabilities.edits)

    def tell(self, progress: Progress) -> None:
        if isinstance(progress, Step) and progress.status == "started":
            self._step = progress.tool
            self._changed.ring()

    def hear(self, words: str) -> None:
        """All that the model has said in its latest response."""
        self._words = storable(words).strip() or self._words
        self._changed.ring()

    async def run(self, require_live: Callable[[Tx], None]) -> None:
        """Until `stop`."""
        if self._chat.settings.progress != "off" and not self._chat.capabilities.shows_steps:
            with self._running:
                await self._narrate(require_live)

    def stop(self) -> None:
        self._running.cancel()

    async def _narrate(self, require_live: Callable[[Tx], None]) -> None:
        with trio.move_on_after(QUIET_SECONDS):
            while not (self.streams and self._words):
                await self._changed.wait()
        shown, pause = "", float(_STEP_SECONDS)

        def show(tx: Tx, text: str) -> None:
            require_live(tx)
            self._show(tx, text=text, live="text" if self.streams else "steps")

        while True:
            if (text := await self._store.offload(self._text)) != shown:
                with suppress(Over, Cleared, NotStored):
                    await self._store.run(show, shown := text)
                await trio.sleep(_TEXT_SECONDS if self.streams else pause)
                pause = min(pause * _STEP_GROWTH, _MAX_STEP_SECONDS)
            await self._changed.wait()

    def _text(self) -> str:
        chat = self._chat
        if not chat.capabilities.edits:
            return chat.phrase("still_working")
        if self.streams and self._words:
            return chat.split(self._words[:20_000])[0]
        step = (
            chat.phrase("working_on", step=inline(self._step, 64)) if self._step else chat.phrase("working")
        )
        return "\n\n".join(filter(None, [shorten(" ".join(self._words.split()), _WORDS_CHARS), step]))
