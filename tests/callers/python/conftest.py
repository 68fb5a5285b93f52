import pytest
from support.a2a_client import agent
from support.strict_a2a import strict_a2a
from support.tenter import serving

__all__ = ["agent", "strict_a2a"]


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="module")
def tenter(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("server")) as server:
        yield server
