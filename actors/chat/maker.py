"""Making a `Chat` of a row."""

from collections.abc import Callable
from typing import Any

from ...platforms.port import Connector, HasOwner, KeepsBuiltinRules, Links, Person
from ..model.chat import Chat, ChatRow, Policy, ServiceClock, columns_of
from ..store import archives, chats
from ..store.folders import Folders
from ..store.transaction import Tx


class ChatMaker:
    """One for each platform. A connector is built around its link, so it is bound here afterwards."""

    def __init__(
        self, platform: str, policy: Policy, folders: Folders, service_tools: frozenset[str] = frozenset()
    ) -> None:
        self.platform = platform
        self.policy = policy
        self.service_tools = service_tools
        self.clock = ServiceClock()
        self.builtin_rules: KeepsBuiltinRules | None = None
        self._folders = folders
        self._of_connector: Callable[[], dict[str, Any]] = dict

    def bind(self, connector: Connector, name_of: Callable[[Person], str]) -> None:
        # Checked once: checking a protocol costs more than storing a message.
        self.builtin_rules = connector if isinstance(connector, KeepsBuiltinRules) else None
        is_owner = connector.is_owner if isinstance(connector, HasOwner) else None
        links = {"link_to": connector.link_to} if isinstance(connector, Links) else {}
        self._of_connector = lambda: {
            **links,
            "capabilities": connector.capabilities,
            "split": connector.split,
            "name_of": name_of,
            "is_owner": is_owner,
        }

    def __call__(self, row: ChatRow) -> Chat:
        return Chat(
            **columns_of(row),
            policy=self.policy,
            workspace_of=self._folders.workspace,
            clock=self.clock,
            service_tools=self.service_tools,
            **self._of_connector(),
        )

    def get(self, tx: Tx, chat_id: int) -> Chat:
        return self(chats.get(tx, chat_id))

    def every(self, tx: Tx) -> list[Chat]:
        return [self(row) for row in chats.every(tx) if row.platform == self.platform]

    def with_archives_to_be(self, tx: Tx) -> list[Chat]:
        """Also those that keep a long history and have not been heard from yet."""
        for listed in self.policy.settings.enabled_chats:
            if self.policy.of(listed).history_days:
                chats.ensure(tx, self.platform, listed)
        return self.every(tx)

    def behind_in_index(self, tx: Tx) -> list[Chat]:
        rows = (chats.get(tx, id_) for id_ in archives.behind(tx))
        return [self(row) for row in rows if row.platform == self.platform]

    def ensure(self, tx: Tx, external_id: str) -> Chat:
        return self(chats.ensure(tx, self.platform, external_id))
