"""Whether the database and the key files belong together, and which keys are lost."""

import logging
from contextlib import suppress

from ...crypto.keys import STORE_KEY, key_names
from . import chats
from .folders import Folders
from .transaction import Tx

log = logging.getLogger(__name__)
_ENCRYPTED_TABLES = (
    *("messages", "inbox", "turns", "outbox", "media"),
    *("memories", "approvals", "jobs", "state", "shared_records"),
)
_WAYS_ON = (
    "Put the right troupe.db back, or load a backup with `troupe restore --replace`. "
    "To start with no data, move the whole folder away"
)


class Mismatch(Exception):
    """The keys are another database's. Going on would destroy them, or give them to other chats."""


def has_data(folders: Folders) -> bool:
    """Whether a store has been here, even if its database is gone."""
    return folders.database.exists() or bool(key_names(folders.keys))


def require_database(folders: Folders) -> None:
    """Call before SQLite opens the file: it deletes the log beside an empty one."""
    if key_names(folders.keys) and not (folders.database.exists() and folders.database.stat().st_size):
        raise Mismatch(f"troupe.db is missing or empty, while keys/ holds its keys. {_WAYS_ON}")


def reconcile(tx: Tx) -> None:
    """On opening: finish what a crash cut short, and find the keys that are lost. Raises `Mismatch`."""
    keyring, known = tx.keyring, chats.every(tx)
    current, superseded = {each.key_name for each in known}, _superseded(tx)
    if strangers := sorted(keyring.names() - current - superseded - {STORE_KEY}):
        raise Mismatch(
            f"troupe.db is older than keys/, or another store's: it does not know "
            f"{', '.join(f'{name}.key' for name in strangers[:5])}. {_WAYS_ON}"
        )
    for name in keyring.drafts() & current:
        with suppress(OSError):  # It is read as a draft meanwhile.
            keyring.confirm(name)
    for name in (keyring.drafts() - current) | (keyring.names() & superseded):
        try:
            keyring.destroy(name)
        except OSError as error:
            log.error("could not destroy the old key %s; the next start tries again: %s", name, error)
    for each in known:
        if not keyring.load(each.key_name) and _has_encrypted_rows(tx, each.id):
            keyring.lost.setdefault(each.key_name, "missing")


def faults(tx: Tx) -> dict[str, list[dict[str, str]]]:
    """For doctor: the chats' keys that do not open from the disk now, and those that outlived a clear."""
    keyring, lost = tx.keyring, []
    for each in chats.every(tx):
        if problem := keyring.problem_with(each.key_name):
            lost.append({"chat": str(each), "file": str(keyring.path(each.key_name)), "problem": problem})
    left = sorted(keyring.names() & _superseded(tx))
    return {"lost": lost, "left": [{"file": str(keyring.path(name))} for name in left]}


def _superseded(tx: Tx) -> set[str]:
    cleared = chats.epochs_of_cleared(tx)
    return {f"{id_}-{earlier}" for id_, epoch in cleared.items() for earlier in range(1, epoch)}


def _has_encrypted_rows(tx: Tx, chat_id: int) -> bool:
    query = " UNION ALL ".join(
        f"SELECT 1 FROM {table} WHERE conversation = ?1 AND body IS NOT NULL" for table in _ENCRYPTED_TABLES
    )
    return bool(tx.value(f"{query} LIMIT 1", chat_id))
