import pytest

from tests.search.helpers import ManualClock


@pytest.fixture
def clock():
    return ManualClock()
