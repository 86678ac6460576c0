"""The backup file: a gzipped tar of the database, the wrapped keys and the sealed media."""

import gzip
import io
import re
import shutil
import tarfile
import tempfile
import zlib
from contextlib import suppress
from os import fsync
from pathlib import Path

from ....actors.store.backup import Snapshot
from ....actors.store.folders import Folders
from ....crypto.keys import STORE_KEY, make_drafts, private_opener, sync_folder
from .site import Refusal

_DATABASE = "troupe.db"
_MEMBER = re.compile(r"troupe\.db|keys/[\w-]+\.(?:key|draft|spare)|media/\w+")


def write(path: Path, snapshot: Snapshot, media: Path) -> None:
    """The file appears whole or not at all, and only its owner can read it."""
    contents = {_DATABASE: snapshot.database} | {f"keys/{name}": key for name, key in snapshot.keys.items()}
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".troupe-") as folder:
        draft = Path(folder, path.name)
        with open(draft, "wb", opener=private_opener) as file:
            # Encrypted bytes do not compress. Gzip is here for the empty pages, and for its checksum.
            with tarfile.open(fileobj=file, mode="w:gz", compresslevel=1) as tar:
                for name, data in contents.items():
                    member = tarfile.TarInfo(name)
                    member.size, member.mtime, member.mode = len(data), int(snapshot.at), 0o600
                    tar.addfile(member, io.BytesIO(data))
                for name in sorted(snapshot.media):
                    with suppress(FileNotFoundError):  # It was deleted since, or is not downloaded yet.
                        tar.add(media / name, f"media/{name}")
            file.flush()
            fsync(file.fileno())
        draft.replace(path)
    sync_folder(path.parent)


def unpack(path: Path, folders: Folders) -> float:
    """Returns when the backup was made."""
    for folder in (folders.data, folders.keys, folders.media):
        folder.mkdir(mode=0o700, parents=True)
    times = {}
    try:
        with gzip.open(path) as stream, tarfile.open(fileobj=stream, mode="r|") as tar:
            for member in tar:
                source = tar.extractfile(member) if member.isfile() else None
                if not (source and _MEMBER.fullmatch(member.name)):
                    raise Refusal(f"{path} was not made by `troupe backup`: it holds {member.name!r}")
                with open(folders.data / member.name, "wb", opener=private_opener) as copy:
                    shutil.copyfileobj(source, copy)
                    copy.flush()
                    fsync(copy.fileno())
                times[member.name] = member.mtime
            stream.read()  # The checksum is at the very end.
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise Refusal(f"{path} is damaged, or was not made by `troupe backup`: {error}") from None
    if not {_DATABASE, f"keys/{STORE_KEY}.key"} <= times.keys():
        raise Refusal(f"{path} was not made by `troupe backup`: it lacks the database or its key")
    # An earlier release's backup may hold the key of a row that was rolled back.
    make_drafts(folders.keys)
    return float(times[_DATABASE])
