"""`open_attachment`: a file that was posted in the chat."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BaseModel, Field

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
    details: Mapping[str, Any] = (
        {"untrusted_text": await call.attachments.excerpt(file, opening.offset)}
        if file.kind == "file"
        else {"next": "Give this path to a tool that reads this kind of file, such as vision_analyze."}
    )
    return success(name=file.name, kind=file.kind, path=str(file.path), **details)
