"""PostgreSQL, an S3 server and two Dask workers, all on loopback, against a single machine."""

import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
import polars as pl
import psutil
import pytest
from polars.testing import assert_frame_equal

from meterwatch.core import processes
from meterwatch.core.files import read_json
from meterwatch.simulate import write_fleet
from tests.support import change_settings, eventually, run, start

pytestmark = pytest.mark.cluster
DVC = str(Path(sys.executable).with_name("dvc"))


@contextmanager
def module(*words, **options):
    command = [sys.executable, "-m", *map(str, words)]
    with processes.child(command, log=subprocess.DEVNULL, **options) as process:
        yield process


@pytest.fixture(scope="module")
def s3():
    port = processes.free_port()
    url = f"http://127.0.0.1:{port}"

    def has_bucket():
        try:
            return httpx.put(f"{url}/meterwatch", trust_env=False).is_success
        except httpx.TransportError:
            return False

    with module("moto.server", "-H", "127.0.0.1", "-p", port):
        eventually(has_bucket)
        yield {
            "AWS_ENDPOINT_URL": url,
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "test",
            "AWS_DEFAULT_REGION": "us-east-1",
        }


@pytest.fixture(scope="module")
def dask(s3, tmp_path_factory):
    from distributed import Client

    port, empty = processes.free_port(), tmp_path_factory.mktemp("workers")
    address = f"tcp://127.0.0.1:{port}"
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as running:
        running.enter_context(module("dask", "scheduler", "--port", port, *local, cwd=empty))
        for _ in range(2):
            worker = ["dask", "worker", address, "--nthreads", 1, "--no-nanny", *local]
            environment = s3 | {"OMP_NUM_THREADS": "1"}
            running.enter_context(module(*worker, env=environment, cwd=empty))
        client = running.enter_context(Client(address, timeout=60, set_as_default=False))
        client.wait_for_workers(2, timeout=60)
        yield client


@pytest.fixture(scope="module")
def shared(postgresql, s3):
    return s3 | {
        "MLFLOW_TRACKING_URI": f"postgresql+psycopg://{postgresql}/mlflow",
        "METERWATCH_DATABASE_URL": f"postgresql+psycopg://{postgresql}/postgres",
        "METERWATCH_OPTUNA_URL": f"postgresql+psycopg://{postgresql}/optuna",
        "PREFECT_SERVER_DATABASE_CONNECTION_URL": f"postgresql+asyncpg://{postgresql}/prefect",
    }


@pytest.fixture(scope="module")
def root(shared, dask, tmp_path_factory):
    home = tmp_path_factory.mktemp("cluster")
    write_fleet(home / "fleet", 5000, 12)  # several partitions
    run(home, "init", "workspace")
    root = home / "workspace"
    change_settings(
        root,
        training={"max_meters": 100},
        interval={"examples": 1500},
        cluster={"scheduler": dask.scheduler.address, "storage": "s3://meterwatch/work"},
    )
    run(root, "remote", "add", "--default", "s3", "s3://meterwatch/dvc", program=DVC)
    run(root, "ingest", home / "fleet/readings.parquet", **shared)
    dask.get_task_stream()
    run(root, "train", "--detector", "interval", "--trials", 4, **shared)
    run(root, "promote", "interval", "--reason", "first model", **shared)
    return root


def test_both_workers_ran_trials_and_no_state_stayed_in_the_workspace(root, dask, postgresql):
    import psycopg

    trials = [task for task in dask.get_task_stream() if task["key"].startswith("run_trial")]
    assert (len(trials), len({task["worker"] for task in trials})) == (4, 2)
    assert not list(root.glob(".meterwatch/**/*.db"))
    assert not (root / ".meterwatch/artifacts").exists()
    for database, table in (("prefect", "flow_run"), ("optuna", "trials"), ("mlflow", "runs")):
        with psycopg.connect(f"postgresql://{postgresql}/{database}") as connection:
            assert connection.execute(f"SELECT count(*) FROM {table}").fetchone()[0] > 1
    files = (path for path in root.rglob("*") if path.is_file())
    assert not [path for path in files if b"hunter2" in path.read_bytes()]


def test_a_second_workspace_rebuilds_the_metrics_from_the_recorded_lineage(root, shared, tmp_path):
    from mlflow import MlflowClient

    registry = MlflowClient(*[shared["MLFLOW_TRACKING_URI"]] * 2)
    champion = registry.get_model_version_by_alias("interval", "champion")
    run(root, "push", "data.dvc", program=DVC, **shared)

    run(tmp_path, "clone", root, ".", program="git")
    run(tmp_path, "checkout", champion.tags["workspace_commit"], program="git")
    run(tmp_path, "pull", "data.dvc", program=DVC, **shared)
    run(tmp_path, "repro", "model@interval", program=DVC, **shared)

    rebuilt = read_json(tmp_path / "build/interval/report.json")["contenders"][0]["test"]
    recorded = registry.get_run(champion.run_id).data.metrics
    assert len(rebuilt) > 10
    assert {name: figure[0] for name, figure in rebuilt.items()} == {
        n: recorded[n] for n in rebuilt
    }


def test_leads_equal_a_single_machine_s_even_when_a_worker_is_killed(root, shared, dask):
    run(root, "score", "--out", "spread.parquet", **shared)

    workers = dask.run(os.getpid)
    with start(root, "score", "--out", "survived.parquet", **shared) as scoring:
        busy = eventually(lambda: [name for name, jobs in dask.processing().items() if jobs])
        psutil.Process(workers[busy[0]]).kill()
        assert scoring.wait(300) == 0, scoring.stderr.read()

    change_settings(root, cluster={"scheduler": None})
    run(root, "score", "--out", "alone.parquet", **shared)
    alone = pl.read_parquet(root / "alone.parquet")
    assert alone.height == alone["meter_id"].n_unique() == 5000
    for name in ("spread", "survived"):
        assert_frame_equal(pl.read_parquet(root / f"{name}.parquet"), alone, check_exact=True)


def test_an_erased_meter_leaves_the_bucket(root, shared, tmp_path):
    run(root, "erase", "SIM-000002", "--reason", "asked", "--yes", **shared)
    run(tmp_path, "clone", root, ".", program="git")
    run(tmp_path, "pull", "data.dvc", program=DVC, **shared)
    assert list(tmp_path.glob("data/*/remainder-*.zip"))
    run(tmp_path, "checkout", "HEAD~2", program="git")
    run(tmp_path, "pull", "--force", "data.dvc", program=DVC, fails=True, **shared)
