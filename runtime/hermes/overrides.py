"""A chat's own model and instructions, through the settings that Hermes has for a channel."""

from dataclasses import replace
from typing import Any

from gateway.config import ChannelOverride, PlatformConfig
from gateway.platforms.base import resolve_channel_prompt


def prompt_of(adapter: Any, chat: str, instructions: str | None = None) -> str | None:
    return (
        "\n\n".join(filter(None, [resolve_channel_prompt(adapter.config.extra, chat), instructions])) or None
    )


class Models:
    """Lays `model` over a chat's entry in `channel_overrides`, which Hermes reads at each turn."""

    def __init__(self, runner: Any) -> None:
        self._runner = runner
        # What the operator wrote there, for the chats that we have changed.
        self._written: dict[tuple[Any, str], Any] = {}

    def use(self, adapter: Any, chat: str, model: str | None) -> None:
        """On Hermes's loop. None puts back what was written."""
        key = adapter.platform, chat
        if not (model or key in self._written):
            return
        overrides = self._runner.config.platforms.setdefault(
            adapter.platform, PlatformConfig()
        ).channel_overrides
        written = self._written.setdefault(key, overrides.get(chat) or ChannelOverride())
        overrides[chat] = replace(written, model=model) if model else self._written.pop(key)
