"""The settings of Hermes's own Slack adapter, which still govern the chats that are not enabled.

Each is `platforms.slack.extra.<name>`, else the variable `SLACK_<NAME>`.
"""

import json
import re
from contextlib import suppress
from typing import Any

from ..port import Link, Message, NeedsOperator, NotStored, Setup, Target

MAX_THREADS = 5000
KEEP_THREADS = 30 * 86400.0

_THREAD = "thread:"


class BuiltinRules:
    def __init__(self, setup: Setup, link: Link) -> None:
        self._setup = setup
        self._link = link
        self.reactions = self._flag("reactions", True)
        self.reply_in_thread = self._flag("reply_in_thread", True)
        self.reply_broadcast = self._flag("reply_broadcast", False)
        self._dms = not self._flag("disable_dms", False)
        self._require_mention = self._flag("require_mention", True)
        self._mention_in_threads = self._flag("thread_require_mention", False)
        self._follows_threads = not (self._mention_in_threads or self._flag("strict_mention", False))
        self._bots = str(self._setting("allow_bots") or "none").strip().lower()
        self._allowed = self._ids("allowed_channels")
        self._ignored = self._ids("ignored_channels")
        self._free = self._ids("free_response_channels")
        self._never_free = self._ids("require_mention_channels")
        self._patterns = self._wake_words()
        # Whether each is saved, oldest first.
        self._threads: dict[str, bool] = {}

    def is_for_hermes(self, message: Message) -> bool:
        if message.chat in self._ignored or not self._accepts_author(message):
            return False
        if message.direct:
            return self._dms
        if self._allowed and message.chat not in self._allowed:
            return False
        if message.mentions_us or any(pattern.search(message.text) for pattern in self._patterns):
            self._remember(_key(message.chat, message.thread or message.id))
            return True
        if message.chat not in self._never_free and (message.chat in self._free or not self._require_mention):
            return not (message.thread and self._mention_in_threads)
        if not (message.thread and self._follows_threads):
            return False
        return message.replies_to_us or _key(message.chat, message.thread) in self._threads

    def thread_for(self, target: Target) -> str | None:
        return target.thread or (target.reply_to if self.reply_in_thread and not target.direct else None)

    async def load_threads(self) -> None:
        saved = sorted(await self._link.load(_THREAD), key=lambda key: key.rpartition(":")[2])
        self._threads = dict.fromkeys(saved[-MAX_THREADS:], True) | self._threads

    async def join_thread(self, chat: str, thread: str) -> None:
        """Follow-ups in a thread where the bot has spoken need no mention, even after a restart."""
        key = _key(chat, thread)
        if self._follows_threads and not self._threads.get(key):
            self._remember(key)
            with suppress(NotStored):
                await self._link.save({key: True}, KEEP_THREADS)
                self._threads[key] = True

    def _remember(self, key: str) -> None:
        self._threads.setdefault(key, False)
        if len(self._threads) > MAX_THREADS:
            del self._threads[next(iter(self._threads))]

    def _accepts_author(self, message: Message) -> bool:
        if message.author.kind != "bot":
            return message.author.kind != "self"
        return self._bots == "all" or (self._bots == "mentions" and message.mentions_us)

    def _setting(self, name: str) -> Any:
        value = self._setup.extra.get(name)
        return self._setup.env.get(f"SLACK_{name.upper()}") if value is None else value

    def _flag(self, name: str, default: bool) -> bool:
        word = str(self._setting(name)).strip().lower()
        return word not in ("false", "0", "no", "off") if default else word in ("true", "1", "yes", "on")

    def _ids(self, name: str) -> frozenset[str]:
        return frozenset(_listed(self._setting(name)))

    def _wake_words(self) -> list[re.Pattern[str]]:
        patterns = self._setup.extra.get("mention_patterns")
        if patterns is None:
            variable = self._setup.env.get("SLACK_MENTION_PATTERNS", "")
            try:
                patterns = json.loads(variable)
            except ValueError:
                patterns = _listed(variable)
        try:
            listed = patterns if isinstance(patterns, list) else [patterns]
            return [re.compile(str(pattern), re.IGNORECASE) for pattern in listed if pattern]
        except re.error as error:
            raise NeedsOperator(f"Slack's mention_patterns has a bad regular expression: {error}") from None


def _listed(value: Any) -> list[str]:
    items = value if isinstance(value, list) else re.split("[,\n]", str(value or ""))
    return [word for item in items if (word := str(item).strip())]


def _key(chat: str, thread: str) -> str:
    return f"{_THREAD}{chat}:{thread}"
