"""Our hooks and middleware. They only find the turn, and leave everything else to its guard.

Hermes runs a tool, and calls the model, when middleware raises, as it does when a signature no longer fits.
So the locks take any keywords, and read them only where an error means no.
"""

import json
import logging
import threading
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from functools import partial
from importlib import import_module
from typing import Any
from weakref import WeakSet

from .attribution import guard_of
from .live import LIVE
from .seams import Unguarded

log = logging.getLogger(__name__)
_REFUSAL = "Denied: the permission check failed."
_DENIED = json.dumps({"success": False, "error": _REFUSAL})
_SEARCH = "session_search"
# No tool has this name. It shows whether a call can get past our middleware.
_PROBE = "troupe_probe"
Next = Callable[[Any], Any]
Call = Mapping[str, Any]
# On 0.19 a parallel call passes the middleware twice, one pass inside the other, and is charged once.
_permitted: ContextVar[tuple[object, ...]] = ContextVar("troupe_permitted", default=())
# The guards of turns in which the probe was stopped. Other plugins see it too, so a turn sends only one.
_probed: WeakSet[Any] = WeakSet()


def install(ctx: Any) -> None:
    ctx.register_middleware("tool_execution", _around_tool)
    ctx.register_middleware("llm_execution", partial(_around_model, ctx))
    ctx.register_hook("pre_tool_call", _before_tool)
    ctx.register_hook("pre_llm_call", _before_turn)
    ctx.register_hook("post_llm_call", _after_turn)
    ctx.register_hook("post_api_request", _after_model_call)
    ctx.register_hook("subagent_start", _on_subagent)


def add_tool(ctx: Any, toolset: str, schema: Mapping[str, Any]) -> None:
    from tools import registry

    def outside_a_turn(arguments: Mapping[str, Any], **_: Any) -> str:
        result: str = _outsiders().call_tool(schema["name"], arguments)
        return result

    def is_served() -> bool:
        return any(toolset in ("troupe", *host.bridge.config.platforms) for host in list(LIVE.hosts.values()))

    # The warm-up of 0.22 asks while we connect, and could cache its "no" after `relist_tools`.
    if hasattr(registry, "no_cache_check_fn"):
        registry.no_cache_check_fn(is_served)
    ctx.register_tool(schema["name"], toolset, dict(schema), outside_a_turn, check_fn=is_served)


def _outsiders() -> Any:
    return import_module(".outsiders", __package__)


def _fail_closed(decide: Callable[[Call, Next], Any], call: Call, refusal: Any) -> Any:
    """Errors of the tool or the model are Hermes's to handle. Ours mean no."""
    theirs: list[Exception] = []

    def watched(payload: Any) -> Any:
        next_call = call["next_call"]
        try:
            return next_call(payload)
        except Exception as error:
            theirs.append(error)
            raise

    try:
        return decide(call, watched)
    except _NotOurs:
        raise
    except Exception as error:
        if error in theirs:
            raise
        _log_refusal(error)
        return refusal


class _NotOurs(Exception):
    """Somebody else's call, in a form that we cannot pass on. Hermes then carries on without us."""


def _log_refusal(error: Exception) -> None:
    cause = error if isinstance(error, Unguarded) else type(error).__name__
    log.error("the guard failed, so the call was refused: %s", cause)


def _passed_on(call: Call, payload: str) -> Any:
    """The payload of a call that is not ours."""
    if not {payload, "next_call"} <= call.keys():
        raise _NotOurs("hermes-troupe does not know this Hermes's middleware keywords")
    return call[payload]


def _is_search(call: Call) -> bool:
    """Under whichever keyword the tool is named."""
    return any(isinstance(value, str) and value == _SEARCH for value in call.values())


def _around_tool(*_: Any, **call: Any) -> Any:
    return _fail_closed(_decide_tool, call, _DENIED)


def _decide_tool(call: Call, run: Next) -> Any:
    if call.get("tool_name") == _PROBE:
        return _DENIED
    guard = guard_of(call.get("session_id"))
    if guard is None and not _is_search(call):
        return run(_passed_on(call, "args"))
    if guard is None:
        return _outsiders().search_unsealed(call["args"], run)
    guard.require(call, "tool_name", "args", "next_call")
    this = (threading.get_ident(), call.get("session_id"), call.get("tool_call_id"), call["tool_name"])
    if call.get("tool_call_id") and _permitted.get() == this:
        return run(call["args"])

    def run_permitted(arguments: Any) -> Any:
        token = _permitted.set(this)
        try:
            return run(arguments)
        finally:
            _permitted.reset(token)

    return guard.around_tool(call["tool_name"], call["args"], run_permitted)


def _before_tool(*_: Any, **call: Any) -> dict[str, str] | None:
    """The second lock: it holds when the middleware, where the gate decides, does not."""
    try:
        guard = guard_of(call.get("session_id"))
        needs_probe = guard not in _probed if guard else _is_search(call)
        if needs_probe and not _middleware_holds(call.get("session_id")):
            reason = "Hermes runs tools past our middleware"
            if guard:
                guard.distrust(reason)
            raise Unguarded(reason)
        if guard:
            _probed.add(guard)
            if not guard.is_open:
                return {"action": "block", "message": "Denied: the turn has ended."}
    except Exception as error:  # noqa: BLE001 - Hermes 0.19 would run the tool
        _log_refusal(error)
        return {"action": "block", "message": _REFUSAL}
    return None


def _middleware_holds(session_id: Any) -> bool:
    """Asked by trying, since 0.19 calls the hook before the middleware, and 0.22 after it."""
    from hermes_cli.middleware import run_tool_execution_middleware

    got_through: list[Any] = []
    run_tool_execution_middleware(_PROBE, {}, got_through.append, session_id=session_id)
    return not got_through


def _around_model(ctx: Any, /, *_: Any, **call: Any) -> Any:
    """None is no response: Hermes counts it as a failed call, and the model was not called."""
    return _fail_closed(partial(_decide_model, ctx), call, None)


def _decide_model(ctx: Any, call: Call, run: Next) -> Any:
    session_id = call.get("session_id")
    if guard := guard_of(session_id):
        guard.require(call, "request", "next_call", "session_id", "api_mode", "base_url")
        return guard.around_model(ctx, call["request"], call["session_id"], call, run)
    request = _passed_on(call, "request")
    if LIVE.hosts or str(session_id).startswith("cron_"):
        request = _outsiders().prepare(request, str(session_id), call)
    return run(request)


def _before_turn(session_id: Any = None, **_: Any) -> None:
    if guard := LIVE.guard(session_id):
        guard.before_turn(session_id)


def _after_turn(**call: Any) -> None:
    if guard := LIVE.guard(call.get("session_id")):
        guard.require(call, "session_id", "assistant_response")
        guard.after_turn(call["session_id"], call["assistant_response"])


def _after_model_call(session_id: Any = None, **details: Any) -> None:
    if guard := LIVE.guard(session_id):
        guard.after_model_call(session_id, details)


def _on_subagent(parent_session_id: Any = None, child_session_id: Any = None, **_: Any) -> None:
    if child_session_id and (guard := LIVE.guard(parent_session_id)):
        LIVE.adopt(child_session_id, guard)
