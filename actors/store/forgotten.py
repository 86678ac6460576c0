"""People who were erased. The service still has what they said, and must not give it back."""

from collections.abc import Iterable

from ...platforms.port import Message
from .transaction import Tx


class Forgotten(dict[str, float]):
    """Until when, by the service's clock, for each id."""

    def covers(self, message: Message) -> bool:
        return bool(self) and any(id_ in self and message.at <= self[id_] for id_ in message.author.ids)


def on(tx: Tx, platform: str) -> Forgotten:
    return Forgotten(map(tuple, tx.all("SELECT person, at FROM forgotten WHERE platform = ?", platform)))


def add(tx: Tx, platform: str, ids: Iterable[str], until: float) -> None:
    for id_ in ids:
        query = "INSERT INTO forgotten VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET at = max(at, excluded.at)"
        tx.run(query, platform, id_, until)
