"""What doctor, setup and names ask of Mattermost."""

from collections.abc import Mapping
from urllib.parse import quote

from ..kit.lookups import Lookups
from ..port import Finding, Link, Person, Setup


class Mattermost(Lookups):
    variable = "MATTERMOST_TOKEN"

    def __init__(self, setup: Setup, link: Link) -> None:
        super().__init__(
            setup, link, str(setup.extra.get("url") or setup.env.get("MATTERMOST_URL", "")).strip(), "Bearer"
        )

    async def check_bot(self) -> list[Finding]:
        return [Finding("ok", f"{self.variable} is the bot @{await self.name_of('me')}")]

    async def look_up_chat(self, chat: str) -> object:
        return await self.get(f"/api/v4/channels/{quote(chat, safe='')}/members/me")

    async def name_of(self, person_id: str) -> str:
        return str((await self.get(f"/api/v4/users/{quote(person_id, safe='')}"))["username"])

    async def list_chats(self) -> Mapping[str, str]:
        channels = await self.get("/api/v4/users/me/channels")
        return {channel["id"]: f"#{channel['name']}" for channel in channels if channel["type"] in ("O", "P")}

    async def list_members(self, chat: str) -> list[Person]:
        users = await self.get("/api/v4/users", in_channel=chat, per_page=200)
        return [
            Person(user["id"], user["username"], "bot" if user.get("is_bot") else "member") for user in users
        ]
