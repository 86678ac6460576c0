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
# Prefixes of stored state: rooms that we are to claim, threads' rooms, and profiles that are being made.
_ASKED, _PARENT, _MAKING = "asked:", "parent:", "making:"
_NEED_AGENTS = frozenset({"new_agents", "forks", "context_files", "context_windows"})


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
        self._granted: frozenset[str] = frozenset()
        # Why Chips refused each profile, as it does one whose agent was deleted. It is not asked again.
        self._refused: dict[str, str] = {}
        self._parents: dict[str, str] = {}
        self._api = api
        self._link = link
        self._host = host

    def may(self, capability: str) -> bool:
        return capability in self._granted

    def is_owner(self, person_id: str) -> bool:
        return self.harness is not None and person_id == self.harness.owner_id

    def greeted(self, harness: wire.Harness, agents: Iterable[wire.Agent] | None) -> None:
        self.harness, self.agents = harness, {agent.agent_id: _agent(agent) for agent in agents or ()}
        implied = frozenset() if agents is None else _NEED_AGENTS | {"agents"}
        self._granted = implied if harness.capabilities is None else harness.capabilities
        idle = "" if self.may("agents") else ", ".join(sorted(self._granted & _NEED_AGENTS))
        self._link.warn("grants", f"{idle} cannot work until Chips grants `agents` too" if idle else None)

    def transfer(self, event: wire.Transferred) -> None:
        if self.harness and event.harness_id == self.harness_id:
            self.harness = self.harness.model_copy(update={"owner_id": event.to_owner_id})

    def move(self, agent_id: str, room: str | None) -> None:
        if agent := self.agents.get(agent_id):
            self.agents[agent_id] = replace(agent, room=room)

    def rename(self, agent_id: str, name: str) -> None:
        if agent := self.agents.get(agent_id):
            self.agents[agent_id] = replace(agent, name=name or agent.name)

    async def note_space(self, event: wire.SpaceCreated) -> None:
        if event.parent_space_id:
            await self._link.save({_PARENT + event.space_id: event.parent_space_id})
            self._parents.pop(event.space_id, None)
        elif self.harness_id in (event.asked_of, *event.also_asked_of):
            await self._link.save({_ASKED + event.space_id: True})

    async def room_of(self, space: str) -> str:
        """An agent in a room is in its threads too."""
        if space not in self._parents:
            self._parents[space] = (await self._link.load(_PARENT + space)).get(_PARENT + space, space)
        return self._parents[space]

    async def seats(self, space: str) -> list[Seat]:
        if not self.may("agents"):
            return [Seat(space)]
        room = await self.room_of(space)
        return [Seat(space, agent.id) for agent in self.agents.values() if agent.room == room]

    async def find(self, agent_id: str) -> Agent | None:
        if agent_id not in self.agents:
            await self._learn_of_new_agents()
        return self.agents.get(agent_id)

    async def taker(self, space: str, taker_id: str) -> Seat:
        """A new space is the harness's own until it is claimed, and then gets an agent."""
        if taker_id != self.harness_id:
            return Seat(space, taker_id)
        if await self._link.load(_ASKED + space):
            await self._claim(space)
            await self._link.save({_ASKED + space: None})
        return next(iter(await self.seats(space)), Seat(space))

    async def enrol_profiles(self) -> None:
        if not (self._host and self.may("agents")):
            return
        others = await self._host.others()
        # One that is being made gets its name and its room from the ask.
        making = {key.removeprefix(_MAKING) for key in await self._link.load(_MAKING)}
        enrolled = making | {agent.profile for agent in self.agents.values()}
        for name, obstacle in others.items():
            if not obstacle and name not in enrolled:
                obstacle = self._refused.get(name) or await self._enrol(name)
            self._link.warn(
                f"profile:{name}", obstacle and f"the profile {name} cannot work in Chips: {obstacle}"
            )

    async def make(self, asked: wire.AgentAsked) -> None:
        if asked.harness_id == self.harness_id:
            await self._make(asked, asked.name, None, {"made_for": asked.id})

    async def fork(self, asked: wire.ForkAsked) -> list[Fork]:
        source = await self.find(asked.agent_id)
        copy = source and await self._make(asked, f"{source.name} copy", source, {"forked_from": source.id})
        if not (source and copy):
            return []
        by = Person(asked.by, owner=self.is_owner(asked.by))
        return [Fork(Seat(asked.space_id, copy.id).chat, asked.id, by, source.chat or source.id)]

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
        await self._link.save({_MAKING + profile: True}, keep_for=_ASK_SECONDS)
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
            self._refused[profile] = f"Chips refused it, as it does a deleted agent: {refusal}"
        return self._refused.get(profile)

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
            return  # The harness was taken out of it meanwhile.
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
