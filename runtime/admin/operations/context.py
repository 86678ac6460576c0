"""Showing and editing what an agent is built from: a profile's files, or what one chat really gets."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import trio

from ....actors.model.settings import ChatSettings
from ....actors.model.wording import moment
from ....actors.store import memories
from ....actors.store.memories import Memory
from ....actors.store.transaction import Tx
from ..context import files, profiles, saving
from ..context.files import TAKES_EFFECT, ContextFile
from .site import Refusal, Site, find_chat, inquiry, operation

T = TypeVar("T")
CHAT_MEMORY = "chat-memory"


@dataclass(frozen=True, slots=True)
class _Chat:
    profile: str | None
    settings: ChatSettings
    memories: list[Memory]


@dataclass(frozen=True, slots=True)
class _View:
    profile: str
    files: list[ContextFile]
    chat: _Chat | None

    def named(self, name: str) -> ContextFile:
        if (
            self.chat
            and not self.chat.settings.profile_memory
            and name.upper().startswith(("USER", "MEMORY"))
        ):
            raise Refusal(f"this chat is sealed: it gets {CHAT_MEMORY}, and neither USER.md nor MEMORY.md")
        return files.named(self.files, name)


@inquiry
async def listing(site: Site, profile: str | None = None, chat: str | None = None) -> dict[str, Any]:
    """Each file is as `show` gives it, without `text`. One that cannot be read has a `problem`."""
    view = await _view(site, profile, chat)
    found = await _blocking(lambda: [_described(file) for file in view.files])
    found += [_chat_memory(view.chat)] if view.chat else []
    return {
        "profile": view.profile,
        "profiles": [each.name for each in profiles.every(site.config.home)],
        "sealed": view.chat is not None and not view.chat.settings.profile_memory,
        "files": [{key: value for key, value in file.items() if key != "text"} for file in found],
    }


@inquiry
async def show(site: Site, name: str, profile: str | None = None, chat: str | None = None) -> dict[str, Any]:
    view = await _view(site, profile, chat)
    if view.chat and name == CHAT_MEMORY:
        return _chat_memory(view.chat)
    described = await _blocking(lambda: _described(view.named(name)))
    if described["problem"]:
        raise Refusal(described["problem"])
    return described


@operation
async def save(
    site: Site, name: str, text: str, opened_hash: str, profile: str | None = None, chat: str | None = None
) -> dict[str, Any]:
    """Only if the file still has the hash that `show` gave. Returns the file as it was saved."""
    view = await _view(site, profile, chat)
    file = await _blocking(lambda: view.named(name))
    return _with_contents(file, await _blocking(lambda: saving.save(file, text, opened_hash)))


async def _view(site: Site, name: str | None, written: str | None) -> _View:
    if name and written:
        raise Refusal("name a profile or a chat, not both: a chat has its own profile")
    chat = await site.store.read(_chat, site, await site.chat_called(written)) if written else None
    profile = await _blocking(lambda: profiles.find(site.config.home, chat.profile if chat else name))
    found = await _blocking(
        lambda: files.of(profile, site.hermes, with_memory=not chat or chat.settings.profile_memory)
    )
    return _View(profile.name, found, chat)


def _chat(tx: Tx, site: Site, written: str) -> _Chat:
    known = find_chat(tx, written)
    policy = known and site.policy(known.platform)
    if not (known and policy and policy.enables(known)):
        raise Refusal(f"{written} is not an enabled chat that has spoken; `troupe status` lists those")
    settings = policy.of(known.external_id)
    return _Chat(known.profile or settings.profile, settings, memories.every(tx, known))


async def _blocking(work: Callable[[], T]) -> T:
    try:
        return await trio.to_thread.run_sync(work)
    except profiles.Unusable as problem:
        raise Refusal(str(problem)) from None


def _described(file: ContextFile) -> dict[str, Any]:
    try:
        return _with_contents(file, files.read(file))
    except profiles.Unusable as problem:
        return _with_contents(file, files.Contents("", "")) | {"editable": False, "problem": str(problem)}


def _with_contents(file: ContextFile, contents: files.Contents) -> dict[str, Any]:
    return {
        "name": file.name,
        "title": file.title,
        "path": str(file.path),
        "text": contents.text,
        "hash": contents.hash,
        "chars": len(contents.text),
        "limit": file.limit,
        "editable": True,
        "takes_effect": TAKES_EFFECT,
        "problem": None,
    }


def _chat_memory(chat: _Chat) -> dict[str, Any]:
    text = "\n§\n".join(
        f"{memory.id} {memory.kind} {moment(memory.at)} {memory.author_name}".strip()
        + f"\n{memory.text}"
        + (f"\n→ {memory.answer}" if memory.answer else "")
        for memory in chat.memories
    )
    return {
        "name": CHAT_MEMORY,
        "title": "This chat's own memory",
        "path": None,
        "text": text,
        "hash": None,
        "chars": len(text),
        "limit": None,
        "editable": False,
        "takes_effect": "Each turn gets the entries that bear on it. `/tag memory forget <id>` removes one.",
        "problem": None,
    }
