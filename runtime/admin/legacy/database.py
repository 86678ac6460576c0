"""Reading hermes-tag's SQLite file, without touching it."""

import shutil
import sqlite3
import tempfile
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, Json, ValidationError

_MAGIC = b"SQLite format 3\0"

Text = Annotated[str, BeforeValidator(lambda value: "" if value is None else value)]
# Seconds since 1970, up to the year 2200.
Time = Annotated[float, Field(gt=0, lt=7.3e9)]


class NotHermesTag(Exception):
    """The message names the file and the cause."""


class Row(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    chat_id: Text


class Line(Row):
    message_id: Text
    text: Text
    author: Text
    thread_id: Text
    created_at: Time
    media_paths: Json[tuple[str, ...]]


class Remembered(Row):
    id: int
    summary: str
    owner: Text
    trigger_message_id: Text
    source_message_ids: Json[tuple[str, ...]]
    status: str
    created_at: Time


class Standing(Row):
    id: str
    description: str
    schedule: str
    timezone: Text
    cron_job_id: Text
    owner: Text
    status: str
    created_at: Time


class Audited(Row):
    id: int
    event: str
    # Missing from the rows of early versions.
    created_at: Time | None = None
    detail: Text


R = TypeVar("R", bound=Row)


@dataclass(frozen=True)
class Database:
    path: Path
    lines: list[Line]
    memories: list[Remembered]
    jobs: list[Standing]
    audit: list[Audited]
    # The table and number of each row that could not be read.
    damaged: list[str]


def read(path: Path) -> Database:
    """From a private copy: opening the original would write to it, or beside it, if it has a journal."""
    try:
        with path.open("rb") as file:
            if file.read(len(_MAGIC)) != _MAGIC:
                hint = f"; load it first: sqlite3 tag.sqlite3 < {path.name}" if path.suffix == ".sql" else ""
                raise NotHermesTag(f"{path} is not a SQLite database{hint}")
        with tempfile.TemporaryDirectory(prefix="troupe-import-") as folder:
            for suffix in ("", "-wal", "-journal"):
                if (part := Path(f"{path.resolve()}{suffix}")).exists():
                    shutil.copyfile(part, Path(folder, f"copy{suffix}"))
            with closing(sqlite3.connect(Path(folder, "copy"))) as db:
                return _Reader(db, path).read()
    except OSError as error:
        raise NotHermesTag(f"{path} cannot be read: {error.strerror}") from None
    except sqlite3.DatabaseError as error:
        raise NotHermesTag(f"{path} is damaged: {error}") from None


class _Reader:
    def __init__(self, db: sqlite3.Connection, path: Path) -> None:
        db.row_factory = sqlite3.Row
        db.text_factory = lambda data: data.decode(errors="replace")
        self._db = db
        self._path = path
        self._damaged: list[str] = []

    def read(self) -> Database:
        return Database(
            self._path,
            self._rows("tier0_messages", Line),
            self._rows("tier1_memories", Remembered),
            self._rows("standing_jobs", Standing),
            self._rows("audit_events", Audited),
            self._damaged,
        )

    def _rows(self, table: str, kind: type[R]) -> list[R]:
        columns = {column["name"] for column in self._db.execute(f"PRAGMA table_info({table})")}
        needed = {name for name, field in kind.model_fields.items() if field.is_required()}
        if missing := sorted(needed - columns):
            lack = f"its table {table} has no {', '.join(missing)}" if columns else f"it has no table {table}"
            raise NotHermesTag(f"{self._path} is not a hermes-tag database: {lack}")
        rows = []
        for row in self._db.execute(f"SELECT rowid AS number, * FROM {table} ORDER BY rowid"):
            try:
                rows.append(kind.model_validate(dict(row)))
            except ValidationError:
                self._damaged.append(f"{table} row {row['number']}")
        return rows
