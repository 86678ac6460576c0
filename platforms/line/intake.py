"""Following chatmux's log. Its push stream only says when to look; the cursor says what is new."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import trio

from ..kit.acks import stored
from ..kit.mcp.wire import MALFORMED, Json, Rejected, expecting
from ..kit.nursery import open_helpers
from ..port import Deleted, Echo, Edited, Event, Link, NeedsOperator, Unavailable
from . import checks, database, sender, wire
from .daemon import Daemon
from .wire import Entry, Native

CURSOR = "cursor"
# When the cursor was taken. chatmux appends old history to its log too, at any time.
SINCE = "cursor_since"
ACCOUNT = "account"
# Messages that chatmux catches up on come with no push.
POLL_SECONDS = 5
STATUS_SECONDS = 30
_PAGE = 200


class Intake:
    """One connection."""

    def __init__(self, daemon: Daemon, link: Link) -> None:
        self._daemon = daemon
        self._link = link
        self._pushed = trio.Event()
        self._us = ""
        self._since = 0.0

    async def run(self) -> None:
        client = self._daemon.client
        mark_read = (await client.tools()).get("mark_read")
        self._us = await self._own_id()
        cursor = await self._resume()
        await client.request("resources/subscribe", {"uri": "chat://chats"})
        async with open_helpers() as helpers:
            helpers.start_soon(self._daemon.transport.listen, lambda: self._pushed.set())
            helpers.start_soon(self._watch_status)
            while True:
                self._pushed = trio.Event()
                entries, following, has_more = await self._read(cursor)
                if following != cursor:
                    await self._store(entries, cursor := following)
                self._link.up()
                if mark_read:
                    await self._mark_read(mark_read, entries)
                with trio.move_on_after(0 if has_more else POLL_SECONDS):
                    await self._pushed.wait()

    async def _own_id(self) -> str:
        """Remembered, so that a database that is emptied or cannot be read stops nothing but mentions."""
        daemon = self._daemon
        daemon.remembered_id = (await self._link.load(ACCOUNT)).get(ACCOUNT)
        if (us := await daemon.own_id()) != daemon.remembered_id:
            daemon.remembered_id = us
            await stored(self._link.submit([], {ACCOUNT: us}))
        return us

    async def _resume(self) -> str:
        saved = await self._link.load(CURSOR)
        if CURSOR not in saved:
            with expecting("read_events"):
                head = (await self._daemon.client.call("read_events", {}))["next_cursor"]
            saved = {CURSOR: head, SINCE: self._link.now()}
            await stored(self._link.submit([], saved))
        self._since = saved[SINCE]
        return str(saved[CURSOR])

    async def _read(self, cursor: str) -> tuple[list[Entry], str, bool]:
        page = await self._daemon.client.call("read_events", {"since": cursor, "limit": _PAGE})
        with expecting("read_events"):
            if page.get("error") == "invalid_cursor":
                raise _lost_place("chatmux does not accept the saved cursor")
            if not page["events"] and page["next_cursor"] != page["head_cursor"]:
                raise _lost_place("the saved cursor is past the end of chatmux's log, which was replaced")
            entries = [entry for event in page["events"] if (entry := self._parse(event))]
            return entries, page["next_cursor"], page["has_more"]

    def _parse(self, event: Json) -> Entry | None:
        """One daemon may carry other platforms too."""
        try:
            entry = wire.entry(event)
        except MALFORMED:
            self._link.warn("malformed", "chatmux gave an event of an unknown shape, which was skipped")
            return None
        return entry if entry.chat.startswith(wire.PREFIX) else None

    async def _store(self, entries: Sequence[Entry], cursor: str) -> None:
        events: list[Event] = []
        state: dict[str, Any] = {CURSOR: cursor}
        notes = await self._link.load(sender.ATTEMPT)
        for entry, native in zip(entries, await self._natives(entries), strict=True):
            if entry.kind == "unsend":
                events.append(Deleted(native.room or entry.chat, entry.id))
            elif not (native.outgoing or wire.is_us(entry.sender.id, self._us)):
                events += self._heard(entry, native)
            elif note := sender.echoed(notes, entry):
                events.append(Echo(entry.chat, entry.id, note.removeprefix(sender.ATTEMPT)))
                state[note] = None
                del notes[note]
        await stored(self._link.submit(events, state))

    def _heard(self, entry: Entry, native: Native) -> list[Event]:
        if entry.kind == "message" and not native.live and entry.at < self._since:
            return []
        if entry.text == wire.UNDECRYPTABLE:
            self._link.warn("undecryptable", f"chatmux could not decrypt a message in {entry.chat}")
        match entry.kind, wire.message(entry, native, self._us):
            case "message", message if message:
                return [message]
            case "edit", message if message:
                return [Edited(message.chat, message, entry.edited_at or self._link.now())]
        return []

    async def _natives(self, entries: Sequence[Entry]) -> list[Native]:
        if not entries:
            return []
        try:
            found = await self._daemon.query(database.natives, entries)
            problem = None if all(found) else "a message is missing from chatmux's database, or malformed"
        except Unavailable as failure:
            found, problem = [None] * len(entries), str(failure)
        self._link.warn("database", problem and f"mentions and replies are not seen: {problem}")
        return [native or Native() for native in found]

    async def _mark_read(self, schema: Json, entries: Sequence[Entry]) -> None:
        """People can see a receipt, so there is none in a chat that is only observed."""
        latest = {entry.chat: entry for entry in entries if not wire.is_us(entry.sender.id, self._us)}
        for chat, entry in latest.items():
            if (arguments := wire.read_receipt(schema, entry)) and await self._link.speaks_in(chat):
                with suppress(Rejected):
                    await self._daemon.client.request(
                        "tools/call", {"name": "mark_read", "arguments": arguments}
                    )

    async def _watch_status(self) -> None:
        while True:
            problem = checks.of_status(await self._daemon.status())
            self._link.warn("chatmux", f"{problem.what}. {problem.fix}" if problem else None)
            await trio.sleep(STATUS_SECONDS)


def _lost_place(why: str) -> NeedsOperator:
    return NeedsOperator(f"{why}. Run `troupe cursor reset line_user` to go on from the present")
