"""What TAM is given, and what its local and team servers give back. Pure."""

import uuid
from collections.abc import Iterable
from dataclasses import dataclass

from ...platforms.kit.mcp.wire import Json

CHAT_PROJECT_PREFIX = "troupe-chat-"
MIN_SIMILARITY = 0.25


@dataclass(frozen=True, slots=True)
class Record:
    """`id` is 32 hex digits that stay the same on a retry. `context` says where it came from."""

    id: str
    project: str
    content: str
    context: str
    type: str = "fact"


@dataclass(frozen=True, slots=True)
class Hit:
    project: str
    content: str
    context: str
    author: str = ""


def is_chat_project(project: str) -> bool:
    return project.startswith(CHAT_PROJECT_PREFIX)


def save_arguments(record: Record, team: bool) -> Json:
    """With no tags: TAM links all records that share one, and would recall each beside any other."""
    return {
        "content": record.content,
        "type": record.type,
        "project": record.project,
        "context": record.context,
        # Otherwise TAM shortens what looks like a log, and cannot erase the original from its call log.
        "source_format": "conversation",
        "request_id": str(uuid.UUID(record.id)) if team else None,
    }


def hits(answer: Json, project: str | None) -> list[Hit]:
    """Best first, and from `project` alone. With None they are from any project that is no chat's."""
    results = answer["results"]
    rows: Iterable[Json] = (
        (result["record"] for result in results)
        if isinstance(results, list)
        else sorted((row for kind in results.values() for row in kind), key=lambda row: -row["score"])
    )
    found = [
        Hit(
            str(row["project"]),
            str(row["content"]),
            str(row.get("context") or ""),
            str((row.get("created_by") or {}).get("display_name") or ""),
        )
        for row in rows
        if not _is_filler(row)
    ]
    return [hit for hit in found if (hit.project == project if project else not is_chat_project(hit.project))]


def _is_filler(row: Json) -> bool:
    """TAM has no floor, and returns what its embeddings put nearest. Such a score is cosine times decay."""
    # Records that carry tags, as the earlier plugin's do, are all neighbours in its graph.
    return set(row.get("via") or [""]) <= {"semantic", "graph"} and row["score"] < MIN_SIMILARITY * row.get(
        "decay", 1
    )
