import pytest
from hermes_troupe.platforms.atalk import direct, poller, supervision
from hermes_troupe.platforms.simulators.atalk import ATalkSimulator
from support.atalk import ATalkRig


@pytest.fixture(autouse=True)
def hurry(monkeypatch):
    monkeypatch.setattr(poller, "INTERVAL", 0.02)
    monkeypatch.setattr(poller, "SECONDS_PER_TASK", 0)
    monkeypatch.setattr(supervision, "RESEND_INTERVAL", 0.05)
    monkeypatch.setattr(direct, "RETRY_PAUSES", (0.05,) * 5)


@pytest.fixture
def rig(tmp_path):
    with ATalkSimulator(tasks=2) as sim:
        yield ATalkRig(sim, tmp_path)
