"""`/tag`: who may use which command, and what it is called."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Literal, NamedTuple

from ...model.wording import inline
from ...outbox import posting
from . import erasing, jobs, reports, rights, tasks
from .call import Call, Usage
from .erasing import Erased


class Entry(NamedTuple):
    who: Literal["members", "approvers", "admins"]
    arguments: str
    # Returns the reply, or None if the chat hears of it another way.
    run: Callable[[Call], str | Erased | None]


def _help(call: Call) -> str:
    chat, lines = call.chat, []
    for who in ("members", "approvers", "admins"):
        lines.append(f"**{chat.phrase(who)}**")
        lines += [
            f"- {_form(name)} {chat.phrase('help_' + name.replace(' ', '_'))}"
            for name, entry in COMMANDS.items()
            if entry.who == who
        ]
        lines.append("")
    return "\n".join([*lines, chat.phrase("help_footer")])


COMMANDS = {
    "help": Entry("members", "", _help),
    "why": Entry("members", "", reports.why),
    "memory": Entry("members", "[<words>]", reports.memory),
    "memory forget": Entry("members", "<id>", erasing.forget),
    "mandate": Entry("members", "", rights.mandate),
    "usage": Entry("members", "", rights.usage),
    "context": Entry("members", "", reports.context),
    "tasks": Entry("members", "", tasks.listing),
    "tasks done": Entry("members", "<id>", tasks.done),
    "tasks cancel": Entry("members", "<id>", tasks.cancel),
    "approve": Entry("approvers", "<id>", rights.approve),
    "deny": Entry("approvers", "<id>", rights.deny),
    "status": Entry("admins", "", reports.status),
    "admin count": Entry("admins", "", reports.count),
    "admin audit": Entry("admins", "", reports.audit),
    "admin clear": Entry("admins", "", erasing.clear),
    "admin disable": Entry("admins", "", erasing.disable),
    "admin enable": Entry("admins", "", erasing.enable),
    "standing add": Entry("admins", "<schedule> [<time zone>] <description>", jobs.add),
    "standing confirm": Entry("admins", "", jobs.confirm),
    "standing list": Entry("admins", "", jobs.listing),
    "standing pause": Entry("admins", "<id>", jobs.pause),
    "standing enable": Entry("admins", "<id>", jobs.enable),
    "standing cancel": Entry("admins", "<id>", jobs.cancel),
    "grant": Entry("admins", "<person> <tool> for <duration> [<n> uses]", rights.grant),
    "revoke": Entry("admins", "<person> [<tool>]", rights.revoke),
}


def needs_speakers(arguments: str) -> bool:
    """Whether the command asks who has spoken, which is too long a read for its own transaction."""
    return arguments.lower().split()[:1] == ["grant"]


def run(call: Call) -> Erased | None:
    reply = _reply_to(call)
    if isinstance(reply, str):
        posting.notify(call.tx, call.chat, call.chat.target_of(call.event), reply)
    return reply if isinstance(reply, Erased) else None


def _reply_to(call: Call) -> str | Erased | None:
    chat, typed = call.chat, call.arguments or "help"
    for name in sorted(COMMANDS, key=len, reverse=True):
        if match := re.fullmatch(name.replace(" ", r"\s+") + r"(?:\s+(.*))?", typed, re.I | re.S):
            break
    else:
        return chat.phrase("unknown_command", typed=inline(typed, 40))
    entry, arguments = COMMANDS[name], match[1] or ""
    if entry.who == "admins" and not chat.settings.is_admin(call.event.author):
        call.record("command", name, "denied:not_admin")
        return chat.phrase("admins_only")
    try:
        if arguments and not entry.arguments:
            raise Usage
        return entry.run(replace(call, arguments=arguments))
    except Usage:
        return chat.phrase("usage", form=_form(name))


def _form(name: str) -> str:
    return f"`{f'/tag {name} {COMMANDS[name].arguments}'.strip()}`"
