"""What a person may have the agent do in a chat. Pure."""

import hashlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Literal

from ...platforms.port import Person
from . import tools
from .settings import Limits, Mandate, PlatformSettings, combine_mandates, for_chat

Scope = Literal["chat", "person_in_chat", "person"]
Usage = Mapping[Scope, Mapping[str, int]]


@dataclass(frozen=True, slots=True)
class Budget:
    scope: Scope
    metric: str
    per_day: int


@dataclass(frozen=True, slots=True)
class Rights:
    mandate: Mandate
    approvers: tuple[str, ...]
    budgets: tuple[Budget, ...]
    # The bot's owner has every tool of the profile.
    owner: bool

    @property
    def revision(self) -> str:
        terms = f"{self.mandate.model_dump_json()} {self.approvers} {self.budgets} {self.owner}"
        return hashlib.sha256(terms.encode()).hexdigest()[:12]

    def expired(self, now: float) -> bool:
        return self.mandate.expires is not None and now >= self.mandate.expires.timestamp()


@dataclass(frozen=True, slots=True)
class Allow:
    # It is allowed only because an admin lent the tool.
    lent: bool = False


@dataclass(frozen=True, slots=True)
class AskFirst:
    pass


@dataclass(frozen=True, slots=True)
class Deny:
    reason: str


def rights_of(platform: PlatformSettings, chat: str, person: Person) -> Rights:
    settings = for_chat(platform, chat)
    in_chat = platform.chats[chat].people if chat in platform.chats else {}
    everywhere = [platform.people[id_] for id_ in person.ids if id_ in platform.people]
    here = [in_chat[id_] for id_ in person.ids if id_ in in_chat]
    mandate = combine_mandates([settings.mandate, *everywhere, *here])
    own_here = _budgets("person_in_chat", combine_mandates(here).limits)
    overridden = {budget.metric for budget in own_here}
    own = [
        budget
        for budget in _budgets("person", combine_mandates(everywhere).limits)
        if budget.metric not in overridden
    ]
    budgets = (*_budgets("chat", settings.mandate.limits), *own_here, *own)
    return Rights(mandate, mandate.approvers or settings.admins, budgets, person.owner)


def _budgets(scope: Scope, limits: Limits) -> list[Budget]:
    return [Budget(scope, key.removesuffix("_per_day"), most) for key, most in limits if most is not None]


def decide(
    rights: Rights, tool: str, always_on: Collection[str], lent: Collection[str], now: float
) -> Allow | AskFirst | Deny:
    mandate = rights.mandate
    if tool in always_on and tool not in mandate.ask_first:
        return Allow()
    if rights.expired(now):
        return Deny("expired")
    if tool in mandate.tools and tool not in mandate.ask_first:
        return Allow()
    if tool in lent and tool in mandate.grantable:
        return Allow(lent=True)
    if tool in mandate.ask_first:
        return AskFirst()
    return Allow() if rights.owner else Deny("not_allowed")


def exceeded(rights: Rights, used: Usage, wanted: Mapping[str, int]) -> Budget | None:
    """The first budget that `wanted` would overspend."""
    for budget in rights.budgets:
        if (
            budget.metric in wanted
            and used[budget.scope].get(budget.metric, 0) + wanted[budget.metric] > budget.per_day
        ):
            return budget
    return None


def may_approve(
    rights: Rights, requester: Person, person: Person
) -> Literal["yes", "not_approver", "own_request"]:
    if person.owner:
        return "yes"
    vouched = person.admin and not rights.mandate.approvers
    if person.id == requester.id and not rights.mandate.self_approval:
        return "own_request"
    return "yes" if vouched or not set(rights.approvers).isdisjoint(person.ids) else "not_approver"


def approvers_left(rights: Rights, requester: Person) -> tuple[str, ...]:
    return tuple(id_ for id_ in rights.approvers if rights.mandate.self_approval or id_ not in requester.ids)


def has_a_shell(mandate: Mandate) -> bool:
    return any(tools.named(name).reach == "shell" and name not in mandate.ask_first for name in mandate.tools)
