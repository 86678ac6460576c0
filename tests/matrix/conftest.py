from contextlib import ExitStack

import pytest
from lab.people import Person
from lab.synapse import Synapse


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
