"""Bringing a Slack export into the history of the chats that keep a long one."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ....actors.history import keeping
from ....actors.store import chats, ledger
from ....actors.store.transaction import Tx
from ....platforms.port import Message
from ..exports.slack_export import is_export, read_days
from ..exports.transcripts import Unreadable
from .site import Refusal, Site, operation

_PLATFORM = "slack"
_AT_ONCE = 100


@operation
async def slack(site: Site, path: str, dry_run: bool) -> dict[str, Any]:
    """What came before a damaged file stays, and a second import adds only the rest."""
    if site.policy(_PLATFORM) is None:
        raise Refusal("config.yaml has no working troupe block for slack; run `troupe setup slack` first")
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    try:
        if not (Path(path).stat() and is_export(Path(path))):
            raise Unreadable("not a Slack export, which is a zip file or the folder that it unpacks to")
        with closing(read_days(Path(path))) as days:
            while (day := await site.store.offload(partial(next, days, None))) is not None:
                for start in range(0, len(day), _AT_ONCE):
                    some = day[start : start + _AT_ONCE]
                    counts[some[0].chat] += await site.store.run(_keep, site, some, dry_run)
    except (Unreadable, OSError) as fault:
        raise Refusal(f"{path}: {getattr(fault, 'strerror', None) or fault}") from None
    for chat, count in counts.items():
        if count["imported"] and not dry_run:
            await site.store.run(_record, chat, count["imported"])
    return {"dry_run": dry_run, "chats": counts}


def _keep(tx: Tx, site: Site, said: Sequence[Message], dry_run: bool) -> Counter[str]:
    policy, name = site.policy(_PLATFORM), said[0].chat
    if not (policy and policy.is_enabled(name, chats.find(tx, _PLATFORM, name))):
        return Counter({"the chat is not enabled": len(said)})
    if not policy.of(name).history_days:
        return Counter({"the chat has no history_days": len(said)})
    chat = site.chat(chats.ensure(tx, _PLATFORM, name))
    # An export's file addresses carry a token of the person who made it.
    said = [replace(m, attachments=tuple(replace(file, handle="") for file in m.attachments)) for m in said]
    new = len(keeping.new_in(tx, chat, said)) if dry_run else keeping.keep_past(tx, chat, said)
    return Counter({"imported": new, "too old, cleared, deleted or here already": len(said) - new})


def _record(tx: Tx, chat: str, messages: int) -> None:
    known = chats.ensure(tx, _PLATFORM, chat)
    ledger.record(tx, known, "imported", requester="operator", counts={"messages": messages})
