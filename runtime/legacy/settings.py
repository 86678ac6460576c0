"""Reading a hermes-tag block as a troupe block."""

from collections.abc import Mapping
from typing import Any

PLUGIN = "hermes-tag"
BOTH_ENABLED = (
    "hermes-tag is enabled too, and two plugins cannot serve one platform. "
    "Run `hermes plugins disable hermes-tag` and restart; its config block keeps working"
)
# They described hermes-tag's own storage, or things that we find out from the service.
_OBSOLETE = frozenset(
    {"enabled", "db_path", "media_cache_dir", "granted_scopes", "encryption_posture", "require_mention"}
    | {"tier1_pending_ttl_seconds", "bot_open_id", "bot_open_id_for_mentions", "bot_app_id", "app_id"}
)


def translate(block: Mapping[str, Any]) -> dict[str, Any]:
    # There, a limit of 0 or nothing meant its default.
    return {
        key: value
        for key, value in block.items()
        if key not in _OBSOLETE and not (value is None or (type(value) is int and value == 0))
    }


def notes(platform: str, block: Mapping[str, Any]) -> dict[str, str]:
    database = block.get("db_path") or f"{platform}-tag.sqlite3"
    found = {
        "hermes-tag:import": f"hermes-tag's data can be imported: troupe import hermes-tag {database} --platform {platform}"
    }
    if "mandate" not in block:
        found["hermes-tag:tools"] = (
            "members no longer have terminal, execute_code, the file tools, the browser, cronjob or skills; "
            "they have web_search, web_extract and vision_analyze. Add others under mandate.tools or mandate.ask_first"
        )
    return found
