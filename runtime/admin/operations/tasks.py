"""The tasks of each chat."""

from typing import Any

from ....actors.store import chats, jobs
from ....actors.store.transaction import Tx
from ....actors.tasks import rules
from .site import Refusal, Site, find_chat, inquiry


@inquiry
async def listing(site: Site, chat: str | None) -> list[dict[str, Any]]:
    return await site.store.run(_listing, site, chat and await site.chat_called(chat))


def _listing(tx: Tx, site: Site, chat: str | None) -> list[dict[str, Any]]:
    wanted = find_chat(tx, chat) if chat else None
    if chat and not wanted:
        raise Refusal(f"no chat is known as {chat}; `troupe status` lists them")
    return [
        {"platform": known.platform, "chat": known.external_id, **rules.describe(site.chat(known), job)}
        for known in ([wanted] if wanted else filter(site.is_enabled, chats.every(tx)))
        for job in jobs.every(tx, known).values()
        if job.status != "draft"
    ]
