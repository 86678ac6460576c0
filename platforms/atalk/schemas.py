"""The `atalk` toolset. Read when the plugin registers, so it imports nothing of weight."""

from typing import Any

Schema = dict[str, Any]


def _text(limit: int, description: str = "") -> Schema:
    return {"type": "string", "maxLength": limit, **({"description": description} if description else {})}


def _id(description: str = "") -> Schema:
    return {"type": "string", "format": "uuid", **({"description": description} if description else {})}


def _list(items: Schema, most: int, least: int = 0) -> Schema:
    return {"type": "array", "items": items, "maxItems": most, **({"minItems": least} if least else {})}


def _object(required: Schema, optional: Schema) -> Schema:
    properties = required | optional
    return {
        "type": "object",
        "properties": properties,
        "required": [*required],
        "additionalProperties": False,
    }


def _tool(name: str, description: str, required: Schema, optional: Schema) -> Schema:
    return {
        "name": f"atalk_task_{name}",
        "description": description,
        "parameters": _object(required, optional),
    }


def _publishing(name: str, description: str, required: Schema, optional: Schema) -> Schema:
    kind = {} if name in ("submit_file", "step") else {"kind": {"type": "string", "const": name}}
    common = {
        "operationId": _id("Give the id from an earlier result to retry it; it takes effect only once."),
        "mandateId": _id(),
        "rationale": _text(4000, "Why, for whoever must approve it."),
    }
    description += " If the result is requires_approval, it runs by itself once approved: do not call again."
    place = _TASK | {"threadId": _id("By default the thread that asked, else the main one.")}
    return _tool(name, description, required, place | kind | optional | common)


_TASK = {"workroomId": _id("Inside a Task, leave it out.")}
_VERSION = {"type": "integer", "minimum": 1}
_HANDLES = _list({"type": "string"}, 100) | {"description": "Members who must act on it, such as @ada."}
_STATUSES = ["executing", "waiting_approval", "blocked", "completed", "cancelled", "expired"]
_STEP = _object(
    {"id": {"type": "string"}, "title": _text(500), "status": {"type": "string", "enum": _STATUSES}},
    {
        "assignedHandles": _HANDLES,
        "dependsOnStepIds": _list({"type": "string"}, 100),
        "deadline": {"type": "string", "format": "date-time"},
    },
)

TOOLS = [
    _tool(
        "list",
        "List the aTalk Tasks that this conversation can reach.",
        {},
        {
            "cursor": {"type": "string"},
            "limit": {"type": "integer", "minimum": 1, "maximum": 200, "default": 50},
        },
    ),
    _tool(
        "open",
        "Show an aTalk Task's objective, members, whole plan and approvals, and your mandate's limits.",
        {},
        _TASK,
    ),
    _tool(
        "read",
        "Read an aTalk Task's latest messages and file entries, also those not addressed to you.",
        {},
        _TASK
        | {"before": _VERSION | {"description": "The `next` of the last result, to read further back."}},
    ),
    _publishing(
        "step",
        "Set the status of one step in an aTalk Task's latest plan, and leave the rest as it is.",
        {"stepId": {"type": "string"}, "status": {"type": "string", "enum": _STATUSES}},
        {},
    ),
    _publishing(
        "message",
        "Send a further message in an aTalk Task. Your final answer is posted without this tool.",
        {"body": _text(200_000)},
        {"mentionHandles": _HANDLES, "replyToEventId": _id()},
    ),
    _publishing(
        "activity",
        "Report progress in an aTalk Task.",
        {"activityType": _text(160, "A name without spaces, such as research.done."), "summary": _text(4000)},
        {"mentionHandles": _HANDLES},
    ),
    _publishing(
        "plan",
        "Publish a version of an aTalk Task's plan. It replaces the whole plan: "
        "for one step's status, use atalk_task_step.",
        {"planVersion": _VERSION, "summary": _text(2000), "steps": _list(_STEP, 500, 1)},
        {"planId": _id()},
    ),
    _publishing(
        "deliverable",
        "Offer a file version, submitted earlier, for acceptance in an aTalk Task.",
        {
            "artifactId": _id(),
            "artifactVersion": _VERSION,
            "artifactVersionId": _id(),
            "acceptanceCriteria": _list(_text(1000), 100, 1),
        },
        {"deliverableId": _id(), "note": _text(4000), "mentionHandles": _HANDLES},
    ),
    _publishing(
        "submit_file",
        "Add a file to an aTalk Task: give `name` and `content`, or a `filePath`.",
        {},
        {
            "content": _text(200_000, "The whole text of a new file, such as Markdown or CSV."),
            "filePath": {"type": "string", "description": "In this conversation's workspace; up to 100 MiB."},
            "name": _text(500),
            "mimeType": _text(200),
            "title": _text(500),
            "description": _text(4000),
            "artifactType": _text(160) | {"default": "file"},
            "artifactId": _id("To add a version to an existing file."),
            "artifactVersion": _VERSION | {"default": 1},
            "mentionHandles": _HANDLES,
        },
    ),
]
