"""What the gateway, or the store that it left, says of itself."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import Any, Literal

from ....actors.chat import lost_keys
from ....actors.store import keys
from ....actors.store.folders import Folders
from ....platforms.port import Finding
from ...admin import control
from ...admin.operations import status
from ...admin.operations.site import Refusal
from ...core import refusals
from ...core.config import Config
from ...hermes.installed import HERMES

_NOT_RUNNING = Finding(
    "warning",
    "No gateway is running troupe in this profile",
    "Run `hermes gateway run`, or `hermes gateway restart` if one was started before setup.",
)


async def examine(config: Config, said: Collection[str]) -> list[Finding]:
    """Leaves out the gateway's warnings that were `said` already."""
    folders = Folders(config.home)
    if refused := refusals.standing(config.home):
        fix = "Put that right. Hermes tries again within 5 minutes, or at `hermes gateway restart`."
        return [Finding("error", f"{name} cannot start: {why}", fix) for name, why in refused.items()]
    if not keys.has_data(folders):
        return [_NOT_RUNNING]
    try:
        report = await control.call(config.home, HERMES, status.report)
        key_faults = await control.call(config.home, HERMES, status.key_faults)
    except Refusal as refusal:
        return [Finding("error", str(refusal), "The gateway cannot serve any chat until that is put right.")]
    running = [*_connections(report, said), *_freshness(folders)] if report["gateway"] == "running" else []
    return [*(running or [_NOT_RUNNING]), *_keys(key_faults), *_queues(report)]


async def enabled_chats(config: Config, platform: str, listed: Collection[str]) -> list[str]:
    """`/tag admin enable` and `disable` overrule the list. `examine` reports a store that cannot be read."""
    chats = dict.fromkeys(listed, True)
    if Folders(config.home).database.exists():
        with suppress(Refusal):
            chats |= await control.call(config.home, HERMES, status.enabled_by_chat, platform)
    return [chat for chat, enabled in chats.items() if enabled]


async def is_connected(config: Config, platform: str) -> bool:
    try:
        report = await control.ask_gateway(config.home, status.report)
    except control.NotRunning:
        return False
    return any(each["platform"] == platform and each["state"] != "stopped" for each in report["connections"])


def _connections(report: Mapping[str, Any], said: Collection[str]) -> Iterator[Finding]:
    yield Finding("ok", "The gateway is running")
    for connection in report["connections"]:
        name, state = connection["platform"], connection["state"]
        if state == "stopped":
            yield Finding(
                "error", f"{name} is stopped: {connection['reason']}", "Fix that, and restart the gateway."
            )
        elif state != "up":
            what = f"{name} is {state}: {connection['reason']}".removesuffix(": ")
            yield Finding("warning", what, "It keeps trying. If this lasts, check the network.")
        for code, warning in connection["warnings"].items():
            if warning not in said and not code.startswith("key:"):  # `_keys` names those.
                yield Finding(
                    "warning", f"{name}: {warning}", "Fix that; `troupe status` shows it while it lasts."
                )


def _freshness(folders: Folders) -> Iterator[Finding]:
    started = folders.control_socket.lstat().st_mtime
    if (path := folders.home / ".env").exists() and path.stat().st_mtime > started:
        what = ".env changed after the gateway read it"
        yield Finding("warning", what, "If troupe's variables changed, run `hermes gateway restart`.")


def _keys(faults: Mapping[str, list[dict[str, str]]]) -> Iterator[Finding]:
    for key in faults["lost"]:
        yield Finding("error", *lost_keys.advice(key["chat"], key["file"], key["problem"]))
    for key in faults["left"]:
        yield Finding(
            "error",
            f"A clear could not destroy the key {key['file']}",
            "Delete it, and see that the gateway's user can write to that folder.",
        )


def _queues(report: Mapping[str, Any]) -> Iterator[Finding]:
    if report["store_trouble"]:
        yield Finding(
            "error",
            f"Nothing is acknowledged: {report['store_trouble']}",
            "See that the disk has room, and that the gateway's user can write there.",
        )
    for trouble in report["troubles"]:
        if trouble["kind"] not in ("held", "refused", "quarantined"):  # Those are counted below.
            level: Literal["warning", "error"] = "error" if "model" in trouble["kind"] else "warning"
            yield Finding(level, trouble["what"].removesuffix("."), trouble["fix"])
    for count, what, command in (
        (len(report["held"]), "Posts held, since they may have arrived", "outbox"),
        (report["undelivered"], "Posts that could not be delivered", "outbox"),
        (report["quarantined"], "Events in quarantine", "inbox"),
    ):
        if count:
            yield Finding("warning", f"{what}: {count}", f"See `troupe {command} list`.")
