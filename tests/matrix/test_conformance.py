import pytest
from hermes_troupe.platforms import port
from hermes_troupe.platforms.matrix import history
from support import conformance, past

pytestmark = pytest.mark.matrix


class TestMatrix(conformance.ConnectorSuite, past.PastSuite):
    @pytest.fixture
    def rig(self, rig):
        """The folder's, in place of the suite's."""
        return rig

    async def test_a_question_button_gives_its_option(self, rig):
        """A digit means something only beside the numbered list that the runtime posts."""
        card = port.QuestionCard("q7", "Which one?", ("staging", "production"))
        async with rig.connected() as connector:
            await connector.send(await rig.answer("Which one?\n\n1. staging\n2. production", card=card))
            rig.sim.click(rig.sim.posted[-1], rig.ada, "production")
            choice = await rig.link.event(port.Choice, chat=rig.chat)
        assert (choice.question, choice.answer, choice.author.id) == ("q7", "production", rig.ada)
        assert len(rig.sim.posted[-1].buttons) == 2

    @pytest.fixture
    def short_pages(self, monkeypatch):
        monkeypatch.setattr(history, "PAGE", 2)
