from contextlib import ExitStack

import pytest
from lab.chats import MatrixChats, Scene
from support import other_chats

pytestmark = pytest.mark.matrix


class Chats(MatrixChats):
    @property
    def env(self):
        return super().env | {"MATRIX_HOME_ROOM": self.chats[1]}


class TestMatrix(other_chats.OtherChatsSuite):
    simulator = Chats
    prefix = "!"
    # Outside the gateway, Hermes sends to Matrix with its own adapter and never asks us.
    test_hermes_send_goes_through_the_gateways_outbox = None
    test_hermes_send_needs_no_gateway_even_twice_at_once = None
    test_a_cron_job_reaches_the_home_channel_with_no_gateway = None
    # On Matrix, Hermes holds a streamed answer back until it is whole.
    test_a_streamed_answer_grows_over_several_posts_and_says_each_word_once = None

    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def scene(cls, synapse):
        with ExitStack() as stack:
            Chats.scene = Scene(synapse, stack, chats=15)
            yield
