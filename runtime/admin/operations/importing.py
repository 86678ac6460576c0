"""Bringing hermes-tag's data into the store, one chat to a transaction."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ....actors.store import chats, derivations, files, imported, jobs, ledger, media, memories, messages
from ....actors.store.media import EncryptedFile
from ....actors.store.transaction import Tx
from ....platforms.port import Unavailable
from ...core.config import BadConfig
from ..hermes_access import NotPaused
from ..legacy import database, plan
from ..legacy import jobs as legacy_jobs
from ..legacy.plan import Plan, Skipped, Source
from .site import Refusal, Site, operation


@operation
async def hermes_tag(site: Site, paths: list[str], platform: str, dry_run: bool) -> dict[str, Any]:
    """`paths` are absolute. Every file is read before anything is written."""
    source = await site.store.offload(partial(_read, site, paths, platform))
    named = [chat for chat in source.chats if chat]
    if named and not await site.store.run(lambda tx: any(source.enables(tx, chat) for chat in named)):
        raise Refusal(
            f"none of these chats is enabled on {platform}: {', '.join(named)}. "
            "Check --platform, or list them in enabled_chats"
        )
    plans = {}
    for chat in source.chats:
        planned = await site.store.run(plan.make, source, chat)
        if planned.marks and not dry_run:
            planned = await _carry_out(site, source, chat, planned)
        plans[chat] = planned
    return _report(source, plans) | {"dry_run": dry_run}


def _read(site: Site, paths: list[str], platform: str) -> Source:
    config = site.config.platforms.get(platform)
    if config is None:
        raise Refusal(
            f"config.yaml has no troupe block for {platform}, nor a {platform}_tag block with `enabled: true`"
            + (". If you have just added one, restart the gateway" if site.tree else "")
        )
    if isinstance(config, BadConfig):
        raise Refusal(str(config))
    try:
        databases = [database.read(Path(path)) for path in dict.fromkeys(paths)]
        return Source(platform, config.policy, databases, legacy_jobs.read_entries(site.config.home))
    except database.NotHermesTag as problem:
        raise Refusal(str(problem)) from None


async def _carry_out(site: Site, source: Source, chat: str, planned: Plan) -> Plan:
    sealed: dict[str, EncryptedFile] = {}
    for item, (path, _) in planned.media.items():
        with suppress(OSError, Unavailable):  # `_write` reports it.
            sealed[item] = await files.encrypt_local(site.store, path, files.describe(path))
    # Paused first: after a crash in between, a job waits for the next import and does not run twice.
    entries = source.cron or {}
    running = [entry for _, entry in planned.jobs.values() if entry in entries and entries[entry].enabled]
    if running:
        try:
            await site.store.offload(
                partial(site.hermes.pause_jobs, site.config.home, running, legacy_jobs.TAKEN_OVER)
            )
        except NotPaused as problem:
            raise Refusal(f"the cron entries of {chat} cannot be taken over: {problem}") from None
    return await site.store.run(_write, source, chat, sealed)


def _write(tx: Tx, source: Source, chat: str, sealed: Mapping[str, EncryptedFile]) -> Plan:
    """Planned afresh, since the chat may have been cleared while its files were sealed."""
    planned, settings = plan.make(tx, source, chat), source.policy.of(chat)
    conversation = chats.ensure(tx, source.platform, chat)
    attached = defaultdict(list)
    for item, (path, message_id) in list(planned.media.items()):
        if file := sealed.get(item):
            media.add(tx, conversation, message_id, file, file.attachment.size)
            attached[message_id].append(file.attachment)
        else:
            del planned.media[item]
            planned.skipped.append(Skipped("media", str(path), "the file cannot be read"))
    for item in sealed.keys() - planned.media.keys():
        tx.remove_media_file(sealed[item].file)
    lines = (replace(line, attachments=tuple(attached[line.id])) for line in planned.messages.values())
    messages.add(tx, [messages.row(tx, conversation, m, m.at + settings.keep_seconds) for m in lines])
    for memory, sources in planned.memories.values():
        memories.add(tx, conversation, memory, settings.tier1_ttl_seconds)
        derivations.add(tx, conversation, "memory", memory.id, sources)
    for adopted, _ in planned.jobs.values():
        jobs.add(tx, conversation, adopted.job)
    ledger.record(tx, conversation, "imported", requester="operator", counts=planned.counts)
    imported.add_audit(tx, conversation, list(planned.audit.values()))
    imported.add_marks(tx, conversation, planned.marks)
    tx.wake("housekeeping")
    return planned


def _report(source: Source, plans: Mapping[str, Plan]) -> dict[str, Any]:
    skipped = defaultdict(list)
    for chat, planned in plans.items():
        for kind, item, reason in planned.skipped:
            skipped[chat, kind, reason].append(item)
    taken = {entry for planned in plans.values() for _, entry in planned.jobs.values()}
    return {
        "platform": source.platform,
        "imported": {chat: planned.counts for chat, planned in plans.items()},
        "jobs": [
            {
                "chat": chat,
                "id": job.id,
                "state": job.state,
                "next_run": job.next_run if job.state == "active" else None,
                "zone": job.task.zone,
                "cron_entry": entry,
                "note": note,
            }
            for chat, planned in plans.items()
            for (job, note), entry in planned.jobs.values()
        ],
        "skipped": [
            {"chat": chat, "kind": kind, "reason": reason, "ids": ids}
            for (chat, kind, reason), ids in skipped.items()
        ],
        "damaged": [f"{db.path}: {row}" for db in source.databases for row in db.damaged],
        "left_in_hermes_cron": sorted(legacy_jobs.still_running(source.cron, source.platform) - taken),
    }
