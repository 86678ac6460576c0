"""The colleague's journeys on a real Synapse."""

from contextlib import ExitStack

import pytest
from lab.chats import MatrixChats, Scene
from support import colleague
from support.stage import Stage

pytestmark = pytest.mark.matrix


class TestMatrix(colleague.ColleagueSuite):
    @pytest.fixture(scope="class")
    @classmethod
    def stage(cls, synapse):
        with ExitStack() as stack:
            yield stack.enter_context(
                Stage(MatrixChats(Scene(synapse, stack, chats=2)), block=colleague.BLOCK)
            )
