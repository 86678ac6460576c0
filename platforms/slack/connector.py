"""Slack, behind the port."""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

import httpx

from ..kit import clock, http
from ..port import (
    MAX_FILE_BYTES,
    NETWORK_DEADLINE,
    Attachment,
    Capabilities,
    Finding,
    Link,
    Message,
    Outage,
    Outcome,
    Page,
    Person,
    Post,
    Progress,
    Setup,
    Target,
    Unavailable,
)
from . import checks, history, render, wire
from .api import DEFAULT_URL, FAILURES, Api
from .indicator import Indicator
from .intake import Intake
from .rules import BuiltinRules
from .sender import Sender
from .workspaces import Workspaces, app_token

# Each name is a call, and Slack allows about 100 a minute.
MAX_NAMED_MEMBERS = 80
# These download as HTML.
_CANVASES = ("application/vnd.slack-docs", "application/vnd.slack-quip")


def build(setup: Setup, link: Link) -> "SlackConnector":
    return SlackConnector(setup, link)


class SlackConnector:
    def __init__(self, setup: Setup, link: Link) -> None:
        self._env = setup.env
        self._link = link
        self._client = http.open_client(setup.env, setup.base_url or DEFAULT_URL)
        clock.follow(self._client, link)
        self._workspaces = Workspaces(setup, self._client)
        self._app = Api(self._client, app_token(setup), "SLACK_APP_TOKEN")
        self._rules = BuiltinRules(setup, link)
        self._sender = Sender(self._workspaces, link, self._rules)
        self._indicator = Indicator(self._workspaces, self._rules)
        # The sender paces itself, so that a few parts can go out at once.
        self.capabilities = Capabilities(
            opens_threads=self._rules.reply_in_thread,
            edits=1000,
            streams=True,
            buttons=True,
            max_file_bytes=MAX_FILE_BYTES,
            send_deadline=http.TRANSFER_DEADLINE + 4 * NETWORK_DEADLINE,
        )

    async def run(self) -> None:
        await self._rules.load_threads()
        await Intake(self._app, self._workspaces, self._link, self._env).run()

    async def aclose(self) -> None:
        await self._client.aclose()

    def is_for_hermes(self, message: Message) -> bool:
        return self._rules.is_for_hermes(message)

    def split(self, markdown: str) -> list[str]:
        return render.split(markdown)

    async def send(self, post: Post) -> Outcome:
        return await self._sender.send(post)

    async def reconcile(self, post: Post, first_tried_at: float) -> Outcome:
        return await self._sender.reconcile(post, first_tried_at)

    async def show(self, turn: str, target: Target, progress: Progress) -> None:
        await self._indicator.show(turn, target, progress)

    async def mark_seen(self, turn: str, target: Target) -> None:
        await self._indicator.mark_seen(turn, target)

    async def check(self) -> list[Finding]:
        return await checks.check(self._app, self._workspaces, await self._link.enabled_chats())

    async def download(self, attachment: Attachment, write: Callable[[bytes], Awaitable[None]]) -> None:
        def refuse_login_page(response: httpx.Response) -> None:
            if (
                response.headers.get("content-type", "").startswith("text/html")
                and "html" not in attachment.mime
                and not (attachment.mime in _CANVASES and "redir" not in response.url.params)
            ):
                raise Unavailable(
                    "Slack sent a web page for the file. Does the bot have the scope files:read?"
                )

        team, _, url = attachment.handle.partition(" ")
        with _as_unavailable():
            teams = await self._workspaces.by_team()
            api = (teams[team] if team else next(iter(teams.values()))).api  # An import names no team.
            url = url or wire.download_url((await api.call("files.info", file=attachment.id))["file"])
            if not self._may_see_token(httpx.URL(url)):
                raise Unavailable("the file is kept outside Slack")
        await http.download(
            self._client,
            url,
            write,
            headers=api.authorization,
            check=refuse_login_page,
            trusts=self._may_see_token,
        )

    async def fetch(self, chat: str, message_id: str) -> Message:
        with _as_unavailable():
            workspace = await self._workspaces.of_chat(chat)
            page = await workspace.api.call("conversations.replies", channel=chat, ts=message_id, limit=1)
            for item in page["messages"]:
                if item["ts"] == message_id and item.get("subtype") != "tombstone":
                    return wire.message(chat, item, workspace.us)
        raise Unavailable("the message is gone")

    async def read_back(self, chat: str, cursor: str | None) -> Page:
        with _as_unavailable(but=Outage):
            return await history.read_back(await self._workspaces.of_chat(chat), chat, cursor)

    async def read_thread(self, chat: str, thread: str) -> Page:
        with _as_unavailable(but=Outage):
            return await history.read_thread(await self._workspaces.of_chat(chat), chat, thread)

    def link_to(self, message: Message) -> str | None:
        workspace = self._workspaces.known_home(message.chat)
        if not (workspace and workspace.url):
            return None
        within = f"?thread_ts={message.thread}&cid={message.chat}" if message.thread else ""
        return f"{workspace.url}archives/{message.chat}/p{message.id.replace('.', '')}{within}"

    async def zone_of(self, person_id: str) -> str:
        with _as_unavailable():
            workspace = await self._workspaces.of_person(person_id)
            return str((await workspace.api.call("users.info", user=person_id))["user"]["tz"])

    async def name_of(self, person_id: str) -> str:
        return (await self._person(person_id)).name

    async def list_chats(self) -> Mapping[str, str]:
        chats: dict[str, str] = {}
        with _as_unavailable():
            for workspace in (await self._workspaces.by_team()).values():
                api, is_org_wide = workspace.api, workspace.us.team == workspace.us.enterprise
                teams = await api.items("auth.teams.list", "teams") if is_org_wide else [{}]
                for team in teams:
                    which = {"types": "public_channel,private_channel", "team_id": team.get("id")}
                    found = await api.items("users.conversations", "channels", exclude_archived=True, **which)
                    chats |= {channel["id"]: f"#{channel['name']}" for channel in found}
        return chats

    async def list_members(self, chat: str) -> list[Person]:
        with _as_unavailable():
            workspace = await self._workspaces.of_chat(chat)
            ids = await workspace.api.items("conversations.members", "members", channel=chat)
        members = [Person(person) for person in ids]
        with suppress(Unavailable):
            for index, person in enumerate(ids[:MAX_NAMED_MEMBERS]):
                members[index] = await self._person(person)
        return members

    async def groups(self) -> Mapping[str, Sequence[str]]:
        found: list[tuple[str, Sequence[str]]] = []
        with _as_unavailable():
            for workspace in (await self._workspaces.by_team()).values():
                for group in (await workspace.api.call("usergroups.list", include_users=True))["usergroups"]:
                    found += [(group[key], group.get("users", ())) for key in ("id", "handle")]
        # A handle that two workspaces have stands for nobody, or one could make itself the other's approvers.
        times = Counter(name for name, _ in found)
        return {name: members for name, members in found if times[name] == 1}

    async def _person(self, person_id: str) -> Person:
        with _as_unavailable():
            workspace = await self._workspaces.of_person(person_id)
            return wire.person((await workspace.api.call("users.info", user=person_id))["user"], workspace.us)

    def _may_see_token(self, url: httpx.URL) -> bool:
        base = self._client.base_url
        is_slack = url.scheme == "https" and url.host.endswith((".slack.com", ".slack-gov.com"))
        return is_slack or (url.scheme, url.netloc) == (base.scheme, base.netloc)


@contextmanager
def _as_unavailable(but: type[Outage] | tuple[()] = ()) -> Iterator[None]:
    try:
        yield
    except but:
        raise
    except FAILURES as error:
        raise Unavailable(str(error)) from None
    except (*wire.MALFORMED, httpx.InvalidURL) as error:
        raise Unavailable(f"Slack's answer is malformed ({type(error).__name__})") from None
