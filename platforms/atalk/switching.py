"""Taking over from atalk-hermes: its settings, its state, and the plaintext files that it leaves behind."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from pydantic import Field

from ..port import NeedsOperator, Setup
from .credentials import read_file
from .guard import charge_row
from .manifest import MANIFEST
from .rows import DAY, MEMORY, Rows
from .terms import Spend
from .usage import Usage
from .wire import Count, Json, Peer, Rejected, Wire


@dataclass(frozen=True, slots=True)
class Settings:
    base_url: str
    credential_path: Path
    media_directory: Path
    tool_prices: Mapping[str, Spend]
    activation_token: str = field(repr=False)

    @classmethod
    def read(cls, setup: Setup) -> Self:
        """The same names as atalk-hermes has, and the same order among them."""
        home = Path(setup.env.get("HOME") or Path.home())

        def first(*values: object) -> str:
            return next(filter(None, (str(value or "").strip() for value in values)), "")

        def path(key: str, variable: str, default: str) -> Path:
            text = first(setup.extra.get(key), setup.env.get(variable), default)
            return (home / text[2:] if text.startswith("~/") else Path(text)).resolve()

        urls = (
            setup.base_url,
            setup.extra.get("base_url"),
            setup.env.get("ATALK_BASE_URL"),
            "https://api.atalk.ar",
        )
        return cls(
            base_url=first(*urls),
            credential_path=path("credential_path", "ATALK_CREDENTIAL_PATH", MANIFEST.paired_file),
            media_directory=path("media_directory", "ATALK_MEDIA_DIR", "~/.hermes/atalk/media"),
            tool_prices=_prices(setup.extra.get("tool_prices")),
            activation_token=first(setup.env.get("ATALK_AGENT_TOKEN"), setup.extra.get("token")),
        )


class _Prices(Wire, alias_generator=None):
    tool_prices: dict[str, Spend]


def _prices(written: object) -> dict[str, Spend]:
    try:
        return _Prices.parse({"tool_prices": written or {}}).tool_prices
    except Rejected as error:
        raise NeedsOperator(
            f"{error}. In platforms.atalk.extra, write each price like "
            "tool_prices: {image_generate: {currency: USD, amountMinor: 4}}"
        ) from None


class _OldUsage(Usage):
    completed_operations: dict[str, str] = Field(default_factory=dict)


class _OldEnvelope(Wire, extra="allow", alias_generator=None):
    message_id: str
    timestamp: str


class _Sidecar(Wire):
    outbox: tuple[_OldEnvelope, ...] = ()
    inbox: tuple[_OldEnvelope, ...] = ()
    processed_incoming: dict[str, str] = Field(default_factory=dict)
    counterparties: dict[str, Peer] = Field(default_factory=dict)
    workroom_cursors: dict[str, Count] = Field(default_factory=dict)
    processed_workroom_events: dict[str, bool] = Field(default_factory=dict)
    workroom_event_failures: dict[str, Json] = Field(default_factory=dict)
    workroom_mandate_usage: dict[str, _OldUsage] = Field(default_factory=dict)


async def import_once(sidecar: Path, rows: Rows) -> None:
    """Without it, old instructions would run again and the mandates' limits would start from nothing."""
    if await rows.get("imported"):
        return
    old = read_file(sidecar, _Sidecar) or _Sidecar()
    failures = [
        failure for failure in old.workroom_event_failures.values() if failure.get("status") == "quarantined"
    ]
    expiring: Json = {
        **{f"received:{message_id}": state for message_id, state in old.processed_incoming.items()},
        **{f"quarantined:{f.get('workroomId')}:{f.get('sequence')}": f.get("reason") for f in failures},
    }
    lasting: Json = {
        **{f"queued:{envelope.message_id}": envelope.dump() for envelope in old.outbox},
        **{f"inherited:{envelope.message_id}": envelope.dump() for envelope in old.inbox},
        **{f"counterparty:{conversation}": peer.dump() for conversation, peer in old.counterparties.items()},
        **{f"cursor:{task_id}": sequence for task_id, sequence in old.workroom_cursors.items()},
        **{f"heard:{envelope_id}": True for envelope_id in old.processed_workroom_events},
    }
    for key, usage in old.workroom_mandate_usage.items():
        lasting[f"usage:{key}"] = Usage(volume=usage.volume, spend=usage.spend).dump()
        expiring |= {charge_row(key, operation_id): True for operation_id in usage.completed_operations}
    await rows.save(expiring, MEMORY)
    await rows.save({**lasting, "imported": True})


def delete_old_media(folder: Path, now: float) -> None:
    """atalk-hermes deleted its decrypted copies only when it next connected, which it no longer will."""
    for file in folder.glob("*"):
        with suppress(OSError):
            if file.is_file() and file.stat().st_mtime < now - DAY:
                file.unlink()
