"""The production tree, actors and store in virtual time, between a stand-in service and a stand-in agent."""

import itertools
import json
from dataclasses import dataclass, field, replace

import trio
import trio.testing
from hermes_troupe.actors.model.agent import Over, Reading, Reply
from hermes_troupe.actors.model.chat import Cleared
from hermes_troupe.actors.store import chats
from hermes_troupe.actors.store.database import Store
from hermes_troupe.actors.store.folders import Folders
from hermes_troupe.platforms.kit import markdown
from hermes_troupe.platforms.port import (
    Attachment,
    Capabilities,
    Deleted,
    Edited,
    Message,
    NotSent,
    Page,
    Person,
    Sent,
    Unavailable,
    Unknown,
)
from hermes_troupe.runtime.admin.operations.site import Site
from hermes_troupe.runtime.admin.startup import assemble
from hermes_troupe.runtime.core.config import interpret
from hermes_troupe.runtime.core.reload import Reloader
from hermes_troupe.runtime.hermes.installed import HERMES

MONDAY_NOON = 1_772_452_800.0  # 2026-03-02 12:00 UTC
ADA, BEN, CHEN = (Person(f"U{name.upper()}", name) for name in ("Ada", "Ben", "Chen"))


class Service:
    """A connector with nothing behind it. `outcomes` are what the next sends come to."""

    def __init__(self):
        self.capabilities = Capabilities(opens_threads=True, edits=10, max_file_bytes=2**20, buttons=True)
        self.posted = []
        self.uploads = {}
        self.files = {}
        self.outcomes = []
        self.link = None

    def build(self, setup, link):
        self.link = link
        return self

    async def run(self):
        self.link.up()
        await trio.sleep_forever()

    def split(self, text):
        return markdown.split(text, 3000)

    async def send(self, post):
        outcome = self.outcomes.pop(0) if self.outcomes else Sent(post.replaces or f"post-{post.id}")
        if isinstance(outcome, Sent | Unknown):
            self.posted.append(post)
            if post.file:
                self.uploads[post.file.name] = post.file.path.read_bytes()
        return outcome

    async def download(self, attachment, write):
        if attachment.id not in self.files:
            raise Unavailable("the service has no such file")
        await write(self.files[attachment.id])

    async def aclose(self):
        pass


class ServiceWithPast(Service):
    """`past` is all that the service holds, and `failures` are what its next calls raise."""

    def __init__(self):
        super().__init__()
        self.past = []
        self.failures = []
        self.calls = []

    async def read_back(self, chat, cursor):
        self._note(chat, cursor)
        roots = sorted((m for m in self.past if m.chat == chat and not m.thread), key=lambda m: -m.at)
        start = int(cursor or 0)
        page, replied = roots[start : start + 10], {message.thread for message in self.past}
        further = str(start + 10) if roots[start + 10 :] else None
        return Page(page, further, [root.id for root in page if root.id in replied])

    async def read_thread(self, chat, thread):
        self._note(chat, thread)
        return Page([m for m in self.past if m.chat == chat and thread in (m.id, m.thread)])

    def _note(self, *call):
        self.calls.append(call)
        if self.failures:
            raise self.failures.pop(0)


class ReconcilingService(Service):
    async def reconcile(self, post, first_tried_at):
        arrived = any(earlier.id == post.id for earlier in self.posted)
        return Sent(f"post-{post.id}") if arrived else NotSent("not in the history")


@dataclass
class Asked:
    """One run of the agent. `seen` is all that a model would be given, the session's transcript included."""

    turn: object
    prompt: object
    seen: str
    files: dict
    agent: object
    approved_result: str | None = None
    steers: list = field(default_factory=list)

    @property
    def words(self):
        return self.prompt.text.partition("\n")[2]

    async def call(self, tool, **arguments):
        return await self.run(await self.turn.request(tool, arguments))

    async def run(self, verdict):
        if isinstance(verdict, str):
            return json.loads(verdict)
        self.agent.effects.append((verdict.operation.tool, dict(verdict.operation.arguments)))
        await self.turn.finish(verdict, True)
        return {"success": True}


async def echo(asked):
    return f"Re: {asked.words}"


class Agent:
    """`script` is an async function from `Asked` to text or a result."""

    def __init__(self):
        self.script = echo
        self.asked = []
        self.effects = []
        self.transcripts = {}
        self.passed_on = []
        self.summary = None

    async def ready(self):
        await trio.lowlevel.checkpoint()

    async def run(self, turn, prompt):
        resumed = await turn.resume_approved()
        files = {file.name: file.path.read_bytes() for file in prompt.files}
        transcript = self.transcripts.setdefault(prompt.session, [])
        asked = Asked(turn, prompt, "\n".join([*transcript, prompt.context, prompt.text]), files, self)
        if resumed:
            asked.approved_result = await asked.run(resumed[2])
        try:
            await turn.before_model_call()
        except (Over, Cleared):
            await trio.sleep_forever()
        self.asked.append(asked)
        transcript.append(prompt.text)
        result = await self.script(asked)
        transcript.append(result if isinstance(result, str) else "")
        return Reply(result) if isinstance(result, str) else result

    def steer(self, turn, text):
        running = [asked for asked in self.asked if asked.turn is turn]
        if running:
            running[0].steers.append(text)
        return bool(running)

    def is_command(self, name):
        return name in ("yolo", "restart", "model")

    def pass_on(self, platform, event):
        self.passed_on.append(event)

    async def read_file(self, file, offset, chars, scans=True):
        """Any bytes pass for a picture or for text. The real reader is a process, and takes real time."""
        if file.kind == "image":
            return Reading(pictures=(file,))
        text, end = file.path.read_text("utf-8-sig", "replace"), offset + chars
        return Reading(text[offset:end], end if text[end:] else None)

    async def summarise(self, instructions, text, profile):
        return self.summary and self.summary(text)

    async def delete_sessions(self, purges):
        return sum(self.transcripts.pop(purge.session, None) is not None for purge in purges)

    async def scrub(self):
        pass


class World:
    def __init__(self, nursery, home, service=None, first_id=1):
        self.home = home
        self.service = service or Service()
        self.agent = Agent()
        self.block = {
            "enabled_chats": ["C1", "C2"],
            "admins": [ADA.id],
            "recording_notice": False,
            "progress": "off",
        }
        self.root = None
        self._nursery = nursery
        self._ids = itertools.count(first_id)
        self._epoch = MONDAY_NOON - trio.current_time()

    def now(self):
        return self._epoch + trio.current_time()

    async def start(self, **settings):
        self.block |= settings
        self.config = interpret(self.home, {"platforms": {"slack": {"extra": {"troupe": self.block}}}})
        self.root = assemble(self.config, self.agent, HERMES, self._open_store)
        await self._nursery.start(self._run)
        # As under Hermes, the tree has been running for a while when its first platform comes.
        await trio.testing.wait_all_tasks_blocked()
        await self.tree.add("slack", self.config.platforms["slack"], self.service.build)
        await self.settle()
        return self

    async def _run(self, task_status):
        self._stopped = trio.Event()
        self._life = trio.CancelScope()
        with self._life:
            await self.root.run(task_status)
        self._stopped.set()

    def _open_store(self, config):
        return Store(Folders(config.home), now=self.now, inline=True)

    async def crash(self):
        """Every task stops where it is, and nothing drains."""
        self._life.cancel()
        await self._stopped.wait()

    async def restart(self, **settings):
        await self.crash()
        await self.start(**settings)

    async def reload(self, **settings):
        self.block |= settings
        new = interpret(self.home, {"platforms": {"slack": {"extra": {"troupe": self.block}}}})
        changes = await Reloader(self.config).apply(self.tree, new)
        await self.settle()
        return changes

    async def settle(self, seconds=1):
        await trio.sleep(seconds)

    async def skip(self, seconds):
        """Much quicker than `settle` for days, since nothing runs meanwhile. As when a laptop sleeps."""
        self._epoch += seconds
        await self.settle(62)

    async def submit(self, *events, settle=True):
        await self.service.link.submit(events).wait()
        if settle:
            await self.settle()

    def message(self, person, text, chat="C1", files=(), **fields):
        """`files` are (name, kind, bytes)."""
        attachments = []
        for name, kind, data in files:
            attachments.append(Attachment(f"F{next(self._ids)}", kind, name))
            self.service.files[attachments[-1].id] = data
        fields = {"at": self.now(), "attachments": tuple(attachments)} | fields
        return Message(chat, f"m{next(self._ids)}", person, text, **fields)

    async def say(self, person, text, **fields):
        message = self.message(person, text, **fields)
        await self.submit(message)
        return message

    async def ask(self, person, text, **fields):
        return await self.say(person, text, mentions_us=True, **fields)

    async def reply_to(self, person, text, **fields):
        """Ask, and return all that the bot posted in answer."""
        message = await self.ask(person, text, **fields)
        return "\n".join(post.text for post in self.service.posted if post.target.reply_to == message.id)

    async def call(self, person, tool, chat="C1", **arguments):
        """Have the agent call one tool for this person, and return its result."""
        results, before = [], self.agent.script

        async def script(asked):
            results.append(await asked.call(tool, **arguments))
            return "Done."

        self.agent.script = script
        await self.ask(person, "please", chat=chat)
        self.agent.script = before
        return results[0]

    async def edit(self, message, text):
        await self.submit(Edited(message.chat, replace(message, text=text), self.now()))

    async def delete(self, message):
        await self.submit(Deleted(message.chat, message.id))

    @property
    def texts(self):
        return [post.text for post in self.service.posted if post.target.chat]

    @property
    def alerts(self):
        """What the admins were told directly."""
        return [post.text for post in self.service.posted if not post.target.chat]

    @property
    def visible(self):
        """The bot's messages as they stand after their edits."""
        return list({post.replaces or f"post-{post.id}": post.text for post in self.service.posted}.values())

    @property
    def last_seen(self):
        return self.agent.asked[-1].seen

    @property
    def tree(self):
        return self.root.tree

    @property
    def store(self):
        return self.tree.store

    @property
    def site(self):
        return Site(self.store, self.config, self.tree, HERMES)

    async def read(self, function, *args, chat="C1"):
        """Run a store function on a chat."""
        return await self.store.run(lambda tx: function(tx, chats.ensure(tx, "slack", chat), *args))

    def bytes_on_disk(self):
        return b"".join(path.read_bytes() for path in Folders(self.home).data.rglob("*") if path.is_file())
