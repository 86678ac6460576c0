"""Settings that weaken the seal, of which the operator is warned."""

from collections.abc import Iterator, Mapping

from ...actors.model import tools
from ...actors.model.settings import Mandate, PlatformSettings, for_chat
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
    visiting = {tool for other in MANIFESTS.values() if other.name != name for tool in other.tool_names}
    for chat in ("", *settings.chats):
        if for_chat(settings, chat).workrooms is None and any(
            tools.covers(_granted(settings, chat), tool) for tool in visiting
        ):
            where = f"chats.{chat}" if chat else "the mandate"
            yield (
                "seal:workrooms",
                f"{where} has task tools and names no workrooms, so members reach every Task",
            )
            break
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


def _mandates(settings: PlatformSettings, chat: str) -> list[Mandate]:
    own = settings.chats[chat].people.values() if chat in settings.chats else ()
    return [for_chat(settings, chat).mandate, *settings.people.values(), *own]


def _granted(settings: PlatformSettings, chat: str) -> set[str]:
    """To anyone in this chat."""
    return {tool for m in _mandates(settings, chat) for tool in (*m.tools, *m.ask_first, *m.grantable)}


def _opening(settings: PlatformSettings, chat: str) -> set[str]:
    """The granted tools that reach past the chat."""
    remote = {tool for mandate in _mandates(settings, chat) for tool in mandate.remote_tools}
    granted, has_sandbox = tools.matching(_granted(settings, chat)), bool(for_chat(settings, chat).sandbox)
    return {tool for tool in granted if tools.opens_the_seal(tool, remote, has_sandbox)}
