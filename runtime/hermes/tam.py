"""TAM as an ordinary Hermes memory provider, for everything that is not an enabled chat."""

import json
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from agent.memory_provider import MemoryProvider
from hermes_constants import get_hermes_home

from ...actors.model import layout
from ...actors.model.agent import failure
from ...actors.model.sessions import is_sealed
from ...actors.model.tools import memory_type
from ...platforms.port import Unavailable
from ..tam import settings as tam_json
from ..tam import setup, text
from ..tam.service import Service, service_for
from ..tam.settings import TOKEN_VARIABLE
from ..tam.stub import NAME
from . import tam_tools
from .live import LIVE

log = logging.getLogger(__name__)
_UNATTENDED = ("cron", "subagent")


def register(ctx: Any) -> None:
    """The entry point, for a Hermes that has one for providers."""
    ctx.register_memory_provider(TamProvider())


class TamProvider(MemoryProvider):  # type: ignore[misc]
    def __init__(self) -> None:
        # Stays None in an enabled chat, a subagent or a cron run, and then every method does nothing.
        self._service: Service | None = None
        self._session = ""

    @property
    def name(self) -> str:
        return NAME

    # Setting up

    def is_available(self) -> bool:
        """Even if TAM is missing: saves then wait for it, and the tools say what is wrong."""
        return True

    def get_config_schema(self) -> list[dict[str, Any]]:
        return [
            {"key": "mode", "description": "local or remote", "choices": ["local", "remote"]},
            {"key": "token", "description": "for a team server", "secret": True, "env_var": TOKEN_VARIABLE},
        ]

    def save_config(self, values: dict[str, Any], hermes_home: str) -> None:
        """For Hermes's dashboard, which would otherwise put them in config.yaml, where we do not look."""
        tam_json.write(Path(hermes_home), tam_json.read(Path(hermes_home)) | values)

    def post_setup(self, hermes_home: str, config: dict[str, Any]) -> None:
        from hermes_cli.config import save_config, save_env_value

        def choose_provider() -> None:
            config["memory"]["provider"] = NAME
            save_config(config)

        setup.run(Path(hermes_home), save_env_value, choose_provider)

    def get_status_config(self, provider_config: Any) -> dict[str, Any]:
        return setup.status(get_hermes_home())

    # A session

    def initialize(self, session_id: str, **details: Any) -> None:
        if LIVE.guard() or is_sealed(details.get("thread_id")):
            return
        # A cron job may report to an enabled chat, which must not learn what the operator said elsewhere.
        if details.get("agent_context", "primary") != "primary" or details.get("platform") in _UNATTENDED:
            return
        self._service = service_for(Path(details.get("hermes_home") or get_hermes_home()))
        self._session = session_id
        self._service.warm_up()

    def on_session_switch(self, new_session_id: str, **_: Any) -> None:
        self._session = new_session_id

    def shutdown(self) -> None:
        """`hermes -z` and the gateway leave without running exit handlers."""
        if self._service:
            self._service.flush()

    def prefetch(self, query: str, **_: Any) -> str:
        service = self._service
        if not (service and service.settings.auto_recall and (query := text.query(query))):
            return ""
        try:
            hits = service.recall(query, service.settings.recall_timeout)
        except Unavailable as why:
            log.info("nothing is recalled: %s", why)
            return ""
        earlier = text.within_budget((hit for hit in hits if hit.context != self._context), service.settings)
        lines = (f"{hit.author}: {hit.content}" if hit.author else hit.content for hit in earlier)
        return "\n".join(map(layout.item, lines))

    def sync_turn(self, user_content: str, assistant_content: str, **_: Any) -> None:
        service = self._service
        if not (service and service.settings.auto_capture):
            return
        if content := text.turn(user_content, assistant_content, service.settings):
            self._save(service, content)

    def on_memory_write(self, action: str, target: str, content: str, metadata: Any = None) -> None:
        if self._service and action in ("add", "replace") and content.strip():
            self._save(self._service, content)

    def get_tool_schemas(self) -> list[dict[str, Any]]:
        return [dict(tool) for tool in tam_tools.TOOLS]

    def handle_tool_call(self, tool_name: str, args: Mapping[str, Any], **_: Any) -> str:
        if not (service := self._service):
            return failure("TAM is not in use here")
        try:
            if tool_name == "tam_save":
                return self._save_for_model(service, args.get("content"), memory_type(args))
            query, limit = text.search_terms(args)
            return text.search_result(service.recall(query, service.settings.request_timeout)[:limit])
        except (ValueError, Unavailable, OSError) as why:
            return failure(str(why))

    def _save_for_model(self, service: Service, content: object, type_: str) -> str:
        most = service.settings.max_turn_chars
        if not isinstance(content, str) or not 0 < len(content.strip()) <= most:
            raise ValueError(f"content must be text of 1 to {most} characters")
        self._save(service, content, type_)
        if service.problem:
            return failure(f"TAM is not available: {service.problem}. This is queued; do not save it again.")
        return json.dumps({"success": True})

    def _save(self, service: Service, content: str, type_: str = "fact") -> None:
        service.save(content.strip(), self._context, type_)

    @property
    def _context(self) -> str:
        return f"hermes session {self._session}"
