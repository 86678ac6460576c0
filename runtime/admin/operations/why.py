"""Why a message was or was not answered."""

import re
from typing import Any

from ....actors.chat.addressing import RULES, TRIGGERS
from ....actors.model.chat import ChatRow
from ....actors.store import inbox, messages, outbox, records, state, turns
from ....actors.store.transaction import Tx
from ....platforms.kit.unread import unread_key
from ....platforms.port import Message
from ...core.config import BadConfig
from .site import Site, find_chat, inquiry

_LATEST = 10
_LOOKED_THROUGH = 200
_CALL = re.compile(r"(?<![a-z])(hermes|bot)(?![a-z])|机器人", re.I)


@inquiry
async def explain(site: Site, chat: str, message: str | None = None, chatter: int = 1) -> dict[str, Any]:
    """`chatter` is how many of the latest lines are explained though they addressed nobody."""
    report = await site.store.read(
        _explain, site, await site.chat_called(chat), message and message.strip(), chatter
    )
    return {**report, "name": (await site.chat_names()).get(report["chat"])}


def _explain(tx: Tx, site: Site, chat: str, message: str | None, chatter: int) -> dict[str, Any]:
    known = find_chat(tx, chat)
    verdicts = _verdicts(tx, known, message, chatter) if known else []
    found = [_with_outcome(tx, known, verdict, bool(site.tree)) for verdict in verdicts if known]
    found += _unread(tx, known, message) if known else []
    return {
        "chat": str(known or chat),
        "notes": _notes(site, chat, known, message if not found else None),
        "messages": found,
    }


def _verdicts(tx: Tx, known: ChatRow, message: str | None, chatter: int) -> list[dict[str, Any]]:
    """Chatter leaves no verdict. What may have been meant as a mention gets one here."""
    verdicts = inbox.verdicts(tx, known, message, _LATEST)
    recent = [] if message else messages.recent(tx, known, _LOOKED_THROUGH)
    calling = [said for said in recent[:-chatter] if _CALL.search(said.text)][-_LATEST:]
    heard = [messages.get(tx, known, message)] if message else [*calling, *recent[-chatter:]]
    for said in filter(None, heard):
        if said.author.kind != "self" and not inbox.verdicts(tx, known, said.id, 1):
            verdicts.append(_not_addressed(said))
    return verdicts


def _unread(tx: Tx, known: ChatRow, message: str | None) -> list[dict[str, Any]]:
    """The latest messages that the connector could not read, so that no rule ever saw them."""
    prefix = unread_key(known.external_id, message) if message else unread_key(known.external_id)
    notes = sorted(state.load(tx, known.platform, prefix).values(), key=lambda note: note["at"])
    return [
        {name: note[name] for name in ("message", "author", "at")}
        | {"rule": "unreadable", "because": note["reason"], "setting": "", "outcome": "not decrypted"}
        for note in notes[-_LATEST:]
    ]


def _not_addressed(said: Message) -> dict[str, Any]:
    return {
        "message": said.id,
        "author": said.author.id,
        "at": said.at,
        "rule": "not_addressed",
        "state": "done",
    }


def _notes(site: Site, chat: str, known: ChatRow | None, unknown_message: str | None) -> list[str]:
    notes = [] if site.tree else ["The gateway is not running."]
    listed = False
    named = known.platform if known else chat.partition("/")[0]
    platforms = site.config.platforms
    for name, config in ({named: platforms[named]} if named in platforms else platforms).items():
        branch = site.tree.branches.get(name) if site.tree else None
        if isinstance(config, BadConfig):
            notes.append(f"{name} is stopped: {config}")
            continue
        if branch and branch.health.state != "up":
            notes.append(f"{name} is {branch.health.state}: {branch.health.reason}".removesuffix(": "))
        id_ = chat.removeprefix(f"{name}/")
        listed |= config.policy.everywhere or id_ in config.policy.settings.enabled_chats
        if id_ in config.policy.broken:
            notes.append(
                f"This chat only listens, until its settings are corrected: {config.policy.broken[id_]}"
            )
    if not known:
        notes.append(_unheard(site, listed))
    elif known.switch == "off":
        notes.append("An admin disabled this chat; `/tag admin enable` turns it back on.")
    elif site.policy(known.platform) and not site.is_enabled(known):
        notes.append("This chat is not enabled (setting: enabled_chats, or dms).")
    if known and unknown_message:
        notes.append(
            f"There is no record of {unknown_message}: it never arrived, or has expired or been erased."
        )
    return notes


def _unheard(site: Site, listed: bool) -> str:
    if listed:
        return "This chat is enabled, but nothing from it has arrived. Is the bot a member of it?"
    return "No such chat is enabled (setting: enabled_chats, or dms), or has addressed the bot."


def _with_outcome(tx: Tx, chat: ChatRow, verdict: dict[str, Any], is_running: bool) -> dict[str, Any]:
    meaning, setting = RULES.get(verdict["rule"], (verdict["rule"], ""))
    made = turns.for_message(tx, chat, verdict["message"])
    if verdict.pop("state") == "quarantined":
        outcome = "quarantined after crashing its actor; see `troupe inbox`"
    elif made and made[-1]["state"] == "started" and not is_running:
        outcome = "interrupted: the gateway stopped while it ran, and takes it up at its next start"
    elif made:
        outcome = _outcome_of(tx, made[-1])
    else:
        outcome = "waiting" if verdict["rule"] in TRIGGERS else "no turn"
    return {**verdict, "because": meaning, "setting": setting, "outcome": outcome} | _not_read(
        tx, chat, verdict["message"], made
    )


def _not_read(tx: Tx, chat: ChatRow, message_id: str, made: list[dict[str, Any]]) -> dict[str, list[str]]:
    """What could not be read of a message, of the one that it quotes, and of its turn's evidence."""
    said = messages.get(tx, chat, message_id)
    quoted = messages.get(tx, chat, said.quotes) if said and said.quotes else None
    parts = [
        *(said.unread if said else ()),
        *(f"quoted: {part}" for part in (quoted.unread if quoted else ())),
    ]
    if made and made[-1]["given"]:
        parts += records.decode(turns.Given, made[-1]["given"]).unread
    return {"unread": parts} if parts else {}


def _outcome_of(tx: Tx, turn: dict[str, Any]) -> str:
    if turn["state"] != "done" or turn["reason"]:
        return f"turn {turn['state']}" + (f": {turn['reason']}" if turn["reason"] else "")
    for post in outbox.of_turn(tx, turn["id"]):
        if post["state"] != "sent":
            return f"answered, but the post is {post['state']} ({post['reason']}); see `troupe outbox`"
    return "answered"
