"""What members publish in a Task, and the part of it that the relay may see."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from .descriptors import Descriptor
from .wire import Handle, Id, Identifier, Instant, Json, Ordinal, Rejected, Wire, require

Status = Literal["executing", "waiting_approval", "blocked", "completed", "cancelled", "expired"]
Text = Annotated[str, Field(pattern=r"\S")]


class Mention(Wire):
    peer_id: Id
    handle: Handle
    peer_type: Literal["HUMAN", "AGENT"]
    intent: Literal["direct", "fyi", "approval_requested"] = "direct"


class Step(Wire):
    id: Identifier
    title: Text = Field(max_length=500)
    status: Status
    assigned_peer_ids: tuple[Id, ...] = Field(default=(), max_length=100)
    depends_on_step_ids: tuple[str, ...] = Field(default=(), max_length=100)
    deadline: Instant | None = None


class Payload(Wire):
    # The action that a mandate must allow, for the kinds that an agent publishes of its own accord.
    action_name: ClassVar[str]

    version: Literal[1]
    kind: str

    @property
    def projection(self) -> Json | None:
        return None

    @property
    def gist(self) -> str:
        """What it says, for the model or for someone who must approve it."""
        return ""


class Addressed(Payload):
    mentions: tuple[Mention, ...] = Field(default=(), max_length=100)


class InThread(Addressed):
    action_name = "message.send"

    thread_id: Id


class TaskMessage(InThread):
    body: Text = Field(max_length=200_000)
    reply_to_event_id: Id | None = None

    @property
    def gist(self) -> str:
        return self.body


class Activity(InThread):
    activity_type: Identifier
    summary: Text = Field(max_length=4000)
    source_event_ids: tuple[Id, ...] = ()
    attributes: dict[str, str] = Field(default_factory=dict)

    @property
    def gist(self) -> str:
        return f"Activity ({self.activity_type}): {self.summary}"


class Plan(Payload):
    action_name = "plan.update"

    plan_id: Id | None = None
    plan_version: Ordinal
    summary: Text = Field(max_length=2000)
    steps: tuple[Step, ...] = Field(min_length=1, max_length=500)

    @model_validator(mode="after")
    def _steps_fit(self) -> Self:
        ids = {step.id for step in self.steps}
        require(len(ids) == len(self.steps), "step ids must be unique")
        for step in self.steps:
            require(set(step.depends_on_step_ids) <= ids - {step.id}, "a step may depend only on other steps")
        return self

    @property
    def projection(self) -> Json:
        return {"kind": self.kind, "version": self.plan_version} | (
            {"id": self.plan_id} if self.plan_id else {}
        )

    @property
    def gist(self) -> str:
        return f"Plan: {self.summary}\n" + "\n".join(f"- {step.title} ({step.status})" for step in self.steps)


class Versioned(Addressed):
    artifact_id: Id
    artifact_version: Ordinal
    artifact_version_id: Id


class ArtifactVersion(Versioned):
    action_name = "file.create"

    artifact_type: Identifier
    title: Text = Field(max_length=500)
    description: str | None = Field(default=None, max_length=4000)
    media_type: str | None = None
    file_name: str | None = None
    attachment_ids: tuple[Id, ...] = Field(default=(), max_length=100)
    attachments: tuple[Descriptor, ...] | None = None
    content_hash: Text

    @model_validator(mode="after")
    def _files_fit(self) -> Self:
        if self.attachments is not None:
            require(
                tuple(file.id for file in self.attachments) == self.attachment_ids, "wrong attachment ids"
            )
        return self

    @property
    def projection(self) -> Json:
        return {
            "kind": self.kind,
            "id": self.artifact_version_id,
            "artifactId": self.artifact_id,
            "artifactVersion": self.artifact_version,
            "attachmentIds": list(self.attachment_ids),
        }

    @property
    def gist(self) -> str:
        return f"File: {self.title} (version {self.artifact_version})\n{self.description or ''}".strip()


class Deliverable(Versioned):
    action_name = "deliverable.submit"

    deliverable_id: Id
    acceptance_criteria: tuple[Annotated[Text, Field(max_length=1000)], ...] = Field(
        min_length=1, max_length=100
    )
    note: str | None = Field(default=None, max_length=4000)

    @property
    def projection(self) -> Json:
        return {
            "kind": self.kind,
            "id": self.deliverable_id,
            "artifactId": self.artifact_id,
            "artifactVersionId": self.artifact_version_id,
        }

    @property
    def gist(self) -> str:
        criteria = "; ".join(self.acceptance_criteria)
        return f"Deliverable, to be accepted if: {criteria}\n{self.note or ''}".strip()


class Cost(Payload, extra="allow"):
    cost_id: Id
    metric: Literal["money", "tokens", "duration_ms", "custom"]

    @property
    def projection(self) -> Json:
        return {"kind": self.kind, "id": self.cost_id}


class ApprovalRequest(Payload, extra="allow"):
    request_id: Id
    requested_approver_peer_ids: tuple[Id, ...] = Field(max_length=100)
    required_approvals: Ordinal
    expires_at: Instant | None = None

    @model_validator(mode="after")
    def _can_be_met(self) -> Self:
        require(self.required_approvals <= len(set(self.requested_approver_peer_ids)), "too few approvers")
        return self

    @property
    def projection(self) -> Json:
        return {
            "kind": self.kind,
            "id": self.request_id,
            "requiredApprovals": self.required_approvals,
            "eligiblePeerIds": list(self.requested_approver_peer_ids),
            **({"expiresAt": self.expires_at} if self.expires_at else {}),
        }


_KINDS: dict[str, type[Payload]] = {
    "message": TaskMessage,
    "activity": Activity,
    "plan": Plan,
    "artifact_version": ArtifactVersion,
    "deliverable": Deliverable,
    "cost": Cost,
    "approval_request": ApprovalRequest,
}


def parse_payload(content: Json) -> Payload:
    if (model := _KINDS.get(str(content.get("kind")))) is None:
        raise Rejected("UNKNOWN_EVENT_KIND")
    return model.parse(content)
