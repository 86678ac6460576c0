"""Shorthand for aTalk's tests, and the official SDK as another party."""

import asyncio
import json
import threading
import uuid

import atalk
from hermes_troupe.platforms.port import File, Message, Operation, Origin, Post, Target
from support.conformance import Rig


def target_of(message, **changes):
    return Target(message.chat, None, message.id, message.route, message.author, message.direct, **changes)


def reply(message, text="An answer.", **fields):
    return Post(uuid.uuid4().hex, target_of(message), text, **fields)


CALLER = Origin("C0CALLER", "slack", 0)


def call(tool, **arguments):
    return Operation(uuid.uuid4().hex, tool, arguments, CALLER)


class ATalkRig(Rig):
    def __init__(self, sim, home):
        super().__init__(sim, home)
        self.task, self.bot, self.actors = sim.task(self.chat), sim.bot, sim.actors
        self.workspace = home / "workspace"
        self.workspace.mkdir()

    async def hear_from(self, person, text="hello", *, chat=None, **options):
        """By direct message, unless another chat is named."""
        said = self.sim.say(chat or self.sim.dm(person), person, text, **options)
        return await self.link.event(Message, id=said)

    async def tool(self, name, caller=None, /, **arguments):
        operation = call(f"atalk_task_{name}", **arguments)
        return json.loads(await self.connector.call_tool(operation, caller, self.workspace))

    async def publish(self, name, caller=None, /, **arguments):
        kind = {} if name == "submit_file" else {"kind": name}
        place = {"workroomId": self.task.id, "threadId": self.task.thread}
        return await self.tool(name, caller, **(place | kind | arguments))

    def grant(self, **changes):
        return self.task.grant(self.bot, **changes)

    def ask_first(self, **when):
        self.grant(approvalThresholds=[self.task.threshold(**when)])

    def decide(self, *, approve=True):
        self.task.decide(self.task.approvals[-1], self.actors["Ada"], approve=approve)

    def published(self, kind):
        return self.task.contents(kind, self.bot)

    def file(self, data, name="report.bin"):
        (path := self.workspace / name).write_bytes(data)
        return File(path, name, "application/octet-stream", "file", len(data))

    def origins_of(self, words):
        """For each row of state that holds these words, the chat whose clear deletes it."""
        return [
            self.link.origins.get(key) for key, value in self.link.state.items() if words in json.dumps(value)
        ]

    def count(self, fragment):
        return sum(fragment in line for line in self.sim.requests)


class SdkParty:
    """The official SDK on an asyncio thread, as one of the simulator's actors. `inbox` has its messages."""

    def __init__(self, sim, name, **options):
        self._options = {"base_url": sim.url, **options}
        if "credential_path" not in options:
            self._options["credential_path"] = str(sim.credential_file(name))
        self.inbox = []

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self.agent = atalk.Agent(**self._options)
        self.agent.on_message(self.inbox.append)
        self.run(self.agent.start())
        return self

    def __exit__(self, *exc_info):
        self.run(self.agent.stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(150)

    def events(self, task):
        """Every event of the Task, as the SDK verifies and decrypts it."""
        return self.run(self.agent.workrooms.read_audit_events(task.id))["events"]
