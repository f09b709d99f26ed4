import pytest

from benchmarks.endpoint_rig import as_meters
from meterwatch.simulate import simulate_fleet
from meterwatch_serving.launch import client, running_endpoint
from tests.support import copy_of


@pytest.fixture(scope="session")
def served_workspace(promoted_workspace, tmp_path_factory):
    """Tests that change what this endpoint serves must put it back."""
    return copy_of(promoted_workspace, tmp_path_factory.mktemp("served") / "workspace")


@pytest.fixture(scope="session")
def url(served_workspace):
    with running_endpoint(served_workspace) as url:
        yield url


@pytest.fixture
def http(url):
    with client(url) as http:
        yield http


@pytest.fixture(scope="session")
def strangers():
    """Meters that the workspace has never seen."""
    return simulate_fleet(12, 12, seed=1, prefix="NEW", thieves=0.5)


@pytest.fixture
def meter(strangers):
    return as_meters(strangers.readings)[0]


@pytest.fixture
def score(http):
    def score(*meters, **options):
        response = http.post("/v1/score", json={"meters": meters, **options})
        assert response.status_code == 200, response.text
        return response.json()["results"]

    return score
