import pytest
import pytest_trio
import trio
import trio.testing
from support.world import World


def pytest_itemcollected(item):
    if "world" in item.fixturenames:
        clock = trio.testing.MockClock(autojump_threshold=0)
        item.add_marker(pytest.mark.trio(run=lambda test, **_: trio.run(test, clock=clock)))


@pytest_trio.trio_fixture
async def world(nursery, tmp_path, monkeypatch):
    """Started, in virtual time. Hermes's cron module looks for a home when it is imported."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("HERMES_HOME", str(tmp_path))
    return await World(nursery, tmp_path).start()
