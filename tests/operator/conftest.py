import os

import pytest
from hermes_troupe.platforms.registry import MANIFESTS
from hermes_troupe.runtime.cli.main import main


class Home:
    """A Hermes home, and `troupe` run against it in this process."""

    def __init__(self, path, capsys):
        self.path = path
        self.config = path / "config.yaml"
        self.dotenv = path / ".env"
        self._capsys = capsys

    def troupe(self, *args):
        """The exit status, and all that was printed."""
        status = main([str(arg) for arg in args])
        printed = self._capsys.readouterr()
        return status, printed.out + printed.err


@pytest.fixture
def home(tmp_path, monkeypatch, capsys):
    prefixes = tuple(name.partition("_")[0].upper() for name in MANIFESTS)
    for name in [name for name in os.environ if name.startswith((*prefixes, "TROUPE_MASTER"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("HERMES_HOME", str(tmp_path / "hermes"))
    (tmp_path / "hermes").mkdir()
    return Home(tmp_path / "hermes", capsys)
