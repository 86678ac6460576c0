"""Hermes as the conversations' agent. Called on the Trio thread; hands work to Hermes's asyncio loop."""

import asyncio
import contextvars
import logging
import re
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import trio
from gateway.response_filters import is_intentional_silence_response
from tools.clarify_gateway import resolve_gateway_clarify

from ...actors.agent import Failed, NotErased, Prompt, Reply
from ...actors.store.lanes import Purge
from ...actors.turn import Turn
from ...platforms.port import Event
from ..bridge import Bridge
from ..config import Config
from ..tree import Tree
from . import events, profiles, seams, transcripts
from .guard import Guard
from .tickets import Ticket

if TYPE_CHECKING:
    from .adapter import TroupeAdapter

log = logging.getLogger(__name__)
_STOP_SECONDS = 5
_SUMMARY_SECONDS = 120
_HTTP_STATUS = re.compile(r"HTTP \d{3}")


class Host:
    """One for each Hermes home that receives messages. Its adapters share it."""

    def __init__(self, ctx: Any, config: Config, runner: Any) -> None:
        self.adapters: dict[str, TroupeAdapter] = {}
        self.closing = False
        self._ctx = ctx
        self._home = config.home
        self._runner = runner
        self._loop = asyncio.get_running_loop()
        self._tasks: set[asyncio.Task[None]] = set()
        self._guards: dict[str, Guard] = {}
        self.bridge = Bridge(config, self)

    @property
    def tree(self) -> Tree:
        return self.bridge.started.result()

    def spawn(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Run on Hermes's loop, with no context variable of ours or of another turn."""

        def start() -> None:
            task = self._loop.create_task(work())
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(start, context=contextvars.Context())

    async def ready(self) -> None:
        while not seams.takes_turns(self._runner):
            await trio.sleep(0.05)

    async def run(self, turn: Turn, prompt: Prompt) -> Reply | Failed:
        adapter = self.adapters[turn.room.venue.name]
        source = events.sealed_source(adapter, turn, prompt.session)
        if obstacle := await trio.to_thread.run_sync(
            profiles.obstacle, self._runner, source.profile, self._home
        ):
            return Failed(obstacle)
        guard = self._guards[turn.record.id] = Guard(turn, prompt, self.bridge, self._runner)
        over = trio.Event()
        ticket = Ticket(guard, lambda: self.bridge.soon(over.set))
        try:
            with trio.CancelScope() as refused:
                guard.on_refusal = refused.cancel
                self.spawn(lambda: adapter.hand_over(events.turn_event(source, turn, prompt, ticket)))
                await over.wait()
            result = _result_of(adapter, guard, ticket)
        finally:
            guard.close()
            del self._guards[turn.record.id]
            if turn.open_question:  # Else its thread would go on waiting, and hold one of Hermes's slots.
                self.clarify(turn.open_question.id, "")
            if not over.is_set() and not self.closing:
                self.spawn(lambda: adapter.hand_over(events.stop_event(source, ticket)))
                with trio.move_on_after(_STOP_SECONDS, shield=True):
                    await over.wait()
        if isinstance(result, Failed) and seams.is_stopping(self._runner):
            await (
                trio.sleep_forever()
            )  # It was Hermes's shutdown that cut it short. The next start recovers it.
        return result

    def steer(self, turn: Turn, text: str) -> bool:
        guard = self._guards.get(turn.record.id)
        return guard is not None and guard.steer(events.defuse(text))

    def clarify(self, question_id: str, answer: str) -> None:
        resolve_gateway_clarify(question_id, answer)

    def is_command(self, name: str) -> bool:
        # Imported late, since on Hermes 0.19 it brings a whole terminal toolkit with it.
        return bool(name) and import_module("hermes_cli.commands").resolve_command(name) is not None

    def pass_on(self, platform: str, event: Event) -> None:
        self.spawn(lambda: self.adapters[platform].other_chats.receive(event))

    async def document_text(self, path: Path) -> str | None:
        from tools.read_extract import ExtractionError, extract_document_text, is_extractable_document

        if path.suffix.lower() not in (".docx", ".xlsx", ".ipynb") or not is_extractable_document(str(path)):
            return None
        try:
            return str(await trio.to_thread.run_sync(extract_document_text, str(path)))
        except ExtractionError:
            return None

    async def summarise(self, instructions: str, text: str, profile: str | None) -> str | None:
        def complete() -> str:
            messages = [{"role": "system", "content": instructions}, {"role": "user", "content": text}]
            with profiles.inside(profiles.home_of(profile, self._home)):
                return str(
                    self._ctx.llm.complete(messages, timeout=_SUMMARY_SECONDS, purpose="merge memories").text
                )

        try:
            return await trio.to_thread.run_sync(complete, abandon_on_cancel=True)
        except Exception as error:  # noqa: BLE001 - each provider raises its own kinds
            log.warning("the model could not merge memories: %s", type(error).__name__)
            return None

    async def delete_sessions(self, purges: Sequence[Purge]) -> int:
        def delete() -> int:
            return transcripts.delete(purges, lambda key: seams.forget_session(self._runner, key))

        return await trio.to_thread.run_sync(delete, abandon_on_cancel=True)

    async def scrub(self) -> None:
        if not seams.is_idle(self._runner):
            raise NotErased("rewriting Hermes's database would stall its running turns")
        await trio.to_thread.run_sync(transcripts.scrub, abandon_on_cancel=True)


def _result_of(adapter: "TroupeAdapter", guard: Guard, ticket: Ticket) -> Reply | Failed:
    """Hermes reports success even when the model failed. Only its `post_llm_call` hook means an answer."""
    if guard.refusal:
        return Failed(guard.refusal)
    if not guard.answers:
        status = _HTTP_STATUS.search(ticket.response)
        return Failed(
            f"the model gave no answer{f' ({status[0]})' if status else ''}; see Hermes's errors.log"
        )
    # The last answer comes from the gateway, which adds the files that tools made.
    answers = [*guard.answers[:-1], ticket.response or guard.answers[-1]]
    spoken = [
        answer
        for answer, raw in zip(answers, guard.answers, strict=True)
        if not is_intentional_silence_response(raw)
    ]
    return events.reply_from(adapter, "\n\n".join(spoken))
