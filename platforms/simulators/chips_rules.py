"""What Chips accepts from a harness, as its protocol's schemas say."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator

ULID = "[0-7][0-9A-HJKMNP-TV-Z]{25}"
STATUSES = {
    "invalid_frame": 400,
    "unauthorized": 401,
    "forbidden": 403,
    "not_found": 404,
    "payload_too_large": 413,
    "invalid_event": 422,
    "rate_limited": 429,
}


class Refusal(Exception):
    def __init__(self, code: str, message: str, **details: Any) -> None:
        super().__init__(f"{code}: {message}")
        self.error = {"code": code, "message": message, **details}
        self.status = STATUSES[code]


def _within(most: int) -> AfterValidator:
    def check(text: str) -> str:
        if len(text.encode("utf-16-le")) > 2 * most:
            raise ValueError(f"longer than {most} UTF-16 units")
        return text

    return AfterValidator(check)


def _id(prefix: str) -> Any:
    return Field(pattern=f"^{prefix}_{ULID}$")


_SOME = Field(min_length=1)
Name = Annotated[str, _SOME, _within(120)]
Sentence = Annotated[str, _SOME, _within(200)]
Count = Annotated[int, Field(ge=0)]
Percent = Annotated[int, Field(ge=1, le=99)]
Moment = Annotated[str, Field(pattern=r"^\d{4}-\d\d-\d\dT[\d:.]+(Z|[+-]\d\d:\d\d)$")]


class Shape(BaseModel):
    """Chips drops a field that it does not know. Here that is an error, so that a test sees it."""

    model_config = ConfigDict(extra="forbid", strict=True, defer_build=True)


class Actor(Shape):
    kind: Literal["agent"]
    id: Annotated[str, _id("agt")]


class Envelope(Shape):
    type: str
    idempotency_key: Sentence
    space_id: Annotated[str, _id("spc")]
    actor: Actor | None = None


class InRun(Envelope):
    run_id: Annotated[str, _id("run")]


class MessagePost(Envelope):
    run_id: Annotated[str, _id("run")] | None = None
    text: Annotated[str, _within(64_000)]
    upload_ids: list[Annotated[str, _id("att")]] = Field([], max_length=20)
    reply_to: Annotated[str, _id("msg")] | None = None


class RunStarted(InRun):
    goal: Annotated[str, _SOME, _within(4000)]
    goal_from: Literal["chips", "harness"] | None = None


class RunStatus(InRun):
    phase: Name
    verb_phrase: Sentence
    pausable: bool = False


class StepLog(InRun):
    step_id: Name
    status: Literal["started", "done", "failed"]
    title: Annotated[str, _within(300)] = ""
    tool: Annotated[str, _within(120)] = ""
    kind: Literal["search", "web", "shell", "image", "memory", "edit", "file", "mail", "handoff", "other"] = (
        "other"
    )
    duration_ms: Count = 0


class Action(Shape):
    kind: Annotated[Name, Field(pattern=r"^[a-z][a-z0-9_]*(\.[a-z][a-z0-9_]*)+$")]
    input: Any = None
    irreversible: bool = False


class Preview(Shape):
    format: Literal["markdown", "plain", "diff", "json", "table"]
    body: Annotated[str, _within(200_000)]


class ApprovalRequest(InRun):
    approval_id: Annotated[str, _id("apr")]
    action: Action
    risk: list[
        Literal[
            "external", "external_communication", "irreversible", "destructive", "financial", "credential",
            "privacy", "legal",
        ]
    ]  # fmt: skip
    expires_in: int = Field(gt=0, le=604_800)
    question: Sentence | None = None
    preview: Preview | None = None
    lasts: Literal["once", "standing"] = "once"
    approvers: list[Annotated[str, Field(pattern=f"^(owner|any|role:[a-z_]+|usr_{ULID})$")]] = Field(
        ["owner"], max_length=16
    )


class ApprovalExecuted(InRun):
    approval_id: Annotated[str, _id("apr")]
    outcome: Literal["executed", "failed", "skipped"]


class ApprovalResolved(InRun):
    approval_id: Annotated[str, _id("apr")]
    decision: Literal["approved", "edited", "denied", "expired"]


class Option(Shape):
    value: Name
    label: Sentence


class Question(Shape):
    question_id: Name
    prompt: Annotated[str, _SOME, _within(2000)]
    options: list[Option] = Field(min_length=2, max_length=4)
    allow_free_text: bool = False


class QuestionAsk(InRun):
    ask_id: Annotated[str, _id("qst")]
    questions: list[Question] = Field(min_length=1, max_length=4)


class Cost(Shape):
    usd: float = Field(ge=0)
    estimated: Literal[True]


class Usage(InRun):
    scope: Literal["step", "run", "lane"]
    model: Name
    input_tokens: Count = 0
    output_tokens: Count = 0
    cache_read_tokens: Count = 0
    cache_write_tokens: Count = 0
    cost: Cost | None = None


class ContextUsage(InRun):
    used_tokens: Count
    limit_tokens: int = Field(gt=0)
    model: Name
    compacted: bool = False


class RunCompleted(InRun):
    summary: Annotated[str, _SOME, _within(20_000)]


class RunFailed(InRun):
    error: Annotated[str, _SOME, _within(4000)]
    retryable: bool = False


EVENTS: dict[str, type[Envelope]] = {
    "message.post": MessagePost,
    "run.started": RunStarted,
    "run.status": RunStatus,
    "step.log": StepLog,
    "approval.request": ApprovalRequest,
    "approval.executed": ApprovalExecuted,
    "approval.resolved": ApprovalResolved,
    "question.ask": QuestionAsk,
    "usage": Usage,
    "context.usage": ContextUsage,
    "run.completed": RunCompleted,
    "run.failed": RunFailed,
}


class Health(Shape):
    state: Literal["ok", "trouble"]
    reason: Sentence | None = None


class Registration(Shape):
    key: Annotated[str, _SOME, _within(400)]
    name: Name
    space_id: Annotated[str, _id("spc")] | None = None
    made_for: Annotated[str, _id("evt")] | None = None
    forked_from: Annotated[str, _id("agt")] | None = None


class Claim(Shape):
    key: Annotated[str, _SOME, _within(400)]
    space_id: Annotated[str, _id("spc")]
    title: Name | None = None


class ContextFile(Shape):
    name: Annotated[str, Field(pattern=r"^[^/\\\x00]+$"), _within(255)]
    title: Annotated[str, _SOME, _within(80)]
    editable: bool
    text: str | None = None
    hash: Name | None = None
    shared: Annotated[str, _SOME, _within(64)] | None = None
    role: Literal["identity", "instructions", "about_you", "memory", "other"]
    about: Sentence | None = None

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.text is None and self.shared is None:
            raise ValueError("a file has its text, or names a shared one")
        if len((self.text or "").encode()) > 65_536:
            raise ValueError("more than 65,536 bytes")
        return self


class SharedFile(ContextFile):
    id: Annotated[str, _SOME, _within(64)]
    text: str
    used_by: Count = 0


class NotShown(Shape):
    name: Annotated[str, _SOME, _within(255)]
    reason: Literal["count", "too_large"]


class EditRefusal(Shape):
    edit_id: Annotated[str, _id("edt")]
    reason: Literal["changed", "failed"]
    message: Annotated[str, _within(300)] = ""


class Copy(Shape):
    not_shown: list[NotShown] = Field([], max_length=64)
    answers: Annotated[str, _id("edt")] | None = None
    refuses: EditRefusal | None = None


class Context(Copy):
    files: list[ContextFile] = Field(max_length=8)
    read_note: Annotated[str, _SOME, _within(300)] | None = None


class SharedContext(Copy):
    shared: list[SharedFile] = Field(max_length=8)
    new_agents_note: Annotated[str, _SOME, _within(300)] | None = None


class Limit(Shape):
    at: Percent
    choices: list[Percent] = Field(min_length=1, max_length=12)
    may_turn_off: bool


class LastCompaction(Shape):
    at: Moment
    before: Count = Field(alias="from")
    to: Count
    by: Literal["asked", "itself"]


class LongTurn(Shape):
    at: Moment
    peak: Count
    folds: Count


class ChangeRefusal(Shape):
    change_id: Annotated[str, _id("chg")]
    message: Annotated[str, _SOME, _within(300)] | None = None


class Window(Shape):
    used: Count
    window: int = Field(gt=0)
    as_of: Moment
    compacts: bool
    editable: bool
    model: Name | None = None
    last: LastCompaction | None = None
    long_turn: LongTurn | None = None
    limit: Limit | None = None
    why_not: Name | None = None
    why_read_only: Name | None = None
    answers: Annotated[str, _id("chg")] | None = None
    refuses: ChangeRefusal | None = None

    @model_validator(mode="after")
    def _agrees(self) -> Self:
        if (self.why_not and self.compacts) or (self.why_read_only and self.editable):
            raise ValueError("a reason is only for what cannot be done")
        if self.limit and self.limit.at not in self.limit.choices:
            raise ValueError("the limit is not among the choices")
        return self


def check(shape: type[Shape], body: Any) -> None:
    try:
        shape.model_validate(body)
    except ValidationError as invalid:
        issues = "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in invalid.errors())
        raise Refusal("invalid_event", issues) from None
