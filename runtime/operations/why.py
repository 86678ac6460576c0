"""Why a message was or was not answered."""

from typing import Any

from ...actors.addressing import RULES, TRIGGERS
from ...actors.store import inbox, messages, outbox, turns
from ...actors.store.transaction import Conversation, Tx
from ..config import BadConfig
from .site import Site, find_chat, operation

_LATEST = 10


@operation
async def explain(site: Site, chat: str, message: str | None = None) -> dict[str, Any]:
    return await site.store.run(_explain, site, chat.strip(), message and message.strip())


def _explain(tx: Tx, site: Site, chat: str, message: str | None) -> dict[str, Any]:
    known = find_chat(tx, chat)
    verdicts = inbox.verdicts(tx, known, message, _LATEST) if known else []
    if known and message and not verdicts and (stored := messages.get(tx, known, message)):
        verdicts = [
            {
                "message": message,
                "author": stored.author.id,
                "at": stored.at,
                "rule": "not_addressed",
                "state": "done",
            }
        ]
    return {
        "chat": str(known or chat),
        "notes": _notes(site, chat, known, message if not verdicts else None),
        "messages": [_with_outcome(tx, known, verdict) for verdict in verdicts if known],
    }


def _notes(site: Site, chat: str, known: Conversation | None, unknown_message: str | None) -> list[str]:
    notes = []
    listed = False
    for name, config in site.config.platforms.items():
        if known and known.platform != name:
            continue
        branch = site.tree.branches.get(name) if site.tree else None
        if isinstance(config, BadConfig):
            notes.append(f"{name} is stopped: {config}")
            continue
        if branch and branch.health.state != "up":
            notes.append(f"{name} is {branch.health.state}: {branch.health.reason}")
        listed |= config.policy.enables(known) if known else chat in config.policy.settings.enabled_chats
    if not site.tree:
        notes.append("The gateway is not running.")
    if known and known.switch == "off":
        notes.append("An admin disabled this chat; `/tag admin enable` turns it back on.")
    elif not listed:
        notes.append("This chat is not enabled (setting: enabled_chats, or dms).")
    elif not known:
        notes.append("This chat is enabled, but nothing from it has arrived. Is the bot a member of it?")
    if known and unknown_message:
        notes.append(
            f"There is no record of {unknown_message}: it never arrived, or has expired or been erased."
        )
    return notes


def _with_outcome(tx: Tx, conversation: Conversation, verdict: dict[str, Any]) -> dict[str, Any]:
    meaning, setting = RULES.get(verdict["rule"], (verdict["rule"], ""))
    made = turns.for_message(tx, conversation, verdict["message"])
    if verdict.pop("state") == "quarantined":
        outcome = "quarantined after crashing its actor; see `troupe inbox`"
    elif made:
        outcome = _outcome_of(tx, made[-1])
    else:
        outcome = "waiting" if verdict["rule"] in TRIGGERS else "no turn"
    return {**verdict, "because": meaning, "setting": setting, "outcome": outcome}


def _outcome_of(tx: Tx, turn: dict[str, Any]) -> str:
    if turn["state"] != "done" or turn["reason"]:
        return f"turn {turn['state']}" + (f": {turn['reason']}" if turn["reason"] else "")
    for post in outbox.of_turn(tx, turn["id"]):
        if post["state"] != "sent":
            return f"answered, but the post is {post['state']} ({post['reason']}); see `troupe outbox`"
    return "answered"
