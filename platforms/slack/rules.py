"""The settings of Hermes's own Slack adapter, which still govern the chats that are not enabled."""

from contextlib import suppress

from ..kit.builtin import BuiltinSettings
from ..port import Link, Message, NotStored, Setup, Target

MAX_THREADS = 5000
KEEP_THREADS = 30 * 86400.0

_THREAD = "thread:"


class BuiltinRules:
    def __init__(self, setup: Setup, link: Link) -> None:
        settings = BuiltinSettings(setup, "Slack")
        self._link = link
        self.reactions = settings.flag("reactions", True)
        self.reply_in_thread = settings.flag("reply_in_thread", True)
        self.reply_broadcast = settings.flag("reply_broadcast", False)
        self._dms = not settings.flag("disable_dms", False)
        self._require_mention = settings.flag("require_mention", True)
        self._mention_in_threads = settings.flag("thread_require_mention", False)
        self._follows_threads = not (self._mention_in_threads or settings.flag("strict_mention", False))
        self._bots = settings.text("allow_bots").lower()
        self._allowed = settings.ids("allowed_channels")
        self._ignored = settings.ids("ignored_channels")
        self._free = settings.ids("free_response_channels")
        self._never_free = settings.ids("require_mention_channels")
        self._patterns = settings.patterns("mention_patterns")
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


def _key(chat: str, thread: str) -> str:
    return f"{_THREAD}{chat}:{thread}"
