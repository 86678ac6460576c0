"""What the model itself said in a turn, as our middleware saw it.

Hermes's final response cannot be trusted to be that. It may be a notice, a provider's raw error, or the
model's words with a footer, and nothing marks it as such.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from agent.error_classifier import classify_api_error
from hermes_cli.plugins import invoke_hook

from ...actors.model.agent import Failed
from . import seams

_TOO_LONG = ("context_overflow", "payload_too_large")
# With these, a provider objects to what the request holds, and would do so again.
_OBJECTIONS = (400, 413, 415, 422, 451)
_FULL = Failed("the model's context window is full, and Hermes could not compact it", "window_full")


@dataclass(frozen=True, slots=True)
class _Response:
    text: str
    reasoning: str
    calls_tools: bool
    cut: bool


class Speech:
    """Fed on the agent's thread. A run is one pass of Hermes's loop: a late steer gives a second one."""

    def __init__(self) -> None:
        self.answers: list[str] = []
        self.steers: list[str] = []
        # Why the latest run has no answer, so far.
        self.failure: Failed | None = _no_answer("Hermes did not call it")
        self._responses: list[_Response] = []

    def begin_run(self) -> None:
        self._responses, self.failure = [], _no_answer("Hermes did not call it")

    def listen(self, agent: Any, call: Callable[[], Any]) -> Any:
        """Make a model call, and note what came of it."""
        try:
            response = call()
        except Exception as error:
            self.failure = _failure_of(agent, error)
            raise
        try:
            said = seams.read_response(agent, response)
        except Exception:  # noqa: BLE001 - Hermes will find it malformed too, and decides whether to retry
            self.failure = _no_answer("its response could not be read")
            return response
        if said.finish_reason == "content_filter":
            self.failure = _no_answer("the provider's filter stopped it", refused=True)
            return response
        heard = _Response(
            _text_of(said.content),
            said.reasoning or getattr(said, "reasoning_content", None) or "",
            bool(said.tool_calls),
            said.finish_reason == "length",
        )
        self._responses.append(heard)
        if heard.cut:
            self.failure = _no_answer("it kept reaching its output limit")
        elif heard.calls_tools:
            self.failure = _no_answer("it was still calling tools when Hermes ended the turn")
        elif not seams.without_thinking(agent, heard.text):
            self.failure = _no_answer("it said nothing")
        else:
            self.failure = None
        return response

    def interim_words(self, agent: Any) -> str:
        """What the latest response said beside its tool calls."""
        last = self._responses[-1] if self._responses else None
        return seams.without_thinking(agent, last.text) if last and last.calls_tools else ""

    def end_run(self, agent: Any, final: str) -> None:
        """`final` is Hermes's response. It helps to choose among the model's words, and adds none."""
        words = self._earlier_words(agent, final) if self.failure else self._last_words(agent, final)
        if words:
            self.answers.append(seams.redact(words if words == final else _transformed(agent, words)))
        self.failure = None if words else self.failure or _no_answer("it said nothing")

    def _last_words(self, agent: Any, final: str) -> str:
        """With the pieces before them, where Hermes asked the model to go on."""
        *before, last = self._responses
        pieces = [
            each.text
            for each in takewhile(lambda each: not each.calls_tools, reversed(before))
            if each.cut or (each.text.strip() in final and each.text.strip() not in last.text)
        ]
        return seams.without_thinking(agent, "".join([*reversed(pieces), last.text]))

    def _earlier_words(self, agent: Any, final: str) -> str:
        """Hermes may settle for what was said beside a tool call, or for reasoning that holds the answer."""
        for response in reversed(self._responses):
            for text in (response.text, response.reasoning):
                words = seams.without_thinking(agent, text)
                if words and f"{final}\n\n".startswith(f"{words}\n\n"):
                    return words
        return ""


def is_last_step(agent: Any, calls_made: int) -> bool:
    """After it, Hermes would ask for a summary past our middleware, where it passes for a notice."""
    return bool(calls_made >= agent.max_iterations or agent.iteration_budget.remaining <= 0)


def _no_answer(why: str, refused: bool = False) -> Failed:
    return Failed(f"the model gave no answer ({why}); see Hermes's errors.log", refused=refused)


def _failure_of(agent: Any, error: Exception) -> Failed:
    """Without the provider's words, which may quote the chat or name the operator's account."""
    known = classify_api_error(error, provider=agent.provider or "", model=agent.model or "")
    if known.reason.value in _TOO_LONG:
        return _FULL
    refused = known.status_code in _OBJECTIONS or known.reason.value == "content_policy_blocked"
    return _no_answer(f"HTTP {known.status_code}" if known.status_code else type(error).__name__, refused)


def _text_of(content: Any) -> str:
    """Some compatible servers give parts in place of a string."""
    if isinstance(content, dict):
        return _text_of(content.get("text") or content.get("content"))
    if isinstance(content, list):
        return "\n".join(filter(None, map(_text_of, content)))
    return str(content or "")


def _transformed(agent: Any, words: str) -> str:
    """As the operator's other plugins want it. Hermes showed them its own additions too, so ask again."""
    results = invoke_hook(
        "transform_llm_output",
        response_text=words,
        session_id=agent.session_id,
        model=agent.model,
        platform=agent.platform,
    )
    return next((text for text in results if isinstance(text, str) and text), words)
