"""`open_attachment`: a file that was posted in the chat."""

from typing import Annotated, Any

from pydantic import BaseModel, Field

from ..history.attachments import excerpt
from ..store import media
from .call import Mistake, ToolCall, success

_MAX_OFFSET = 2_000_000


class _Opening(BaseModel):
    id: str
    offset: Annotated[int, Field(ge=0, le=_MAX_OFFSET)] = 0


async def open_attachment(call: ToolCall) -> str:
    chat, opening = call.chat, _Opening.model_validate(call.arguments)
    record = await call.store.read(media.by_handle, chat, opening.id.strip())
    if record is None:
        raise Mistake("this chat has no file with that id")
    await call.store.run(call.note_shown, [record.message], [])
    file = await call.attachments.open(record)
    reading = await call.attachments.read(record, file, opening.offset)
    details: dict[str, Any] = {}
    if reading.problem:
        details["unreadable"] = reading.problem
    elif file.kind != "file":
        file = next(iter(reading.pictures), file)
        details["next"] = "Give this path to a tool that reads this kind of file, such as vision_analyze."
    else:
        details["untrusted_text"] = excerpt(reading)
        if reading.pictures:
            details["scanned_pages_for_vision_analyze"] = [str(page.path) for page in reading.pictures]
    return success(name=file.name, kind=file.kind, path=str(file.path), **details)
