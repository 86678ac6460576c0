"""Keeping Chips's copies current: the harness's health, and each agent's context files and window."""

import trio

from ..port import Link, Outage
from . import bodies, wire
from .api import Api, Refusal
from .bodies import Body
from .host import Declined, Host, Outdated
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
            for agent in list(self._roster.agents.values()):
                await self._publish_files(agent)
                await self._publish_window(agent)
            await trio.sleep(PAUSE_SECONDS)
            with trio.move_on_after(POLL_SECONDS):
                await self._stirred.wait()

    async def edit(self, edit: wire.ContextEdit) -> None:
        if (agent := self._roster.agents.get(edit.agent_id or "")) is None:
            return
        try:
            if not (self._roster.is_owner(edit.asked_by) or self._host.is_admin(agent.chat, edit.asked_by)):
                raise Declined(
                    "only the harness's owner, or an admin in its troupe block, may edit its files"
                )
            documents = await self._host.documents(agent.profile, agent.chat)
            name = next((each.name for each in documents if bodies.file_name(each.name) == edit.name), None)
            if name is None:
                raise Outdated("the agent no longer reads that file")
            await self._host.save(agent.profile, agent.chat, name, edit.text, edit.base_hash)
            verdict: Body = {"answers": edit.edit_id}
        except Declined as problem:
            reason = "changed" if isinstance(problem, Outdated) else "failed"
            refusal = {"edit_id": edit.edit_id, "reason": reason, "message": bodies.cut(str(problem), 300)}
            verdict = {"refuses": refusal}
        await self._publish_files(agent, verdict)
        self.stir()

    async def refuse_change(self, change: wire.WindowChange) -> None:
        if agent := self._roster.agents.get(change.agent_id):
            refusal = {"change_id": change.change_id, "message": "Hermes decides this, by its config.yaml."}
            await self._publish_window(agent, {"refuses": refusal})

    async def _report_health(self) -> None:
        failing = "The last turn failed; `troupe why` says how." if self._runs.last_failed else None
        trouble = await self._host.trouble() or failing
        state = {"state": "trouble", "reason": bodies.cut(trouble, 200)} if trouble else {"state": "ok"}
        await self._put(f"{self._api.harness_path}/status", state)

    async def _publish_files(self, agent: Agent, verdict: Body | None = None) -> None:
        if self._roster.may("context_files"):
            async with self._publishing:
                documents = await self._host.documents(agent.profile, agent.chat)
                copy = bodies.context(documents, self._host.takes_effect)
                await self._put(f"agents/{agent.id}/context", copy, verdict)

    async def _publish_window(self, agent: Agent, verdict: Body | None = None) -> None:
        if self._roster.may("context_windows") and (reading := await self._host.window(agent.chat)):
            await self._put(f"agents/{agent.id}/context-window", bodies.window(reading), verdict)

    async def _put(self, path: str, copy: Body, verdict: Body | None = None) -> None:
        if verdict is None and self._sent.get(path) == copy:
            return
        what, problem = path.rpartition("/")[2], None
        try:
            await self._api.call("PUT", path, copy | (verdict or {}))
        except Refusal as refusal:
            problem = f"Chips refused a copy of {path}: {refusal}"
        except Outage:
            return  # The next round tries again, and the socket may well be fine.
        self._sent[path] = copy
        self._link.warn(f"copy:{what}", problem)
