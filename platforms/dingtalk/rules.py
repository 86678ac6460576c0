"""The settings of Hermes's own DingTalk adapter, which still govern the chats that are not enabled."""

from ..kit.builtin import BuiltinSettings
from ..port import Message


class BuiltinRules:
    def __init__(self, settings: BuiltinSettings) -> None:
        self._allowed = settings.ids("allowed_chats")
        self._free = settings.ids("free_response_chats")
        self._require_mention = settings.flag("require_mention", False)
        self._patterns = settings.patterns("mention_patterns")

    def is_for_hermes(self, message: Message) -> bool:
        if message.direct:
            return True
        if self._allowed and message.chat not in self._allowed:
            return False
        return (
            message.mentions_us
            or not self._require_mention
            or message.chat in self._free
            or any(pattern.search(message.text) for pattern in self._patterns)
        )
