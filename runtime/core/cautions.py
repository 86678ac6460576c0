"""Settings that weaken the seal, of which the operator is warned."""

from collections.abc import Iterator, Mapping

from ...actors.model import tools
from ...actors.model.settings import PlatformSettings, for_chat
from ...platforms.registry import MANIFESTS

LIST_VARIABLES = ("{}_ALLOWED_USERS", "GATEWAY_ALLOWED_USERS")
_OPEN_VARIABLES = ("{}_ALLOW_ALL_USERS", "GATEWAY_ALLOW_ALL_USERS")


def about(name: str, settings: PlatformSettings, env: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Each with its code."""
    chats = settings.layers()
    opening = sorted(
        {tool for chat in ("", *settings.chats) for tool in _opening(settings, chat)}
        - MANIFESTS[name].tool_names
    )
    if known := ", ".join(tool for tool in opening if tool in tools.TOOLS):
        yield "seal:tools", f"the mandate includes {known}, which can reach other chats' data"
    if unknown := ", ".join(tool for tool in opening if tool not in tools.TOOLS):
        yield (
            "seal:unvetted",
            f"the mandate includes {unknown}, which troupe has not vetted. That opens the seal: such a tool "
            "may reach other chats' data",
        )
    if any(chat.profile_memory for chat in chats):
        yield "seal:profile_memory", "profile_memory is on, so notes are shared through MEMORY.md and USER.md"
    if any(chat.memory == "tam" for chat in chats):
        yield "seal:tam", "memory is tam, so other clients of that TAM can read these chats' turns"
    if settings.other_chats == "hermes":
        open_to_all = [
            *(
                v
                for v in (form.format(name.upper()) for form in _OPEN_VARIABLES)
                if env.get(v, "").lower() in ("true", "1", "yes")
            ),
            *(v for v in (form.format(name.upper()) for form in LIST_VARIABLES) if "*" in env.get(v, "")),
        ]
        if open_to_all:
            yield (
                "seal:allowlist",
                f"{open_to_all[0]} gives everyone the whole agent, shell included, in chats that are not "
                "enabled. List your operators instead, or set other_chats: ignore",
            )


def _opening(settings: PlatformSettings, chat: str) -> set[str]:
    """The tools that anyone is granted in this chat, and that reach past it."""
    here = for_chat(settings, chat)
    own = settings.chats[chat].people.values() if chat in settings.chats else ()
    mandates = [here.mandate, *settings.people.values(), *own]
    remote = {tool for mandate in mandates for tool in mandate.remote_tools}
    granted = tools.matching({tool for m in mandates for tool in (*m.tools, *m.ask_first, *m.grantable)})
    return {tool for tool in granted if tools.opens_the_seal(tool, remote, bool(here.sandbox))}
