import pytest
import pytest_trio
import trio
import trio.testing
from support.world import World


def in_virtual_time(test, **options):
    return trio.run(test, **options | {"clock": trio.testing.MockClock(autojump_threshold=0)})


def pytest_itemcollected(item):
    if "world" in item.fixturenames:
        item.add_marker(pytest.mark.trio(run=in_virtual_time))


@pytest_trio.trio_fixture
async def world(nursery, tmp_path):
    """Not started yet, so that a test can choose its settings."""
    return World(nursery, tmp_path)


@pytest.fixture(autouse=True)
def no_hidden_crashes(request, caplog):
    """Supervisors survive bugs, so a test would too."""
    yield
    crashes = [record.message for record in caplog.get_records("call") if record.name.endswith(".faults")]
    assert not crashes or request.node.get_closest_marker("crashes"), crashes[0]
