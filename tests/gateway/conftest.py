import pytest
from support.journeys import Room


@pytest.fixture(scope="module")
def fresh_room(stage):
    """Each call gives a chat that no test has used. They share their questions, as they share the model."""
    chats, questions = iter(stage.sim.chats), {}

    def make(chat=None):
        room = Room(stage, chat or next(chats))
        room.questions = questions
        return room

    return make


@pytest.fixture
def room(fresh_room):
    return fresh_room()
