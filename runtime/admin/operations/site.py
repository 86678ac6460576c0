"""What an operation works on, and how one is declared."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from importlib import import_module
from itertools import count
from typing import Any, TypeVar

import trio

from ....actors.chat.maker import ChatMaker
from ....actors.model.chat import Chat, ChatRow, Policy
from ....actors.store import chats, state
from ....actors.store.database import Store
from ....actors.store.transaction import Tx
from ....platforms.port import NotStored, Person
from ...core.config import Config, PlatformConfig
from ...core.reload import Reloader
from ...core.tree import Tree
from ..hermes_access import HermesAccess

Operation = Callable[..., Awaitable[Any]]
F = TypeVar("F", bound=Operation)
_DECLARED: dict[str, Operation] = {}
INQUIRIES: set[Operation] = set()
_NAMES = "names:"
_NAME_SECONDS = 3600


class Refusal(Exception):
    """The request cannot be met. The message says why."""


@dataclass(frozen=True)
class Site:
    store: Store
    config: Config
    # None while no gateway is running.
    tree: Tree | None = None
    hermes: HermesAccess = field(default_factory=HermesAccess)
    reloader: Reloader | None = None

    def policy(self, platform: str) -> Policy | None:
        config = self.config.platforms.get(platform)
        return config.policy if isinstance(config, PlatformConfig) else None

    @property
    def policies(self) -> dict[str, Policy]:
        return {name: policy for name in self.config.platforms if (policy := self.policy(name))}

    def is_enabled(self, chat: ChatRow) -> bool:
        policy = self.policy(chat.platform)
        return policy is not None and policy.enables(chat)

    def chat(self, row: ChatRow) -> Chat:
        """A chat with its settings, whether or not its platform is running."""
        name = row.platform
        if self.tree and name in self.tree.links:
            return self.tree.links[name].chats(row)
        if (policy := self.policy(name)) is None:
            why = self.config.platforms.get(name, "config.yaml has no troupe block for it")
            raise Refusal(f"the settings of {name} are needed for that: {why}")
        return ChatMaker(name, policy, self.store.folders)(row)

    def name_of(self, chat: ChatRow, person: Person) -> str:
        link = self.tree.links.get(chat.platform) if self.tree else None
        return link.directory.name_of(person) if link else person.name or person.id

    async def chat_names(self) -> dict[str, str]:
        """By `platform/id`. What a service last said is kept, for when it cannot be asked."""
        saved = await self.store.read(state.load, state.OURS, _NAMES, if_damaged="")
        for platform, link in list(self.tree.links.items()) if self.tree else ():
            is_up = self.tree is not None and self.tree.branches[platform].health.state == "up"
            if (fresh := dict(await link.directory.chats(is_up))) and fresh != saved.get(_NAMES + platform):
                saved[_NAMES + platform] = fresh
                with suppress(NotStored):
                    await self.store.run(state.save, state.OURS, {_NAMES + platform: fresh})
        return {
            f"{key.removeprefix(_NAMES)}/{chat}": name
            for key, names in saved.items()
            if names
            for chat, name in names.items()
        }

    async def keep_names(self) -> None:
        """Or they would be known only if someone had asked before the gateway stopped."""
        for tries in count():
            await trio.sleep(_NAME_SECONDS if tries else _NAME_SECONDS / 100)
            await self.chat_names()

    async def chat_called(self, written: str) -> str:
        """`platform/id` for a chat's name. An id, or a name that nothing has, comes back as it is."""
        written = written.strip()
        if await self.store.read(find_chat, written):
            return written
        wanted, names = written.lstrip("#").casefold(), await self.chat_names()
        found = [key for key, name in names.items() if name.lstrip("#").casefold() == wanted]
        if len(found) > 1:
            raise Refusal(f"several chats are called {written}; write {' or '.join(found)}")
        return found[0] if found else written


def operation(function: F) -> F:
    """It takes the site and keyword arguments, and returns data. Both must be JSON."""
    _DECLARED[name_of(function)] = function
    return function


def inquiry(function: F) -> F:
    """An operation that changes nothing, and so must not make a store and a master key where none is."""
    INQUIRIES.add(function)
    return operation(function)


def name_of(function: Operation) -> str:
    return f"{function.__module__.rpartition('.')[2]}.{function.__name__}"


def named(name: str) -> Operation:
    module = name.partition(".")[0]
    if module.isidentifier():
        import_module(f".{module}", __package__)
    return _DECLARED[name]


def find_chat(tx: Tx, written: str) -> ChatRow | None:
    """By its id, or as `platform/id` where two platforms share one."""
    found = [known for known in chats.every(tx) if written.strip() in (known.external_id, str(known))]
    if len(found) > 1:
        raise Refusal(f"{written} is on several platforms; write {' or '.join(map(str, found))}")
    return found[0] if found else None
