"""From a task tool's arguments to a draft. Each error tells the model what to change."""

import mimetypes
from pathlib import Path
from typing import Any

from pydantic import Field

from .requests import Draft, file_draft
from .schemas import Schema
from .tasks import Seat, Task
from .transfers import Source, hashed
from .wire import Id, Json, Rejected, Wire, clip, require, stable_id, without


class Common(Wire):
    thread_id: Id
    operation_id: Id
    mandate_id: Id | None = None
    rationale: str | None = Field(default=None, max_length=4000)


def conforming(value: Any, schema: Schema, name: str = "arguments") -> Any:
    """Check the shape, and drop nulls. The payloads check the values."""
    kind = {"object": dict, "array": list, "string": str, "integer": int}[schema["type"]]
    require(type(value) is kind, f"INVALID_FIELD {name}: must be of type {schema['type']}")
    require(value == schema.get("const", value), f"INVALID_FIELD {name}: must be {schema.get('const')}")
    if kind is list:
        return [conforming(item, schema["items"], name) for item in value]
    if kind is str:
        return value.encode(errors="replace").decode()
    if kind is not dict:
        return value
    given, known = {key: item for key, item in value.items() if item is not None}, schema["properties"]
    require(given.keys() <= known.keys(), f"UNKNOWN_FIELD {', '.join(sorted(given.keys() - known.keys()))}")
    missing = [key for key in schema["required"] if key not in given]
    require(not missing, f"MISSING_FIELD {', '.join(missing)}")
    return {key: conforming(item, known[key], key) for key, item in given.items()}


async def to_draft(arguments: Json, task: Task, workspace: Path) -> Draft:
    common = Common.parse(arguments)
    require(any(thread.id == common.thread_id for thread in task.threads), "UNKNOWN_THREAD")
    fields = {name: value for name, value in arguments.items() if name not in (*common.dump(), "workroomId")}
    if "mentionHandles" in fields:
        fields["mentions"] = [seat.mention().dump() for seat in _seats(fields.pop("mentionHandles"), task)]
    more: Json = {"mandate_id": common.mandate_id, "rationale": common.rationale}
    if "filePath" in fields:
        file = await _workspace_file(
            workspace, fields.pop("filePath"), fields.pop("name", ""), fields.pop("mimeType", "")
        )
        draft = file_draft(task.id, common.thread_id, common.operation_id, file, fields, **more)
    else:
        if "steps" in fields:
            fields["steps"] = [_step(step, task) for step in fields["steps"]]
        if own_id := {"plan": "planId", "deliverable": "deliverableId"}.get(fields["kind"]):
            fields.setdefault(own_id, stable_id(f"{common.operation_id}:{fields['kind']}"))
        draft = Draft(
            task=task.id, thread=common.thread_id, operation_id=common.operation_id, content=fields, **more
        )
    draft.payload(task)
    return draft


def _step(step: Json, task: Task) -> Json:
    assignees = [seat.peer.id for seat in _seats(step.get("assignedHandles", []), task)]
    return {**without(step, "assignedHandles"), "assignedPeerIds": assignees}


def _seats(handles: list[str], task: Task) -> list[Seat]:
    by_handle = {seat.peer.handle: seat for seat in task.seats.values()}
    wanted = dict.fromkeys("@" + handle.strip().lower().removeprefix("@") for handle in handles)
    require(wanted.keys() <= by_handle.keys(), f"UNKNOWN_HANDLE: the members are {', '.join(by_handle)}")
    return [by_handle[handle] for handle in wanted]


async def _workspace_file(workspace: Path, given: str, name: str, mime: str) -> Source:
    try:
        path = (workspace / given).resolve()
        require(
            path.is_relative_to(workspace.resolve()), f"FILE_OUTSIDE_WORKSPACE: it must be under {workspace}"
        )
        require(path.is_file(), "NO_SUCH_FILE")
        size = path.stat().st_size
    except Rejected:
        raise
    except (OSError, ValueError, RuntimeError):
        raise Rejected("NO_SUCH_FILE") from None
    name = clip(name, 180) or path.name
    mime = mime.strip() or mimetypes.guess_type(path.name)[0] or "application/octet-stream"
    return await hashed(Source(path=path, name=name, mime=mime, size=size))
