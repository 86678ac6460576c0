import pytest
from model.llama import Llama


@pytest.fixture(scope="session")
def llama():
    with Llama(max_tokens=20) as server:
        yield server
