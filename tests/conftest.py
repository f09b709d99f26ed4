import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from meterwatch.core import processes
from meterwatch.settings.workspace import Workspace
from meterwatch.simulate import write_fleet
from meterwatch_flows import api
from meterwatch_flows.orchestration import orchestrated
from tests.support import METERS, WEEKS, change_settings, copy_of, eventually
from tests.workspace_cache import copy_cached_workspace

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Tests must never reach the shared servers of whoever runs them.
for name in (
    "MLFLOW_TRACKING_URI",
    "PREFECT_API_URL",
    "METERWATCH_OPTUNA_URL",
    "METERWATCH_DATABASE_URL",
):
    os.environ.pop(name, None)
os.environ["METERWATCH_API_TOKEN"] = secrets.token_hex(16)  # for servers and clients alike
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
# A shell's background job ignores Ctrl-C, and so would each server that a test stops with it.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(items):
    """Run each directory's tests in one xdist worker, since they share session fixtures."""
    for item in items:
        item.add_marker(pytest.mark.xdist_group(item.path.parent.name))


@pytest.fixture(scope="session")
def fleet_folder(tmp_path_factory) -> Path:
    folder = tmp_path_factory.mktemp("fleet")
    write_fleet(folder, METERS, WEEKS)
    return folder


@pytest.fixture(scope="session")
def promoted_workspace(pytestconfig, tmp_path_factory, fleet_folder) -> Workspace:
    """A simulated fleet with a champion for each detector. Shared: change only a copy."""

    def train_champions(root):
        api.init(root)
        change_settings(root, training={"trials": 1}, interval={"examples": 1500})
        with orchestrated(Workspace.open(root), "the tests"):
            api.ingest(root, sorted(fleet_folder.iterdir()))
            for training in api.train(root):
                api.promote(root, training.detector, "first model", force=True)

    destination = tmp_path_factory.mktemp("promoted") / "workspace"
    cache_directory = pytestconfig.cache.mkdir("promoted")
    workspace = copy_cached_workspace(cache_directory, train_champions, destination)
    api.status(workspace.root)  # opens the registry, which rewrites MLflow's absolute paths
    return workspace


@pytest.fixture
def workspace_copy(promoted_workspace, tmp_path) -> Workspace:
    return copy_of(promoted_workspace, tmp_path / "copy")


def succeeds(*command):
    return subprocess.run(command, capture_output=True).returncode == 0


@pytest.fixture(scope="session")
def postgresql():
    debian = os.pathsep.join(map(str, Path("/usr/lib/postgresql").glob("*/bin")))
    programs = Path(shutil.which("initdb", path=debian) or shutil.which("initdb")).parent
    # PostgreSQL refuses to run as root.
    owner = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"] * (not os.geteuid())
    port = processes.free_port()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o777)
        data = f"{folder}/data"
        assert succeeds(*owner, programs / "initdb", "-D", data, "-U", "mw", "-A", "trust")
        server = [*owner, f"{programs}/postgres", "-D", data, "-p", str(port), "-k", folder, "-F"]
        with processes.child([*server, "-h", "127.0.0.1"], log=subprocess.DEVNULL, cwd=folder):
            for name in ("mlflow", "optuna", "prefect"):
                create = [programs / "createdb", "-h", "127.0.0.1", f"-p{port}", "-U", "mw", name]
                eventually(lambda create=create: succeeds(*create))
            yield f"mw:hunter2@127.0.0.1:{port}"
