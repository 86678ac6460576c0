"""Posts that Hermes itself sends, such as cron results: through the outbox, like all others."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import trio

from ....actors.model.wording import storable
from ....actors.outbox.revisions import Revisable
from ....actors.store import chats, files, ledger, outbox
from ....actors.store.media import EncryptedFile
from ....actors.store.outbox import Draft
from ....actors.store.transaction import Tx
from ....actors.venue import Room, Venue
from ....platforms.port import MAX_FILE_BYTES, Lists, Target, Unavailable
from ....platforms.registry import MANIFESTS
from ...core.tree import Tree
from .site import Refusal, Site, operation

_WAIT_SECONDS = 20


class Queued(NamedTuple):
    text: Revisable
    # Outbox ids: the text's parts, then the files.
    posts: list[str]


def venue_of(tree: Tree, platform: str) -> Venue:
    if platform not in tree.services.venues:
        branch = tree.branches.get(platform)
        raise Refusal(f"{platform} is stopped: {branch.health.reason if branch else 'it is not set up'}")
    return tree.services.venues[platform]


def room_for_posting(tx: Tx, venue: Venue, chat: str) -> Room:
    room = Room(venue, chats.ensure(tx, venue.name, chat))
    if room.settings.mode == "observe":
        raise Refusal(f"{room.conversation} is only observed (setting: mode)")
    if not room.enabled and (room.conversation.switch == "off" or not MANIFESTS[venue.name].replaces_builtin):
        raise Refusal(f"{room.conversation} is not enabled (setting: enabled_chats)")
    return room


async def queue(tree: Tree, platform: str, target: Target, text: str, paths: Sequence[Path] = ()) -> Queued:
    venue, store = venue_of(tree, platform), tree.services.store
    if target.chat.startswith("#"):
        target = replace(target, chat=await _chat_named(venue, target.chat))
    sealed: list[EncryptedFile] = []
    for path in paths:
        try:
            attachment = replace(files.describe(path), name=storable(path.name))
            if (attachment.size or 0) > min(venue.connector.capabilities.max_file_bytes, MAX_FILE_BYTES):
                raise Refusal(f"{path.name} is too large for {platform}, or it takes no files")
            sealed.append(await files.encrypt_local(store, path.resolve(), attachment))
        except (OSError, ValueError, Unavailable) as error:
            raise Refusal(f"{path.name} cannot be read: {error}") from None

    pieces = await split(venue, text)

    def add(tx: Tx) -> Queued:
        room = room_for_posting(tx, venue, target.chat)
        if room.enabled:
            ledger.record(
                tx, room.conversation, "delivery", requester="operator", counts={"files": len(sealed)}
            )
        words = Revisable(target)
        words.show(tx, room, text, pieces)
        uploads = [outbox.add(tx, room.conversation, Draft(target, file=file)) for file in sealed]
        return Queued(words, words.posts + uploads)

    return await store.run(add)


async def split(venue: Venue, text: str) -> list[str]:
    return await venue.services.store.offload(lambda: venue.connector.split(storable(text)))


async def _chat_named(venue: Venue, name: str) -> str:
    """A cron job may deliver to `#reports`. A chat's settings go by its id."""
    try:
        listed = await venue.connector.list_chats() if isinstance(venue.connector, Lists) else {}
    except Unavailable as error:
        raise Refusal(f"{name} cannot be looked up: {error}") from None
    found = [chat for chat, label in listed.items() if label.lstrip("#").lower() == name[1:].lower()]
    if len(found) != 1:
        raise Refusal(f"the bot is in {len(found) or 'no'} chats named {name}; give the chat's id")
    return found[0]


@operation
async def deliver(
    site: Site, platform: str, chat: str, thread: str | None, text: str, paths: list[str]
) -> dict[str, Any]:
    """Wait a little for the outcome. What is still unsent by then stays in the outbox, and a note says so."""
    assert site.tree, "the caller starts a tree where no gateway runs"
    _, posts = await queue(site.tree, platform, Target(chat, thread), text, [Path(path) for path in paths])
    result, deadline = {"message_id": next(iter(posts), "")}, trio.current_time() + _WAIT_SECONDS
    for post in posts:
        while (found := (await site.store.run(outbox.summaries, post))[0])["state"] != "sent":
            if found["state"] in ("refused", "dropped"):
                raise Refusal(f"{platform} refused it: {found['reason']}")
            if found["state"] == "held" or trio.current_time() > deadline:
                why = found["reason"] or "other posts are ahead of it"
                return result | {"note": f"queued, but not delivered yet ({why}); see `troupe outbox`"}
            await trio.sleep(0.05)
    return result
