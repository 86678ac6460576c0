"""A platform's `troupe` block, and which setting wins where."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from ...platforms.port import Person
from .schedule import BadZone, zone_named
from .tools import ALWAYS_ON

EVERYONE = "everyone"
EVERY_CHAT = "*"


def _as_name(value: object) -> object:
    # YAML reads an unquoted numeric id as a number.
    text = str(value) if type(value) is int else value
    if isinstance(text, str):
        text = text.strip()
        if not text or any(character.isspace() or character in ",，" for character in text):
            raise ValueError(f"{value!r} is not one id or name; write several as [first, second]")
    return text


def _as_list(value: object) -> object:
    if value is None:
        return ()
    return (value,) if isinstance(value, str | int) else value


def _as_word(value: object) -> object:
    if value is False:  # As YAML reads `off`.
        return "off"
    return value.strip().lower() if isinstance(value, str) else value


def _as_moment(value: object) -> object:
    """Pydantic would take 20300131 for seconds since 1970."""
    try:
        return datetime.fromisoformat(str(value).strip())
    except ValueError:
        raise ValueError(f"write {value!r} year first, as 2030-01-31 or 2030-01-31T18:00+08:00") from None


def _in_utc(moment: datetime) -> datetime:
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _as_zone(name: str) -> str:
    try:
        return zone_named(name).key
    except BadZone:
        raise ValueError(f"{name!r} is no time zone; write one such as Asia/Shanghai or UTC") from None


Name = Annotated[str, BeforeValidator(_as_name)]
Names = Annotated[tuple[Name, ...], BeforeValidator(_as_list)]
GroupName = Annotated[Name, AfterValidator(lambda name: name.removeprefix("@"))]
Phrases = Annotated[tuple[Annotated[str, Field(min_length=1)], ...], BeforeValidator(_as_list)]
Moment = Annotated[datetime, BeforeValidator(_as_moment), AfterValidator(_in_utc)]
_WORD = BeforeValidator(_as_word)


class Block(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", str_strip_whitespace=True)

    @model_validator(mode="before")
    @classmethod
    def _allow_empty(cls, value: object) -> object:
        return {} if value is None else value


class Limits(Block):
    turns_per_day: NonNegativeInt | None = None
    tool_calls_per_day: NonNegativeInt | None = None
    tokens_per_day: NonNegativeInt | None = None
    files_per_day: NonNegativeInt | None = None
    file_bytes_per_day: NonNegativeInt | None = None
    usd_per_day: NonNegativeFloat | None = None
    turns_per_month: NonNegativeInt | None = None
    tokens_per_month: NonNegativeInt | None = None
    usd_per_month: NonNegativeFloat | None = None


class Mandate(Block):
    tools: Names = ("web_search", "web_extract", "vision_analyze")
    ask_first: Names = ()
    grantable: Names = ()
    remote_tools: Names = ()
    approvers: Names = ()
    self_approval: bool = False
    approval_ttl_seconds: PositiveFloat = 3600
    expires: Moment | None = None
    limits: Limits = Field(default_factory=Limits)

    @field_validator("ask_first")
    @classmethod
    def _can_wait(cls, tools: tuple[str, ...]) -> tuple[str, ...]:
        if named := sorted(ALWAYS_ON.intersection(tools)):
            raise ValueError(f"{named[0]} is always on, and cannot wait for approval")
        return tools


def _absolute(path: str) -> str:
    if not path.startswith("/") or "\0" in path:
        raise ValueError(f"{path!r} must be a whole path, such as /opt/analysis")
    return path


class Sandbox(Block):
    network: bool = False
    memory_mb: Annotated[int, Field(ge=32, le=2**20)] = 1024
    seconds: Annotated[float, Field(gt=0, le=6 * 3600)] = 600
    disk_mb: Annotated[int, Field(gt=0, le=2**20)] = 1024
    read_only: Annotated[
        tuple[Annotated[str, AfterValidator(_absolute)], ...], BeforeValidator(_as_list)
    ] = ()


def _as_switch(value: object) -> object:
    if isinstance(value, str) and value.strip().lower() in ("true", "false"):
        value = value.strip().lower() == "true"
    if not isinstance(value, bool | Mapping | Sandbox | None):
        raise ValueError("write true, false, or keys such as {network: true}")
    return {} if value is True else None if value is False else value


class Triggers(Block):
    reply: bool = False
    everyone: bool = False
    prefixes: Phrases = ()
    bots: Names = ()
    guests: bool = False
    senders: Names = (EVERYONE,)


People = Annotated[dict[Name, Mandate], BeforeValidator(lambda value: value or {})]


class ChatSettings(Block):
    admins: Names = ()
    mode: Annotated[Literal["active", "observe"], _WORD] = "active"
    triggers: Triggers = Field(default_factory=Triggers)
    profile: Name | None = None
    model: Name | None = None
    instructions: Annotated[str, Field(max_length=20_000)] | None = None
    memory: Annotated[Literal["local", "tam"], _WORD] = "local"
    shared_project: str | None = None
    workrooms: Names | None = None
    profile_memory: bool = False
    language: Annotated[Literal["auto", "en", "zh"], _WORD] = "auto"
    recording_notice: bool = True
    tasks: Annotated[Literal["members", "admins", "off"], _WORD] = "members"
    mentions: bool = True
    progress: Annotated[Literal["steps", "text", "off"], _WORD] = "steps"
    tier0_context_enabled: bool = True
    tier0_ttl_seconds: PositiveFloat = 86400
    tier0_max_count: Annotated[int, Field(gt=0, le=10_000)] = 500
    history_days: Annotated[int, Field(gt=0, le=3660)] | None = None
    max_recap_chars: Annotated[int, Field(gt=0, le=200_000)] = 20_000
    timezone: Annotated[str, AfterValidator(_as_zone)] | None = None
    tier1_max_count: PositiveInt = 100
    tier1_ttl_seconds: PositiveFloat | None = None
    max_context_chars: PositiveInt = 4000
    max_reply_media_items: PositiveInt = 4
    max_reply_media_bytes: PositiveInt = 8_000_000
    max_answer_age_seconds: PositiveFloat | None = 12 * 3600
    turn_timeout_seconds: PositiveFloat = 900
    sandbox: Annotated[Sandbox | None, BeforeValidator(_as_switch)] = None
    mandate: Mandate = Field(default_factory=Mandate)
    people: People = {}

    @property
    def keep_seconds(self) -> float:
        """For how long a message is kept."""
        return self.history_days * 86400 if self.history_days else self.tier0_ttl_seconds

    @property
    def folder_bytes(self) -> int:
        """The quota of the chat's folder, which holds without a sandbox too."""
        return (self.sandbox or Sandbox()).disk_mb * 2**20

    def is_admin(self, person: Person) -> bool:
        return person.owner or person.admin or not set(self.admins).isdisjoint(person.ids)

    def may_set_tasks(self, person: Person) -> bool:
        return self.tasks == "members" or (self.tasks == "admins" and self.is_admin(person))

    def bars(self, person: Person) -> str | None:
        """The rule of `triggers` by which this person can start nothing, if any."""
        if person.kind == "bot":
            return None if lists(self.triggers.bots, person.ids) else "bot"
        if person.kind == "guest" and not self.triggers.guests:
            return "guest"
        return None if lists(self.triggers.senders, person.ids) or self.is_admin(person) else "sender"


class PlatformSettings(ChatSettings):
    enabled_chats: Names = ()
    dms: Names = ()
    groups: Annotated[dict[GroupName, Names], BeforeValidator(lambda value: value or {})] = {}
    total_limits: Limits = Field(default_factory=Limits)
    audit_days: Annotated[int, Field(gt=0, le=3660)] = 90
    other_chats: Annotated[Literal["hermes", "ignore"], _WORD] = "hermes"
    base_url: Annotated[str, Field(pattern=r"^(https?|unix)://\S+$")] | None = None
    streaming: bool = False
    chats: Annotated[dict[Name, ChatSettings], BeforeValidator(lambda value: value or {})] = {}

    @field_validator("groups")
    @classmethod
    def _are_flat(cls, groups: dict[str, tuple[str, ...]]) -> dict[str, tuple[str, ...]]:
        for member in (member for members in groups.values() for member in members):
            if member == EVERYONE or is_group(member):
                raise ValueError(f"a group takes ids only, and not {member}")
        return groups

    @field_validator("enabled_chats")
    @classmethod
    def _are_whole(cls, chats: tuple[str, ...]) -> tuple[str, ...]:
        if patterns := [chat for chat in chats if chat.endswith(EVERY_CHAT) and chat != EVERY_CHAT]:
            raise ValueError(f'{patterns[0]} is a pattern; write whole ids, or "*" for every chat')
        return chats

    def layers(self) -> list[ChatSettings]:
        """Every place where a chat's setting may be written."""
        return [self, *self.chats.values()]


def is_group(name: str) -> bool:
    return name.startswith("@") and ":" not in name  # Some services' ids begin so too, and have a colon.


def lists(names: Iterable[str], ids: Iterable[str]) -> bool:
    """Whether a list that may say `everyone` covers someone with these ids."""
    return not {EVERYONE, *ids}.isdisjoint(names)


def overlay(base: Mapping[str, Any], specific: Mapping[str, Any]) -> dict[str, Any]:
    """The more specific value wins for each key, and lists replace."""
    merged = dict(base)
    for key, value in specific.items():
        nested = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        merged[key] = overlay(base[key], value) if nested else value
    return merged


def combine_mandates(layers: Iterable[Mandate]) -> Mandate:
    """From the most general layer to the most specific."""
    merged: dict[str, Any] = {}
    for layer in layers:
        written = layer.model_dump(exclude_unset=True)
        if "tools" in written:  # Allowing a tool outright overrides a more general "ask first".
            merged["ask_first"] = [tool for tool in merged.get("ask_first", ()) if tool not in layer.tools]
        merged = overlay(merged, written)
    return Mandate.model_validate(merged)


def for_chat(platform: PlatformSettings, chat: str) -> ChatSettings:
    """`people` is left as the platform's: see `mandate.rights_of`."""
    specific = platform.chats.get(chat)
    if specific is None:
        return platform
    general = platform.model_dump(exclude_unset=True, include=set(ChatSettings.model_fields))
    merged = overlay(general, specific.model_dump(exclude_unset=True, exclude={"people"}))
    merged["mandate"] = combine_mandates([platform.mandate, specific.mandate])
    return ChatSettings.model_validate(merged)
