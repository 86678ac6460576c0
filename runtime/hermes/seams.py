"""Every private part of Hermes that we rely on, and the check that they are all still there.

Nothing here changes a class or a function of Hermes. We set fields only of agents that run our own turns.
"""

import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from .requests import cut_memory

# By module and attribute.
_SEAMS = {
    "start-up flag": ("gateway.run", "GatewayRunner._startup_restore_in_progress"),
    "shutdown flag": ("gateway.run", "GatewayRunner._draining"),
    "running agents": ("gateway.run", "GatewayRunner._running_agent_count"),
    "agent cache": ("gateway.run", "GatewayRunner._evict_cached_agent"),
    "send retries": ("gateway.platforms.base", "BasePlatformAdapter._send_with_retry"),
    "agent set-up": ("gateway.platforms.base", "BasePlatformAdapter.register_post_delivery_callback"),
    "allowlist check": ("gateway.platforms.base", "BasePlatformAdapter._is_sender_authorized"),
    "memory block titles": ("tools.memory_tool", "MEMORY_BLOCK_HEADERS"),
    "approval callback": ("tools.approval", "register_gateway_notify"),
    "approval answers": ("tools.approval", "resolve_gateway_approval"),
    "clarify answers": ("tools.clarify_gateway", "resolve_gateway_clarify"),
    "model middleware": ("hermes_cli.middleware", "run_llm_execution_middleware"),
    "tool middleware": ("hermes_cli.middleware", "run_tool_execution_middleware"),
    "tool availability cache": ("tools.registry", "invalidate_check_fn_cache"),
    "transcript deletion": ("hermes_state", "SessionDB.delete_session"),
}
# Fields of an agent, with the values that keep it to its own conversation.
_NO_REVIEW = {"_memory_nudge_interval": 0, "_skill_nudge_interval": 0}
_NO_PROFILE_MEMORY = {"_memory_enabled": False, "_user_profile_enabled": False}


def check() -> dict[str, bool]:
    """Whether each seam exists in the Hermes that is installed."""
    return {name: _exists(*where) for name, where in _SEAMS.items()}


def _exists(module: str, path: str) -> bool:
    try:
        found: Any = import_module(module)
        for name in path.split("."):
            found = getattr(found, name)
    except (ImportError, AttributeError):
        return False
    return True


def takes_turns(runner: Any) -> bool:
    """Before start-up ends, an event is swallowed and replayed; during shutdown it is refused."""
    return not (runner._startup_restore_in_progress or is_stopping(runner))


def is_stopping(runner: Any) -> bool:
    return bool(runner._draining or getattr(runner, "_external_drain_active", False))


def is_idle(runner: Any) -> bool:
    return not runner._running_agent_count()


def cached_agent(runner: Any, session: str) -> tuple[str, Any]:
    """The session key and the agent, by our name for the session."""
    for key, entry in list(runner._agent_cache.items()):
        if session in key.split(":"):
            return key, entry[0]
    raise LookupError("the turn's agent is not in the gateway's cache")


def subagent(parent: Any, session_id: str) -> Any:
    """None if Hermes has let go of it."""
    for child in list(parent._active_children):
        if found := child if child.session_id == session_id else subagent(child, session_id):
            return found
    return None


def forget_session(runner: Any, key: str) -> None:
    """Without this, a cached agent would write its history back."""
    runner._evict_cached_agent(key)
    runner.session_store.reset_session(key)


def isolate(agent: Any, profile_memory: bool) -> Callable[[str], str]:
    """Detach the agent from all memory that other chats share. Returns the same for a system prompt.

    Hermes has no switch per session for its memory provider or its background review.
    """
    provider, agent._memory_manager = agent._memory_manager, None
    provider_text = provider.build_system_prompt() if provider else ""
    if provider:
        provider.shutdown_all()
    for name, value in (_NO_REVIEW if profile_memory else _NO_REVIEW | _NO_PROFILE_MEMORY).items():
        getattr(agent, name)  # A renamed field must fail here, not be silently ignored.
        setattr(agent, name, value)

    def seal(text: str) -> str:
        text = text.replace(provider_text, "") if provider_text else text
        return text if profile_memory else without_profile_memory(text)

    # Hermes saves this prompt with the session, and uses it in calls that bypass middleware.
    agent._cached_system_prompt = agent._cached_system_prompt and seal(agent._cached_system_prompt)
    return seal


def without_profile_memory(text: str) -> str:
    from tools.memory_tool import MEMORY_BLOCK_HEADERS

    return cut_memory(text, MEMORY_BLOCK_HEADERS.values())


def relist_tools() -> None:
    """Our tools exist once a host does. Hermes would keep a list that it made earlier until it restarts."""
    from tools.registry import invalidate_check_fn_cache

    invalidate_check_fn_cache()
    # Slow to import, and it holds no list until its import is over.
    if forget_lists := getattr(sys.modules.get("model_tools"), "_clear_tool_defs_cache", None):
        forget_lists()


def show_tools_plainly(agent: Any) -> None:
    """Hermes may hide tools behind `tool_search`, whose description would list those that are not allowed."""
    if "tool_search" in agent.valid_tool_names:
        from model_tools import get_tool_definitions

        agent.tools = get_tool_definitions(
            enabled_toolsets=agent.enabled_toolsets,
            disabled_toolsets=agent.disabled_toolsets,
            quiet_mode=True,
            skip_tool_search_assembly=True,
        )
        agent.valid_tool_names = {
            *agent.valid_tool_names,
            *(tool["function"]["name"] for tool in agent.tools),
        }


def keep_hints_within(agent: Any, folder: Path) -> None:
    """Hermes adds to a tool's result any AGENTS.md near the path that it named, even if we refused it."""
    agent._subdirectory_hints = type(agent._subdirectory_hints)(working_dir=str(folder))


def unqueue_if_stranded(adapter: Any, event: Any) -> bool:
    """Hermes 0.19 can queue a follow-up behind a turn that has just ended, where nothing would start it."""
    for key, queued in adapter._pending_messages.items():
        if queued is event and key not in adapter._active_sessions:
            del adapter._pending_messages[key]
            return True
    return False


def take(event: Any) -> None:
    """Tell Hermes that one of its own events needs no reposting."""
    event._gateway_accepted = True
