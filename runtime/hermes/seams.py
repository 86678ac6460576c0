"""Every private part of Hermes that we rely on, and the check that they are all still there.

Nothing here changes a class or a function of Hermes. We set fields only of agents that run our own turns.
"""

import re
import secrets
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from ...actors.model.sessions import is_sealed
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
    "model middleware": ("hermes_cli.middleware", "run_llm_execution_middleware"),
    "tool middleware": ("hermes_cli.middleware", "run_tool_execution_middleware"),
    "tool availability cache": ("tools.registry", "invalidate_check_fn_cache"),
    "secret redaction": ("gateway.run", "_redact_gateway_user_facing_secrets"),
    "transcript deletion": ("hermes_state", "SessionDB.delete_session"),
    "transcript listing": ("hermes_state", "SessionDB.search_sessions"),
    "transcript look-up": ("hermes_state", "SessionDB.get_session"),
    "transcript rewriting": ("hermes_state", "SessionDB.vacuum"),
    "session reset": ("gateway.session", "SessionStore.reset_session"),
    "session variables": ("gateway.session_context", "get_session_env"),
}
# By the files that must name them: these exist only on instances, or in modules that are slow to import.
_NAMED = {
    "gateway/run*.py": ("_agent_cache", "_external_drain_active", "session_store"),
    "gateway/platforms/base.py": ("_pending_messages", "_active_sessions"),
    "agent/agent_init.py": (
        "_memory_manager",
        "_memory_nudge_interval",
        "_skill_nudge_interval",
        "_memory_enabled",
        "_user_profile_enabled",
        "_cached_system_prompt",
        "_active_children",
        "_subdirectory_hints",
        "_config_context_length",
        "logs_dir",
        "stream_delta_callback",
        "valid_tool_names",
        "enabled_toolsets",
        "disabled_toolsets",
    ),
    "agent/chat_completion_helpers.py": ("_get_transport", "_strip_think_blocks"),
    "agent/memory_manager.py": ("build_system_prompt", "shutdown_all"),
    "agent/subdirectory_hints.py": ("working_dir",),
    "model_tools.py": ("_clear_tool_defs_cache", "get_tool_definitions", "skip_tool_search_assembly"),
}
# Only a Hermes whose events have `reply_expected` reposts those that were not marked with this.
_NAMED_IF_REPOSTING = {"gateway/platforms/base.py": ("_gateway_accepted",)}
_THINK = r"\w{1,20}:(?:think|thinking|reasoning)>"
_THINKING = re.compile(rf"(?<!`)<{_THINK}.*?(?:</{_THINK}|\Z)", re.DOTALL)
_CLOSED_THINKING = re.compile(rf"(?<!`)</{_THINK}")
_LONG_WORD = re.compile(r"[\w.-]{200,}", re.ASCII)
_WORD_END_CHARS = 60
# Fields of an agent, with the values that keep it to its own conversation.
_NO_REVIEW = {"_memory_nudge_interval": 0, "_skill_nudge_interval": 0}
_NO_PROFILE_MEMORY = {"_memory_enabled": False, "_user_profile_enabled": False}


class Unguarded(Exception):
    """The call is, or may be, from an enabled conversation, and no guard came with it."""


def check() -> dict[str, bool]:
    """Whether each seam exists in the Hermes that is installed."""
    found = {name: _exists(*where) for name, where in _SEAMS.items()}
    found["approval session"] = _approval_session() is not None
    reposts = _exists("gateway.platforms.base", "MessageEvent.reply_expected")
    for files, names in (*_NAMED.items(), *(_NAMED_IF_REPOSTING.items() if reposts else ())):
        source = b"".join(path.read_bytes() for path in source_folder().glob(files))
        found |= {name: re.search(rf"{name}\b".encode(), source) is not None for name in names}
    return found


def source_folder() -> Path:
    """The folder that holds Hermes's top-level modules."""
    return Path(str(import_module("hermes_constants").__file__)).parent


def _exists(module: str, path: str) -> bool:
    try:
        found: Any = import_module(module)
        for name in path.split("."):
            found = getattr(found, name)
    except (ImportError, AttributeError):
        return False
    return True


def _approval_session() -> str | None:
    """The module that says which session a thread's approvals belong to. 0.22 moved that."""
    homes = ("tools.approval_context", "tools.approval")
    return next((module for module in homes if _exists(module, "set_current_session_key")), None)


def ask_approvals_in(session_key: str) -> None:
    """Send this thread's approval prompts to the session."""
    import_module(str(_approval_session())).set_current_session_key(session_key)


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


def sealed_name(runner: Any, session_id: str) -> str | None:
    """Our name for the session, if one of our lanes' agents, or a subagent of theirs, has this id."""
    for key, (agent, *_) in list(runner._agent_cache.items()):
        for name in filter(is_sealed, key.split(":")):
            if agent.session_id == session_id or subagent(agent, session_id):
                return str(name)
    return None


def subagent(parent: Any, session_id: str) -> Any:
    """None if Hermes has let go of it."""
    for child in list(parent._active_children):
        if found := child if child.session_id == session_id else subagent(child, session_id):
            return found
    return None


def read_response(agent: Any, response: Any) -> Any:
    """A provider's response in Hermes's common shape: `content`, `tool_calls` and `finish_reason`."""
    return agent._get_transport().normalize_response(response)


def without_thinking(agent: Any, text: str) -> str:
    return str(agent._strip_think_blocks(without_prefixed_thinking(text))).strip()


def without_prefixed_thinking(text: str) -> str:
    """Hermes knows `<think>`, but not `<mm:think>`. Some servers send only the closing tag."""
    return _CLOSED_THINKING.split(_THINKING.sub("", text))[-1]


def redact(text: str) -> str:
    """Mask what looks like a credential, as the gateway does in its own replies.

    Hermes 0.19 takes quadratic time over a long word, so it is shown only the two ends of one.
    """
    mark, middles = secrets.token_hex(8), list[str]()

    def shortened(word: re.Match[str]) -> str:
        middles.append(word[0][_WORD_END_CHARS:-_WORD_END_CHARS])
        return f"{word[0][:_WORD_END_CHARS]}{mark}{len(middles) - 1:06}{word[0][-_WORD_END_CHARS:]}"

    masked = import_module("gateway.run")._redact_gateway_user_facing_secrets(_LONG_WORD.sub(shortened, text))
    return re.sub(mark + r"(\d{6})", lambda match: middles[int(match[1])], masked)


def forget_agent(runner: Any, key: str) -> None:
    """The session's next turn builds an agent from the stored transcript."""
    runner._evict_cached_agent(key)


def forget_session(runner: Any, key: str) -> None:
    """Without this, a cached agent would write its history back."""
    forget_agent(runner, key)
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
    write_no_dumps(agent)

    def seal(text: str) -> str:
        text = text.replace(provider_text, "") if provider_text else text
        return text if profile_memory else without_profile_memory(text)

    # Hermes saves this prompt with the session, and uses it in calls that bypass middleware.
    agent._cached_system_prompt = agent._cached_system_prompt and seal(agent._cached_system_prompt)
    return seal


def write_no_dumps(agent: Any) -> None:
    """Hermes saves a request that failed in clear, with its images. With no folder for it, it goes on."""
    agent.logs_dir = None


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
