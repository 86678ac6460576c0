"""What the console shows beyond `status`, chat text included, and its verdicts on approvals."""

from dataclasses import asdict
from typing import Any

from ....actors.history.evidence.reasons import REASONS
from ....actors.model.chat import ChatRow
from ....actors.permissions import approvals as approving
from ....actors.store import approvals, chats, inbox, jobs, ledger, media, memories, messages, outbox, turns
from ....actors.store.transaction import Tx
from ....actors.tasks import rules
from ....actors.turns import lifecycle
from ....platforms.port import Person
from . import status, why
from .site import Refusal, Site, find_chat, inquiry, operation

# Who the ledger and the chat are told decided.
OPERATOR = Person("operator", "operator")
_MAX_MEMORIES = 100
_MAX_TEXT_CHARS = 2000
_LEDGER_ENTRIES = 15


@inquiry
async def overview(site: Site) -> dict[str, Any]:
    report = await status.report(site)
    return {**report, "home": str(site.config.home), **await site.store.read(_waiting, site)}


def _waiting(tx: Tx, site: Site) -> dict[str, Any]:
    known = chats.every(tx)
    tree = site.tree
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
        "held": [_held(tx, post) for post in outbox.undelivered(tx) if post["state"] == "held"],
        "quarantined": [item for item in inbox.open_items(tx) if item["state"] == "quarantined"],
    }


def _approval(site: Site, chat: ChatRow, approval: approvals.Approval) -> dict[str, Any]:
    call = approval.call
    return {
        "id": approval.id,
        "chat": str(chat),
        "tool": call.tool,
        "arguments": approving.show(call.arguments),
        "requester": _name(site, chat, call.question.message.author),
        "requester_id": call.question.message.author.id,
        "question": call.question.message.text[:_MAX_TEXT_CHARS],
        "expires_at": approval.expires_at,
        "by_service": call.by_service,
    }


def _held(tx: Tx, post: dict[str, Any]) -> dict[str, Any]:
    entry = outbox.get(tx, chats.get(tx, post["conversation"]), post["id"])
    file = entry and entry.draft.file
    return {**post, "text": entry.draft.text if entry else "", "file": file.attachment.name if file else None}


def _name(site: Site, chat: ChatRow, person: Person) -> str:
    link = site.tree.links.get(chat.platform) if site.tree else None
    return link.directory.name_of(person) if link else person.name or person.id


@inquiry
async def conversation(site: Site, chat: str) -> dict[str, Any]:
    verdicts = (await why.explain(site, chat))["messages"][::-1]
    return await site.store.read(_conversation, site, chat, verdicts)


def _enabled(tx: Tx, site: Site, chat: str) -> ChatRow:
    known = find_chat(tx, chat)
    if not (known and site.is_enabled(known)):
        raise Refusal(f"{chat} is not an enabled chat that has spoken")
    return known


def _conversation(tx: Tx, site: Site, chat: str, verdicts: list[dict[str, Any]]) -> dict[str, Any]:
    known = _enabled(tx, site, chat)
    policy = site.policy(known.platform)
    assert policy, "an enabled chat has one"
    settings = policy.of(known.external_id)
    remembered = memories.every(tx, known)
    entries, grants = ledger.entries(tx, known, _LEDGER_ENTRIES)[::-1], ledger.grants(tx, known)
    people = sorted({*policy.settings.people, *policy.settings.chats.get(known.external_id, settings).people})
    ids = {*settings.admins, *settings.mandate.approvers, *people, *(grant.person for grant in grants)}
    ids |= {each["author"] for each in verdicts}
    ids |= {each[role] for each in entries for role in ("requester", "approver")}
    return {
        "names": {id_: _name(site, known, Person(id_)) for id_ in sorted(filter(None, ids))},
        "verdicts": verdicts,
        "mode": settings.mode,
        "admins": list(settings.admins),
        "mandate": settings.mandate.model_dump(mode="json"),
        "people": people,
        "grants": [asdict(grant) for grant in grants],
        "queue": [
            {
                "running": turn.started,
                "author": _name(site, known, turn.question.message.author),
                "text": turn.question.message.text[:_MAX_TEXT_CHARS],
            }
            for turn in turns.unfinished(tx, known)
        ],
        "tasks": [
            rules.describe(site.chat(known), job)
            for job in jobs.every(tx, known).values()
            if job.status == "open"
        ],
        "evidence": _evidence(tx, site, known),
        "buffered": messages.count(tx, known),
        "memory_count": len(remembered),
        "memories": [
            {
                "id": memory.id,
                "kind": memory.kind,
                "at": memory.at,
                "author": memory.author_name or memory.author,
                "text": memory.text[:_MAX_TEXT_CHARS],
                "answer": memory.answer[:_MAX_TEXT_CHARS],
            }
            for memory in remembered[::-1][:_MAX_MEMORIES]
        ],
        "ledger": entries,
    }


def _evidence(tx: Tx, site: Site, known: ChatRow) -> dict[str, Any] | None:
    """What the latest answer was given. A pick that has since expired or been deleted has no text."""
    given = turns.last_given(tx, known)
    if given is None:
        return None
    files = {record.handle: record.encrypted.attachment for record in media.every(tx, known)}
    picks = []
    for message_id, reason in given.messages:
        message = messages.get(tx, known, message_id)
        said = message and {
            "author": _name(site, known, message.author),
            "at": message.at,
            "text": message.text[:_MAX_TEXT_CHARS],
        }
        if not (message and message.attachments and not message.text):  # Its files are listed instead.
            picks.append({"said": said, "reason": _reason(reason)})
    return {
        "messages": picks,
        "files": [
            {"name": (file := files.get(handle)) and (file.name or file.kind), "reason": _reason(reason)}
            for handle, reason in given.media
        ],
        "memories": list(given.memories),
        "left_out": given.left_out,
    }


def _reason(code: str) -> str:
    return REASONS[code][0] if code in REASONS else code.replace("_", " ")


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
