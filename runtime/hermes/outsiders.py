"""The seal from outside: no other session may reach into an enabled conversation."""

import json
import secrets
from collections.abc import Callable, Mapping
from typing import Any

from ...actors.model.agent import failure
from ...actors.model.sessions import is_sealed
from ...actors.model.tools import CHAT_TOOLS
from ...platforms.port import OffersTools, Operation
from . import requests, seams, tam_tools, transcripts
from .live import LIVE
from .seams import Unguarded

_DEADLINE = 400


def is_enabled(platform: str, chat: str) -> bool:
    return any(
        host.bridge.submit(link.is_enabled, chat).result(_DEADLINE)
        for host in LIVE.hosts.values()
        if (link := host.tree.links.get(platform))
    )


def search_unsealed(arguments: Mapping[str, Any], run: Callable[[Any], Any]) -> str:
    """Hermes's own search, less every hit in an enabled conversation."""
    asked = str(arguments.get("session_id") or "").strip().rpartition("/")[2].strip()
    if asked and transcripts.sealed_among([asked], is_enabled):
        return failure("session_id not found")
    result = json.loads(run(arguments))
    hits = result.get("results") or []
    sealed = transcripts.sealed_among(_sessions_in(result), is_enabled, or_unknown=True)
    if result.get("session_id") in sealed:
        return failure("session_id not found")
    if sealed:
        # The counts go too, since they would tell that a word was used somewhere.
        kept = [hit for hit in hits if hit["session_id"] not in sealed]
        result = {"success": True, "mode": result.get("mode"), "results": kept, "count": len(kept)}
    return json.dumps(result, ensure_ascii=False)


def _sessions_in(result: Mapping[str, Any]) -> list[str]:
    """The sessions that a search result shows. Raises `Unguarded` if it holds text that names none."""
    hits = result.get("results") or []
    if "session_id" in result:
        hits = [result, *hits]
    elif "results" not in result and "error" not in result:
        raise Unguarded("Hermes's session search answers in a form that we cannot filter")
    if not all("session_id" in hit for hit in hits):
        raise Unguarded("Hermes's session search does not say which session a hit is from")
    return [hit["session_id"] for hit in hits]


def prepare(request: requests.Request, session_id: str, details: Mapping[str, Any]) -> requests.Request:
    if session_id.startswith("cron_") and _reports_to_enabled_chat(session_id.split("_")[1]):
        request = requests.rewrite_system(request, details["api_mode"], seams.without_profile_memory)
    if not request.get("tools"):
        return request
    hidden = CHAT_TOOLS | tam_tools.unanswered()
    return requests.keep_tools(request, lambda name: name not in hidden)


def _reports_to_enabled_chat(job_id: str) -> bool:
    from cron.jobs import get_job

    job = get_job(job_id) or {}
    origin = job.get("origin") or {}
    targets = [
        target.strip().partition(":")[::2] for target in str(job.get("deliver")).split(",") if ":" in target
    ]
    if origin:
        targets.append((str(origin.get("platform")), str(origin.get("chat_id"))))
    return is_sealed(origin.get("thread_id")) or any(is_enabled(*target) for target in targets)


def call_tool(name: str, arguments: Mapping[str, Any]) -> str:
    """In our turns the gate answers these tools, so only an operator's session may get here."""
    if LIVE.guard() is None:
        for host in LIVE.hosts.values():
            for link in host.tree.links.values():
                if name in link.tools and isinstance(link.connector, OffersTools):
                    operation = Operation(secrets.token_hex(16), name, arguments)
                    folder = host.tree.store.folders.operator_workspace
                    return host.bridge.submit(link.connector.call_tool, operation, None, folder).result(
                        _DEADLINE
                    )
    return failure("This tool works only in a chat that hermes-troupe serves.")
