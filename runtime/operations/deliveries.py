"""Posts that Hermes itself sends, such as cron results: through the outbox, like all others."""

from collections.abc import Sequence
from pathlib import Path

import trio

from ...actors import files
from ...actors.store import conversations, ledger, outbox
from ...actors.store.media import Sealed
from ...actors.store.outbox import Draft
from ...actors.store.transaction import Tx
from ...actors.venue import Room, Venue
from ...platforms.catalogue import CATALOGUE
from ...platforms.port import MAX_FILE_BYTES, Target, Unavailable
from ..tree import Tree
from .site import Refusal, Site, operation

_WAIT_SECONDS = 20


def venue_of(tree: Tree, platform: str) -> Venue:
    if platform not in tree.services.venues:
        branch = tree.branches.get(platform)
        raise Refusal(f"{platform} is stopped: {branch.health.reason if branch else 'it is not set up'}")
    return tree.services.venues[platform]


def room_for_posting(tx: Tx, venue: Venue, chat: str) -> Room:
    room = Room(venue, conversations.ensure(tx, venue.name, chat))
    if room.settings.mode == "observe":
        raise Refusal(f"{room.conversation} is only observed (setting: mode)")
    if not room.enabled and (room.conversation.switch == "off" or not CATALOGUE[venue.name].replaces_builtin):
        raise Refusal(f"{room.conversation} is not enabled (setting: enabled_chats)")
    return room


async def queue(
    tree: Tree, platform: str, target: Target, text: str, paths: Sequence[Path] = ()
) -> list[str]:
    """Returns the outbox ids of the last part of the text, and of each file."""
    venue, store = venue_of(tree, platform), tree.services.store
    sealed: list[Sealed] = []
    for path in paths:
        try:
            attachment = files.describe(path)
            if (attachment.size or 0) > min(venue.connector.capabilities.max_file_bytes, MAX_FILE_BYTES):
                raise Refusal(f"{path.name} is too large for {platform}, or it takes no files")
            sealed.append(await files.seal_local(store, path.resolve(), attachment))
        except (OSError, Unavailable) as error:
            raise Refusal(f"{path.name} cannot be read: {error}") from None

    def add(tx: Tx) -> list[str]:
        room = room_for_posting(tx, venue, target.chat)
        if room.enabled:
            ledger.record(
                tx, room.conversation, "delivery", requester="operator", counts={"files": len(sealed)}
            )
        posts = [room.post(tx, target, text)] if text.strip() else []
        return posts + [outbox.add(tx, room.conversation, Draft(target, file=file)) for file in sealed]

    return await store.run(add)


@operation
async def deliver(
    site: Site, platform: str, chat: str, thread: str | None, text: str, paths: list[str]
) -> str:
    """Wait a little for the outcome. What is still unsent by then stays in the outbox."""
    assert site.tree, "the caller starts a tree where no gateway runs"
    posts = await queue(site.tree, platform, Target(chat, thread), text, [Path(path) for path in paths])
    with trio.move_on_after(_WAIT_SECONDS):
        for post in posts:
            while (found := (await site.store.run(outbox.summaries, post))[0])["state"] not in (
                "sent",
                "held",
            ):
                if found["state"] == "refused":
                    raise Refusal(f"{platform} refused it: {found['reason']}")
                await trio.sleep(0.05)
    return posts[0] if posts else ""
