"""Hermes Agent in shared chats and tasks."""

from typing import Any


def register(ctx: Any) -> None:
    """Hermes calls this on every start, CLI commands included, so it must stay cheap."""
    from .runtime.hermes.plugin import install

    install(ctx)
