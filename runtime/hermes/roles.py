"""What the host and its helpers ask of the adapter that made them, so that none of them imports it."""

from typing import Any, Protocol

from ...platforms.port import Event


class Adapter(Protocol):
    """One platform as Hermes sees it. An untyped `event` is Hermes's `MessageEvent`."""

    gateway_runner: Any
    typed_command_prefix: str

    @property
    def is_joined(self) -> bool: ...

    def build_source(self, **fields: Any) -> Any: ...

    def is_operator(self, person_id: str, direct: bool, chat_id: str) -> bool: ...

    async def hand_over(self, event: Any) -> None:
        """Give Hermes a turn of an enabled chat."""

    async def pass_on(self, event: Event) -> None:
        """Take an event of a chat that is not enabled."""

    async def handle_message(self, event: Any) -> None:
        """Give Hermes a message of a chat that is not enabled."""
