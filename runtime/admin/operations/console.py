"""The console's overview and what waits there, chat text included, and its verdicts on approvals."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ....actors.model.chat import ChatRow
from ....actors.permissions import approvals as approving
from ....actors.store import approvals, chats, inbox, messages, outbox, turns
from ....actors.store.transaction import Tx
from ....actors.turns import lifecycle
from ....crypto.keys import Unreadable
from ....platforms.port import Edited, Person
from . import status
from .chat_page import MAX_TEXT_CHARS
from .site import Refusal, Site, find_chat, inquiry, operation

# Who the ledger and the chat are told decided.
OPERATOR = Person("operator", "operator")


@inquiry
async def overview(site: Site) -> dict[str, Any]:
    report = await status.report(site)
    for item in await site.store.read(inbox.open_items) if report["quarantined"] else ():
        if item["author"] and (link := site.tree and site.tree.links.get(item["platform"])):
            await link.directory.learn([Person(item["author"])], 1)
    return {**report, "home": str(site.config.home), **await site.store.read(_waiting, site)} | {
        "chats": await site.store.read(_chats, site, await site.chat_names())
    }


def _chats(tx: Tx, site: Site, names: Mapping[str, str]) -> list[dict[str, Any]]:
    """Also those that are not enabled, since their silence needs explaining most."""
    undelivered = Counter(
        post["conversation"] for post in outbox.undelivered(tx) if post["state"] in ("held", "refused")
    )
    stuck = Counter(
        (item["platform"], item["chat"]) for item in inbox.open_items(tx) if item["state"] == "quarantined"
    )
    return [
        {
            "quarantined": stuck[known.platform, known.external_id],
            **status.of_chat(tx, site, known),
            "key": str(known),
            "name": names.get(str(known)) or _unlisted_name(site, known),
            "enabled": site.is_enabled(known),
            "failed": [state for state, _ in turns.latest_results(tx, 1, known)] == ["failed"],
            "undelivered": undelivered[known.id],
            "heard_at": messages.last_heard_at(tx, known),
        }
        for known in chats.every(tx)
    ]


def _unlisted_name(site: Site, chat: ChatRow) -> str | None:
    if chat.direct:
        return f"Direct: {site.name_of(chat, Person(chat.peer.split()[0]))}"
    return None if chat.external_id else f"Alerts to admins on {chat.platform}"


def _waiting(tx: Tx, site: Site) -> dict[str, Any]:
    known = chats.every(tx)
    tree = site.tree
    undelivered = outbox.undelivered(tx)
    return {
        "awake": {
            "actors": [str(each) for each in known if tree and each.id in tree.actors],
            "couriers": [str(each) for each in known if tree and each.id in tree.senders],
        },
        "approvals": [
            _approval(site, each, approval)
            for each in filter(site.is_enabled, known)
            for approval in approvals.unsettled(tx, each).values()
            if approval.state == "pending" and approval.expires_at > tx.now
        ],
        "held": [_held(tx, post) for post in undelivered if post["state"] == "held"],
        "refused": [_held(tx, post) for post in undelivered if post["state"] == "refused"],
        "quarantined": [
            _quarantined(tx, site, item) for item in inbox.open_items(tx) if item["state"] == "quarantined"
        ],
    }


def _approval(site: Site, chat: ChatRow, approval: approvals.Approval) -> dict[str, Any]:
    call = approval.call
    return {
        "id": approval.id,
        "chat": str(chat),
        "tool": call.tool,
        "arguments": approving.show(call.arguments),
        "requester": site.name_of(chat, call.question.message.author),
        "requester_id": call.question.message.author.id,
        "question": call.question.message.text[:MAX_TEXT_CHARS],
        "expires_at": approval.expires_at,
        "by_service": call.by_service,
    }


def _quarantined(tx: Tx, site: Site, item: dict[str, Any]) -> dict[str, Any]:
    known, said = chats.find(tx, item["platform"], item["chat"]), None
    assert known, "the item names it"
    with suppress(Unreadable):  # That may be why it is here.
        event = inbox.read(tx, known, item["seq"]).event
        said = event.message if isinstance(event, Edited) else event
    name = site.name_of(known, getattr(said, "author", Person(item["author"] or "someone")))
    return {**item, "name": name, "text": getattr(said, "text", "")[:MAX_TEXT_CHARS]}


def _held(tx: Tx, post: dict[str, Any]) -> dict[str, Any]:
    entry = outbox.get(tx, chats.get(tx, post["conversation"]), post["id"])
    file = entry and entry.draft.file
    return {**post, "text": entry.draft.text if entry else "", "file": file.attachment.name if file else None}


@operation
async def decide(site: Site, chat: str, approval: str, approved: bool) -> None:
    await site.store.run(_decide, site, chat, approval, approved)


def _decide(tx: Tx, site: Site, chat: str, approval_id: str, approved: bool) -> None:
    known = _enabled(tx, site, chat)
    if not (site.tree and known.platform in site.tree.links):
        raise Refusal(f"{known.platform} is not running, so nobody could be told. Start the gateway first")
    approval = approvals.unsettled(tx, known).get(approval_id)
    if approval is None or approval.state != "pending" or approval.expires_at <= tx.now:
        raise Refusal(f"approval {approval_id} is no longer pending")
    if approval.call.by_service and approved:
        raise Refusal(f"only {known.platform}'s own approvers can allow this call")
    approving.settle(tx, site.chat(known), approval, OPERATOR, approved)
    if approved:
        lifecycle.resume(tx, known, approval)


def _enabled(tx: Tx, site: Site, chat: str) -> ChatRow:
    known = find_chat(tx, chat)
    if not (known and site.is_enabled(known)):
        raise Refusal(f"{chat} is not an enabled chat that has spoken")
    return known
