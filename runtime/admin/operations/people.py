"""Erasing one person in every chat."""

import json
from collections import Counter
from math import inf
from pathlib import Path
from typing import Any

from ....actors.chat import erasing_people, forgetting
from ....actors.chat.erasing_people import Traces
from ....actors.chat.maker import ChatMaker
from ....actors.model.chat import Policy
from ....actors.model.settings import PlatformSettings
from ....actors.store import chats, expiry, forgotten, ledger
from ....actors.store.folders import Folders
from ....actors.store.transaction import Tx
from ....crypto.keys import write_private
from .site import Refusal, Site, inquiry, operation

_SLICE = 200
Found = dict[int, Traces]


@inquiry
async def traces(site: Site, written: str) -> dict[str, Any]:
    """`written` is an id, or `platform/id`."""
    platform, _, found = await _find(site, written)
    return {"platform": platform, **_counts(found)}


@operation
async def erase(site: Site, written: str) -> dict[str, Any]:
    platform, ids, found = await _find(site, written)
    now = _maker(site, platform).clock.service_time(site.store.now())
    until = max([now, *(each.latest for each in found.values())])
    _note(site.store.folders, platform, ids, until)
    return {"platform": platform, **_counts(await _erase(site, platform, ids, until))}


async def erase_again(site: Site, live: Folders) -> None:
    """In a restored store, everyone who was ever erased in this home."""
    for entry in _noted(live.forgotten):
        await _erase(site, entry["platform"], set(entry["ids"]), entry["until"])


async def _find(site: Site, written: str) -> tuple[str, set[str], Found]:
    named, _, id_ = written.strip().partition("/")
    platforms = {*site.config.platforms, *(known.platform for known in await site.store.read(chats.every))}
    is_qualified = named in platforms and id_
    platforms, id_ = ({named}, id_) if is_qualified else (platforms, written.strip())
    if not id_:
        raise Refusal("give a person's id")
    found = {platform: await _survey(site, platform, {id_}, inf) for platform in sorted(platforms)}
    likely = [platform for platform, its in found.items() if any(_counts(its).values())]
    if not (likely or is_qualified):
        raise Refusal(
            f"nothing is stored of {id_[:80]!r}. Give the exact id, and not a name. "
            "To bar an id's past all the same, write it as platform/id"
        )
    if len(likely := likely or list(found)) != 1:
        choices = " or ".join(f"{platform}/{id_}" for platform in likely)
        raise Refusal(f"say which platform's {id_} is meant: {choices}")
    (platform,) = likely
    ids = {id_}.union(*(each.ids for each in found[platform].values()))
    return platform, ids, found[platform] if ids == {id_} else await _survey(site, platform, ids, inf)


async def _survey(site: Site, platform: str, ids: set[str], until: float) -> Found:
    return {
        known.id: await site.store.read(
            lambda tx, chat: erasing_people.find(tx, chats.get(tx, chat), ids, until), known.id
        )
        for known in await site.store.read(chats.every)
        if known.platform == platform
    }


async def _erase(site: Site, platform: str, ids: set[str], until: float) -> Found:
    """They are barred first, so that nothing of theirs arrives behind the search."""
    store, maker = site.store, _maker(site, platform)
    await store.run(forgotten.add, platform, ids, until)
    found = await _survey(site, platform, ids, until)

    def delete(tx: Tx, chat: int, some: list[str]) -> None:
        forgetting.delete_messages(tx, maker.get(tx, chat), set(some))

    def finish(tx: Tx, chat: int) -> None:
        here, its = maker.get(tx, chat), found[chat]
        if its.is_their_dm:
            erasing_people.clear_dm(tx, here, until)
        else:
            erasing_people.erase_the_rest(tx, here, ids, until)
        if counts := +Counter(_counts({chat: its})):
            ledger.record(tx, here, "person_erased", requester=min(ids), counts=counts)

    for chat, its in found.items():
        lines = [] if its.is_their_dm else sorted(its.messages)
        for start in range(0, len(lines), _SLICE):
            await store.run(delete, chat, lines[start : start + _SLICE])
        await store.run(finish, chat)
    await store.wait_for_removals()
    await store.run_between_commits(expiry.empty_log)
    return found


def _maker(site: Site, platform: str) -> ChatMaker:
    """A platform that has lost its settings must still forget."""
    if site.tree and platform in site.tree.links:
        return site.tree.links[platform].chats
    return ChatMaker(platform, site.policy(platform) or Policy(PlatformSettings()), site.store.folders)


def _counts(found: Found) -> dict[str, int]:
    every = found.values()
    return {
        "chats": sum(bool(each.messages or each.memories or each.tasks) for each in every),
        "messages": sum(len(each.messages) for each in every),
        "files": sum(each.files for each in every),
        "memories": sum(each.memories for each in every),
        "tasks": sum(each.tasks for each in every),
        "dms": sum(each.is_their_dm for each in every),
    }


def _noted(path: Path) -> list[dict[str, Any]]:
    try:
        return list(json.loads(path.read_bytes())) if path.exists() else []
    except (OSError, ValueError, TypeError) as error:
        raise Refusal(f"{path}, the list of erased people, cannot be read: {error}") from None


def _note(folders: Folders, platform: str, ids: set[str], until: float) -> None:
    entries = [*_noted(folders.forgotten), {"platform": platform, "ids": sorted(ids), "until": until}]
    write_private(folders.forgotten, json.dumps(entries, indent=1).encode())
