"""Whose call is this: one of our turns', or somebody else's? A turn's guard is only one of the signs."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any

from ...actors.model.sessions import is_sealed
from . import seams
from .live import LIVE
from .seams import Unguarded

if TYPE_CHECKING:
    from .guard import Guard


def guard_of(session_id: Any) -> "Guard | None":
    """None only for a call that is not ours. A `session_id` of None means that Hermes named no session."""
    if guard := LIVE.guard(session_id):
        return guard
    if name := _in_hermes_context(session_id) or _in_agent_cache(session_id):
        reason = "Hermes ran the turn apart from its guard"
        if guard := LIVE.turns.get(name):
            guard.distrust(reason)
        raise Unguarded(reason)
    if session_id is None and LIVE.turns:
        raise Unguarded("Hermes named no session while one of our turns was running")
    return None


def _in_hermes_context(session_id: Any) -> str | None:
    """Our name for the session, if that is the thread which Hermes says it is serving."""
    # A cron job may report to one of our threads without being its turn.
    if not str(session_id).startswith("cron_"):
        with suppress(ImportError):
            from gateway.session_context import get_session_env

            if is_sealed(thread := get_session_env("HERMES_SESSION_THREAD_ID")):
                return str(thread)
    return None


def _in_agent_cache(session_id: Any) -> str | None:
    """The same, by the agent that runs the session. This needs no context variable, ours or Hermes's."""
    # Without these seams our platforms are stopped, and other sessions must go on.
    with suppress(AttributeError):
        for runner in list(LIVE.runners) if session_id else ():
            if name := seams.sealed_name(runner, session_id):
                return name
    return None
