"""Uploading a file as what it is. Nothing shows until a message names its key, so this is safe to repeat."""

from contextlib import suppress
from pathlib import PurePath

from ..port import File
from .api import Api, ApiError, path
from .render import Content

MAX_IMAGE_BYTES = 10 * 1024 * 1024
MAX_FILE_BYTES = 30 * 1024 * 1024

_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp", "image/bmp", "image/tiff")
_DOCUMENTS = {
    "pdf": "pdf",
    "doc": "doc",
    "docx": "doc",
    "xls": "xls",
    "xlsx": "xls",
    "ppt": "ppt",
    "pptx": "ppt",
}


async def upload(api: Api, file: File) -> Content:
    if file.mime in _IMAGES and file.size <= MAX_IMAGE_BYTES:
        with suppress(ApiError):  # Too many pixels, say. It still goes as a file.
            return Content("image", await _put(api, "image", file, image_type="message"))
    file_type, kind = _types_of(file)
    return Content(kind, await _put(api, "file", file, file_type=file_type, file_name=file.name))


def _types_of(file: File) -> tuple[str, str]:
    """Of the upload, and of its message. Feishu plays only Opus and MP4."""
    if file.kind == "voice":
        with file.path.open("rb") as source:
            if b"OpusHead" in source.read(64):
                return "opus", "audio"
    if file.mime == "video/mp4":
        return "mp4", "media"
    return _DOCUMENTS.get(PurePath(file.name).suffix[1:].lower(), "stream"), "file"


async def _put(api: Api, field: str, file: File, **form: str) -> dict[str, str]:
    with file.path.open("rb") as source:
        answer = await api.call("POST", path(f"{field}s"), data=form, files={field: ("upload", source)})
    return {f"{field}_key": answer[f"{field}_key"]}
