"""DingTalk, behind the port."""

import json
from collections.abc import Awaitable, Callable
from dataclasses import replace

from ..kit import clock, http
from ..kit.builtin import BuiltinSettings
from ..port import (
    NETWORK_DEADLINE,
    Attachment,
    Capabilities,
    Finding,
    Link,
    Message,
    Outcome,
    Post,
    Progress,
    Setup,
    Target,
    Unavailable,
)
from . import render
from .addresses import Addresses
from .api import FAILURES, Api
from .cards import MAX_EDITS, Cards
from .indicator import Indicator
from .intake import Intake
from .rules import BuiltinRules
from .sender import Sender

MAX_UPLOAD_BYTES = 20 * 1024 * 1024
ONLY_MENTIONS = (
    "DingTalk groups deliver only messages that mention the bot. To show it anything else, quote that."
)


def build(setup: Setup, link: Link) -> "DingTalkConnector":
    return DingTalkConnector(setup, link)


class DingTalkConnector:
    def __init__(self, setup: Setup, link: Link) -> None:
        settings = BuiltinSettings(setup, "DingTalk")
        self._env = setup.env
        self._link = link
        self._api = Api(setup, settings)
        clock.follow(self._api.client, link)
        self._rules = BuiltinRules(settings)
        self._addresses = Addresses(link)
        self._cards = Cards(self._api, link, settings.text("card_template_id"))
        self._sender = Sender(self._api, self._addresses, self._cards, link, settings)
        self._indicator = Indicator(self._api, settings.flag("reactions", True))
        # One text post may take a webhook, then a token and a call, and both again for a stale token.
        self.capabilities = Capabilities(
            needs_mention=True,
            edits=MAX_EDITS if self._cards.template else 0,
            max_file_bytes=MAX_UPLOAD_BYTES,
            send_deadline=6 * NETWORK_DEADLINE,
        )

    async def run(self) -> None:
        self._link.warn("dingtalk_only_mentions", ONLY_MENTIONS)
        await Intake(self._api, self._addresses, self._link, self._env).run()

    async def aclose(self) -> None:
        await self._api.client.aclose()

    def is_for_hermes(self, message: Message) -> bool:
        return self._rules.is_for_hermes(message)

    def split(self, markdown: str) -> list[str]:
        return render.split(markdown)

    async def send(self, post: Post) -> Outcome:
        outcome = await self._sender.send(post)
        if self.capabilities.edits and not self._cards.template:
            self.capabilities = replace(self.capabilities, edits=0)
        return outcome

    async def show(self, turn: str, target: Target, progress: Progress) -> None:
        await self._indicator.show(turn, target, progress)

    async def mark_seen(self, turn: str, target: Target) -> None:
        await self._indicator.mark_seen(turn, target)

    async def download(self, attachment: Attachment, write: Callable[[bytes], Awaitable[None]]) -> None:
        robot, code = json.loads(attachment.handle)
        body = {"robotCode": robot or self._api.robot, "downloadCode": code}
        try:
            url = str((await self._api.call("/v1.0/robot/messageFiles/download", body)).get("downloadUrl"))
        except FAILURES as error:
            raise Unavailable(str(error)) from None
        if not url.startswith(("https://", "http://")):
            raise Unavailable("DingTalk gave no address for the file")
        await http.download(self._api.client, url, write)

    async def check(self) -> list[Finding]:
        """DingTalk has no call that lists an app's scopes or its groups."""
        try:
            await self._api.token()
            await self._api.socket_address()  # An address that is never dialled takes no events.
        except FAILURES as error:
            fix = "Check DINGTALK_CLIENT_ID and DINGTALK_CLIENT_SECRET, and that the bot is in Stream mode."
            return [Finding("error", str(error), fix)]
        return [Finding("ok", "The app's credentials get a token and a socket"), Finding("ok", ONLY_MENTIONS)]
