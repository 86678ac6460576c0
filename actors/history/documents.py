"""Turning a member's file into what a model can take, in a child process with limits."""

import json
import logging
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import filetype
import trio

from ...platforms.port import File, MediaKind
from ..model.agent import Agent, Reading

log = logging.getLogger(__name__)
MAX_MEMORY_BYTES = 768 * 2**20
MAX_SECONDS = 30
_AT_ONCE = trio.CapacityLimiter(2)
_READER = Path(__file__).with_name("reader.py")
_HEAD_BYTES = 8192
_KINDS: dict[str, MediaKind] = {"image": "image", "audio": "audio", "video": "video"}
# These containers look the same with or without a moving picture.
_SOUND_ONLY = {
    "mp4": ("m4a", "audio/mp4"),
    "m4v": ("m4a", "audio/mp4"),
    "3gp": ("m4a", "audio/mp4"),
    "m4a": ("m4a", "audio/mp4"),
    "webm": ("webm", "audio/webm"),
}


def retyped(file: File) -> File:
    """The file under the kind, type and suffix that its first bytes show. It may be renamed on disk."""
    with file.path.open("rb") as opened:
        head = opened.read(_HEAD_BYTES)
    if file.mime == "image/svg+xml" or (file.kind == "image" and head[:1] == b"<" and b"<svg" in head):
        return replace(file, kind="file", mime="image/svg+xml")  # Models read its source, but cannot view it.
    # Some signatures are so short that text has them: a table that begins with "BMI" is no bitmap.
    found = filetype.guess(head) if b"\0" in head or head.startswith(b"%PDF-") else None
    if found is None:
        return file if file.kind != "file" else replace(file, mime=_not_media(file.mime))
    suffix, mime = found.extension.replace("apng", "png"), found.mime.replace("apng", "png")
    if suffix == "m4a" or (file.kind in ("voice", "audio") and suffix in _SOUND_ONLY):
        suffix, mime = _SOUND_ONLY[suffix]
    kind = _KINDS.get(mime.partition("/")[0], "file")
    if kind == file.kind == "file" and suffix != "pdf" and file.path.suffix not in ("", ".bin"):
        return file  # Many formats are a ZIP inside, and then the name says more.
    if file.path.suffix.lower().replace("jpeg", "jpg") != f".{suffix}":
        file = replace(file, path=file.path.replace(file.path.with_suffix(f".{suffix}")))
    return replace(file, mime=mime, kind="voice" if (file.kind, kind) == ("voice", "audio") else kind)


def _not_media(mime: str) -> str:
    return "application/octet-stream" if mime.partition("/")[0] in _KINDS else mime


async def read(file: File, offset: int, chars: int, scans: bool = True) -> Reading:
    """Up to `chars` of its text from `offset`, or a picture for a model, which is put beside it."""
    request = {"path": str(file.path), "mime": file.mime, "offset": offset, "chars": chars, "scans": scans}
    request |= {"memory_bytes": MAX_MEMORY_BYTES, "seconds": MAX_SECONDS + 5}
    try:
        async with _AT_ONCE:
            with trio.fail_after(MAX_SECONDS):
                child = await trio.run_process(
                    [sys.executable, "-P", str(_READER)],
                    stdin=json.dumps(request).encode(),
                    capture_stdout=True,
                    stderr=subprocess.DEVNULL,  # Parsers' warnings quote the document.
                    # None of the gateway's secrets. Each arena of malloc's would count against the limit.
                    env={"PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "MALLOC_ARENA_MAX": "1"},
                    umask=0o077,
                    deliver_cancel=_kill,
                )
        result = json.loads(child.stdout)
    except trio.TooSlowError:
        return Reading(problem=f"reading it takes more than {MAX_SECONDS} seconds")
    except (subprocess.CalledProcessError, ValueError):
        return Reading(problem=f"it is damaged, or reading it takes more than {MAX_MEMORY_BYTES // 2**20} MB")
    except OSError as error:
        log.error("Cannot start the process that reads files: %s", error)
        return Reading(problem="the gateway could not start its reader")
    pictures = tuple(_picture(file, name) for name in result.pop("pictures", ()))
    return Reading(pictures=pictures, **result)


async def text_of(agent: Agent, file: File, chars: int) -> str:
    """The first `chars` characters of a document. Empty for any other file, or an unreadable one."""
    file = retyped(file)
    return (await agent.read_file(file, 0, chars, scans=False)).text if file.kind == "file" else ""


def _picture(source: File, name: str) -> File:
    path = source.path.with_name(name)
    return source if path == source.path else File(path, name, "image/jpeg", "image", path.stat().st_size)


async def _kill(child: trio.Process) -> None:
    child.kill()
