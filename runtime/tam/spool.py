"""Saves that wait for TAM where there is no store: a private file each. Processes may share them."""

import json
import logging
import time
from dataclasses import asdict
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from ...crypto.keys import write_private
from .wire import Record

log = logging.getLogger(__name__)


class Spool:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._codec = TypeAdapter(Record)

    def add(self, record: Record, most: int) -> None:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        data = json.dumps(asdict(record), ensure_ascii=False).encode(errors="replace")
        write_private(self._folder / f"{time.time_ns()}-{record.id}.json", data)
        for oldest in self.waiting()[:-most]:
            oldest.unlink(missing_ok=True)
            log.warning("the queue for TAM is full (pending_limit); its oldest was dropped")

    def waiting(self) -> list[Path]:
        """Oldest first."""
        return sorted(self._folder.glob("[0-9]*.json"))

    def read(self, path: Path) -> Record | None:
        """None if another process has dealt with it, or if it is damaged."""
        try:
            return self._codec.validate_json(path.read_bytes())
        except FileNotFoundError:
            return None
        except ValidationError:
            log.warning("%s is damaged, and was not sent to TAM", path)
            return None
