"""Who gets Hermes's whole agent, shell included, in the chats that are not enabled."""

import json
from contextlib import suppress

from . import blocks
from .cautions import LIST_VARIABLES
from .config import PlatformConfig

_LIST_KEYS = ("allowed_users", "allow_from", "group_allow_from")
# Hermes keeps to the second where an older version made it.
_PAIRING_FOLDERS = ("platforms/pairing", "pairing")


def of_platform(name: str, config: PlatformConfig) -> list[dict[str, str]]:
    """Each with an `id`, a `name` if Hermes noted one, and `how` they got in."""
    if config.policy.settings.other_chats != "hermes":
        return []
    home, env, extra = config.setup.hermes_home, config.setup.env, config.setup.extra
    variables = (form.format(name.upper()) for form in LIST_VARIABLES)
    lists = {**{key: extra.get(key) for key in _LIST_KEYS}, **{key: env.get(key) for key in variables}}
    users = {}
    for where, listed in lists.items():
        for id_ in listed if isinstance(listed, list) else str(listed or "").split(","):
            if id_ := str(id_).strip():
                users[id_] = {"id": id_, "name": "", "how": f"listed in {where}"}
    for folder in _PAIRING_FOLDERS:
        with suppress(OSError, ValueError):  # Hermes reads such a file as empty too.
            paired = json.loads((home / folder / f"{name}-approved.json").read_bytes())
            for id_, about in blocks.section(paired).items():
                users[id_] = {
                    "id": id_,
                    "name": str(blocks.section(about).get("user_name") or ""),
                    "how": "paired",
                }
    return list(users.values())
