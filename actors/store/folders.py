"""Where things live under a Hermes home."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Folders:
    home: Path

    @property
    def data(self) -> Path:
        """Holds nothing readable without the master key, beyond ids, times and counts."""
        return self.home / "plugin-data" / "troupe"

    @property
    def database(self) -> Path:
        return self.data / "troupe.db"

    @property
    def keys(self) -> Path:
        return self.data / "keys"

    @property
    def media(self) -> Path:
        return self.data / "media"

    @property
    def lock(self) -> Path:
        return self.data / "lock"

    @property
    def control_socket(self) -> Path:
        return self.data / "control.sock"

    @property
    def master_key(self) -> Path:
        return self.home / "troupe-master.key"

    @property
    def forgotten(self) -> Path:
        """The ids of erased people. Outside `data`, so that a restore knows them when that is lost."""
        return self.home / "troupe-forgotten.json"

    @property
    def refusals(self) -> Path:
        """Why a running gateway could not start us. Outside `data`, which may be the reason."""
        return self.home / "cache" / "troupe-refusals.json"

    @property
    def scratch(self) -> Path:
        """Plaintext copies that last for one turn or one send."""
        return self.home / "cache" / "troupe"

    @property
    def operator_workspace(self) -> Path:
        """Where a service's tools take files from, outside any enabled chat."""
        return self.home / "troupe-workspaces" / "operator"

    def workspace(self, chat_id: int, epoch: int) -> Path:
        """Where a chat's tools may read and write."""
        return self.home / "troupe-workspaces" / f"{chat_id}-{epoch}"
