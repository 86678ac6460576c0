from contextlib import ExitStack

import pytest
from hermes_troupe.platforms.matrix.encryption.secret_storage import write_recovery_key
from lab.chats import MatrixChats, Scene
from lab.people import Person
from lab.synapse import Synapse
from support.conformance import Rig


@pytest.fixture(scope="session")
def synapse():
    """Shared, so each test makes users and rooms of its own. Mark a test that uses it `matrix`."""
    with Synapse() as server:
        yield server


@pytest.fixture
def person(synapse):
    """`person("Ada")` is a new user with a running client."""
    with ExitStack() as stack:
        yield lambda name: stack.enter_context(Person(synapse, synapse.register(name)))


@pytest.fixture(scope="session")
def scene(synapse):
    """Shared. A test that changes a room makes one of its own."""
    with ExitStack() as stack:
        yield Scene(synapse, stack)


class _Recovering(MatrixChats):
    """Each test is a new device of one account, whose identity only this key lets it sign with."""

    @property
    def env(self):
        return super().env | {"MATRIX_RECOVERY_KEY": write_recovery_key(bytes(range(32)))}


@pytest.fixture
def rig(scene, tmp_path):
    with _Recovering(scene) as chats:
        yield Rig(chats, tmp_path)
