import pytest


@pytest.fixture(scope="session")
def warp():
    """The real Warp."""
    return pytest.importorskip("warp")
