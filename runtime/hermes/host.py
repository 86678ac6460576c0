"""Hermes as the chats' agent. Called on the Trio thread; hands work to Hermes's asyncio loop."""

import asyncio
import contextvars
import logging
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from typing import Any

import trio

from ...actors.history import documents
from ...actors.model.agent import Failed, NotErased, Prompt, Purge, Reading, Reply, TurnPort
from ...actors.model.wording import storable
from ...platforms.port import Event, File
from ..admin.startup import assemble
from ..core.bridge import Bridge
from ..core.config import Config
from ..core.tree import Tree
from . import events, overrides, profiles, replies, seams, transcripts, unanswered
from .guard import Guard, Guards
from .installed import HERMES
from .roles import Adapter
from .tickets import Ticket

log = logging.getLogger(__name__)
_STOP_SECONDS = 5
_SUMMARY_SECONDS = 120


class Host:
    """One for each Hermes home that receives messages. Its adapters share it."""

    def __init__(self, ctx: Any, config: Config, runner: Any, live: Guards) -> None:
        self.adapters: dict[str, Adapter] = {}
        self.closing = False
        self._ctx = ctx
        self._live = live
        self._home = config.home
        self._runner = runner
        self._loop = asyncio.get_running_loop()
        self._tasks: set[asyncio.Task[None]] = set()
        self._guards: dict[str, Guard] = {}
        self._models = overrides.Models(runner)
        self.bridge = Bridge(assemble(config, self, HERMES))

    @property
    def tree(self) -> Tree:
        return self.bridge.tree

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

    async def run(self, turn: TurnPort, prompt: Prompt) -> Reply | Failed:
        prompt = replace(prompt, text=storable(prompt.text), context=storable(prompt.context))
        adapter = self.adapters[turn.facts.platform]
        source = events.sealed_source(adapter, turn, prompt.session)
        if obstacle := await trio.to_thread.run_sync(
            profiles.obstacle, self._runner, source.profile, self._home
        ):
            return Failed(obstacle)
        guard = self._guards[turn.facts.id] = Guard(turn, prompt, self.bridge, self._runner, self._live)
        over, steers = trio.Event(), guard.speech.steers
        ticket = Ticket(guard, lambda: self.bridge.soon(over.set))
        try:
            with trio.CancelScope() as refused:
                guard.on_refusal = refused.cancel
                self.spawn(
                    lambda: self._hand_over(adapter, turn, events.turn_event(source, turn, prompt, ticket))
                )
                await over.wait()
            result = await _result_of(guard, ticket)
        finally:
            guard.close()
            del self._guards[turn.facts.id]
            if not over.is_set() and not self.closing:
                self.spawn(lambda: adapter.hand_over(events.stop_event(source, ticket)))
                with trio.move_on_after(_STOP_SECONDS, shield=True):
                    await over.wait()
        if isinstance(result, Failed) and seams.is_stopping(self._runner):
            await (
                trio.sleep_forever()
            )  # It was Hermes's shutdown that cut it short. The next start recovers it.
        if isinstance(result, Reply) and not result.steer_failed:
            return result

        def take_back() -> bool:
            question = events.defuse(prompt.text if isinstance(result, Failed) or not steers else steers[-1])
            with profiles.inside(profiles.home_of(source.profile, self._home)):
                return unanswered.take_back(self._runner, prompt.session, question)

        # While Hermes is still at it, it may yet write to the transcript.
        return replace(
            result, spoils_session=not (over.is_set() and await trio.to_thread.run_sync(take_back))
        )

    async def _hand_over(self, adapter: Adapter, turn: TurnPort, event: Any) -> None:
        self._models.use(adapter, turn.facts.chat, turn.facts.model)
        event.channel_prompt = overrides.prompt_of(adapter, turn.facts.chat, turn.facts.instructions)
        await adapter.hand_over(event)

    def steer(self, turn: TurnPort, text: str) -> bool:
        guard = self._guards.get(turn.facts.id)
        if guard is None or not guard.steer(events.defuse(text)):
            return False
        guard.speech.steers.append(text)
        return True

    def is_command(self, name: str) -> bool:
        # Imported late, since on Hermes 0.19 it brings a whole terminal toolkit with it.
        return bool(name) and import_module("hermes_cli.commands").resolve_command(name) is not None

    def pass_on(self, platform: str, event: Event) -> None:
        async def pass_on() -> None:
            self._models.use(self.adapters[platform], event.chat, None)
            await self.adapters[platform].pass_on(event)

        self.spawn(pass_on)

    async def read_file(self, file: File, offset: int, chars: int, scans: bool = True) -> Reading:
        return await documents.read(file, offset, chars, scans)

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


async def _result_of(guard: Guard, ticket: Ticket) -> Reply | Failed:
    """Hermes reports success, and has a response, even when the model failed."""
    if guard.refusal:
        return Failed(guard.refusal)
    answers, failure = guard.speech.answers, guard.speech.failure
    if not answers:
        return failure or Failed("Hermes discarded the model's answer; see Hermes's errors.log")
    reply = await trio.to_thread.run_sync(replies.reply_from, answers, ticket.response)
    return replace(reply, steer_failed=failure is not None)
