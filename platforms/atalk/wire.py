"""The vocabulary that every part of aTalk's protocol shares."""

import hashlib
import json
from datetime import UTC, datetime
from typing import Annotated, Any, Self
from uuid import UUID

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from ...crypto.signatures import MAX_SAFE_INTEGER
from ..port import Person

Json = dict[str, Any]


class Rejected(ValueError):
    """Data that is malformed or forged. The message is a code, perhaps with a field's name; never content."""


def seconds(instant: str) -> float:
    moment = datetime.fromisoformat(instant)
    if moment.tzinfo is None:
        raise ValueError("a time needs its zone, as in 2026-06-15T12:00:00Z")
    return moment.timestamp()


def instant(unix_time: float) -> str:
    return datetime.fromtimestamp(unix_time, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _checked_instant(text: str) -> str:
    seconds(text)
    return text


Id = Annotated[str, Field(pattern=r"^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$")]
Handle = Annotated[str, Field(pattern=r"^@[a-z0-9][a-z0-9._-]{1,62}$")]
Identifier = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._:/-]*$", max_length=160)]
Key = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{43}$")]
Nonce = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{32}$")]
Count = Annotated[int, Field(strict=True, ge=0, le=MAX_SAFE_INTEGER)]
Ordinal = Annotated[int, Field(strict=True, ge=1, le=MAX_SAFE_INTEGER)]
# Signatures cover a time as it was written, so it stays text.
Instant = Annotated[str, AfterValidator(_checked_instant)]


class Wire(BaseModel):
    """A JSON object with camelCase names. Unknown fields are ignored, and absent ones are not written."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        populate_by_name=True,
        frozen=True,
        hide_input_in_errors=True,
        # The longest ciphertext of a Task. Any limit also makes pydantic refuse lone surrogates.
        str_max_length=5_600_000,
    )

    @classmethod
    def parse(cls, value: Any) -> Self:
        try:
            return cls.model_validate(value)
        except ValidationError as error:
            first = error.errors(include_input=False)[0]
            field = ".".join(map(str, first["loc"])) or cls.__name__
            raise Rejected(f"INVALID_FIELD {field}: {first['msg']}") from None

    def dump(self) -> Json:
        return self.model_dump(mode="json", by_alias=True, exclude_none=True)


class Peer(Wire):
    id: Id
    type: str
    status: str = "ACTIVE"
    handle: Handle
    display_name: str = ""
    signing_public_key: Key
    encryption_public_key: Key

    def as_person(self, *, supervises: bool) -> Person:
        kind: Any = "bot" if self.type == "AGENT" else "member"
        return Person(self.id, self.display_name or self.handle, kind, (self.handle,), admin=supervises)


class Keys(Wire):
    model_config = ConfigDict(alias_generator=None)

    signing_public_key: Key
    signing_secret_key: str = Field(pattern=r"^([A-Za-z0-9_-]{43}){1,2}$", repr=False)
    encryption_public_key: Key
    encryption_secret_key: Key = Field(repr=False)


class Identity(Wire):
    peer: Peer
    keys: Keys


def require(condition: object, code: str) -> None:
    if not condition:
        raise Rejected(code)


def compact(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def parse_object(text: str | bytes) -> Json:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        raise Rejected("INVALID_JSON") from None
    if not isinstance(value, dict):
        raise Rejected("INVALID_JSON")
    return value


def without(value: Json, field: str) -> Json:
    return {name: item for name, item in value.items() if name != field}


def stable_id(seed: str) -> str:
    """The same UUID for the same seed, so that a retry names the same thing."""
    return str(UUID(bytes=hashlib.sha256(seed.encode()).digest()[:16], version=4))


def clip(text: str, limit: int) -> str:
    """Trimmed, well-formed text of at most `limit` UTF-16 units, which is how aTalk's apps count."""
    units = text.strip().encode("utf-16-le", "replace")
    if len(units) <= 2 * limit:
        return units.decode("utf-16-le")
    return units[: 2 * (limit - 1)].decode("utf-16-le", "ignore") + "…"
