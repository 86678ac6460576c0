"""Posts that Hermes itself sends, such as cron results: through the outbox, like all others."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import trio

from ....actors.model.chat import Chat
from ....actors.model.wording import storable
from ....actors.outbox import posting
from ....actors.outbox.revisions import Revisable
from ....actors.store import files, ledger, outbox
from ....actors.store.media import EncryptedFile
from ....actors.store.outbox import Draft
from ....actors.store.transaction import Tx
from ....platforms.port import MAX_FILE_BYTES, ApprovalCard, Lists, Target, Unavailable
from ....platforms.registry import MANIFESTS
from ...core.link import PlatformLink
from ...core.tree import Tree
from .site import Refusal, Site, operation

_WAIT_SECONDS = 20


class Queued(NamedTuple):
    text: Revisable
    # Outbox ids: the text's parts, then the files.
    posts: list[str]


def link_of(tree: Tree, platform: str) -> PlatformLink:
    if platform not in tree.links:
        branch = tree.branches.get(platform)
        raise Refusal(f"{platform} is stopped: {branch.health.reason if branch else 'it is not set up'}")
    return tree.links[platform]


def chat_for_posting(tx: Tx, link: PlatformLink, external_id: str) -> Chat:
    chat = link.chats.ensure(tx, external_id)
    if chat.settings.mode == "observe":
        raise Refusal(f"{chat} is only observed (setting: mode)")
    if not chat.enabled and (chat.switch == "off" or not MANIFESTS[link.name].replaces_builtin):
        raise Refusal(f"{chat} is not enabled (setting: enabled_chats)")
    return chat


async def queue(tree: Tree, platform: str, target: Target, text: str, paths: Sequence[Path] = ()) -> Queued:
    link, store = link_of(tree, platform), tree.store
    if target.chat.startswith("#"):
        target = replace(target, chat=await _chat_named(link, target.chat))
    encrypted: list[EncryptedFile] = []
    for path in paths:
        try:
            attachment = replace(files.describe(path), name=storable(path.name))
            if (attachment.size or 0) > min(link.connector.capabilities.max_file_bytes, MAX_FILE_BYTES):
                raise Refusal(f"{path.name} is too large for {platform}, or it takes no files")
            encrypted.append(await files.encrypt_local(store, path.resolve(), attachment))
        except (OSError, ValueError, Unavailable) as error:
            raise Refusal(f"{path.name} cannot be read: {error}") from None

    pieces = await split(link, text)

    def add(tx: Tx) -> Queued:
        chat = chat_for_posting(tx, link, target.chat)
        if chat.enabled:
            ledger.record(tx, chat, "delivery", requester="operator", counts={"files": len(encrypted)})
        words = Revisable(target)
        words.show(tx, chat, text, pieces)
        lines = {file: f"(the file {file.attachment.name})" for file in encrypted if chat.enabled}
        uploads = [outbox.add(tx, chat, Draft(target, file=file, line=lines.get(file))) for file in encrypted]
        return Queued(words, words.posts + uploads)

    return await store.run(add)


async def revise(link: PlatformLink, words: Revisable, text: str, final: bool) -> None:
    pieces = await split(link, text)
    await link.store.run(
        lambda tx: words.show(tx, link.chats.ensure(tx, words.target.chat), text, pieces, final=final)
    )


async def chat_of(link: PlatformLink, external_id: str) -> Chat:
    return await link.store.run(link.chats.ensure, external_id)


async def notify(link: PlatformLink, target: Target, text: str) -> None:
    await link.store.run(lambda tx: posting.notify(tx, link.chats.ensure(tx, target.chat), target, text))


async def post_whole(
    link: PlatformLink,
    target: Target,
    text: str,
    approval: ApprovalCard | None = None,
    replaces: str | None = None,
) -> str:
    """One post, with a card or in place of an earlier post. Returns its outbox id."""

    def add(tx: Tx) -> str:
        chat = link.chats.ensure(tx, target.chat)
        if approval:
            return posting.post(tx, chat, target, text, approval=approval)
        return outbox.add(tx, chat, Draft(target, text, replaces=replaces))

    return await link.store.run(add)


async def split(link: PlatformLink, text: str) -> list[str]:
    return await link.store.offload(lambda: link.connector.split(storable(text)))


async def _chat_named(link: PlatformLink, name: str) -> str:
    """A cron job may deliver to `#reports`. A chat's settings go by its id."""
    try:
        listed = await link.connector.list_chats() if isinstance(link.connector, Lists) else {}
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
