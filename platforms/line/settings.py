"""Where chatmux is, and how fast to send."""

import ipaddress
import re
from dataclasses import dataclass
from pathlib import Path

import httpx

from ..port import NeedsOperator, Setup
from .wire import PREFIX

DEFAULT_URL = "http://127.0.0.1:7717/mcp"
# chatmux's own limit, for all its chats and clients together.
SENDS_PER_MINUTE = 5

_USER_ID = re.compile(r"u[0-9a-f]{32}")


@dataclass(frozen=True, slots=True)
class Settings:
    url: str
    socket: str | None
    database: Path
    self_id: str | None
    sends_per_minute: int

    @property
    def address(self) -> str:
        return self.socket or self.url


def read(setup: Setup) -> Settings:
    home = Path(setup.env.get("HOME") or Path.home())
    written = setup.base_url or DEFAULT_URL
    socket = _path(written.removeprefix("unix://"), home) if written.startswith("unix://") else None
    folder = setup.env.get("CHATMUX_DATA_DIR") or "~/.local/share/chatmux"
    database = setup.options.get("chatmux_db") or f"{socket.parent if socket else folder}/chatmux.db"
    return Settings(
        "http://localhost/mcp" if socket else _loopback_url(written),
        str(socket) if socket else None,
        _path(database, home),
        _self_id(setup.options.get("self_id")),
        _rate(setup.options.get("sends_per_minute")),
    )


def _path(written: str, home: Path) -> Path:
    return home / written.removeprefix("~/")


def _loopback_url(written: str) -> str:
    """chatmux has no authentication, and a name could resolve to anything."""
    try:
        url = httpx.URL(written)
        if (
            url.scheme == "http"
            and ipaddress.ip_address(url.host).is_loopback
            and 0 <= (url.port or 0) < 2**16
        ):
            return str(url if url.path.strip("/") else url.copy_with(path="/mcp"))
    except (httpx.InvalidURL, ValueError):
        pass
    raise NeedsOperator(
        f"base_url must be a numeric loopback address, such as {DEFAULT_URL}, "
        "or chatmux's socket, as unix:///path/to/chatmux.sock"
    )


def _self_id(written: str | None) -> str | None:
    if not written:
        return None
    if not _USER_ID.fullmatch(bare := written.removeprefix(PREFIX)):
        raise NeedsOperator(
            "self_id must be the account's user id: line:u and 32 hex digits, not its LINE ID"
        )
    return PREFIX + bare


def _rate(written: str | None) -> int:
    if written and not (written.isdecimal() and int(written)):
        raise NeedsOperator("sends_per_minute must be a whole number above 0")
    return int(written or SENDS_PER_MINUTE)
