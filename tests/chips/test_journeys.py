from hermes_troupe.platforms.simulators.chips import ChipsSimulator
from support import journeys


class TestChips(journeys.GatewaySuite):
    simulator = ChipsSimulator
