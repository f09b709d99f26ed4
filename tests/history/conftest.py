import pytest

from meterwatch.simulate import simulate_fleet


@pytest.fixture(scope="session")
def fleet():
    return simulate_fleet(150, 12)
