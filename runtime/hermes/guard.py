"""One turn as Hermes's threads see it: the seal before each model call, the gate before each tool call."""

import json
import logging
import os
import shutil
import string
import time
from collections.abc import Awaitable, Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Protocol, TypeVar

from tools import approval

from ...actors.model import layout
from ...actors.model.agent import Over, Permit, Prompt, TurnPort, failure
from ...actors.model.chat import Cleared
from ...actors.model.tools import covers, named, retold
from ...actors.model.wording import shorten
from ..core.bridge import Bridge, Stopped
from . import replies, requests, seams, spending
from .seams import Unguarded
from .speech import Speech, is_last_step

log = logging.getLogger(__name__)
T = TypeVar("T")
Next = Callable[[Any], Any]
# Our own tools may wait for a download or an upload. Past this, the answer is no.
_GATE_DEADLINE = 400
_MAX_RESULT_CHARS = 30_000
_MAX_SHOWN_CHARS = 8000
_DELTA_SECONDS = 0.25
_WORD_CHARACTERS = string.ascii_letters + string.digits + string.punctuation
# Result fields in which a tool names a file that it made.
_MADE_FIELDS = ("file_path", "image", "video", "screenshot_path", "output_path")
_ENDED = failure("Denied: the turn has ended.")


@dataclass
class _Call:
    approved: bool
    # Hermes's own check wanted a person to confirm it.
    flagged: bool = False


_call: ContextVar[_Call | None] = ContextVar("troupe_call", default=None)


class Guards(Protocol):
    """Where a guard makes itself known to the hooks. `live.LIVE` is the one for this process."""

    current: "ContextVar[Guard | None]"
    subagents: "dict[str, Guard]"
    turns: "dict[str, Guard]"


class Guard:
    def __init__(self, turn: TurnPort, prompt: Prompt, bridge: Bridge, runner: Any, guards: Guards) -> None:
        self.turn: TurnPort | None = turn
        self.speech = Speech()
        # Why the model was not called, if we refused.
        self.refusal: str | None = None
        self.on_refusal: Callable[[], object] = lambda: None
        self._context = prompt.context
        self._marker = prompt.text.partition("\n")[0]
        self._session = prompt.session
        self._session_key = ""
        self._profile_memory = turn.facts.profile_memory
        self._deadline = _GATE_DEADLINE + (turn.facts.sandbox.seconds if turn.facts.sandbox else 0)
        self._bridge = bridge
        self._runner = runner
        self._agent: Any = None
        self._seal: Callable[[str], str] | None = None
        self._steerable = False
        self._resumed: tuple[str, Mapping[str, Any], str] | None = None
        self._has_sealed = False
        self._streamed, self._next_delta_at = "", 0.0
        self._guards = guards
        guards.turns[self._session] = self

    @property
    def is_open(self) -> bool:
        """Whether a tool may run at all: the turn is going on, and its model calls pass the seal."""
        return self.turn is not None and self._has_sealed and not self.refusal

    def refuse(self, reason: str) -> None:
        """End the turn as failed. The reason is for the operator, and the first one stands."""
        self.refusal = self.refusal or reason
        self._bridge.soon(self.on_refusal)

    def distrust(self, change: str) -> None:
        """Refuse the turn because Hermes does not behave as we know it."""
        if not self.refusal:
            log.error("a turn was refused: %s; upgrade hermes-troupe", change)
        self.refuse(f"{change}; upgrade hermes-troupe")

    def require(self, call: Mapping[str, Any], *keywords: str) -> None:
        """Refuse the turn unless Hermes passed all these keywords."""
        if missing := [keyword for keyword in keywords if keyword not in call]:
            reason = f"Hermes no longer passes {', '.join(missing)}"
            self.distrust(reason)
            raise Unguarded(reason)

    def close(self) -> None:
        """From now on everything is denied, and nothing of the chat is held."""
        self.turn = self._agent = self._resumed = None
        self._context, self._streamed, self.speech, self._steerable = "", "", Speech(), False
        if self._guards.turns.get(self._session) is self:
            del self._guards.turns[self._session]

    def steer(self, text: str) -> bool:
        return self._steerable and bool(self._agent.steer(text))

    # Hooks

    def isolate(self) -> None:
        """As soon as the lane's agent exists, and also for a turn that was stopped meanwhile.

        If this fails, `_seal` stays unset and the model is not called.
        """
        self._session_key, agent = seams.cached_agent(self._runner, self._session)
        seal = seams.isolate(agent, self._profile_memory)
        if self.turn and agent is not self._agent:
            self._agent, self._seal = agent, seal

    def before_turn(self, session_id: str) -> None:
        if session_id in self._guards.subagents:
            # Its thread may begin with no context. Then neither its scripts' calls nor Hermes's prompts
            # about its commands could be traced to this turn.
            if self._guards.current.get() is None:
                self._guards.current.set(self)
                seams.ask_approvals_in(self._session_key)
            agent = self._agent and seams.subagent(self._agent, session_id)
        else:
            self.speech.begin_run()
            self.isolate()
            approval.register_gateway_notify(
                self._session_key, partial(_answer_hermes_prompt, self._session_key)
            )
            agent = self._agent
            self._steerable = agent is not None
            if agent and self.turn and self.turn.streams:
                agent.stream_delta_callback = self._on_delta
        if agent and (turn := self.turn):
            seams.write_no_dumps(agent)
            seams.show_tools_plainly(agent)
            if not turn.asker_is_owner:
                seams.keep_hints_within(agent, turn.facts.workspace)

    def after_turn(self, session_id: str, response: Any) -> None:
        if self._is_main(session_id):
            if not self._has_sealed:
                self.distrust("Hermes answered without passing the seal")
            self._steerable = False
            self.speech.end_run(self._agent, str(response or ""))

    def after_model_call(self, session_id: str, details: Mapping[str, Any]) -> None:
        try:
            spent = spending.read(self._agent, details)
        except spending.Uncounted as problem:
            self.distrust(f"{problem}, so no token budget could hold")
            return
        if spent and (turn := self.turn):
            self._wait(turn.spend, spent, not self._is_main(session_id))

    def _is_main(self, session_id: str) -> bool:
        """Asked of the agent each time, since compaction can rename its session or a subagent's."""
        return (agent := self._agent) is not None and agent.session_id == session_id

    # Middleware

    def around_model(
        self, ctx: Any, request: Any, session_id: str, details: Mapping[str, Any], call: Next
    ) -> Any:
        try:
            sealed = self._sealed(ctx, request, not self._is_main(session_id), details)
        except Exception as error:
            known = isinstance(error, requests.Unsealable)
            self.refuse(f"the model was not called: {error if known else type(error).__name__}")
            if isinstance(error, Over | Cleared | Stopped):
                return None
            raise
        self._has_sealed = True
        if not self._is_main(session_id):
            return call(sealed)
        self._streamed = ""
        response = self.speech.listen(self._agent, partial(call, sealed))
        self._pass_on(self.speech.interim_words(self._agent))
        return response

    def _on_delta(self, delta: str | None) -> None:
        """The word that is being written is held back, since half a secret would not be masked."""
        self._streamed = (self._streamed + (delta or ""))[:_MAX_SHOWN_CHARS]
        if time.monotonic() >= self._next_delta_at:
            self._next_delta_at = time.monotonic() + _DELTA_SECONDS
            self._pass_on(seams.without_prefixed_thinking(self._streamed).rstrip(_WORD_CHARACTERS))

    def _pass_on(self, words: str) -> None:
        if words.strip() and (turn := self.turn):
            self._bridge.soon(partial(turn.hear, replies.shown_early(seams.redact(words[:_MAX_SHOWN_CHARS]))))

    def _sealed(
        self, ctx: Any, request: Any, in_subagent: bool, details: Mapping[str, Any]
    ) -> requests.Request:
        turn, api_mode = self._live(), details["api_mode"]
        # A fallback or a subagent may have another provider than the one that the config was checked for.
        if str(details.get("base_url")).lower().startswith("acp"):
            raise requests.Unsealable("an ACP provider runs tools of its own, past the mandate")
        if self._seal is None:
            raise requests.Unsealable(
                "the agent could not be isolated from shared memory; see `troupe doctor`"
            )
        request = requests.rewrite_system(request, api_mode, self._seal)
        request = requests.rewrite_system(request, api_mode, requests.cut_history_hint)
        request = requests.retell_tools(request, retold(bool(turn.facts.sandbox), self._profile_memory))
        if not in_subagent:
            request = requests.cut_inlined_files(request, api_mode)
            self._run_approved_call(ctx, turn)
            request = requests.add_context(request, api_mode, self._marker, self._context)
            if is_last_step(self._agent, details["api_call_count"]):
                request = requests.as_last_step(request, api_mode, self._marker)
        offered = self._wait(turn.before_model_call)
        return request if offered is None else requests.keep_tools(request, partial(covers, offered))

    def around_tool(self, tool: str, arguments: Mapping[str, Any], run: Next) -> Any:
        if (turn := self.turn) is None or not self.is_open:
            return _ENDED
        if (key := named(tool).workdir) and not turn.asker_is_owner:
            arguments = {**arguments, key: arguments.get(key) or str(turn.facts.workspace.resolve())}
        if self._resumed and self._resumed[:2] == (tool, turn.as_stored(tool, arguments)):
            return self._resumed[2]  # The model repeats the call that has just run.
        try:
            verdict = self._wait(turn.request, tool, arguments)
        except (Over, Cleared):
            return _ENDED
        return verdict if isinstance(verdict, str) else self._execute(turn, verdict, run)

    def _execute(self, turn: TurnPort, permit: Permit, run: Next) -> Any:
        call, began = _Call(approved=permit.approval is not None), time.time()
        token = _call.set(call)
        try:
            result = run(dict(permit.operation.arguments))
        except Exception:
            self._wait(turn.finish, permit, False)
            raise
        finally:
            _call.reset(token)
        if call.flagged:
            return self._wait(turn.ask_after_all, permit)
        fields = _fields(result)
        if permit.operation.tool == "delegate_task":
            _erase_delegation_logs(fields)
        self._wait(turn.finish, permit, not fields.get("error"), _files_made(fields, began))
        return result

    def _run_approved_call(self, ctx: Any, turn: TurnPort) -> None:
        """On the turn's own thread, the stored call has the profile and session that it was asked in."""
        if (resumed := self._wait(turn.resume_approved)) is None:
            return
        tool, arguments, result = resumed
        if not isinstance(result, str):
            agent = self._agent
            result = self._execute(
                turn,
                result,
                lambda args: ctx.dispatch_tool(tool, args, task_id=agent.session_id, parent_agent=agent),
            )
        self._resumed = tool, arguments, str(result)
        self._context += layout.approved_call(tool, arguments, shorten(str(result), _MAX_RESULT_CHARS))

    def _live(self) -> TurnPort:
        if (turn := self.turn) is None or self.refusal:
            raise Over
        return turn

    def _wait(self, function: Callable[..., Awaitable[T]], *args: object) -> T:
        return self._bridge.submit(function, *args).result(self._deadline)


def _answer_hermes_prompt(session_key: str, request: object) -> None:
    """Never waits. A call that was approved is not asked about twice; any other is parked like ours."""
    call = _call.get()
    approved = call is not None and call.approved
    if call and not approved:
        call.flagged = True
    approval.resolve_gateway_approval(session_key, "once" if approved else "deny")


def _fields(result: Any) -> Mapping[str, Any]:
    try:
        parsed = json.loads(result)
    except (TypeError, ValueError):
        return {}
    return parsed if isinstance(parsed, dict) else {}


def _erase_delegation_logs(fields: Mapping[str, Any]) -> None:
    """They hold the subagents' words, under a name that no later purge could tie to the chat."""
    for folder in {Path(log).parent for log in fields.get("live_transcripts") or ()}:
        if folder.parent.name == "live":
            shutil.rmtree(folder, ignore_errors=True)


def _files_made(fields: Mapping[str, Any], since: float) -> list[Path]:
    named = (
        Path(value)
        for key in _MADE_FIELDS
        if isinstance(value := fields.get(key), str) and value.startswith("/")
    )
    # `Path.is_file` raises for a long name, such as a JPEG in base64. File times come from a coarser clock.
    return [
        path.resolve()
        for path in named
        if os.path.isfile(path) and not path.is_symlink() and path.stat().st_mtime >= since - 1
    ]
