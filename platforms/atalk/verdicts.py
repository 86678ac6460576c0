"""Whether verified terms allow a request. The first rule that objects decides."""

from collections.abc import Collection, Iterator, Mapping
from typing import Literal
from urllib.parse import urlsplit

from .terms import Request, Terms, Trigger, Volume
from .wire import Wire, seconds


class Allowed(Wire):
    status: Literal["permitted"] = "permitted"


class Denied(Wire):
    status: Literal["denied"] = "denied"
    code: str
    detail: str | None = None

    def __str__(self) -> str:
        return f"{self.code} ({self.detail})" if self.detail else self.code


class NeedsApproval(Wire):
    status: Literal["requires_approval"] = "requires_approval"
    threshold_ids: tuple[str, ...]
    reason: Literal["THRESHOLD", "DELEGATION"]
    request_ids: tuple[str, ...] | None = None


Verdict = Allowed | Denied | NeedsApproval


def evaluate(
    terms: Terms, request: Request, acting: str, approvers: Mapping[str, Collection[str]], now: float
) -> Verdict:
    """`approvers` holds, by threshold id, those whose signed approval has been verified."""
    return next(_objections(terms, request, acting, approvers, now), Allowed())


def _objections(
    terms: Terms, request: Request, acting: str, approvers: Mapping[str, Collection[str]], now: float
) -> Iterator[Verdict]:
    yield from _lifetime(terms, request, now)
    yield from _delegation(terms, request, acting)
    yield from _grants(terms, request)
    yield from _spend(terms, request)
    for metric, maximum, total in volumes(terms, request.volume_used, request.volume_delta):
        if total > maximum:
            yield Denied(code="VOLUME_LIMIT_EXCEEDED", detail=metric)
    missing = tuple(
        threshold.id
        for threshold in terms.approval_thresholds
        if _triggers(threshold.when, request)
        and len({*approvers.get(threshold.id, ())} & {*threshold.approver_peer_ids})
        < threshold.required_approvals
    )
    if missing:
        yield NeedsApproval(threshold_ids=missing, reason="THRESHOLD")


def volumes(terms: Terms, *counts: Volume) -> Iterator[tuple[str, int, int]]:
    """Each limited metric, with its maximum and its total over `counts`."""
    if (limits := terms.volume_limits) is None:
        return
    for metric, maximum, total in (
        ("messages", limits.max_messages, sum(count.messages for count in counts)),
        ("files", limits.max_files, sum(count.files for count in counts)),
        ("totalBytes", limits.max_total_bytes, sum(count.total_bytes for count in counts)),
        ("actions", limits.max_actions, sum(count.actions for count in counts)),
    ):
        if maximum is not None:
            yield metric, maximum, total
    for metric, maximum in limits.custom.items():
        yield metric, maximum, sum(count.custom.get(metric, 0) for count in counts)


def _lifetime(terms: Terms, request: Request, now: float) -> Iterator[Verdict]:
    if request.mandate_id not in (None, terms.mandate_id):
        yield Denied(code="MANDATE_MISMATCH")
    if now < seconds(terms.valid_from):
        yield Denied(code="MANDATE_NOT_YET_VALID")
    if now >= seconds(terms.valid_until):
        yield Denied(code="MANDATE_EXPIRED")
    for condition in terms.end_conditions:
        is_due = condition.type == "deadline" and (condition.at is None or now >= seconds(condition.at))
        if is_due or condition.id in request.met_end_condition_ids:
            yield Denied(code="MANDATE_ENDED")


def _delegation(terms: Terms, request: Request, acting: str) -> Iterator[Verdict]:
    rules, depth = terms.delegation, request.delegation_depth
    if acting == terms.actor_peer_id:
        if depth != 0:
            yield Denied(code="DELEGATION_DEPTH_EXCEEDED")
    elif not rules.allowed or acting not in rules.allowed_delegate_peer_ids:
        yield Denied(code="DELEGATION_DENIED")
    elif not 1 <= depth <= rules.max_depth:
        yield Denied(code="DELEGATION_DEPTH_EXCEEDED")
    elif rules.require_principal_approval and not request.principal_approved_delegation:
        yield NeedsApproval(threshold_ids=(), reason="DELEGATION")


def _grants(terms: Terms, request: Request) -> Iterator[Verdict]:
    if not set(request.participant_peer_ids) <= set(terms.allowed_participant_peer_ids):
        yield Denied(code="PARTICIPANT_DENIED")
    if request.action not in terms.allowed_actions:
        yield Denied(code="ACTION_DENIED")
    if use := request.tool:
        tool = terms.tool_grant(use.tool)
        if not (tool and use.action in tool.actions and covers(tool.audience, use.audience)):
            yield Denied(code="TOOL_DENIED")
    for access in request.data_accesses:
        data = next((grant for grant in terms.allowed_data if grant.resource == access.resource), None)
        if not (
            data
            and access.permission in data.permissions
            and set(access.recipient_peer_ids) <= set(data.allowed_recipient_peer_ids)
        ):
            yield Denied(code="DATA_DENIED", detail=access.resource)


def _spend(terms: Terms, request: Request) -> Iterator[Verdict]:
    if (spend := request.spend) is None:
        return
    room = [
        bound
        for limit in terms.spend_limits
        if limit.currency == spend.currency
        for bound in (
            limit.maximum_amount_minor - request.spend_used_minor_by_limit.get(limit.key, 0),
            limit.maximum_per_operation_minor,
        )
        if bound is not None
    ]
    if not room or spend.amount_minor > min(room):
        yield Denied(code="SPEND_LIMIT_EXCEEDED")


def _triggers(when: Trigger, request: Request) -> bool:
    spend, tool = request.spend, request.tool.tool if request.tool else None
    classifications = [access.classification for access in request.data_accesses]
    return (
        when.action in (None, request.action)
        and when.tool in (None, tool)
        and when.data_classification in (None, *classifications)
        and (
            when.amount_above_minor is None
            or bool(
                spend and spend.currency == when.currency and spend.amount_minor > when.amount_above_minor
            )
        )
    )


def covers(audience: str | None, requested: str | None) -> bool:
    """Whether a grant's list of hosts, if it has one, includes this host or URL."""
    if not audience:
        return True
    if not requested:
        return False
    return any(_entry_covers(entry, requested) for entry in audience.replace(",", " ").split())


def _entry_covers(entry: str, requested: str) -> bool:
    allowed, host = _host(entry.removeprefix("*.")), _host(requested)
    if entry == "*" or not allowed or not host:
        return entry.lower() in ("*", requested.lower())
    return host == allowed or (entry.startswith("*.") and host.endswith(f".{allowed}"))


def _host(address: str) -> str:
    # Browsers read a backslash as a slash, so `evil.test\@good.test` leads to the former.
    address = address.strip().replace("\\", "/")
    try:
        return (urlsplit(address if "://" in address else f"//{address}").hostname or "").rstrip(".")
    except ValueError:
        return ""
