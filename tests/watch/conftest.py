import pytest

from meterwatch.simulate import simulate_fleet
from tests.watch.support import METERS, WEEKS, trained_on


@pytest.fixture(scope="session")
def fleet():
    return simulate_fleet(METERS, WEEKS, thieves=0)


@pytest.fixture(scope="session")
def champion(fleet, tmp_path_factory):
    return trained_on(fleet, "interval", "lightgbm", tmp_path_factory.mktemp("champion"))
