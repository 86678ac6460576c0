"""Taking a question that got no answer out of Hermes's transcript, which would join it to every later one."""

import logging
from typing import Any

from agent.message_content import flatten_message_text

from . import seams

log = logging.getLogger(__name__)


def take_back(runner: Any, session: str, question: str) -> bool:
    """Drop the question and all after it. It blocks.

    False if that could not be done, and the session must not be continued.
    """
    try:
        key, agent = seams.cached_agent(runner, session)
        rows = runner.session_store.load_transcript(agent.session_id)
        asked = [
            index
            for index, row in enumerate(rows)
            if row["role"] == "user" and question.strip() in flatten_message_text(row.get("content"))
        ]
        if not asked:  # Compacted into a summary, perhaps.
            return False
        kept = [*rows[: asked[-1]], *_what_was_done(rows[asked[-1] :])]
        seams.forget_agent(runner, key)
        return bool(runner.session_store.rewrite_transcript(agent.session_id, kept))
    except Exception as error:  # noqa: BLE001 - whatever Hermes raises, a fresh session will do instead
        log.warning("a failed question stays in its transcript, which ends here: %s", type(error).__name__)
        return False


def _what_was_done(dropped: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """So that "try again" repeats no effect blindly. Only names: the rest may be what was refused."""
    tools = dict.fromkeys(call["function"]["name"] for row in dropped for call in row.get("tool_calls") or ())
    if not tools:
        return []
    note = f"I gave no answer to it. These tools had been called: {', '.join(tools)}."
    return [
        {"role": "user", "content": "[A message stood here. It was removed because answering it failed.]"},
        {"role": "assistant", "content": f"{note} I should check what they did before I repeat it."},
    ]
