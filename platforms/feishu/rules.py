"""Whom Hermes's own Feishu adapter listens to, which still governs the chats that are not enabled."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..kit.builtin import BuiltinSettings
from ..port import Message, NeedsOperator, Person, Setup
from .settings import choice

_POLICIES = ("open", "allowlist", "blacklist", "admin_only", "disabled")


@dataclass(frozen=True, slots=True)
class _GroupRule:
    policy: str
    require_mention: bool
    allowlist: frozenset[str]
    blacklist: frozenset[str] = frozenset()

    def admits(self, person: Person) -> bool:
        if self.policy in ("disabled", "admin_only"):
            return False
        if self.policy == "open" or person.kind == "bot":
            return True
        if self.policy == "blacklist":
            return self.blacklist.isdisjoint(person.ids)
        return _lists(self.allowlist, person)


class BuiltinRules:
    def __init__(self, setup: Setup) -> None:
        given = BuiltinSettings(setup, "Feishu")
        self._bots = choice(given, "allow_bots", ("none", "mentions", "all"), "none")
        self._admins = given.ids("admins")
        self._allowed = given.ids("allowed_users")
        self._allows_all = any(
            setup.env.get(f"{scope}_ALLOW_ALL_USERS", "").strip().lower() in ("true", "1", "yes")
            for scope in ("FEISHU", "GATEWAY")
        )
        policy = choice(given, "group_policy", _POLICIES, "allowlist")
        self._default = _GroupRule(
            choice(given, "default_group_policy", _POLICIES, policy),
            given.flag("require_mention", True),
            self._allowed,
        )
        rules = setup.extra.get("group_rules") or {}
        if not isinstance(rules, Mapping):
            raise NeedsOperator("Feishu's group_rules must map chat ids to their rules")
        self._groups = {str(chat): self._group_rule(chat, rule) for chat, rule in rules.items()}

    def is_for_hermes(self, message: Message) -> bool:
        """Unlike there, @all is no mention of the bot."""
        author = message.author
        if author.kind == "self" or (author.kind == "bot" and not self._accepts_bot(message)):
            return False
        if message.direct:
            # With nobody listed, Hermes pairs with strangers, and so must hear them.
            return self._allows_all or not self._allowed or _lists(self._allowed, author)
        rule = self._groups.get(message.chat, self._default)
        if rule.require_mention and not message.mentions_us:
            return False
        return _lists(self._admins, author) or rule.admits(author)

    def _accepts_bot(self, message: Message) -> bool:
        return self._bots == "all" or (self._bots == "mentions" and message.mentions_us)

    def _group_rule(self, chat: str, rule: Any) -> _GroupRule:
        if not isinstance(rule, Mapping):
            raise NeedsOperator(f"Feishu's group_rules.{chat} must hold keys and values, such as policy")
        given = BuiltinSettings(Setup({}, extra=rule), "Feishu")
        if (policy := given.text("policy").lower() or "open") not in _POLICIES:
            raise NeedsOperator(f"Feishu's group_rules.{chat}.policy must be one of: {', '.join(_POLICIES)}")
        require_mention = given.flag("require_mention", self._default.require_mention)
        return _GroupRule(policy, require_mention, given.ids("allowlist"), given.ids("blacklist"))


def _lists(ids: frozenset[str], person: Person) -> bool:
    return "*" in ids or not ids.isdisjoint(person.ids)
