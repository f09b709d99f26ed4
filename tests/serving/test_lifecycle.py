"""Starting, following the registry, and stopping."""

import datetime as dt
import shutil
import signal
import subprocess
import sys
from contextlib import closing

import httpx
import psutil
import pytest

from benchmarks.endpoint_load import Call, load, swap, wrong
from benchmarks.endpoint_rig import body, copy_champion, move_champion
from meterwatch.core.processes import environment
from meterwatch.errors import MeterwatchError
from meterwatch.readers import ReadOptions
from meterwatch.registry import champions
from meterwatch.registry.versions import open_registry
from meterwatch.store.traffic import recent_traffic
from meterwatch_serving.following import Follower
from meterwatch_serving.launch import client, running_endpoint
from tests.support import change_settings, eventually, is_gone, start, take_in


@pytest.fixture
def champion(served_workspace, http):
    """The interval champion's version, which is champion again afterwards."""
    version = champions.aliases(served_workspace)["interval"]["champion"]
    yield version
    move_champion(served_workspace, "interval", version)
    eventually(lambda: not http.get("/").json()["problems"])
    eventually(lambda: http.get("/").json()["champions"]["interval"] == version)


def test_no_request_fails_while_the_champion_changes(served_workspace, url, champion, meter, score):
    probe, other = body([meter], detector="interval"), copy_champion(served_workspace, "interval")
    with load(url, [Call(probe)], rate=40) as tally:
        swap(served_workspace, url, other, probe)
    assert score(meter, detector="interval")[0]["model_version"] == other != champion
    assert tally.total() > 0
    assert not wrong(tally)


def test_a_version_that_will_not_load_is_reported_and_not_served(
    served_workspace, champion, http, score, meter, tmp_path
):
    with open_registry(served_workspace) as registry:
        broken = registry.client.create_model_version("interval", tmp_path.as_uri()).version
    move_champion(served_workspace, "interval", broken)

    (problem,) = eventually(lambda: http.get("/").json()["problems"])

    assert "interval champion cannot be loaded" in problem
    assert score(meter, detector="interval")[0]["model_version"] == champion
    assert "meterwatch_problems 1.0" in http.get("/metrics").text


def test_it_outlasts_its_registry(served_workspace, champion, http, score, meter):
    aside = served_workspace.registry.rename(served_workspace.state / "aside")
    try:
        (problem,) = eventually(lambda: http.get("/").json()["problems"])
        assert "registry" in problem
        assert score(meter, detector="interval")[0]["model_version"] == champion
    finally:
        aside.rename(served_workspace.registry)


def test_it_never_starts_with_a_champion_missing(workspace_copy, tmp_path):
    with open_registry(workspace_copy) as registry:
        broken = registry.client.create_model_version("interval", tmp_path.as_uri()).version
    move_champion(workspace_copy, "interval", broken)
    with closing(Follower(workspace_copy)) as follower:
        assert "history" in follower.served.versions
        assert not follower.served.ready


def test_it_starts_without_its_registry_and_follows_settings_and_data(workspace_copy, tmp_path):
    champions.load_champions(workspace_copy)
    workspace_copy.registry.write_bytes(b"damaged" * 1000)
    with closing(Follower(workspace_copy)) as follower:
        served = follower.served
        assert served.ready
        assert list(served.problems) == ["The registry cannot be read"]

        change_settings(workspace_copy.root, leads={"false_alarms": 0.04})
        (tmp_path / "meters.csv").write_text("meter_id,category\nADDED,school\n")
        take_in(workspace_copy, [tmp_path / "meters.csv"], ReadOptions(table="meters"))

        eventually(lambda: served.scorer.settings.leads.false_alarms == 0.04)
        eventually(lambda: served.known.get_tables(["ADDED"]).meters.height == 1)

        shutil.rmtree(workspace_copy.store)
        follower.follow_store()
        assert "The store cannot be read" in served.problems
        assert served.known.get_tables(["ADDED"]).meters.height == 1


def test_it_waits_for_the_first_champion_and_asks_for_its_token(workspace_copy, meter, monkeypatch):
    monkeypatch.setenv("METERWATCH_API_TOKEN", "a-long-secret")
    with open_registry(workspace_copy) as registry:
        for detector in champions.aliases(workspace_copy):
            registry.set_alias(detector, "champion", None)

    with running_endpoint(workspace_copy) as url, client(url) as http:
        stranger = httpx.Client(base_url=url, trust_env=False)
        for headers in ({}, {"Authorization": "Bearer a-long-secreT"}):
            for path in ("/", "/metrics", "/v1/leads", "/openapi.json"):
                assert stranger.get(path, headers=headers).status_code == 401
        assert stranger.get("/readyz").status_code == 503
        assert http.post("/v1/score", json={"meters": [meter]}).status_code == 503

        move_champion(workspace_copy, "interval", 1)
        eventually(lambda: stranger.get("/readyz").is_success)
        assert http.post("/v1/score", json={"meters": [meter]}).status_code == 200
        refused = http.post("/v1/score", json={"meters": [meter], "detector": "history"})
        assert (refused.status_code, refused.json()["detail"][0]["loc"]) == (409, ["detector"])


def test_it_will_not_face_the_network_without_a_token(workspace_copy, tmp_path, monkeypatch):
    monkeypatch.delenv("METERWATCH_API_TOKEN")
    # An address kept for documentation, which no machine could listen on if the check failed.
    with (
        pytest.raises(MeterwatchError, match="METERWATCH_API_TOKEN"),
        running_endpoint(workspace_copy, "192.0.2.1"),
    ):
        pass
    command = ["bentoml", "serve", "meterwatch_serving.service:Endpoint", "--host", "192.0.2.1"]
    env = environment(BENTOML_HOME=str(tmp_path), METERWATCH_WORKSPACE=str(workspace_copy.root))
    bare = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)
    assert bare.returncode != 0
    assert "METERWATCH_API_TOKEN" in bare.stderr


@pytest.mark.parametrize(
    "ending", [signal.SIGKILL, pytest.param(signal.SIGINT, marks=pytest.mark.faults)]
)
def test_ending_it_leaves_no_process_no_noise_and_all_its_traffic(workspace_copy, meter, ending):
    since = dt.datetime.now(dt.UTC)
    with start(workspace_copy.root, "serve", "--port", 0) as serve:
        try:
            with client(serve.stdout.readline().strip()) as http:
                http.post("/v1/score", json={"meters": [meter | {"kwh": ["0.271828"] * 10**5}]})
                family = psutil.Process(serve.pid).children(recursive=True)
                http.post("/v1/score", json={"meters": [meter]})
        finally:
            serve.send_signal(ending)
        said = serve.stderr.read()  # which ends when the last process that holds it does

    assert family
    eventually(lambda: all(map(is_gone, family)))
    assert all(line.startswith(("Endpoint: Serving", "Ready")) for line in said.splitlines()), said
    assert recent_traffic(workspace_copy, since).meter_ids == [meter["meter_id"]]


def test_the_service_imports_no_training_tool():
    tools = {"prefect", "dvc", "great_expectations", "optuna", "torch", "mlflow", "lightgbm"}
    modules = "meterwatch_serving.service, meterwatch_serving.console.app"
    code = f"import sys, {modules}; print(*sys.modules)"
    assert not tools & set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
