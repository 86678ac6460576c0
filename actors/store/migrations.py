"""The store's format. `NNN.sql` takes it from version NNN - 1 to NNN; a released script never changes."""

import sqlite3
from pathlib import Path

_FOLDER = Path(__file__).parent


class NewerFormat(Exception):
    pass


def migrate(db: sqlite3.Connection) -> None:
    """Bring a database up to date. Each script commits whole or not at all, so it has no COMMIT itself."""
    latest = max(int(script.stem) for script in _FOLDER.glob("[0-9][0-9][0-9].sql"))
    (found,) = db.execute("PRAGMA user_version").fetchone()
    if found > latest:
        raise NewerFormat(
            f"it is in format {found}, written by a newer hermes-troupe; "
            f"this one reads up to format {latest}. Upgrade hermes-troupe"
        )
    for version in range(found + 1, latest + 1):
        script = (_FOLDER / f"{version:03}.sql").read_text("utf-8")
        db.executescript(f"BEGIN; {script}\n; PRAGMA user_version = {version}; COMMIT;")
