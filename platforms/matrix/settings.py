"""What carries over from Hermes's own adapter: its variables, and its rules for the other chats."""

import re
from collections.abc import Mapping
from contextlib import suppress

from ..kit import http
from ..kit.builtin import BuiltinSettings
from ..port import MAX_FILE_BYTES, Link, Message, NeedsOperator, NotStored, Setup

MAX_MESSAGE_CHARS = 15_000
MAX_THREADS = 5000
KEEP_THREADS = 30 * 86400.0

_THREAD = "thread:"


class Settings:
    """Raises `NeedsOperator` for a value that is missing or malformed."""

    def __init__(self, setup: Setup) -> None:
        given = BuiltinSettings(setup, "Matrix")
        self.token = given.text("access_token") or given.text("token")
        if not self.token:
            hint = " A password is not used: `troupe setup matrix --guide` shows how to get a token."
            raise NeedsOperator(f"MATRIX_ACCESS_TOKEN is not set.{hint if given.text('password') else ''}")
        if not (self.token.isascii() and self.token.isprintable()):
            raise NeedsOperator("MATRIX_ACCESS_TOKEN has characters that no token has. Copy it again")
        self.homeserver = setup.base_url or given.text("homeserver") or setup.env.get("MATRIX_HOMESERVER", "")
        if not http.is_address(self.homeserver):
            raise NeedsOperator("MATRIX_HOMESERVER must be an address, such as https://matrix.example.org")
        proxy = given.text("proxy")
        self.env: Mapping[str, str] = (
            {**setup.env, "https_proxy": proxy, "http_proxy": proxy} if proxy else setup.env
        )
        self.max_chars = _number(given, "max_message_length", 500, MAX_MESSAGE_CHARS)
        self.max_file_bytes = _number(given, "max_media_bytes", 0, MAX_FILE_BYTES)
        scope = given.text("session_scope").lower()
        self.opens_threads = scope == "thread" or (scope != "room" and given.flag("auto_thread", True))
        self.ignored = given.patterns("ignore_user_patterns")
        self._allowed_users = given.ids("allowed_users") | set(
            re.split(r"[,\s]+", setup.env.get("GATEWAY_ALLOWED_USERS", ""))
        )
        self._allows_all = (
            "*" in self._allowed_users
            or given.flag("allow_all_users", False)
            or BuiltinSettings(setup, "Gateway").flag("allow_all_users", False)
        )

    def hermes_allows(self, person: str) -> bool:
        return self._allows_all or person in self._allowed_users


class BuiltinRules:
    """Which messages of a chat that is not enabled Hermes's own adapter would have passed on."""

    def __init__(self, setup: Setup, link: Link, settings: Settings) -> None:
        given = BuiltinSettings(setup, "Matrix")
        self._link = link
        self._ignored = settings.ignored
        self._notices = given.flag("process_notices", False)
        self._require_mention = given.flag("require_mention", True)
        self._mention_in_threads = given.flag("thread_require_mention", False)
        self._allowed = given.ids("allowed_rooms")
        self._free = given.ids("free_response_rooms")
        # The threads that the bot has spoken in, oldest first.
        self._threads: dict[str, None] = {}

    def is_for_hermes(self, message: Message) -> bool:
        author = message.author
        # A bridge's puppets begin with "_", and would relay our answers back to us.
        if author.id.startswith("@_") or any(pattern.search(author.id) for pattern in self._ignored):
            return False
        if author.kind == "self" or (author.kind == "bot" and not self._notices):
            return False
        if message.direct:
            return True
        if self._allowed and message.chat not in self._allowed:
            return False
        if message.mentions_us or message.chat in self._free:
            return True
        if message.thread in self._threads:
            return not self._mention_in_threads
        return not self._require_mention or message.text.startswith("/")

    async def load_threads(self) -> None:
        saved = await self._link.load(_THREAD)
        latest = sorted(saved, key=saved.__getitem__)[-MAX_THREADS:]
        self._threads = dict.fromkeys(key.removeprefix(_THREAD) for key in latest) | self._threads

    async def join_thread(self, thread: str) -> None:
        """Follow-ups in a thread where the bot has spoken need no mention, even after a restart."""
        if thread not in self._threads:
            with suppress(NotStored):
                await self._link.save({_THREAD + thread: self._link.now()}, KEEP_THREADS)
                self._threads[thread] = None
            if len(self._threads) > MAX_THREADS:
                del self._threads[next(iter(self._threads))]


def _number(given: BuiltinSettings, name: str, least: int, most: int) -> int:
    try:
        return max(least, min(int(given.text(name) or most), most))
    except ValueError:
        raise NeedsOperator(f"MATRIX_{name.upper()} must be a whole number") from None
