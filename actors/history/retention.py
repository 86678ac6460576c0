"""Making a changed `tier0_ttl_seconds` or `history_days` hold for the messages that are stored already."""

from collections.abc import Mapping

from ..model.chat import Policy
from ..store import chats, messages, state
from ..store.transaction import Tx


def apply_to_messages(tx: Tx, policies: Mapping[str, Policy]) -> None:
    known = chats.every(tx)
    for platform, policy in list(policies.items()):
        key = f"tier0_ttl:{platform}"
        saved = state.load(tx, state.OURS, key, if_damaged="").get(key) or {}
        # By chat, and under "" for all the others.
        limits = {chat: policy.of(chat).keep_seconds for chat in ("", *policy.settings.chats)}
        # A mistyped key must not cost a chat its history.
        limits |= {chat: saved.get(chat, saved.get("", limits[chat])) for chat in policy.broken}
        if limits == saved:
            continue
        for each in known:
            if each.platform == platform and each.external_id not in policy.broken:
                before = saved.get(each.external_id, saved.get(""))
                messages.limit_age(tx, each, policy.of(each.external_id).keep_seconds, before)
        state.save(tx, state.OURS, {key: limits})
