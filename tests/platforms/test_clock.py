"""Each connector reads its service's clock, over real sockets."""

import time

import pytest
from hermes_troupe.platforms.simulators.chips import ChipsSimulator
from hermes_troupe.platforms.simulators.dingtalk import DingTalkSimulator
from hermes_troupe.platforms.simulators.feishu import FeishuSimulator
from hermes_troupe.platforms.simulators.slack import SlackSimulator
from support.conformance import Rig


@pytest.mark.parametrize("simulator", [SlackSimulator, FeishuSimulator, DingTalkSimulator, ChipsSimulator])
async def test_the_services_time_is_read_from_its_answers(simulator, tmp_path):
    with simulator() as sim:
        rig, readings = Rig(sim, tmp_path), []
        rig.link.set_clock = lambda earliest, latest: readings.append((earliest, time.time(), latest))
        async with rig.connected() as connector:
            if simulator is ChipsSimulator:
                await connector.check()  # Connecting to it takes no API call.
            assert readings
    assert all(earliest <= true <= latest + 1 for earliest, true, latest in readings)
