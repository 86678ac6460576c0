"""Where a post goes. DingTalk reaches a direct chat by a staff id, which only a message from there tells."""

from dataclasses import dataclass

from ..port import Link, Message, Target
from . import wire

# How DingTalk's opaque sender ids begin. Staff ids never do.
_OPAQUE = "$:"


@dataclass(frozen=True, slots=True)
class Address:
    route: wire.Route
    # A group's id, or empty for a direct chat.
    group: str
    # The other party of a direct chat, or whom to notify in a group. Empty if unknown.
    staff: str


class Addresses:
    def __init__(self, link: Link) -> None:
        self._link = link

    def learn(self, message: Message) -> dict[str, str]:
        """The state to store along with this message."""
        staff = wire.staff_id(message.author)
        state = {_key(message.author.id): staff} if staff else {}
        return (state | {_key(message.chat): staff}) if message.direct else state

    async def of(self, target: Target) -> Address:
        route, person = wire.Route.read(target.route), target.person
        if person and not target.chat:
            # An admin is listed by either id.
            written = "" if person.id.startswith(_OPAQUE) else person.id
            return Address(route, "", wire.staff_id(person) or await self._staff(person.id) or written)
        if (peer := await self._staff(target.chat)) is not None or target.direct:
            return Address(route, "", peer or (wire.staff_id(person) if person else ""))
        return Address(route, target.chat, wire.staff_id(person) if person else "")

    async def _staff(self, chat_or_person: str) -> str | None:
        key = _key(chat_or_person)
        staff: str | None = (await self._link.load(key)).get(key)
        return staff


def _key(chat_or_person: str) -> str:
    return f"staff:{chat_or_person}"
