"""What a mandate grants, and what an operation asks of it."""

from typing import Literal

from pydantic import Field

from .wire import Count, Id, Instant, Json, Wire

Period = Literal["mandate", "day", "week", "month"]


class DataGrant(Wire):
    resource: str
    permissions: tuple[str, ...]
    allowed_recipient_peer_ids: tuple[str, ...] = ()


class ToolGrant(Wire):
    tool: str
    actions: tuple[str, ...]
    audience: str | None = None


class SpendLimit(Wire):
    currency: str
    maximum_amount_minor: Count
    maximum_per_operation_minor: Count | None = None
    period: Period

    @property
    def key(self) -> str:
        return f"{self.currency}:{self.period}"


class VolumeLimits(Wire):
    max_messages: Count | None = None
    max_files: Count | None = None
    max_total_bytes: Count | None = None
    max_actions: Count | None = None
    custom: dict[str, Count] = Field(default_factory=dict)


class Delegation(Wire):
    allowed: bool
    max_depth: Count = 0
    allowed_delegate_peer_ids: tuple[str, ...] = ()
    require_principal_approval: bool = True


class Trigger(Wire):
    action: str | None = None
    tool: str | None = None
    amount_above_minor: Count | None = None
    currency: str | None = None
    data_classification: str | None = None


class Threshold(Wire):
    id: str
    when: Trigger
    required_approvals: int = Field(ge=1)
    approver_peer_ids: tuple[str, ...]


class EndCondition(Wire):
    id: str
    type: str
    at: Instant | None = None
    currency: str | None = None
    metric: str | None = None


class Terms(Wire):
    version: Literal[1]
    mandate_id: Id
    revision: int
    workroom_id: Id
    principal_peer_id: Id
    actor_peer_id: Id
    issued_by_peer_id: Id
    valid_from: Instant
    valid_until: Instant
    allowed_participant_peer_ids: tuple[str, ...]
    allowed_actions: tuple[str, ...] = ()
    allowed_data: tuple[DataGrant, ...] = ()
    allowed_tools: tuple[ToolGrant, ...] = ()
    spend_limits: tuple[SpendLimit, ...] = ()
    volume_limits: VolumeLimits | None = None
    delegation: Delegation
    approval_thresholds: tuple[Threshold, ...] = ()
    end_conditions: tuple[EndCondition, ...] = ()

    @property
    def key(self) -> str:
        """Usage is counted per revision."""
        return f"{self.mandate_id}:{self.revision}"

    def tool_grant(self, tool: str) -> ToolGrant | None:
        return next((grant for grant in self.allowed_tools if grant.tool == tool), None)


class Volume(Wire):
    messages: Count = 0
    files: Count = 0
    total_bytes: Count = 0
    actions: Count = 0
    custom: dict[str, Count] = Field(default_factory=dict)


class ToolUse(Wire):
    tool: str
    action: str
    audience: str | None = None


class DataAccess(Wire):
    resource: str
    permission: str
    recipient_peer_ids: tuple[str, ...] = ()
    classification: str | None = None


class Spend(Wire):
    currency: str = Field(pattern=r"^[A-Z]{3}$")
    amount_minor: Count


class Subject(Wire):
    type: str
    label: str
    reference: str | None = None


class Request(Wire):
    operation_id: str = ""
    action: str
    mandate_id: str | None = None
    participant_peer_ids: tuple[str, ...] = ()
    tool: ToolUse | None = None
    data_accesses: tuple[DataAccess, ...] = ()
    spend: Spend | None = None
    volume_delta: Volume = Volume()
    delegation_depth: int = 0
    principal_approved_delegation: bool = False
    # What has happened before it.
    volume_used: Volume = Volume()
    spend_used_minor_by_limit: dict[str, Count] = Field(default_factory=dict)
    met_end_condition_ids: tuple[str, ...] = ()
    # What an approver is shown.
    rationale: str | None = None
    summary: str = ""
    effect: str = ""
    target: Subject | None = None
    financial_impact: Json | None = None
    data_categories: tuple[str, ...] = ()
