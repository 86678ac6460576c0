"""Looking into the inbox, the outbox, the ledger and the cursors, and settling what waits for a person."""

from typing import Any

from ....actors.outbox import sender
from ....actors.store import chats, inbox, ledger, outbox, state
from ....actors.store.transaction import Tx
from ....actors.turns import replies
from .site import Refusal, Site, find_chat, inquiry, operation

CURSOR_PREFIX = "cursor"


@inquiry
async def events(site: Site) -> list[dict[str, Any]]:
    return await site.store.read(inbox.open_items)


@operation
async def settle_event(site: Site, seq: int, retry: bool) -> None:
    def settle(tx: Tx) -> None:
        item = next((each for each in inbox.open_items(tx) if each["seq"] == seq), None)
        if not (item and (inbox.release if retry else inbox.drop)(tx, seq)):
            raise Refusal(f"inbox item {seq} is not in quarantine")
        chat, outcome = chats.ensure(tx, item["platform"], item["chat"]), "retry" if retry else "drop"
        ledger.record(
            tx,
            chat,
            "event_settled",
            requester=item["author"],
            approver="operator",
            action=item["event"],
            outcome=outcome,
        )

    await site.store.run(settle)


@inquiry
async def posts(site: Site) -> list[dict[str, Any]]:
    return await site.store.read(outbox.undelivered)


@operation
async def settle_post(site: Site, post: str, how: str) -> str:
    """`how` is `sent` (it arrived), `drop` or `retry`. Returns the post's whole id."""
    return await site.store.run(_settle_post, site, post.strip().lower(), how)


def _settle_post(tx: Tx, site: Site, written: str, how: str) -> str:
    found = outbox.summaries(tx, written) if len(written) >= 4 else []
    if len(found) != 1:
        raise Refusal(f"{len(found)} posts have an id that begins with {written!r}; see `troupe outbox list`")
    post, chat, now_is = (found[0][key] for key in ("id", "conversation", "state"))
    if now_is != "held" and not (how == "drop" and now_is in ("pending", "parked", "refused")):
        raise Refusal(f"post {post} is {now_is}, not held")
    if how == "retry":
        outbox.defer(tx, post, "pending", "an operator asked for it to be sent again", 0, 0)
    elif how == "drop":
        outbox.dismiss(tx, post)
    else:
        sender.confirm(tx, site.chat(chats.get(tx, chat)), post, "", replies.note_delivered)
    ledger.record(tx, chats.get(tx, chat), "post_settled", approver="operator", action=post, outcome=how)
    tx.wake("sender", chat)
    return str(post)


@inquiry
async def audit(
    site: Site, /, chat: str | None, limit: int, with_calls: bool = False, **only: Any
) -> list[dict[str, Any]]:
    """`only` are the fields of a `ledger.Filter`."""
    chat = chat and await site.chat_called(chat)

    def read(tx: Tx) -> list[dict[str, Any]]:
        known = find_chat(tx, chat) if chat else None
        if chat and not known:
            raise Refusal(f"nothing is known of a chat {chat}")
        return ledger.entries(tx, known, limit, ledger.Filter(**only), with_calls)

    return await site.store.read(read)


@operation
async def saved(site: Site, platform: str, prefix: str) -> dict[str, Any]:
    """A connector's own state, for when doctor builds one outside the gateway."""
    return await site.store.read(state.load, platform, prefix)


@inquiry
async def cursors(site: Site) -> dict[str, dict[str, Any]]:
    return await site.store.read(
        lambda tx: {name: state.load(tx, name, CURSOR_PREFIX, "damaged") for name in site.config.platforms}
    )


@operation
async def reset_cursors(site: Site, platform: str | None) -> str:
    """Returns the platform, which need not be named where only one has a cursor."""
    saved = {
        name: found for name, found in (await cursors(site)).items() if found and platform in (None, name)
    }
    if len(saved) != 1:
        raise Refusal(
            f"name one of: {', '.join(saved)}" if saved else f"{platform or 'this profile'} has no cursor"
        )
    ((name, found),) = saved.items()
    await site.store.run(state.save, name, dict.fromkeys(found))
    if site.tree and name in site.tree.links:
        site.tree.reconnect(name)
    return name
