"""What every chat simulator offers to tests and demos, whatever its wire looks like."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self


@dataclass(frozen=True)
class Upload:
    name: str
    mime: str
    data: bytes


@dataclass
class Posted:
    """A message from the bot, as people in the chat see it."""

    id: str
    chat: str
    text: str
    thread: str | None = None
    reply_to: str | None = None
    file: Upload | None = None
    buttons: tuple[str, ...] = ()
    # The one person who can see it.
    private_to: str | None = None
    # Whom the service would notify: person ids, or "everyone".
    pings: tuple[str, ...] = ()


class Simulator(Protocol):
    """Serves on 127.0.0.1 from a thread of its own while entered. Methods may be called from any thread."""

    platform: str
    # Ids in the service's own shape. `people` has the keys Ada, Ben and Chen, which are also their names.
    chats: Sequence[str]
    people: Mapping[str, str]
    # What the service can do, so that shared tests can skip the rest: "ambient", "threads", "quotes",
    # "edits", "deletions", "files_in", "files_out", "buttons", "redelivery", "reconcile", "backfill".
    features: frozenset[str]
    posted: list[Posted]
    # Ids of the messages that the client acknowledged, once per acknowledgement.
    acked: list[str]

    def __enter__(self) -> Self: ...

    def __exit__(self, *exc_info: object) -> None: ...

    @property
    def env(self) -> dict[str, str]:
        """The credentials that it accepts, under the variables that Hermes users have."""

    @property
    def settings(self) -> dict[str, Any]:
        """The keys of a troupe block that point at it, such as `base_url`."""

    @property
    def connections(self) -> int: ...

    def dm(self, person: str) -> str:
        """The id of the direct chat between the bot and this person id."""

    def say(
        self,
        chat: str,
        person: str,
        text: str,
        *,
        mention: bool = False,
        thread: str | None = None,
        quote: str | None = None,
        files: Sequence[Upload] = (),
    ) -> str:
        """Post as a person, and return the message's id."""

    def edit(self, chat: str, message_id: str, text: str) -> None: ...

    def delete(self, chat: str, message_id: str) -> None: ...

    def click(self, post: Posted, person: str, button: str) -> None: ...

    def redeliver(self, message_id: str) -> None: ...

    def drop_connections(self) -> None: ...

    def set_outage(self, down: bool) -> None:
        """While down, it drops its connections and refuses new ones."""

    def reject_credentials(self, reject: bool) -> None: ...

    def lose_next_send_reply(self) -> None:
        """Accept the next post, then fail to say so."""

    def throttle_next_send(self, seconds: float) -> None: ...
