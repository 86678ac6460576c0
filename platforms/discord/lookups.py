"""What doctor, setup and names ask of Discord."""

from collections.abc import Mapping
from urllib.parse import quote

from ..kit.lookups import Lookups
from ..port import Finding, Link, Person, Setup

# The application's flags for the Message Content intent: verified, and in under 100 servers.
_READS_CONTENT = 1 << 18 | 1 << 19
_TEXT, _ANNOUNCEMENTS, _FORUM = 0, 5, 15


class Discord(Lookups):
    variable = "DISCORD_BOT_TOKEN"

    def __init__(self, setup: Setup, link: Link) -> None:
        super().__init__(setup, link, "https://discord.com", "Bot")

    async def check_bot(self) -> list[Finding]:
        application = await self.get("/api/v10/oauth2/applications/@me")
        findings = [Finding("ok", f"{self.variable} is the bot of {application['name']}")]
        if not application.get("flags", 0) & _READS_CONTENT:
            fix = "Switch it on in the developer portal, under Bot."
            findings.append(
                Finding("error", "The Message Content intent is off, so Discord refuses the connection", fix)
            )
        return findings

    async def look_up_chat(self, chat: str) -> object:
        return await self.get(f"/api/v10/channels/{quote(chat, safe='')}")

    async def name_of(self, person_id: str) -> str:
        user = await self.get(f"/api/v10/users/{quote(person_id, safe='')}")
        return str(user.get("global_name") or user["username"])

    async def list_chats(self) -> Mapping[str, str]:
        return {
            channel["id"]: f"#{channel['name']}"
            for guild in await self.get("/api/v10/users/@me/guilds")
            for channel in await self.get(f"/api/v10/guilds/{guild['id']}/channels")
            if channel["type"] in (_TEXT, _ANNOUNCEMENTS, _FORUM)
        }

    async def list_members(self, chat: str) -> list[Person]:
        """Those who have spoken lately. The whole list would take another privileged intent."""
        latest = await self.get(f"/api/v10/channels/{quote(chat, safe='')}/messages", limit=100)
        users = {message["author"]["id"]: message["author"] for message in latest}
        return [
            Person(id_, user.get("global_name") or user["username"])
            for id_, user in users.items()
            if not user.get("bot")
        ]
