import pytest
from hermes_troupe.platforms.simulators.feishu import FeishuSimulator
from support.conformance import Rig


@pytest.fixture
def rig(tmp_path):
    with FeishuSimulator() as sim:
        yield Rig(sim, tmp_path)
