"""How a profile is doing."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from ....actors.chat import lost_keys
from ....actors.model.chat import ChatRow
from ....actors.model.settings import Limits
from ....actors.store import approvals, archives, chats, gauges, inbox, keys, messages, outbox, turns, usage
from ....actors.store.transaction import Tx
from ....platforms.registry import MANIFESTS
from ...core import hermes_users, refusals, troubles
from ...core.config import BadConfig
from .site import Site, inquiry


@inquiry
async def report(site: Site) -> dict[str, Any]:
    stored = await site.store.read(_stored, site, await site.chat_names())
    lost = await site.store.read(_lost_keys)
    found = [
        *await site.store.read(troubles.in_store, site.policies),
        *troubles.on_disk(site.store.folders.data),
    ]
    tree, refused = site.tree, refusals.standing(site.config.home)
    return {
        "gateway": "running" if tree or refused else "stopped",
        "store_trouble": site.store.trouble,
        "actors": len(tree.actors) if tree else 0,
        "connections": [
            _connection(site, name, lost.get(name, {}), refused.get(name)) for name in site.config.platforms
        ],
        "troubles": [{"kind": each.kind, "what": each.say(), "fix": each.say("_fix")} for each in found],
        **stored,
    }


@inquiry
async def enabled_by_chat(site: Site, platform: str) -> dict[str, bool]:
    every = await site.store.read(chats.every)
    return {known.external_id: site.is_enabled(known) for known in every if known.platform == platform}


@inquiry
async def key_faults(site: Site) -> dict[str, list[dict[str, str]]]:
    return await site.store.read(keys.faults)


def _lost_keys(tx: Tx) -> dict[str, dict[str, str]]:
    """Warnings, by platform and code."""
    warnings: dict[str, dict[str, str]] = {}
    for known in chats.every(tx) if tx.keyring.lost else ():
        if problem := tx.keyring.lost.get(known.key_name):
            advice = lost_keys.advice(str(known), str(tx.keyring.path(known.key_name)), problem)
            warnings.setdefault(known.platform, {})[f"key:{known.external_id}"] = ". ".join(advice)
    return warnings


def _connection(site: Site, name: str, lost: Mapping[str, str], refusal: str | None) -> dict[str, Any]:
    config = site.config.platforms[name]
    branch = site.tree.branches.get(name) if site.tree else None
    link = site.tree.links.get(name) if site.tree else None
    warnings = link.warnings if link else {} if isinstance(config, BadConfig) else config.notes
    idle_reason = refusal or ("Hermes has not started it" if site.tree else "the gateway is not running")
    return {
        "platform": name,
        "state": branch.health.state if branch else "stopped",
        "reason": branch.health.reason
        if branch
        else str(config)
        if isinstance(config, BadConfig)
        else idle_reason,
        "since": branch.health.since if branch else None,
        "restarts": branch.health.restarts if branch else 0,
        "last_event": branch.link.intake.last_event_at if branch and branch.link else None,
        "warnings": {**warnings, **lost},
        "guarantees": MANIFESTS[name].guarantees._asdict(),
        "hermes_users": [] if isinstance(config, BadConfig) else hermes_users.of_platform(name, config),
    }


def _stored(tx: Tx, site: Site, names: Mapping[str, str]) -> dict[str, Any]:
    enabled = [known for known in chats.every(tx) if site.is_enabled(known)]
    unsent = outbox.undelivered(tx)
    return {
        "conversations": [{**of_chat(tx, site, known), "name": names.get(str(known))} for known in enabled],
        "approvals": [
            {
                "id": approval.id,
                "platform": known.platform,
                "chat": known.external_id,
                "state": approval.state,
                "tool": approval.call.tool,
                "requester": approval.call.question.message.author.id,
                "expires_at": approval.expires_at,
            }
            for known in enabled
            for approval in approvals.unsettled(tx, known).values()
        ],
        "unsent": sum(post["state"] not in ("held", "refused") for post in unsent),
        "held": [post for post in unsent if post["state"] == "held"],
        "undelivered": sum(post["state"] == "refused" for post in unsent),
        "quarantined": sum(item["state"] == "quarantined" for item in inbox.open_items(tx)),
    }


def of_chat(tx: Tx, site: Site, chat: ChatRow) -> dict[str, Any]:
    policy = site.policy(chat.platform)
    limits = policy.of(chat.external_id).mandate.limits if policy else Limits()
    gauge = gauges.get(tx, chat)
    return {
        "platform": chat.platform,
        "chat": chat.external_id,
        "running": turns.count(tx, chat, "started"),
        "queued": turns.count(tx, chat, "queued"),
        "used_today": usage.today_in(tx, chat),
        "limits": {
            key.removesuffix("_per_day"): most
            for key, most in limits
            if most is not None and key.endswith("_per_day")
        },
        "history": history_of(tx, chat),
        "context": gauge
        and {
            key: value for key, value in asdict(gauge).items() if key not in ("session", "turn", "peak_turn")
        },
    }


def history_of(tx: Tx, chat: ChatRow) -> dict[str, Any] | None:
    if (archive := archives.get(tx, chat)) is None:
        return None
    count, oldest = messages.extent(tx, chat)
    progress = {key: getattr(archive, key) for key in ("days", "state", "reason", "unreadable")}
    return {"messages": count, "oldest": oldest, "unindexed": archives.backlog(tx, chat), **progress}
