import pytest
import trio
from hermes_troupe.platforms.port import Outage
from hermes_troupe.platforms.simulators.line import LineSimulator
from support import conformance
from support.link import PATIENCE, until


class TestLine(conformance.ConnectorSuite):
    simulator = LineSimulator

    async def test_an_outage_is_told_from_bad_credentials(self, rig):
        """The login is chatmux's, and may come back by itself. So losing it is a warning, not a stop."""
        rig.sim.set_outage(True)
        connector = rig.build()
        with trio.fail_after(PATIENCE), pytest.raises(Outage):
            await connector.run()
        await connector.aclose()
        assert rig.link.ups == 0

        rig.sim.set_outage(False)
        rig.sim.reject_credentials(True)
        async with rig.connected():
            assert "new login" in await until(lambda: rig.link.warnings.get("chatmux"))
