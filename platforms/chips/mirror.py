"""Keeping Chips's copies current: health, the shared context files, and each agent's files and window."""

from collections import Counter

import trio

from ..port import Link, Outage
from . import bodies, wire
from .api import Api, Refusal
from .bodies import Body
from .host import Declined, Document, Host, Outdated
from .roster import Agent, Roster
from .runs import Runs

# Files also change behind our back, as when the operator edits one.
POLL_SECONDS = 20.0
PAUSE_SECONDS = 2.0


class Mirror:
    """One for each connection, since Chips forgets a harness's health when it goes offline."""

    def __init__(self, api: Api, roster: Roster, runs: Runs, host: Host, link: Link) -> None:
        self._api = api
        self._roster = roster
        self._runs = runs
        self._host = host
        self._link = link
        self._sent: dict[str, Body] = {}
        self._refused: set[str] = set()
        self._not_before = float("-inf")
        self._stirred = trio.Event()
        # Else an older copy could overtake the one that answers an edit.
        self._publishing = trio.Lock()

    def stir(self) -> None:
        self._stirred.set()

    async def run(self) -> None:
        while True:
            self._stirred = trio.Event()
            await self._report_health()
            await self._roster.enrol_profiles()
            await self._publish_files()
            for agent in list(self._roster.agents.values()):
                await self._publish_window(agent)
            await trio.sleep(PAUSE_SECONDS)
            with trio.move_on_after(POLL_SECONDS):
                await self._stirred.wait()

    async def edit(self, edit: wire.ContextEdit) -> None:
        """One that names no agent is to the shared set."""
        if (agent := self._roster.agents.get(edit.agent_id or "")) is None and edit.agent_id:
            return
        profile, chat = (agent.profile, agent.chat) if agent else (None, "")
        try:
            if not (self._roster.is_owner(edit.asked_by) or self._host.is_admin(chat, edit.asked_by)):
                raise Declined(
                    "only the harness's owner, or an admin in its troupe block, may edit its files"
                )
            if edit.base_hash is None:
                raise Declined("this agent shares its profile; fork it to give it files of its own")
            documents = await self._host.documents(profile, chat)
            name = next((each.name for each in documents if bodies.file_name(each.name) == edit.name), None)
            if name is None:
                raise Outdated("the agent no longer reads that file")
            await self._host.save(profile, chat, name, edit.text, edit.base_hash)
            verdict: Body = {"answers": edit.edit_id}
        except Declined as problem:
            reason = "changed" if isinstance(problem, Outdated) else "failed"
            refusal = {"edit_id": edit.edit_id, "reason": reason, "message": bodies.cut(str(problem), 300)}
            verdict = {"refuses": refusal}
        await self._publish_files(verdict, agent)
        self.stir()

    async def refuse_change(self, change: wire.WindowChange) -> None:
        if agent := self._roster.agents.get(change.agent_id):
            refusal = {"change_id": change.change_id, "message": "Hermes decides this, by its config.yaml."}
            await self._publish_window(agent, {"refuses": refusal})

    async def _report_health(self) -> None:
        """Chips has one line for the whole harness, so it names each agent that cannot work."""
        troubles, others = [await self._host.trouble()], await self._host.others()
        for agent in self._roster.agents.values():
            if agent.room and agent.profile:
                trouble = others.get(agent.profile, f"the Hermes profile {agent.profile} is gone")
                troubles.append(trouble and f"{agent.name}: {trouble}")
        for agent_id in self._runs.failing():
            whose = f"{known.name}: " if (known := self._roster.agents.get(agent_id or "")) else ""
            troubles.append(f"{whose}The last turn failed; `troupe why` says how")
        reason = ". ".join(filter(None, troubles))
        state = {"state": "trouble", "reason": bodies.cut(reason, 200)} if reason else {"state": "ok"}
        await self._put(f"{self._api.harness_path}/status", state)

    async def _publish_files(self, verdict: Body | None = None, about: Agent | None = None) -> None:
        """The shared set goes first, since the agents' pages point into it."""
        if not self._roster.may("context_files"):
            return
        async with self._publishing:
            own = await self._host.documents(None, "")
            pages: dict[str, list[Document]] = {}
            for agent in list(self._roster.agents.values()):
                pages[agent.id] = await self._host.documents(agent.profile, agent.chat)
            readers = Counter(document for page in pages.values() for document in page)
            path = f"{self._api.harness_path}/context"
            is_shown = await self._put(path, bodies.shared_context(own, readers), None if about else verdict)
            for agent_id, page in pages.items():
                copy = bodies.context(page, bodies.shown(own) if is_shown else (), self._host.takes_effect)
                is_meant = about is not None and about.id == agent_id
                await self._put(f"agents/{agent_id}/context", copy, verdict if is_meant else None)

    async def _publish_window(self, agent: Agent, verdict: Body | None = None) -> None:
        if self._roster.may("context_windows") and (reading := await self._host.window(agent.chat)):
            await self._put(f"agents/{agent.id}/context-window", bodies.window(reading), verdict)

    async def _put(self, path: str, copy: Body, verdict: Body | None = None) -> bool:
        """Whether Chips has this copy now."""
        if verdict is None and self._sent.get(path) == copy:
            return path not in self._refused
        if verdict is None and trio.current_time() < self._not_before:
            return False
        try:
            await self._api.call("PUT", path, copy | (verdict or {}))
            self._refused.discard(path)
            self._link.warn(f"copy:{path}", None)
        except Refusal as refusal:
            self._refused.add(path)
            self._link.warn(f"copy:{path}", f"Chips refused a copy of {path}: {refusal}")
        except Outage as outage:
            self._not_before = trio.current_time() + (outage.retry_after or 0)
            return False  # The next round tries again, and the socket may well be fine.
        self._sent[path] = copy
        return path not in self._refused
