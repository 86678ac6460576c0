"""The workspaces that the app is installed in, one bot token each, and which of them an id belongs to."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

import httpx
import trio

from ..port import Choice, Decision, Event, Message, NeedsOperator, Person, Setup
from .api import FAILURES, Api, ApiError
from .wire import MALFORMED, SYSTEM_USERS, Identity, person

# Slack wants its ack within 3 s.
_LOOKUP_SECONDS = 1


@dataclass(frozen=True, slots=True)
class Workspace:
    api: Api
    us: Identity
    name: str
    # Such as https://acme.slack.com/.
    url: str
    _standings: dict[str, Person] = field(default_factory=dict)

    async def with_true_author(self, event: Event) -> Event:
        """Who posts through an app looks like a bot, and who is in a sibling workspace like a guest."""
        if not isinstance(event, Message | Decision | Choice):
            return event
        author = event.author
        may_be_person = author.kind == "bot" and author.id[:1] in "UW" and author.id not in SYSTEM_USERS
        if not (may_be_person or (author.kind == "guest" and self.us.enterprise)):
            return event
        if author.id not in self._standings:
            with suppress(*FAILURES, *MALFORMED), trio.move_on_after(_LOOKUP_SECONDS):
                self._standings[author.id] = person(
                    (await self.api.call("users.info", user=author.id))["user"], self.us
                )
        known = self._standings.get(author.id, author)
        return event if known.kind == author.kind else replace(event, author=known)


class Workspaces:
    def __init__(self, setup: Setup, client: httpx.AsyncClient) -> None:
        self.apis = [Api(client, token, source) for token, source in _bot_tokens(setup).items()]
        self._by_team: dict[str, Workspace] = {}
        self._homes: dict[str, Workspace] = {}
        self._doubted = trio.Event()

    async def identify(self) -> Mapping[str, Workspace]:
        """Try every token afresh."""
        found = [await identify(api) for api in self.apis]
        self._by_team = {workspace.us.team: workspace for workspace in found}
        return self._by_team

    def doubt_tokens(self) -> None:
        self._doubted.set()

    async def watch_tokens(self) -> None:
        """Raises once a token is revoked. The socket has a token of its own, and would stay open."""
        while True:
            await self._doubted.wait()
            self._doubted = trio.Event()
            await self.identify()

    async def by_team(self) -> Mapping[str, Workspace]:
        return self._by_team or await self.identify()

    def remember(self, chat: str, workspace: Workspace) -> None:
        if len(self.apis) > 1:
            self._homes[chat] = workspace

    def known_home(self, chat: str) -> Workspace | None:
        """Without asking Slack."""
        return self._homes.get(chat) if len(self.apis) > 1 else next(iter(self._by_team.values()), None)

    async def of_chat(self, chat: str) -> Workspace:
        return await self._home(chat, "conversations.info", "channel")

    async def of_person(self, person_id: str) -> Workspace:
        return await self._home(person_id, "users.info", "user")

    async def _home(self, wanted: str, method: str, key: str) -> Workspace:
        """Ask each workspace but the last whether it knows the id."""
        if wanted in self._homes:
            return self._homes[wanted]
        *others, home = (await self.by_team()).values()
        for workspace in others:
            try:
                await workspace.api.call(method, **{key: wanted})
            except ApiError:
                continue
            home = workspace
            break
        self.remember(wanted, home)
        return home


async def identify(api: Api) -> Workspace:
    try:
        answer = await api.call("auth.test")
    except ApiError as error:
        raise NeedsOperator(f"Slack rejects {api.source} ({error.code})") from None
    if "bot_id" not in answer:
        raise NeedsOperator(f"{api.source} belongs to a person. Use the app's Bot User OAuth Token")
    us = Identity(
        answer["team_id"],
        answer["user_id"],
        answer["bot_id"],
        answer.get("user", ""),
        answer.get("enterprise_id", ""),
    )
    return Workspace(api, us, answer.get("team", us.team), answer.get("url", ""))


def app_token(setup: Setup) -> str:
    return _checked(setup.env.get("SLACK_APP_TOKEN", ""), "SLACK_APP_TOKEN", "xapp-")


def _bot_tokens(setup: Setup) -> dict[str, str]:
    """Where each came from, by token."""
    listed = [token for token in setup.env.get("SLACK_BOT_TOKEN", "").split(",") if token.strip()] or [""]
    sources = {
        token: f"token {n} in SLACK_BOT_TOKEN" if len(listed) > 1 else "SLACK_BOT_TOKEN"
        for n, token in enumerate(listed, 1)
    }
    file = setup.hermes_home / "slack_tokens.json"
    try:
        for team, entry in json.loads(file.read_bytes()).items():
            sources.setdefault(str(entry["token"]), f"the token for {team} in {file.name}")
    except FileNotFoundError:
        pass
    except (OSError, ValueError, AttributeError, LookupError, TypeError):
        raise NeedsOperator(
            f'{file} must be readable JSON like {{"T0TEAM": {{"token": "xoxb-..."}}}}'
        ) from None
    return {_checked(token, source, "xoxb-"): source for token, source in sources.items()}


def _checked(token: str, source: str, prefix: str) -> str:
    if not (token := token.strip()):
        raise NeedsOperator(f"{source} is not set")
    # A rotating token starts with "xoxe.".
    if not token.removeprefix("xoxe.").startswith(prefix) or not (token.isascii() and token.isprintable()):
        raise NeedsOperator(f"{source} must be a token that starts with {prefix}")
    return token
