"""What a person may have the agent do in a chat. Pure."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from ...platforms.port import Person
from . import groups, tools
from .settings import ChatSettings, Limits, Mandate, PlatformSettings, combine_mandates, for_chat

_NOTHING = ChatSettings()
_NEWER_LIMITS = {"usd_per_day", "turns_per_month", "tokens_per_month", "usd_per_month"}

Scope = Literal["chat", "person_in_chat", "person", "group_in_chat", "group", "platform"]


@dataclass(frozen=True, slots=True)
class Budget:
    scope: Scope
    metric: str
    # "day" or "month", in UTC.
    period: str
    most: float
    group: str = ""


@dataclass(frozen=True, slots=True)
class Rights:
    mandate: Mandate
    approvers: tuple[str, ...]
    budgets: tuple[Budget, ...]
    # The bot's owner has every tool of the profile.
    owner: bool

    @property
    def revision(self) -> str:
        """Stored with each parked call, so its form is fixed, and newer kinds of limit are no part of it."""
        mandate = self.mandate.model_dump_json(exclude={"limits": _NEWER_LIMITS})
        daily = [
            f"Budget(scope={each.scope!r}, metric={each.metric!r}, per_day={each.most})"
            for each in self.budgets
            if f"{each.metric}_per_{each.period}" not in _NEWER_LIMITS
        ]
        terms = f"{mandate} {self.approvers} ({', '.join(daily)}{',' * (len(daily) == 1)}) {self.owner}"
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
    layers = (platform, platform.chats.get(chat) or _NOTHING)
    shared, shared_here = (groups.mandates_through(layer, platform.groups, person.ids) for layer in layers)
    everywhere, here = ([layer.people[id_] for id_ in person.ids if id_ in layer.people] for layer in layers)
    mandate = combine_mandates(
        [settings.mandate, *shared.values(), *everywhere, *shared_here.values(), *here]
    )

    own_here = _budgets("person_in_chat", combine_mandates(here).limits)
    overridden = {(budget.metric, budget.period) for budget in own_here}
    own = _budgets("person", combine_mandates(everywhere).limits)
    budgets = (
        *_budgets("chat", settings.mandate.limits),
        *own_here,
        *(budget for budget in own if (budget.metric, budget.period) not in overridden),
        *(each for name, its in shared_here.items() for each in _budgets("group_in_chat", its.limits, name)),
        *(each for name, its in shared.items() for each in _budgets("group", its.limits, name)),
        *_budgets("platform", platform.total_limits),
    )
    return Rights(mandate, mandate.approvers or settings.admins, budgets, person.owner)


def _budgets(scope: Scope, limits: Limits, group: str = "") -> list[Budget]:
    parts = ((key.partition("_per_"), most) for key, most in limits if most is not None)
    return [Budget(scope, metric, period, most, group) for (metric, _, period), most in parts]


def decide(
    rights: Rights, tool: str, always_on: Collection[str], lent: Collection[str], now: float
) -> Allow | AskFirst | Deny:
    mandate = rights.mandate
    if tool in always_on and tool not in mandate.ask_first:
        return Allow()
    if rights.expired(now):
        return Deny("expired")
    asks_first = tools.covers(mandate.ask_first, tool)
    if tools.covers(mandate.tools, tool) and not asks_first:
        return Allow()
    if tool in lent and tools.covers(mandate.grantable, tool):
        return Allow(lent=True)
    if asks_first:
        return AskFirst()
    return Allow() if rights.owner else Deny("not_allowed")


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
    shells = (name for name in tools.matching(mandate.tools) if tools.named(name).reach == "shell")
    return any(not tools.covers(mandate.ask_first, name) for name in shells)
