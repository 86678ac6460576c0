from hermes_troupe.platforms.simulators.atalk import ATalkSimulator
from support import conformance


class TestATalk(conformance.ConnectorSuite):
    simulator = staticmethod(lambda: ATalkSimulator(tasks=2))
