"""From a task tool's arguments to a draft. Each error tells the model what to change."""

import mimetypes
import re
from math import inf
from pathlib import Path
from typing import Any

from pydantic import Field

from ..port import Visitor
from .requests import Draft, file_draft
from .schemas import Schema
from .tasks import Seat, Task
from .timeline import Timeline
from .transfers import Source, hashed
from .wire import Id, Json, Rejected, Wire, clip, instant, require, seconds, stable_id, without

_UUID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-[1-8][0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}", re.I)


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
        units, most = len(value.encode("utf-16-le", "replace")) // 2, schema.get("maxLength", inf)
        require(units <= most, f"INVALID_FIELD {name}: at most {most} characters, an emoji counting as two")
        return _in_format(value.encode(errors="replace").decode(), schema.get("format"), name)
    if kind is not dict:
        return value
    given, known = {key: item for key, item in value.items() if item is not None}, schema["properties"]
    require(given.keys() <= known.keys(), f"UNKNOWN_FIELD {', '.join(sorted(given.keys() - known.keys()))}")
    missing = [key for key in schema["required"] if key not in given]
    require(not missing, f"MISSING_FIELD {', '.join(missing)}")
    return {key: conforming(item, known[key], key) for key, item in given.items()}


def _in_format(text: str, kind: str | None, name: str) -> str:
    """aTalk's apps are stricter than we are on reading, and cannot show a plan with one such value in it."""
    if kind == "uuid":
        require(_UUID.fullmatch(text), f"INVALID_FIELD {name}: must be a UUID from a result, or left out")
    if kind != "date-time":
        return text
    try:
        return instant(seconds(text.strip()))
    except (ValueError, OverflowError):
        raise Rejected(f"INVALID_FIELD {name}: write a time with its zone, as 2030-06-15T12:00:00Z") from None


async def to_draft(
    kind: str, arguments: Json, task: Task, workspace: Path, timeline: Timeline, visitor: Visitor | None
) -> Draft:
    common = Common.parse(arguments)
    require(any(thread.id == common.thread_id for thread in task.threads), "UNKNOWN_THREAD")
    fields = {name: value for name, value in arguments.items() if name not in (*common.dump(), "workroomId")}
    if "mentionHandles" in fields:
        fields["mentions"] = [seat.mention().dump() for seat in _seats(fields.pop("mentionHandles"), task)]
    more: Json = {
        "mandate_id": common.mandate_id,
        "rationale": common.rationale,
        "visitor": visitor and visitor.name,
    }
    if kind == "step":
        more["step"] = fields["stepId"], fields["status"]
        fields = await timeline.plan_with(task, *more["step"])
    elif kind == "deliverable":
        more["file_name"] = await timeline.file_called(task, fields["artifactVersionId"])
    if kind == "submit_file":
        require(
            ("filePath" in fields) != ("content" in fields), "MISSING_FIELD give either content or filePath"
        )
        if "content" in fields:
            require(fields.get("name", "").strip(), "MISSING_FIELD name")
            fields["filePath"] = _written(workspace, common.operation_id, fields.pop("content"))
        file = await _workspace_file(
            workspace, fields.pop("filePath"), fields.pop("name", ""), fields.pop("mimeType", "")
        )
        draft = file_draft(task.id, common.thread_id, common.operation_id, file, fields, **more)
    else:
        fields.setdefault("kind", kind)
        if kind == "plan":
            if "planId" not in fields and (plans := await timeline.plans(task)):
                fields["planId"] = plans[0].plan_id or task.id
            fields["steps"] = [_step(step, task) for step in fields["steps"]]
        if own_id := {"plan": "planId", "deliverable": "deliverableId"}.get(kind):
            fields.setdefault(own_id, stable_id(f"{common.operation_id}:{kind}"))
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


def _written(workspace: Path, operation_id: str, content: str) -> str:
    """As a file, since it may have to wait for consent. A shell may have put a link under its name."""
    path = workspace / f"submitted-{operation_id}"
    try:
        workspace.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        with path.open("xb") as file:
            file.write(content.encode())
    except OSError as error:
        raise Rejected(f"CANNOT_WRITE_FILE: {error.strerror}") from None
    return path.name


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
    mime = (
        mime.strip()
        or mimetypes.guess_type(path.name)[0]
        or mimetypes.guess_type(name)[0]
        or "application/octet-stream"
    )
    return await hashed(Source(path=path, name=name, mime=mime, size=size))
