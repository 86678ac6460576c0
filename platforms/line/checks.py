"""What doctor and setup try: the daemon, its login, its database, and the enabled chats' ids."""

from collections.abc import Iterable, Iterator, Mapping

from ..port import Finding, NeedsOperator, Outage, Unavailable
from . import database, wire
from .daemon import Daemon


async def check(daemon: Daemon, chats: Iterable[str]) -> list[Finding]:
    address = daemon.settings.address
    try:
        version, status, known = await daemon.client.version(), await daemon.status(), await daemon.chats()
    except (Outage, NeedsOperator) as error:
        fix = "Start chatmux, or set base_url. It listens only once it has logged in, which can take minutes."
        return [Finding("error", f"chatmux does not answer at {address}: {error}", fix)]
    return [
        Finding("ok", f"{version} answers at {address}"),
        of_status(status) or Finding("ok", "chatmux is connected to LINE"),
        await _schema(daemon),
        await _account(daemon),
        *_chats(chats, known),
    ]


def of_status(status: wire.Status) -> Finding | None:
    if status.blocked:
        return Finding("error", "chatmux blocks all sends, after three that failed", "Restart chatmux.")
    if not status.connected:
        return Finding("error", "chatmux is not connected to LINE", "See its log: it may need a new login.")
    return None


async def _schema(daemon: Daemon) -> Finding:
    try:
        await daemon.query(database.try_schema)
    except (Unavailable, Outage) as error:
        fix = "Set chatmux_db to the database of chatmux 0.1. Until then, only prefixes and DMs start a turn."
        return Finding("warning", f"Mentions and replies are not seen: {error}", fix)
    return Finding("ok", f"Mentions and replies are read from {daemon.settings.database}")


async def _account(daemon: Daemon) -> Finding:
    written = daemon.settings.self_id
    try:
        found = await daemon.query(database.own_id)
    except (Unavailable, Outage):
        found = None
        if not written:
            fix = "A gateway that has connected before remembers it. Otherwise set self_id."
            return Finding("warning", "The account's id cannot be read from the database", fix)
    if written and found and written != found:
        return Finding("error", f"self_id is {written}, but chatmux is {found}", f"Set self_id to {found}.")
    if not (written or found):
        return Finding("error", "The account's id is unknown", "Send it a direct message, or set self_id.")
    return Finding("ok", f"The account is {written or found}")


def _chats(enabled: Iterable[str], known: Mapping[str, str]) -> Iterator[Finding]:
    for chat in enabled:
        if not chat.startswith(wire.PREFIX):
            fix = "Write ids as chatmux gives them, such as line:c0123…; `troupe setup` lists them."
            yield Finding("error", f"The enabled chat {chat} is not a LINE id", fix)
        elif chat not in known:
            yield Finding("warning", f"chatmux has not seen the enabled chat {chat}", "Check its id.")
