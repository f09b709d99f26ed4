"""The main job as a user does it, through the real tools. The tests follow on from each other."""

import json
import signal
import sqlite3
import sys
from pathlib import Path

import polars as pl
import psutil
import pytest
import yaml

from meterwatch.core.files import file_hash
from meterwatch.data.frames import readings_from_frame
from meterwatch.registry.champions import load_champions
from meterwatch.scoring.frames import score_frame
from meterwatch.scoring.scorer import Scorer
from meterwatch.settings.workspace import Workspace
from meterwatch_flows.demo import as_request
from meterwatch_serving.launch import client
from tests.support import change_settings, eventually, is_gone, run, start

pytestmark = pytest.mark.story
DVC = str(Path(sys.executable).with_name("dvc"))


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    """A workspace with an awkward name, whose owner has no git identity."""
    home = tmp_path_factory.mktemp("story")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GIT_CONFIG_GLOBAL", "/dev/null")
        patch.setenv("PREFECT_RESULTS_PERSIST_BY_DEFAULT", "true")  # which must skip no task
        run(home, "simulate", "--half-hourly", "--meters", 80, "--weeks", 14, "--out", "fleet")
        run(home, "init", "réseau d'été")
        root = home / "réseau d'été"
        change_settings(root, interval={"examples": 1500})
        run(root, "ingest", "../fleet/readings.parquet")
        train_arguments = ["train", "--model", "lightgbm", "--model", "onset", "--trials", 2]
        trained = run(root, *train_arguments)
        # Repeated before `score`, because the leads that it opens are an input of training.
        first_commits = commits(root)
        run(root, "ingest", "../fleet/readings.parquet")
        repetition = run(root, *train_arguments).stdout, first_commits, commits(root)
        before_promotion = json.loads(run(root, "status", "--json").stdout)
        run(root, "promote", "interval", "--reason", "first model")
        run(root, "score", "--out", "leads.csv")
        yield root, trained, before_promotion, repetition


@pytest.fixture
def root(story):
    return story[0]


@pytest.fixture
def leads(root):
    return pl.read_csv(root / "leads.csv")


@pytest.fixture
def readings(root):
    return pl.read_parquet(root.parent / "fleet/readings.parquet")


def commits(root):
    return run(root, "log", "--format=%H %s", program="git").stdout.splitlines()


def test_training_leaves_a_challenger_and_a_leaderboard_without_noise(story):
    _, trained, status, _ = story
    assert status["detectors"]["interval"] == {"champion": None, "challenger": 1}
    assert trained.stdout.index("  onset") < trained.stdout.index("  lightgbm")
    progress = [line.split()[0] for line in trained.stderr.splitlines()]
    assert (progress[0], progress.count("trial"), progress[-1]) == ("Training", 4, "Reviewing")
    assert set(progress) == {"Training", "lightgbm:", "onset:", "trial", "Registering", "Reviewing"}


def test_every_meter_is_listed_once_with_explained_leads_first(leads):
    assert leads["rank"].to_list() == list(range(1, 81))
    assert leads["meter_id"].n_unique() == 80
    called = leads.filter(status="lead")
    assert 0 < called.height == called["rank"].max()
    assert (
        called.select("attack", "onset", "lost_kwh", "reasons", "lead_id").null_count().row(0)
        == (0,) * 5
    )


def test_repeating_changes_nothing(story):
    output, commits_before, commits_after = story[3]
    assert "nothing has changed; version 1" in output
    assert commits_after == commits_before


def test_prefect_ran_the_stages_as_tasks(root):
    with sqlite3.connect(root / ".meterwatch/prefect/prefect.db") as prefect:
        tasks = prefect.execute("SELECT name FROM task_run WHERE state_type = 'COMPLETED'")
        assert {"read", "examples@interval", "model@interval"} <= {name for (name,) in tasks}
        logged = " ".join(message for (message,) in prefect.execute("SELECT message FROM log"))
        kinds = {kind for (kind,) in prefect.execute("SELECT type FROM artifact")}
    for fact in ("80 meters", "onset trial 1", "test_recall", "version 1: ", "/#/experiments/"):
        assert fact in logged
    assert "SIM-0" not in logged
    assert kinds == {"table", "markdown"}


def test_mlflow_holds_trials_figures_lineage_and_a_model_that_scores_alike(root, leads, readings):
    import mlflow

    uri = f"sqlite:///{root}/.meterwatch/mlflow.db"
    client = mlflow.MlflowClient(uri, uri)
    version = client.get_model_version_by_alias("interval", "champion")
    data = yaml.safe_load((root / "data.dvc").read_text())["outs"][0]["md5"]
    assert (version.tags["data_dvc_md5"], version.tags["promoted_reason"]) == (data, "first model")
    assert f"{version.tags['workspace_commit']} Train interval" in commits(root)
    parent = client.get_run(version.run_id)
    assert {"recall", "recall_scale", "recall_part_time", "pr_auc"} <= parent.data.metrics.keys()
    children = f"tags.mlflow.parentRunId = '{version.run_id}'"
    trials = client.search_runs([parent.info.experiment_id], children)
    assert len(trials) == 2
    for trial in trials:
        lasted = trial.info.end_time - trial.info.start_time
        assert lasted == pytest.approx(1000 * trial.data.metrics["seconds"], abs=2)
        assert parent.info.start_time <= trial.info.start_time < parent.info.end_time
    (review,) = client.list_artifacts(version.run_id, "reviews")
    assert f"{version.run_id}/artifacts/{review.path}" in version.description
    assert len(client.list_artifacts(version.run_id, "plots")) == 2

    some = leads["meter_id"][::20].to_list()
    readings.filter(pl.col("meter_id").is_in(some)).write_parquet(root.parent / "some.parquet")
    load = (
        "import mlflow, pandas; model = mlflow.pyfunc.load_model('models:/interval@champion');"
        "frame = pandas.read_parquet('../some.parquet');"
        "frame['timestamp'] = frame['timestamp'].dt.tz_localize(None);"
        "print(model.predict(frame).to_csv(index=False))"
    )
    answer = run(root, "-c", load, program=sys.executable, MLFLOW_TRACKING_URI=uri).stdout
    workspace = Workspace.open(root)  # like MLflow's model, this scorer is given no peers
    scorer = Scorer(load_champions(workspace), workspace.settings)
    ours = score_frame(scorer, pl.read_parquet(root.parent / "some.parquet"))
    both = pl.read_csv(answer.strip().encode()).join(ours, "meter_id")
    assert both.height == 4
    assert both["probability"].to_list() == both["probability_right"].to_list()


def test_the_endpoint_agrees_with_score_and_dies_with_its_command(root, leads, readings):
    meters = readings_from_frame(readings)
    with start(root, "serve", "--port", 0) as server:
        try:
            url = server.stdout.readline().strip()
            body = {"meters": [as_request(meters, meter) for meter in range(len(meters))]}
            results = client(url).post("/v1/score", json=body).json()["results"]
            family = psutil.Process(server.pid).children(recursive=True)
        finally:
            server.send_signal(signal.SIGKILL)
    eventually(lambda: all(map(is_gone, family)), seconds=20)
    fields = ["meter_id", "status", "probability", "attack", "onset", "lost_kwh", "model_version"]
    assert pl.DataFrame(results).select(fields).sort("meter_id").rows() == (
        leads.select(fields).sort("meter_id").rows()
    )


def test_files_are_scored_as_of_a_date_and_short_histories_are_refused(root):
    arguments = ["score", "../fleet/readings.parquet", "--out", "early.parquet"]
    run(root, *arguments, "--as-of", "2026-02-01")
    early = pl.read_parquet(root / "early.parquet")
    assert set(early["status"]) == {"insufficient_data"}
    assert str(early["scored_through"].max()) == "2026-02-01"
    run(root.parent, "score", "--out", "top.csv", "--top", 3, "--workspace", root)
    assert pl.read_csv(root.parent / "top.csv").height == 3


def test_dvc_keeps_each_file_under_its_true_hash(root):
    for batch in root.glob("data/*/*"):
        md5 = file_hash(batch, "md5")
        assert (
            root / ".dvc/cache/files/md5" / md5[:2] / md5[2:]
        ).read_bytes() == batch.read_bytes()
    assert list(root.glob("data/*/*.parquet"))


def test_dvc_alone_finds_the_trained_stages_up_to_date(root):
    said = run(root, "repro", "model@interval", program=DVC).stdout
    assert "Stage 'model@interval' didn't change, skipping" in said


def test_the_workspace_is_private_and_git_holds_no_readings(root):
    assert not root.stat().st_mode & 0o077
    assert not (root / "leads.csv").stat().st_mode & 0o077
    history = run(root, "log", "--patch", program="git").stdout
    assert "SIM-0" not in history
    assert str(root.parent) not in history


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["train", "--model", "onsett"], "Did you mean 'onset'"),
        (["promote", "interval", "9", "--reason", "x"], "has no version 9"),
        (["rollback", "interval", "--reason", "x"], "no earlier champion"),
        (["score", "--out", "leads.xls"], "end its name with .csv"),
        (["score", "--out", "x.csv", "--detector", "history"], "history detector has no champion"),
        (["score", "missing.csv", "--out", "x.csv"], "missing.csv"),
        (["status", "--workspace", ".."], "is not a workspace"),
        (["init"], "is a workspace already"),
    ],
)
def test_a_mistake_is_named(root, words, cause):
    assert cause in run(root, *words, fails=True).stderr
