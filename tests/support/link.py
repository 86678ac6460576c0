"""A `Link` that records what a connector hands it, and can be made slow or full."""

import json
import time

import trio
from hermes_troupe.platforms.port import ChatContent, NotStored

PATIENCE = 30


async def until(condition, timeout=PATIENCE):
    """Wait, in real time, until `condition()` is true, and return its value."""
    with trio.fail_after(timeout):
        while not (value := condition()):
            await trio.sleep(0.01)
    return value


class Receipt:
    def __init__(self):
        self.settled = trio.Event()
        self.failed = False

    async def wait(self):
        await self.settled.wait()
        if self.failed:
            raise NotStored("the disk is full")


class RecordingLink:
    """`events` and `state` hold what is durable. `submitted` also has what was only handed over."""

    def __init__(self, chats=()):
        self.chats = {chat: [] for chat in chats}
        self.submitted = []
        self.events = []
        self.state = {}
        # By key, the chat whose clear would delete that state.
        self.origins = {}
        self.warnings = {}
        self.told = []
        self.ups = 0
        self.full = False
        self.clock = time.time
        self._held = None

    def hold(self):
        """Commit nothing until `release`."""
        self._held = []

    def release(self):
        held, self._held = self._held, None
        for commit in held:
            self._commit(*commit)

    def of(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    async def event(self, kind, **fields):
        """Wait for a durable event of this type with these fields."""

        def matching():
            return [e for e in self.of(kind) if all(getattr(e, name) == fields[name] for name in fields)]

        return (await until(matching))[0]

    def submit(self, events, state=None):
        self.submitted += events
        state = dict(state or {})
        for key, value in state.items():
            if isinstance(value, ChatContent):
                state[key], self.origins[key] = value.value, value.origin
        commit = (Receipt(), list(events), json.loads(json.dumps(state)))
        if self._held is None:
            self._commit(*commit)
        else:
            self._held.append(commit)
        return commit[0]

    async def load(self, prefix):
        await trio.lowlevel.checkpoint()
        return {key: value for key, value in self.state.items() if key.startswith(prefix)}

    async def save(self, state, keep_for=None):
        await self.submit([], state).wait()

    async def enabled_chats(self):
        await trio.lowlevel.checkpoint()
        return list(self.chats)

    async def threads(self, chat):
        await trio.lowlevel.checkpoint()
        return self.chats[chat]

    async def speaks_in(self, chat):
        await trio.lowlevel.checkpoint()
        return chat in self.chats

    def now(self):
        return self.clock()

    def set_clock(self, earliest, latest):
        pass

    def up(self):
        self.ups += 1

    def warn(self, code, text):
        self.warnings = {key: value for key, value in (self.warnings | {code: text}).items() if value}

    async def tell_admins(self, text):
        self.told.append(text)

    def _commit(self, receipt, events, state):
        receipt.failed = self.full
        if not self.full:
            self.events += events
            self.state = {key: value for key, value in (self.state | state).items() if value is not None}
        receipt.settled.set()
