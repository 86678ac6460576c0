"""Commands about what people may do: mandate, usage, approvals and lent tools."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from math import inf

from ....platforms.port import Message, Person
from ...model import schedule, tools
from ...model.chat import Chat
from ...model.mandate import Budget, Rights
from ...model.wording import inline
from ...permissions import approvals as approving
from ...permissions import budgets
from ...permissions.rights import current_rights
from ...store import ledger
from ...store.approvals import Approval
from ...store.transaction import Tx
from ...turns import lifecycle
from .call import Call, Usage

_DAILY = ("turns", "tool_calls", "tokens", "files", "file_bytes")
_GRANT = re.compile(r"(\S+)\s+(\S+)\s+for\s+(\d+\s?[a-z]+)(?:,?\s+([1-9]\d{0,5})\s+uses?)?", re.I)


def _rights(call: Call, person: Person) -> Rights:
    return current_rights(call.chat, person)


def _listed(call: Call, names: Iterable[str]) -> str:
    return ", ".join(map(inline, names)) or call.chat.phrase("none")


def mandate(call: Call) -> str:
    chat, person = call.chat, call.event.author
    rights = _rights(call, person)
    terms = rights.mandate
    outright = [tool for tool in terms.tools if tool not in terms.ask_first]
    lines = [
        chat.phrase(
            "mandate",
            who=inline(chat.name_of(person)),
            tools=chat.phrase("all_tools") if rights.owner else _listed(call, outright),
            ask_first=_listed(call, terms.ask_first),
            grantable=_listed(call, terms.grantable),
            approvers=_listed(call, (chat.name_of(Person(id_)) for id_ in rights.approvers)),
        )
    ]
    lines += [f"- {_loan(call, loan)}" for loan in ledger.grants(call.tx, chat, person.ids)]
    if terms.expires:
        key = "mandate_expired" if rights.expired(call.tx.now) else "mandate_expires"
        lines.append(f"- {chat.phrase(key, when=call.chat.moment(terms.expires.timestamp()))}")
    granted = tools.matching({*terms.tools, *terms.ask_first}) - chat.service_tools
    if rights.owner or any(
        tools.opens_the_seal(tool, terms.remote_tools, bool(chat.settings.sandbox)) for tool in granted
    ):
        lines.append(f"- {chat.phrase('seal_open')}")
    return "\n".join(lines)


def usage(call: Call) -> str:
    chat, person = call.chat, call.event.author
    # What happens in other chats is shown only where a limit makes it matter.
    always = [Budget(scope, metric, "day", inf) for scope in ("chat", "person_in_chat") for metric in _DAILY]
    figures: dict[str, list[str]] = {}
    for budget in {
        replace(each, most=0): each for each in (*always, *_rights(call, person).budgets)
    }.values():
        amounts = [budgets.used(call.tx, chat, person, budget), *[budget.most] * (budget.most != inf)]
        figures.setdefault(budget.scope, []).append(
            f"{chat.phrase(f'metric_{budget.metric}')} "
            + "/".join(budgets.figure(budget.metric, amount) for amount in amounts)
            + (f" ({chat.phrase('period_month')})" if budget.period == "month" else "")
        )
    lines = (f"- {chat.phrase(f'scope_{scope}')}: {', '.join(its)}" for scope, its in figures.items())
    return "\n".join([chat.phrase("usage_today", resets=budgets.resets_at(chat, call.tx.now)), *lines])


def judge(
    tx: Tx, chat: Chat, approval: str, person: Person, approved: bool, verified: bool = False
) -> str | None:
    """Apply a verdict, typed or clicked. Returns what to tell this person, if the chat is not told anyway."""
    result = approving.judge(tx, chat, approval, person, approved, verified)
    if not isinstance(result, Approval):
        return result
    lifecycle.resume(tx, chat, result)
    return None


def approve(call: Call) -> str | None:
    return judge(call.tx, call.chat, call.one_argument(), call.event.author, approved=True)


def deny(call: Call) -> str | None:
    return judge(call.tx, call.chat, call.one_argument(), call.event.author, approved=False)


def grant(call: Call) -> str:
    chat, match = call.chat, _GRANT.fullmatch(call.arguments)
    seconds = match and schedule.duration(match[3])
    if not match or not seconds:
        raise Usage
    person, tool = _person(call, match[1]), match[2].strip("`")
    terms = _rights(call, person).mandate
    if not tools.covers(terms.grantable, tool):
        call.record("grant", outcome="denied:not_grantable")
        return chat.phrase("not_grantable", tool=inline(tool, 40), grantable=_listed(call, terms.grantable))
    loan = ledger.Grant(person.id, tool, call.tx.now + seconds, int(match[4]) if match[4] else None)
    ledger.grant(call.tx, chat, loan)
    ledger.record(
        call.tx,
        chat,
        "grant",
        requester=person.id,
        approver=call.event.author.id,
        action=tool,
        counts={"seconds": seconds, "uses": loan.uses_left or 0},
    )
    reply = [chat.phrase("granted", who=inline(chat.name_of(person)), loan=_loan(call, loan))]
    if not _is_known(call, person):
        reply.append(chat.phrase("grantee_unknown"))
    if tools.opens_the_seal(tool, terms.remote_tools, bool(chat.settings.sandbox)):
        reply.append(chat.phrase("seal_open"))
    return " ".join(reply)


def revoke(call: Call) -> str:
    """Takes back the person's approved and pending calls too."""
    tx, chat, words = call.tx, call.chat, call.arguments.split()
    if len(words) not in (1, 2):
        raise Usage
    person, tool = _person(call, words[0]), words[1].strip("`") if words[1:] else None

    def is_meant(approval: Approval) -> bool:
        return person.id in approval.call.question.message.author.ids and tool in (None, approval.call.tool)

    count = ledger.revoke(tx, chat, person.id, tool)
    count += approving.cancel(tx, chat, is_meant, call.event.author)
    if count:
        ledger.record(
            tx,
            chat,
            "revoke",
            requester=person.id,
            approver=call.event.author.id,
            counts={"items": count},
        )
    return chat.phrase(
        "revoked" if count else "nothing_to_revoke", who=inline(chat.name_of(person)), count=count
    )


def _person(call: Call, written: str) -> Person:
    """A mention or an id. Never a display name, which anyone can take."""
    person_id = written.strip("<>`").removeprefix("@").partition("|")[0]
    if not re.fullmatch(r"[!-~]{1,128}", person_id):
        raise Usage
    return next((person for person in _mentioned(call) if person_id in person.ids), Person(person_id))


def _mentioned(call: Call) -> Sequence[Person]:
    return call.event.mentions if isinstance(call.event, Message) else ()


def _is_known(call: Call, person: Person) -> bool:
    present = [call.event.author, *_mentioned(call)]
    return person.id in call.speakers or any(person.id in known.ids for known in present)


def _loan(call: Call, loan: ledger.Grant) -> str:
    key = "loan" if loan.uses_left is None else "loan_with_uses"
    return call.chat.phrase(
        key, tool=inline(loan.tool), until=call.chat.moment(loan.expires_at), uses=loan.uses_left
    )
