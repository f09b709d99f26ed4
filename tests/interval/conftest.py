import pytest

from meterwatch.data.fleet import MemoryFleet
from meterwatch.simulate import simulate_fleet
from meterwatch.trained import TrainedModel
from meterwatch.training.local import train_in_memory
from tests.interval.homes import SETTINGS


@pytest.fixture(scope="session")
def fleet() -> MemoryFleet:
    return simulate_fleet(80, 16, thieves=0)


@pytest.fixture(scope="session")
def trained(fleet, tmp_path_factory):
    folder = tmp_path_factory.mktemp("onset")
    train_in_memory(fleet, SETTINGS, "interval", "onset", folder, trials=1)
    return TrainedModel.load(folder)
