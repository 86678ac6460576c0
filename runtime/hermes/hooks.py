"""Our hooks and middleware. They only find the turn, and leave everything else to its guard.

Hermes runs a tool, and calls the model, when middleware raises. So nothing here may raise.
"""

import json
import logging
import threading
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from functools import partial
from importlib import import_module
from typing import Any

from .live import LIVE

log = logging.getLogger(__name__)
_DENIED = json.dumps({"success": False, "error": "Denied: the permission check failed."})
Next = Callable[[Any], Any]
# On 0.19 a parallel call passes the middleware twice, one pass inside the other, and is charged once.
_permitted: ContextVar[tuple[object, ...]] = ContextVar("troupe_permitted", default=())


def install(ctx: Any) -> None:
    ctx.register_middleware("tool_execution", _around_tool)
    ctx.register_middleware("llm_execution", partial(_around_model, ctx))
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


def _fail_closed(decide: Callable[[Next], Any], next_call: Next, refusal: Any) -> Any:
    """Errors of the tool or the model are Hermes's to handle. Ours mean no."""
    theirs: list[Exception] = []

    def watched(payload: Any) -> Any:
        try:
            return next_call(payload)
        except Exception as error:
            theirs.append(error)
            raise

    try:
        return decide(watched)
    except Exception as error:
        if error in theirs:
            raise
        log.error("the guard failed, so the call was refused: %s", type(error).__name__)
        return refusal


def _around_tool(
    tool_name: str, args: Any, next_call: Next, session_id: Any = None, tool_call_id: Any = None, **_: Any
) -> Any:
    call = (threading.get_ident(), session_id, tool_call_id, tool_name)
    if tool_call_id and _permitted.get() == call:
        return next_call(args)

    def run_permitted(arguments: Any) -> Any:
        token = _permitted.set(call)
        try:
            return next_call(arguments)
        finally:
            _permitted.reset(token)

    if guard := LIVE.guard(session_id):
        return _fail_closed(partial(guard.around_tool, tool_name, args), run_permitted, _DENIED)
    if tool_name == "session_search":
        return _fail_closed(lambda run: _outsiders().search_unsealed(args, run), next_call, _DENIED)
    return next_call(args)


def _around_model(ctx: Any, request: Any, next_call: Next, session_id: Any = None, **details: Any) -> Any:
    """None is no response: Hermes counts it as a failed call, and the model was not called."""
    if guard := LIVE.guard(session_id):
        return _fail_closed(partial(guard.around_model, ctx, request, session_id, details), next_call, None)
    if LIVE.hosts or str(session_id).startswith("cron_"):
        return _fail_closed(
            lambda run: run(_outsiders().prepare(request, str(session_id), details)), next_call, None
        )
    return next_call(request)


def _before_turn(session_id: Any = None, **_: Any) -> None:
    if guard := LIVE.guard(session_id):
        guard.before_turn(session_id)


def _after_turn(session_id: Any = None, assistant_response: Any = None, **_: Any) -> None:
    if guard := LIVE.guard(session_id):
        guard.after_turn(session_id, assistant_response)


def _after_model_call(session_id: Any = None, **details: Any) -> None:
    if guard := LIVE.guard(session_id):
        guard.after_model_call(session_id, details)


def _on_subagent(parent_session_id: Any = None, child_session_id: Any = None, **_: Any) -> None:
    if child_session_id and (guard := LIVE.guard(parent_session_id)):
        LIVE.adopt(child_session_id, guard)
