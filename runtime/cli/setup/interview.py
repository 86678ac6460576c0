"""The steps of `troupe setup`. Each takes what the flags gave, and asks for the rest if someone is there."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import trio

from ....actors.model.settings import EVERY_CHAT, EVERYONE, Sandbox
from ....platforms.port import Finding, NeedsOperator, Outage, Unavailable, Variable
from ....platforms.registry import MANIFESTS
from ...sandbox import checks
from ..terminal import dialogue
from ..terminal.failure import Failure
from ..terminal.shared import printable
from . import gateway, probe
from .draft import Draft

_LISTEN_SECONDS = 180
_LOOKUP_FAILURES = (Unavailable, Outage, NeedsOperator)


@dataclass(frozen=True)
class Interview:
    platform: str
    draft: Draft
    interactive: bool
    online: bool
    _shown: set[Finding] = field(default_factory=set)

    def settle_options(self) -> None:
        for key, _, _, question in MANIFESTS[self.platform].options:
            is_open = question and not self.draft.config().setup.options.get(key)
            if is_open and (answer := dialogue.ask(question)):
                self.draft.set(key, answer)

    def settle_credentials(self) -> None:
        manifest = MANIFESTS[self.platform]
        asked = [each for each in manifest.variables if each.question]
        known = self.draft.credentials
        for name, *_ in manifest.variables:
            # The environment first, so that a script can replace what .env holds.
            if value := (os.environ.get(name) or self.draft.before.env.get(name, "")).strip():
                known.setdefault(name, value)
        missing = [each for each in manifest.variables if each.required and each.name not in known]
        if missing and not self.interactive:
            names = " and ".join(variable.name for variable in missing)
            raise Failure(
                f"set {names} in the environment. To get them: troupe setup {self.platform} --guide"
            )
        # A one-time token cannot be tried, so the saved one may be spent or stale.
        one_time = manifest.owns_membership
        is_new = not (known or self.platform in self.draft.before.platforms)
        if self.interactive and (missing or one_time or is_new):
            print(f"\n{manifest.guide}\n")
            self._ask_for([each for each in asked if one_time or each.name not in known])
        while self.online and not self._credentials_work():
            if not self.interactive:
                raise Failure("nothing was written. Fix that, or pass --offline to go on unchecked")
            answer = dialogue.ask(
                "Enter to check again, `n` for new credentials, `s` to skip the check"
            ).lower()
            if answer == "s":
                return
            if answer == "n":
                self._ask_for(asked)

    def _ask_for(self, variables: Sequence[Variable]) -> None:
        for variable in variables:
            question = f"{variable.question}{', not shown' if variable.secret else ''}"
            while not (value := dialogue.ask(question, variable.secret).strip("'\"")) and variable.required:
                pass
            if value:
                self.draft.credentials[variable.name] = value

    def _credentials_work(self) -> bool:
        dialogue.heading(f"Checking with {MANIFESTS[self.platform].label}")
        findings = trio.run(probe.check, self.platform, self.draft.config().setup)
        dialogue.show(findings)
        self._shown.update(findings)
        return all(finding.level != "error" for finding in findings)

    def check_chats(self) -> None:
        """Some scopes are needed only once a chat is enabled, and without them the bot stays silent."""
        config = self.draft.config()
        findings = trio.run(probe.check, self.platform, config.setup, config.policy.settings.enabled_chats)
        if new := [each for each in findings if each.level != "ok" and each not in self._shown]:
            dialogue.heading("Still to do")
            dialogue.show(new)

    def settle_chats(self, given: Sequence[str]) -> Mapping[str, str]:
        """Returns the names, by id, of anyone who was overheard while finding a chat."""
        overheard: dict[str, str] = {}
        enabled, listed = self.draft.config().policy.written.enabled_chats, self._list_chats()
        chats = [word if word == EVERY_CHAT else dialogue.resolve(word, listed or {}) for word in given]
        while self.interactive and not chats:
            dialogue.heading("Chats")
            if listed is None and self.online:
                chats = self._overhear(overheard)
            elif listed == {}:
                print(f"  The bot is in no chat yet. {MANIFESTS[self.platform].invitation}.")
            question = "Which chats may it serve? Numbers, names or ids, with commas"
            chats = chats or dialogue.choose(question, listed or {}, enabled)
            if enabled:
                break
            listed = listed if chats else self._list_chats()
        if not (chats or enabled or self.draft.config().policy.settings.dms):
            hint = f": the bot is in {dialogue.some_of(listed)}" if listed else ""
            raise Failure(f"name a chat with --chat{hint}")
        self.draft.add("enabled_chats", chats)
        return overheard

    def _list_chats(self) -> Mapping[str, str] | None:
        try:
            return trio.run(probe.chats, self.platform, self.draft.config().setup) if self.online else None
        except _LOOKUP_FAILURES as why:
            dialogue.show([Finding("warning", f"Its chats cannot be listed: {why}", "Give their ids.")])
            return None

    def _overhear(self, people: dict[str, str]) -> list[str]:
        if trio.run(gateway.is_connected, self.draft.before, self.platform):
            print("  An admin can also send `/tag admin enable` in the chat itself.")
            return []
        print(
            f"  {MANIFESTS[self.platform].invitation}. "
            "With no gateway running, troupe can learn its id there."
        )
        if dialogue.ask("Enter to listen for a mention of the bot, `t` to type ids").lower() == "t":
            return []
        print("  Listening. Mention the bot in the group now.", flush=True)
        try:
            message = trio.run(
                partial(probe.overhear, self.platform, self.draft.config().setup, _LISTEN_SECONDS)
            )
        except _LOOKUP_FAILURES as why:
            dialogue.show([Finding("warning", f"Cannot listen: {why}")])
            return []
        if message is None:
            print("  No mention came.")
            return []
        people[message.author.id] = message.author.name or message.author.id
        heard = printable(f"{people[message.author.id]} in {message.chat}: {message.text[:60]}")
        return [] if dialogue.ask(f"Heard {heard}\nEnter to enable that chat, `n` not to") else [message.chat]

    def settle_admins(self, given: Sequence[str], overheard: Mapping[str, str]) -> None:
        settings = self.draft.config().policy.settings
        members = (
            {**overheard, **self._list_members(settings.enabled_chats)} if given or self.interactive else {}
        )
        admins = [self._by_email(word) or dialogue.resolve(word, members) for word in given]
        while self.interactive and not admins:
            dialogue.heading("Admins, who approve tool calls and can clear a chat")
            admins = dialogue.choose("Who? Numbers, names or ids, with commas", members, settings.admins)
            if settings.admins:
                break
        if not (admins or settings.admins):
            among = self._list_members(settings.enabled_chats)
            raise Failure(f"name an admin with --admin{f': {dialogue.some_of(among)}' if among else ''}")
        self.draft.add("admins", admins)

    def settle_dms(self, given: str | None) -> None:
        """Only where Hermes would otherwise offer to pair whoever writes."""
        if not given and (
            self.draft.has("dms") or self.draft.config().policy.settings.other_chats != "hermes"
        ):
            return
        if not given:
            dialogue.heading("Direct messages")
            print(
                "  Left to Hermes, a member who writes to the bot is told to ask for\n"
                "  `hermes pairing approve`, which gives them a shell. With `dms: everyone`, each direct\n"
                "  chat is sealed and under the mandate, yours too. That is recommended."
            )
            if not self.interactive:
                print("  Pass --dms everyone, or --dms hermes.")
                return
            answer = dialogue.ask("Enter for everyone, or `h` to leave them to Hermes")
            given = "hermes" if answer.lower() in ("h", "hermes", "n", "no") else EVERYONE
        self.draft.set("dms", EVERYONE if given == EVERYONE else [])

    def offer_extras(self) -> None:
        """What is off unless the operator wants it. Asked at a platform's first set-up only."""
        if not self.interactive or self.platform in self.draft.before.platforms:
            return
        if not self.draft.has("history_days"):
            dialogue.heading("History")
            print(
                "  Messages are kept, encrypted, for 24 hours. With longer, members can ask about last month."
            )
            question = "Days to keep them, such as 90, or Enter for 24 hours"
            while (days := dialogue.ask(question)) and not (days.isdecimal() and 0 < int(days[:5]) <= 3660):
                print("  Give a number from 1 to 3660.")
            if days:
                self.draft.set("history_days", int(days))
        if not self.draft.has("sandbox"):
            dialogue.heading("A shell for members")
            print("  In a sandbox of each chat's own, the agent can add up a spreadsheet or draw a chart.")
            if dialogue.ask("`y` to allow that, or Enter for no shell").lower() in ("y", "yes"):
                self.give_a_shell()

    def give_a_shell(self) -> None:
        self.draft.set("sandbox", True)
        self.draft.allow(("terminal", "process", "execute_code", "read_file", "write_file"))
        dialogue.show(trio.run(checks.check, self.draft.before.home, Sandbox()))

    def _by_email(self, word: str) -> str | None:
        if not (self.online and re.fullmatch(r"[^@\s]+@[^@\s]+\.\w+", word)):
            return None
        try:
            return trio.run(probe.person_id, self.platform, self.draft.config().setup, word)
        except _LOOKUP_FAILURES as why:
            raise Failure(f"{word} cannot be looked up: {why}. A name or an id works too") from None

    def _list_members(self, chats: Sequence[str]) -> dict[str, str]:
        try:
            found = (
                trio.run(probe.members, self.platform, self.draft.config().setup, chats)
                if self.online
                else []
            )
        except _LOOKUP_FAILURES as why:
            dialogue.show([Finding("warning", f"The members cannot be listed: {why}", "Give their ids.")])
            return {}
        return {person.id: person.name or person.id for person in found}
