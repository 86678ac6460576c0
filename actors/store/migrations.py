"""The store's format. `NNN.sql` takes it from version NNN - 1 to NNN; a released script never changes."""

import sqlite3
from pathlib import Path

_SCRIPTS = sorted(Path(__file__).parent.glob("[0-9][0-9][0-9].sql"))
FORMAT_VERSION = len(_SCRIPTS)


class NewerFormat(Exception):
    pass


def migrate(db: sqlite3.Connection) -> None:
    (found,) = db.execute("PRAGMA user_version").fetchone()
    if found > FORMAT_VERSION:
        raise NewerFormat(
            f"it is in format {found}, written by a newer hermes-troupe; "
            f"this one reads up to format {FORMAT_VERSION}. Upgrade hermes-troupe"
        )
    for version, script in enumerate(_SCRIPTS[found:], start=found + 1):
        db.executescript(f"BEGIN; {script.read_text('utf-8')}\nPRAGMA user_version = {version}; COMMIT;")
