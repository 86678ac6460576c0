"""The shipped conformance suite, for our own platforms: a simulator's name finds its manifest."""

import pytest
from hermes_troupe.platforms.registry import MANIFESTS
from hermes_troupe.platforms.simulators import conformance
from hermes_troupe.platforms.simulators.conformance import AWKWARD, PICTURE, PINGS

__all__ = ["AWKWARD", "PICTURE", "PINGS", "ConnectorSuite", "Rig"]


class Rig(conformance.Rig):
    def __init__(self, sim, home):
        super().__init__(MANIFESTS[sim.platform], sim, home)


class ConnectorSuite(conformance.ConnectorSuite):
    @pytest.fixture
    def rig(self, tmp_path):
        with self.simulator() as sim:
            yield Rig(sim, tmp_path)
