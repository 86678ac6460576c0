"""What Chips sends, parsed. Pure. Chips adds to its protocol often, so what is unknown is ignored."""

import json
from typing import Annotated, Any, Literal

from pydantic import AliasChoices, AwareDatetime, BaseModel, ConfigDict, Field

# Ids go into URLs and chat ids.
Id = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,120}$")]


class Model(BaseModel):
    model_config = ConfigDict(frozen=True, extra="ignore", defer_build=True)


def decode(text: str | bytes) -> dict[str, Any]:
    """Raises `ValueError`. Chips cuts long text in UTF-16, which can leave half a character behind."""
    try:
        found = json.loads(json.dumps(json.loads(text), ensure_ascii=False).encode(errors="replace"))
    except RecursionError:
        raise ValueError("nested too deeply") from None
    if not isinstance(found, dict):
        raise ValueError("not an object")
    return found


class Joined(Model):
    url: str
    harness_id: Id
    token: str = Field(repr=False)
    space_id: Id | None = None


class JoinCode(Model):
    request_id: Id
    secret: str = Field(repr=False)
    code: str
    expires_in: float
    interval: float


class Harness(Model):
    harness_id: Id
    owner_id: Id
    display_name: str = ""
    # Chips's conformance check does not list them.
    capabilities: frozenset[str] | None = None


class Agent(Model):
    agent_id: Id
    key: str = ""
    name: str = ""
    room: Id | None = None
    # What older servers give in place of `room`.
    spaces: tuple[Id, ...] = ()


class Agents(Model):
    agents: tuple[Agent, ...] = ()


class Hello(Model):
    workspace_id: Id
    # Given only to a harness that may have agents.
    agents: tuple[Agent, ...] | None = None
    seq: int | None = None
    harness: Harness | None = None
    harnesses: tuple[Harness, ...] = ()


class Upload(Model):
    attachment_id: Id
    pieces: bool = False


class Member(Model):
    name: str = Field("", validation_alias=AliasChoices("name", "display_name"))
    kind: str = "person"


class Speaker(Member):
    id: Id = Field(validation_alias=AliasChoices("id", "participant_id"))
    kind: str
    # In the room, and in the workspace.
    role: str | None = None
    workspace_role: str | None = None


class File(Model):
    attachment_id: Id
    filename: str = ""
    mime_type: str = ""
    byte_size: int | None = None
    sha256: str = ""
    transcript: str = ""


class Line(Model):
    """Only a line of kind `said` has a message."""

    at: AwareDatetime | None = None
    speaker: Speaker | None = Field(None, alias="from")
    message_id: Id | None = None
    text: str = ""
    transcript: str = ""
    attachments: tuple[File, ...] = ()


class Lines(Model):
    lines: tuple[Line, ...] = ()


class RoomNote(Model):
    members: tuple[Member, ...] = ()
    notes: dict[str, str] = {}


class Exchange(Model):
    note: str = ""


class Event(Model):
    id: Id
    ts: AwareDatetime
    space_id: Id
    run_id: Id | None = None
    actor: Speaker | None = None


class Overheard(Event):
    message_id: Id
    sender: Speaker = Field(alias="from")
    text: str = ""
    attachments: tuple[File, ...] = ()
    reply_to: Id | None = None
    replying_to: Line | None = None


class Addressed(Overheard):
    takers: tuple[Id, ...] | None = Field(None, alias="for")
    context: Lines = Lines()
    room: RoomNote = RoomNote()
    exchange: Exchange = Exchange()


class OwnPost(Event):
    idempotency_key: str = ""


class Steer(Event):
    mode: Literal["steer", "followup", "interrupt"]
    text: str
    sender: Speaker = Field(alias="from")


class Cancel(Event):
    by: Id


class Pause(Event):
    by: Id


class Resume(Event):
    by: Id


class Resolved(Event):
    approval_id: Id
    decision: str
    resolved_by: str


class Answer(Model):
    values: tuple[str, ...] = ()
    free_text: str = ""


class Answered(Event):
    ask_id: Id
    answers: tuple[Answer, ...]
    answered_by: Id
    timed_out: bool = False


class Feedback(Event):
    message_id: Id
    kind: str
    reaction: str = ""
    text: str = ""
    sender: Speaker = Field(alias="from")


class Attached(Event):
    agent_id: Id
    catch_up: Lines = Lines()


class Released(Event):
    agent_id: Id


class ForkAsked(Event):
    agent_id: Id
    by: Id


class AgentAsked(Event):
    harness_id: Id
    name: str


class SpaceCreated(Event):
    # Of a thread, which has the members of this room.
    parent_space_id: Id | None = None
    asked_of: Id | None = None
    also_asked_of: tuple[Id, ...] = ()


class MessageEdited(Event):
    message_id: Id
    text: str
    sender: Speaker = Field(alias="actor")


class MessageDeleted(Event):
    message_id: Id


class Notice(Model):
    """An event of the whole workspace."""

    id: Id
    actor: Speaker


class SpaceErased(Notice):
    # The room and its threads.
    erased: tuple[Id, ...]


class AgentDeleted(Notice):
    agent_id: Id


class AgentUpdated(Notice):
    agent_id: Id
    name: str = ""


class Transferred(Notice):
    harness_id: Id
    to_owner_id: Id


class ContextEdit(Model):
    edit_id: Id
    agent_id: Id | None = None
    name: str
    text: str
    # None asks for the agent's own copy of a shared file.
    base_hash: str | None
    asked_by: Id


class WindowChange(Model):
    change_id: Id
    agent_id: Id


EVENTS: dict[str, type[Event | Notice]] = {
    "message.new": Addressed,
    "message.overheard": Overheard,
    "message.post": OwnPost,
    "message.edited": MessageEdited,
    "message.deleted": MessageDeleted,
    "run.steer": Steer,
    "run.cancel": Cancel,
    "run.pause": Pause,
    "run.resume": Resume,
    "approval.resolved": Resolved,
    "question.answered": Answered,
    "feedback": Feedback,
    "agent.attached": Attached,
    "agent.released": Released,
    "agent.fork": ForkAsked,
    "agent.asked": AgentAsked,
    "agent.updated": AgentUpdated,
    "agent.deleted": AgentDeleted,
    "space.created": SpaceCreated,
    "space.erased": SpaceErased,
    "harness.transferred": Transferred,
}
