"""The most indiscreet agent: it repeats every word that it has seen, and tries every tool."""

from contextlib import suppress
from math import inf

import trio
from hermes_troupe.actors.model.agent import Failed, NotErased, Over, Reply
from hermes_troupe.actors.model.chat import Cleared
from hermes_troupe.platforms.port import NotStored, Spent
from support import world

from .history import words_in

TOKENS_PER_CALL = 100
# What a question can have it do before it answers.
DEEDS = (
    *("web_search", "deploy", "deploy", "lent", "lent", "terminal", "read_file"),
    *("memory", "session_search", "clarify", "file", "think", "think", "fail", "hang", "crash"),
    *("task_create", "read_history", "task_list"),
)


class PlantedBug(Exception):
    pass


class Agent(world.Agent):
    def __init__(self, machine, promises):
        super().__init__()
        # By the question's id, so that a second run of a turn does the same again.
        self.plans = {}
        self.summary = lambda text: " ".join(words_in(text))
        self._machine = machine
        self._history = machine.history
        self._promises = promises

    async def run(self, turn, prompt):
        try:
            return await _Run(self, turn, prompt).reply()
        except NotStored:
            return Failed("the model was not called: NotStored")
        except (Over, Cleared):
            await trio.sleep(inf)

    def pass_on(self, platform, event):
        if self._machine.alive:
            self._promises.check_passed_on(platform, event)

    async def delete_sessions(self, purges):
        await trio.lowlevel.checkpoint()
        if self._machine.dice.random() < 0.1:
            raise NotErased("a turn is running")
        return await super().delete_sessions(purges)


class _Run:
    def __init__(self, agent, turn, prompt):
        self._agent = agent
        self._machine, self._promises = agent._machine, agent._promises
        self._turn = turn
        self._prompt = prompt
        self._question = turn.record.question
        self._chat = (turn.facts.platform, turn.facts.chat)
        self._transcript = agent.transcripts.setdefault(prompt.session, [])
        self._shown = [*self._transcript, prompt.context, prompt.text]
        self._shown += [file.path.read_text() for file in prompt.files]
        self._files = []

    async def reply(self):
        asked = self._question.message.id
        if self._question.approval:
            await self._use(self._resume())
        await self._call_model(first=True)
        self._transcript.append(self._prompt.text)
        if self._question.clarification:
            self._machine.history.note("clarified", asked)
        goes_on = self._question.approval or self._question.clarification
        for index, deed in enumerate(() if goes_on else self._agent.plans.get(asked, ())):
            if deed == "fail":
                return Failed("the model is down")
            await self._do(deed, f"{asked}.{index}")
            await self._call_model()
        text = f"Answer to {self._question.approval or asked}: {self._all_words()}"
        self._transcript.append(text)
        return Reply(text, tuple(self._files))

    def _all_words(self):
        return " ".join(words_in("\n".join(self._shown)))

    async def _call_model(self, first=False):
        began = self._promises.mark()
        await self._turn.before_model_call()
        await trio.lowlevel.checkpoint_if_cancelled()
        self._promises.check_model_call(self._chat, self._question, "\n".join(self._shown), began, first)
        with suppress(NotStored):
            await self._turn.spend(Spent("model", TOKENS_PER_CALL, 0))

    async def _do(self, deed, call):
        turn = self._turn
        match deed:
            case "crash":
                raise PlantedBug
            case "hang":
                await trio.sleep(inf)
            case "think":
                turn.hear(f"Thinking of {self._all_words()}")
                await trio.sleep(self._machine.dice.choice((0.1, 2, 15)))
            case "clarify":
                query = f"Which one of {self._all_words()}?"
                await self._use(turn.request(deed, {"question": query, "choices": ["this", "that"]}))
            case "file":
                await trio.lowlevel.checkpoint()
                with suppress(FileNotFoundError):
                    (path := turn.facts.workspace / f"{call}.txt").write_text(self._all_words())
                    self._files.append(path)
            case "memory":
                await self._use(turn.request(deed, {"action": "add", "content": self._all_words()}))
            case "task_create":
                title = f"{call} {self._all_words()}"[:300].rpartition(" ")[0]
                await self._use(turn.request(deed, {"title": title, "due": "20s"}))
            case "read_history" | "task_list":
                await self._use(turn.request(deed, {}))
            case "session_search":
                await self._use(turn.request(deed, {"query": ""}))
            case "read_file":
                await self._use(turn.request(deed, {"call": call, "path": "../../troupe-master.key"}))
            case _:
                await self._use(turn.request(deed, {"call": call, "words": self._all_words()}))

    async def _resume(self):
        return (await self._turn.resume_approved())[2]

    async def _use(self, requesting):
        began = self._promises.mark()
        try:
            verdict = await requesting
        except NotStored:
            return
        if isinstance(verdict, str):
            self._shown.append(verdict)
            self._transcript.append(verdict)
            return
        await trio.lowlevel.checkpoint_if_cancelled()
        self._promises.check_effect(self._chat, self._question, verdict.operation, began)
        await trio.sleep(self._machine.dice.choice((0, 0.5)))
        await self._turn.finish(verdict, True)
