"""What each kind of work asks of a mandate, and what its approvers are shown."""

import json
from pathlib import Path
from typing import Any

from ...crypto.signatures import digest, digest_bytes
from ..port import Operation
from .descriptors import Descriptor
from .payloads import Payload, parse_payload
from .tasks import Task
from .terms import DataAccess, Request, Spend, Subject, Terms, ToolGrant, ToolUse, Volume
from .transfers import Source
from .verdicts import covers
from .wire import Id, Json, Wire, clip, compact, stable_id

# Mandates have no names for these two, so they need a live mandate but no entry in its `allowedActions`.
TURN = "turn.run"
TOOL = "tool.run"

# Where Hermes's tools name the hosts that they visit. No other tool can be held to a grant's audience.
_URL_ARGUMENTS = {"web_extract": "urls", "browser_navigate": "url", "vision_analyze": "image_url"}


class Draft(Wire):
    """Something to publish in a Task. A file's payload still lacks its attachment."""

    task: Id
    thread: Id | None
    operation_id: Id
    content: Json
    file: Source | None = None
    # Mentioned for as long as they can be.
    asker: Id | None = None
    mandate_id: Id | None = None
    rationale: str | None = None
    # A step's id and its new status. `content` is then made anew from the latest plan, when it is published.
    step: tuple[str, str] | None = None
    # For its approvers: the file that a deliverable offers, and who asked from another platform.
    file_name: str | None = None
    visitor: str | None = None

    @property
    def digest(self) -> str:
        return digest([self.thread, list(self.step) if self.step else self.content])

    @property
    def event_id(self) -> str:
        return stable_id(f"{self.operation_id}:{'artifact-event' if self.file else 'event'}")

    @property
    def idempotency_key(self) -> str:
        return f"{'artifact' if self.file else 'operation'}-{self.operation_id}"

    def thread_in(self, task: Task) -> str:
        return self.thread or task.main_thread

    def payload(self, task: Task, attachment: Descriptor | None = None) -> Payload:
        content = {"version": 1, "threadId": self.thread_in(task), **self.content}
        if seat := task.seats.get(self.asker or ""):
            content["mentions"] = [seat.mention("direct" if seat.acts else "fyi")]
        if attachment:
            content |= {"attachmentIds": [attachment.id], "attachments": [attachment]}
        return parse_payload(content)

    def request(self, task: Task) -> Request:
        payload = self.payload(task)
        if self.file:
            volume = Volume(files=1, total_bytes=self.file.size, actions=1)
            summary = f"Add the file {self.file.name} ({self.file.size} bytes)"
        else:
            size = len(compact(payload.dump()).encode())
            volume = Volume(messages=int(payload.action_name == "message.send"), total_bytes=size, actions=1)
            summary = f"Publish this {payload.kind}"
        gist, reference = payload.gist, digest(payload.dump())
        if self.file_name:
            summary, gist = f"Offer the file {self.file_name} as a deliverable", f"{self.file_name}\n{gist}"
        if self.step:
            summary = gist = f"Mark the plan's step {self.step[0]} as {self.step[1]}"
            reference = self.digest
        return Request(
            operation_id=self.operation_id,
            action=payload.action_name,
            mandate_id=self.mandate_id,
            participant_peer_ids=task.participants,
            data_accesses=(_files("write", task.participants),) if self.file else (),
            volume_delta=volume,
            rationale=clip(self.rationale or "", 4000) or None,
            summary=clip(f"For {self.visitor}: {summary}" if self.visitor else summary, 1000),
            effect=clip(f"Every member of the Task will see:\n{gist}", 2000),
            target=Subject(type=payload.kind, label=clip(gist, 500), reference=reference),
        )


def file_draft(
    task: str, thread: str | None, operation_id: str, file: Source, fields: Json, **more: Any
) -> Draft:
    content = {
        "kind": "artifact_version",
        "artifactId": stable_id(f"{operation_id}:artifact"),
        "artifactVersion": 1,
        "artifactVersionId": stable_id(f"{operation_id}:artifact-version"),
        "artifactType": "file",
        "title": clip(file.name, 500),
        "mediaType": file.mime,
        "fileName": clip(Path(file.name).name, 180),
        "contentHash": file.content_hash,
        **fields,
    }
    return Draft(task=task, thread=thread, operation_id=operation_id, content=content, file=file, **more)


def to_start_turn(task: Task) -> Request:
    """Never charged. It asks for one action because a turn with none left could do nothing."""
    return Request(action=TURN, participant_peer_ids=task.participants, volume_delta=Volume(actions=1))


def to_read(task: Task, file: Descriptor) -> Request:
    return Request(
        operation_id=stable_id(f"read:{task.id}:{file.id}"),
        action="file.read",
        participant_peer_ids=task.participants,
        data_accesses=(_files("read", ()),),
        volume_delta=Volume(files=1, total_bytes=file.size, actions=1),
        summary=clip(f"Read the file {file.name}", 1000),
        effect="The agent decrypts the file and gives it to its model",
        target=Subject(type="file", label=clip(file.name, 500) or "file", reference=digest(file.dump())),
    )


def to_run(task: Task, operation: Operation, price: Spend | None) -> Request:
    # Not canonical JSON, which has no floats.
    call = f"{operation.tool} {json.dumps(operation.arguments, sort_keys=True, ensure_ascii=False)}"
    urls = (
        operation.arguments.get(_URL_ARGUMENTS[operation.tool]) if operation.tool in _URL_ARGUMENTS else None
    )
    audience = " ".join(map(str, urls if isinstance(urls, list) else [urls])) if urls else None
    return Request(
        operation_id=call_id(task.id, operation),
        action=TOOL,
        participant_peer_ids=task.participants,
        tool=ToolUse(tool=operation.tool, action=TOOL, audience=audience),
        spend=price,
        financial_impact={**price.dump(), "kind": "exact"} if price else None,
        volume_delta=Volume(actions=1),
        summary=f"Run the tool {operation.tool}",
        effect=clip(f"The agent will run:\n{call}", 2000),
        target=Subject(
            type="tool", label=clip(call, 500), reference=digest_bytes(call.encode(errors="surrogatepass"))
        ),
    )


def call_id(task_id: str, operation: Operation) -> str:
    return stable_id(f"call:{task_id}:{operation.id}")


def as_applied_to(terms: Terms, request: Request) -> Terms:
    """The terms as they read for a turn, or for one of Hermes's tools, which have no actions of their own."""
    if request.action not in (TURN, TOOL):
        return terms
    if (use := request.tool) is None:
        return terms.model_copy(update={"allowed_actions": (TURN,), "approval_thresholds": ()})
    grant, hosts = terms.tool_grant(use.tool), (use.audience or "").split() or ["*"]
    is_granted = not terms.allowed_tools or (grant and all(covers(grant.audience, host) for host in hosts))
    thresholds = tuple(
        threshold.model_copy(update={"when": threshold.when.model_copy(update={"action": None})})
        if threshold.when.tool == use.tool
        else threshold
        for threshold in terms.approval_thresholds
    )
    grants = (ToolGrant(tool=use.tool, actions=(TOOL,)),) if is_granted else ()
    return terms.model_copy(
        update={"allowed_actions": (TOOL,), "allowed_tools": grants, "approval_thresholds": thresholds}
    )


def _files(permission: str, recipients: tuple[str, ...]) -> DataAccess:
    return DataAccess(
        resource="workroom.attachments",
        permission=permission,
        recipient_peer_ids=recipients,
        classification="workroom",
    )
