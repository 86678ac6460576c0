"""What doctor and setup ask of Telegram."""

from typing import Any

import trio

from ..kit.lookups import Lookups
from ..port import Finding, Link, Message, Outage, Person, Setup, Unavailable


class Telegram(Lookups):
    variable = "TELEGRAM_BOT_TOKEN"

    def __init__(self, setup: Setup, link: Link) -> None:
        super().__init__(setup, link, "https://api.telegram.org")

    async def _call(self, method: str, **query: Any) -> Any:
        return (await self.get(f"/bot{self.token}/{method}", **query))["result"]

    async def check_bot(self) -> list[Finding]:
        us = await self._call("getMe")
        findings = [Finding("ok", f"{self.variable} is the bot @{us['username']}")]
        if not us.get("can_read_all_group_messages"):
            what = "Privacy mode is on, so the bot hears neither chatter nor mentions where it is no admin"
            fix = "Send /setprivacy to @BotFather and choose Disable. Then remove the bot and add it again."
            findings.append(Finding("warning", what, fix))
        return findings

    async def look_up_chat(self, chat: str) -> object:
        return await self._call("getChat", chat_id=chat)

    async def name_of(self, person_id: str) -> str:
        person = await self._call("getChat", chat_id=person_id)
        return " ".join(filter(None, map(person.get, ("first_name", "last_name", "title"))))

    async def run(self) -> None:
        """For setup, since Telegram lists no groups. With no offset, it confirms no update."""
        try:
            mention = f"@{(await self._call('getMe'))['username']}".lower()
            while True:
                for raw in reversed(
                    [each["message"] for each in await self._call("getUpdates") if "message" in each]
                ):
                    if mention in (text := raw.get("text", "")).lower() and raw["chat"]["type"] != "private":
                        author = Person(str(raw["from"]["id"]), raw["from"]["first_name"])
                        self.link.submit(
                            [Message(str(raw["chat"]["id"]), "", author, text, raw["date"], mentions_us=True)]
                        )
                await trio.sleep(1)
        except Unavailable as why:
            raise Outage(str(why)) from None
