"""The harness's agents: which profile each one is, which room it is in, and making new ones."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from ..port import Fork, Link, Person
from . import wire
from .api import Api, Refusal, parsed
from .bodies import cut
from .host import Declined, Host

_PROFILE_KEY = "profile:"
# How long a room waits for an agent that it asked for.
_ASK_SECONDS = 60


@dataclass(frozen=True, slots=True)
class Seat:
    """An agent in a room, which is one conversation. With no agent, the harness itself sits there."""

    space: str
    agent: str | None = None

    @classmethod
    def of(cls, chat: str) -> "Seat":
        space, _, agent = chat.partition(".")
        return cls(space, agent or None)

    @property
    def chat(self) -> str:
        return f"{self.space}.{self.agent}" if self.agent else self.space

    @property
    def envelope(self) -> dict[str, Any]:
        actor = {"actor": {"kind": "agent", "id": self.agent}} if self.agent else {}
        return {"space_id": self.space, **actor}


@dataclass(frozen=True, slots=True)
class Agent:
    id: str
    key: str
    name: str
    room: str | None

    @property
    def profile(self) -> str | None:
        """An agent that Chips made, as for the first room or a new space, is the gateway's own profile."""
        return self.key.removeprefix(_PROFILE_KEY) if self.key.startswith(_PROFILE_KEY) else None

    @property
    def chat(self) -> str:
        return Seat(self.room, self.id).chat if self.room else ""


class Roster:
    def __init__(self, api: Api, link: Link, host: Host | None) -> None:
        self.harness_id = api.harness_id
        # None until the first hello.
        self.harness: wire.Harness | None = None
        self.agents: dict[str, Agent] = {}
        # The names of each room's members, as of its latest question.
        self.members: dict[str, list[str]] = {}
        self._api = api
        self._link = link
        self._host = host

    def may(self, capability: str) -> bool:
        return self.harness is not None and capability in self.harness.capabilities

    def is_owner(self, person_id: str) -> bool:
        return self.harness is not None and person_id == self.harness.owner_id

    def greeted(self, harness: wire.Harness, agents: Iterable[wire.Agent]) -> None:
        self.harness, self.agents = harness, {agent.agent_id: _agent(agent) for agent in agents}

    def transfer(self, event: wire.Transferred) -> None:
        if self.harness and event.harness_id == self.harness_id:
            self.harness = self.harness.model_copy(update={"owner_id": event.to_owner_id})

    def move(self, agent_id: str, room: str | None) -> None:
        if agent := self.agents.get(agent_id):
            self.agents[agent_id] = replace(agent, room=room)

    def seats(self, space: str) -> list[Seat]:
        if not self.may("agents"):
            return [Seat(space)]
        return [Seat(space, agent.id) for agent in self.agents.values() if agent.room == space]

    async def find(self, agent_id: str) -> Agent | None:
        if agent_id not in self.agents:
            await self._learn_of_new_agents()
        return self.agents.get(agent_id)

    async def taker(self, space: str, taker_id: str) -> Seat:
        """A message for the harness itself opens a new space, which gets an agent once it is claimed."""
        if taker_id != self.harness_id:
            return Seat(space, taker_id)
        if self.may("new_spaces"):
            await self._claim(space)
        return next(iter(self.seats(space)), Seat(space))

    async def enrol_profiles(self) -> None:
        if not (self._host and self.may("agents")):
            return
        enrolled = {agent.profile for agent in self.agents.values()}
        for name, obstacle in (await self._host.others()).items():
            if not obstacle and name not in enrolled:
                obstacle = await self._enrol(name)
            self._link.warn(f"profile:{name}", obstacle and f"the profile {name} is no agent: {obstacle}")

    async def make(self, asked: wire.AgentAsked) -> None:
        if asked.harness_id == self.harness_id:
            await self._make(asked, asked.name, None, {"made_for": asked.id})

    async def fork(self, asked: wire.ForkAsked) -> list[Fork]:
        source = await self.find(asked.agent_id)
        copy = source and await self._make(asked, f"{source.name} copy", source, {"forked_from": source.id})
        if not (source and copy and source.chat):
            return []
        by = Person(asked.by, owner=self.is_owner(asked.by))
        return [Fork(Seat(asked.space_id, copy.id).chat, asked.id, by, source.chat)]

    async def _make(
        self, asked: wire.Event, name: str, source: Agent | None, reference: dict[str, str]
    ) -> Agent | None:
        # The same ask gives the same profile, so that a replay finishes the job and repeats nothing.
        stem = re.sub("[^a-z0-9]+", "-", name.lower()).strip("-")[:40] or "agent"
        profile = f"{stem}-{asked.id[-6:].lower()}"
        if made := next((agent for agent in self.agents.values() if agent.profile == profile), None):
            return made
        if self._host is None or self._link.now() - asked.ts.timestamp() > _ASK_SECONDS:
            return None
        try:
            await self._host.create(
                profile, source.profile if source else None, with_memory=source is not None
            )
            made = await self._register(profile, name, {**reference, "space_id": asked.space_id})
        except (Declined, Refusal) as problem:
            self._link.warn("new_agent", f"a new agent or a fork was asked for, and not made: {problem}")
            return None
        self._link.warn("new_agent", None)
        return made

    async def _enrol(self, profile: str) -> str | None:
        try:
            await self._register(profile, profile, {})
        except Refusal as refusal:
            return f"Chips refused it: {refusal}"
        return None

    async def _register(self, profile: str, name: str, fields: dict[str, str]) -> Agent:
        key = _PROFILE_KEY + profile
        body = {"key": key, "name": cut(name, 120), **fields}
        made = parsed(wire.Agent, await self._api.call("POST", f"{self._api.harness_path}/agents", body))
        agent = self.agents[made.agent_id] = replace(_agent(made), key=key)
        return agent

    async def _claim(self, space: str) -> None:
        try:
            body = {"key": f"space:{space}", "space_id": space}
            await self._api.call("POST", f"{self._api.harness_path}/spaces", body)
        except Refusal:
            return  # It was not asked of us, so the harness answers as itself.
        if self.may("agents"):
            await self._learn_of_new_agents()
            for agent in list(self.agents.values()):
                if agent.key == body["key"]:
                    self.move(agent.id, space)

    async def _learn_of_new_agents(self) -> None:
        """Known ones keep their rooms, which follow the events in order."""
        try:
            listed = parsed(wire.Agents, await self._api.call("GET", f"{self._api.harness_path}/agents"))
        except Refusal:
            return
        self.agents = {agent.agent_id: _agent(agent) for agent in listed.agents} | self.agents


def _agent(listed: wire.Agent) -> Agent:
    return Agent(listed.agent_id, listed.key, listed.name, listed.room or next(iter(listed.spaces), None))
