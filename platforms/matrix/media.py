"""Files, to and from the homeserver's media store."""

import json
import re
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, suppress
from functools import partial

import trio

from ..kit import http
from ..port import Attachment, File, Unavailable
from . import render, wire
from .api import Api, ApiError, Json, path
from .encryption import attachments

_ADDRESS = re.compile(r"mxc://([\w.:\[\]-]{1,255})/([\w-]{1,255})", re.ASCII)
_TYPES = {"image": "m.image", "voice": "m.audio", "audio": "m.audio", "video": "m.video", "file": "m.file"}
_UNTYPED = "application/octet-stream"


class TooLarge(Exception):
    pass


async def download(api: Api, attachment: Attachment, write: Callable[[bytes], Awaitable[None]]) -> None:
    """Always from our own homeserver, whatever address the event gives."""
    handle = json.loads(attachment.handle)
    if not (address := _ADDRESS.fullmatch(handle["url"])):
        raise Unavailable("the file is kept outside Matrix")
    url = f"/_matrix/client/v1/media/download/{path(*address.groups())}"
    stream = partial(http.download, api.client, url, headers=api.authorization)
    await (attachments.download(handle["file"], stream, write) if handle["file"] else stream(write))


async def upload(api: Api, file: File, caption: str, encrypted: bool) -> Json:
    """Returns the content of a message with that file. Nobody sees an upload, so it is safe to repeat."""
    with suppress(ApiError):  # Synapse hangs up on a file that is too large, which would look like an outage.
        limit = (await api.call("GET", "/_matrix/client/v1/media/config")).get("m.upload.size")
        if isinstance(limit, int) and file.size > limit:
            raise TooLarge(f"the homeserver takes files of up to {limit:,} bytes")
    cipher = attachments.Upload() if encrypted else None
    headers = {
        "content-length": str(file.size),
        "content-type": _UNTYPED if cipher else file.mime or _UNTYPED,
    }
    async with await trio.open_file(file.path, "rb") as source:

        async def chunks() -> AsyncGenerator[bytes, None]:
            while chunk := await source.read(4 * http.CHUNK_BYTES):
                yield chunk

        async with aclosing(chunks()) as plain:
            request = api.request(
                "POST",
                "/_matrix/media/v3/upload",
                query={"filename": None if cipher else file.name},
                content=cipher.encrypt(plain) if cipher else plain,
                headers=headers,
            )
            url = (await api.read(request, http.TRANSFER_DEADLINE))["content_uri"]
    name = render.defused(file.name)
    return {
        **(render.content(caption) if caption else {"body": name, "m.mentions": {}}),
        "msgtype": _TYPES[file.kind],
        "filename": name,
        "info": {"mimetype": file.mime, "size": file.size},
        **({"file": cipher.describe(url)} if cipher else {"url": url}),
        **({wire.VOICE_FIELD: {}} if file.kind == "voice" else {}),
    }
