"""Events that did not open: kept until their keys come, and explained to the operator meanwhile."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

from ...kit.unread import unread_key
from ...port import ChatContent, Link, Origin
from ..api import Json
from .encoding import ENCRYPTED
from .errors import NoKey, Rejected
from .vault import DAY, ChatOf, Vault

KEEP_WAITING = 7 * DAY
MAX_WAITING = 200
WARN_FOR = 3600

Opener = Callable[[str, Json], Awaitable[Json]]


@dataclass(frozen=True, slots=True)
class Late:
    """Events whose keys have come at last, by room, and the state to commit together with them."""

    events: dict[str, list[Json]] = field(default_factory=dict)
    state: dict[str, None] = field(default_factory=dict)


class Waiting:
    def __init__(self, link: Link, vault: Vault, open_: Opener, chat_of: ChatOf) -> None:
        self._link = link
        self._vault = vault
        self._open = open_
        self._chat_of = chat_of
        # The rooms where something waits, and when to look at each again.
        self._due: dict[str, float] = {}

    async def load(self) -> None:
        self._due = {note["room"]: 0 for note in (await self._vault.load(unread_key())).values()}

    def wake(self, room: str) -> None:
        """There is news of a key of this room's."""
        if room in self._due:
            self._due[room] = 0

    async def sift(self, room: str, events: Sequence[Json], us: str) -> tuple[list[Json], list[Json]]:
        """The events that can be read, and the first of each session that has begun to wait."""
        readable, failed, chat = [], False, await self._chat_of(room)
        keyless: dict[str, Json] = {}
        for event in events:
            content = event.get("content")
            if event.get("type") == "m.room.redaction" and room in self._due and isinstance(content, dict):
                self._vault.put(unread_key(chat, str(event.get("redacts") or content.get("redacts"))), None)
            if event.get("type") != ENCRYPTED:
                readable.append(event)
            elif content and "state_key" not in event:  # A redacted event has no content.
                try:
                    readable.append(await self._open(room, event))
                except (NoKey, Rejected) as failure:
                    if event["sender"] != us:
                        failed = True
                        self._note(chat, room, event, failure, self._link.now())
                        if isinstance(failure, NoKey):
                            keyless.setdefault(str(event["content"].get("session_id")), event)
        if failed:
            due = self._due[room]
            self._review(room, await self._trimmed(room))
            self._due[room] = min(due, self._due.get(room, due))
        return readable, list(keyless.values())

    async def retry(self) -> Late:
        late = Late()
        for room in [room for room, due in self._due.items() if due <= self._link.now()]:
            chat, notes = await self._chat_of(room), await self._trimmed(room)
            for name, note in list(notes.items()):
                if not note["event"]:
                    continue
                try:
                    plain = await self._open(room, note["event"])
                except (NoKey, Rejected) as failure:
                    if str(failure) != note["reason"]:
                        notes[name] = self._note(chat, room, note["event"], failure, note["at"])
                else:
                    late.events.setdefault(room, []).append(plain)
                    late.state[name] = None
                    del notes[name]
            self._review(room, notes)
            if room in late.events:
                self._due[room] = 0  # They are offered again until the connector has committed them.
        return late

    def _note(self, chat: str, room: str, event: Json, failure: NoKey | Rejected, since: float) -> Json:
        note = {
            "room": room,
            "message": event["event_id"],
            "author": event["sender"],
            "at": since,
            "sent": event.get("origin_server_ts", 0),
            "reason": str(failure),
            # `unsigned` can hold whole other events.
            "event": {name: event[name] for name in event if name != "unsigned"}
            if isinstance(failure, NoKey)
            else None,
        }
        left = max(round(since + KEEP_WAITING - self._link.now()), 1)
        self._vault.put(unread_key(chat, event["event_id"]), ChatContent(note, Origin(chat)), left)
        self._due.setdefault(room, since + KEEP_WAITING)
        return note

    async def _trimmed(self, room: str) -> dict[str, Json]:
        """The room's notes, oldest first, after dropping those beyond the limit."""
        notes = await self._vault.load(unread_key(await self._chat_of(room)))
        names = [name for name in notes if notes[name]["room"] == room]
        names.sort(key=lambda name: notes[name]["sent"])
        for name in names[:-MAX_WAITING]:
            self._vault.put(name, None)
        return {name: notes[name] for name in names[-MAX_WAITING:]}

    def _review(self, room: str, notes: dict[str, Json]) -> None:
        """Warn for an hour after an event failed to open. `troupe why` knows of it for longer."""
        now, latest = self._link.now(), max(notes.values(), key=lambda note: note["at"], default=None)
        text = None
        if latest and now < latest["at"] + WARN_FOR:
            text = f"A message in {room} cannot be decrypted: {latest['reason']}. `troupe why` lists them"
        self._link.warn(f"unread {room}", text)
        if latest:
            self._due[room] = latest["at"] + WARN_FOR if text else now + DAY
        else:
            self._due.pop(room, None)
