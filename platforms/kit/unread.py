"""How a connector tells `troupe why` of a message that arrived and could not be read.

It saves a `ChatContent` under `unread_key(chat, message)`, with at least `message`, `author`, `at` and
`reason`, and deletes it if the message is read after all.
"""

from urllib.parse import quote


def unread_key(*ids: str) -> str:
    """With fewer ids, it is the prefix of a chat's keys, or of all."""
    return "".join(f"{quote(part, safe='')}/" for part in ("unread", *ids))
