import pytest
from hermes_troupe.platforms.port import Message
from hermes_troupe.platforms.simulators.chips import ChipsSimulator
from support import conformance


class TestChips(conformance.ConnectorSuite):
    simulator = ChipsSimulator

    @pytest.mark.skip("Chips has only rooms")
    async def test_a_direct_message_is_marked(self, rig): ...

    async def test_a_first_install_reads_no_history(self, rig):
        """Chips itself hands over a room's last lines with a question. They are context, never a turn."""
        old = rig.sim.say(rig.chat, rig.ben, "last week", mention=True)
        async with rig.connected():
            await rig.hear()
        assert [message.mentions_us for message in rig.link.of(Message) if message.id == old] == [False]
