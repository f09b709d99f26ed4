"""`meterwatch erase`, checked by searching every byte of the workspace and of a DVC remote."""

import datetime as dt
import io
import os
import random
import shutil
import sys
import time
import zipfile
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from meterwatch.core import executors
from meterwatch.data import split
from meterwatch.data.frames import readings_to_frame
from meterwatch.data.readings import Readings
from meterwatch.errors import MeterwatchError
from meterwatch.operations import erasure
from meterwatch.settings.workspace import Workspace
from meterwatch.simulate import simulate_fleet
from meterwatch.store import Store, batches, dvc, git
from meterwatch.store.erasures import Erasures
from meterwatch.store.traffic import Exchange, record
from meterwatch_flows import api
from tests.support import run, take_in

DVC = str(Path(sys.executable).with_name("dvc"))
GONE = "SIM-000002"


def holds(data, meter_id):
    if data.startswith(b"PAR1"):
        data = str(pl.read_parquet(data).select(pl.col(pl.String)).rows()).encode()
    elif data.startswith(b"PK\x03\x04"):
        archive = zipfile.ZipFile(io.BytesIO(data))
        return any(holds(archive.read(name), meter_id) for name in archive.namelist())
    return meter_id.encode() in data


def traces(folder, meter_id=GONE):
    files = (path for path in folder.rglob("*") if path.is_file())
    return [path for path in files if meter_id in path.name or holds(path.read_bytes(), meter_id)]


def contents(workspace):
    store = Store(workspace.store)
    readings = readings_to_frame(Readings.concatenate(list(store.partitions())))
    return readings.sort("meter_id", "timestamp"), store.table("meters").sort("meter_id")


def ingest(workspace, *paths):
    admissions = take_in(workspace, paths)
    dvc.version_data(workspace.root)
    git.commit(workspace.root, "Ingest")
    return admissions


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    folder, fleet = tmp_path_factory.mktemp("exports"), simulate_fleet(4, 2, thieves=0)
    rows = readings_to_frame(fleet.readings)
    early = pl.col("timestamp") < rows["timestamp"].min() + dt.timedelta(days=7)
    rows.filter(early).write_csv(folder / "early.csv")
    rows.filter(~early).write_parquet(folder / "late.parquet")
    own = rows.filter(early, meter_id=GONE).select("timestamp", pl.col("kwh") + 0.01)
    own.write_csv(folder / f"{GONE}.csv")
    fleet.tables.meters.write_csv(folder / "meters.csv")
    return folder


@pytest.fixture(scope="module")
def stocked(exports, tmp_path_factory):
    workspace = Workspace(api.init(tmp_path_factory.mktemp("stocked") / "home/workspace"))
    run(workspace.root, "remote", "add", "--default", "backup", "../remote", program=DVC)
    shutil.copy(exports / "meters.csv", workspace.data)  # by hand
    ingest(workspace, *(exports / n for n in ("early.csv", f"{GONE}.csv", "late.parquet")))
    run(workspace.root, "push", "data.dvc", program=DVC)
    batches.withdraw(workspace, "3")
    ingest(workspace, exports / "early.csv")  # batch 4, which reverts batch 2
    return workspace


@pytest.fixture
def workspace(stocked, tmp_path):
    return Workspace(shutil.copytree(stocked.root.parent, tmp_path / "home") / "workspace")


def send(workspace):
    sent = simulate_fleet(4, 1).readings
    results = [{"meter_id": each} for each in sent.meter_ids]
    record(workspace, [Exchange(dt.datetime.now(dt.UTC), sent, results)])


def test_a_meter_goes_everywhere_and_stays_out_and_the_others_are_whole(workspace, exports):
    send(workspace)
    home, before = workspace.root.parent, contents(workspace)
    assert api.erase(workspace.root, [GONE], "asked", confirm=lambda plan: False) is None
    assert traces(home / "remote")

    api.erase(workspace.root, [GONE], "asked", by="Ann")
    assert traces(home) == []
    assert GONE not in run(workspace.root, "log", "--patch", program="git").stdout
    (entry,) = Erasures.of(workspace).log
    assert (entry.by, entry.reason, entry.finished) == ("Ann", "asked", True)

    for folder in ("data", "store", ".dvc/cache"):
        shutil.rmtree(workspace.root / folder)
    run(workspace.root, "pull", "data.dvc", program=DVC)
    batches.refresh(workspace)
    for now, then in zip(contents(workspace), before, strict=True):
        assert_frame_equal(now, then.filter(pl.col("meter_id") != GONE))

    send(workspace)
    again, late = ingest(workspace, exports / "early.csv", exports / "late.parquet")
    assert (again.new, late.batch_id[:4], late.meters) == (False, "0005", 3)
    assert "erased" in [finding.name for finding in late.findings]
    assert traces(home) == []

    shutil.copy(exports / "early.csv", workspace.data)
    with pytest.raises(MeterwatchError, match="holds a meter that was erased"):
        batches.refresh(workspace)


def test_mistakes_are_refused_before_anything_changes(workspace):
    with pytest.raises(MeterwatchError, match="leave the meter's id out"):
        api.erase(workspace.root, [GONE], f"{GONE} asked")
    with pytest.raises(MeterwatchError, match="Give a list"):
        api.erase(workspace.root, GONE, "asked")
    dvc.purge_earlier_data(workspace.root)
    with pytest.raises(MeterwatchError, match="nothing of 'SIM-2'"):
        api.erase(workspace.root, ["SIM-2"], "asked")
    (workspace.data / "meters.csv").unlink()
    with pytest.raises(MeterwatchError, match="lacks files"):
        api.erase(workspace.root, [GONE], "asked")
    run(workspace.root, "checkout", "HEAD~1", program="git")
    with pytest.raises(MeterwatchError, match="newest commit"):
        api.erase(workspace.root, [GONE], "asked")
    assert not Erasures.of(workspace).log


@pytest.mark.story
def test_an_erasure_that_is_interrupted_again_and_again_still_ends_well(workspace, monkeypatch):
    before, draw, left = contents(workspace), random.Random(0), [0]

    def interruptible(step):
        def attempt(*arguments, **options):
            left[0] -= 1
            if not left[0]:
                raise KeyboardInterrupt
            return step(*arguments, **options)

        return attempt

    for name in ("replace", "rename", "unlink"):
        monkeypatch.setattr(os, name, interruptible(getattr(os, name)))
    interruptions = 0
    while True:
        left[0] = draw.randint(1, 12 + 6 * interruptions)
        try:
            erasure.erase(workspace, [GONE], "asked")
            break
        except KeyboardInterrupt:
            interruptions += 1
    monkeypatch.undo()
    assert interruptions > 3
    assert traces(workspace.root.parent) == []
    assert all(each.finished for each in Erasures.of(workspace).log)
    for now, then in zip(contents(workspace), before, strict=True):
        assert_frame_equal(now, then.filter(pl.col("meter_id") != GONE))


@pytest.mark.story
def test_a_lead_leaves_lists_reviews_and_examples_and_its_models_are_named(workspace_copy):
    root, listing = workspace_copy.root, api.score(workspace_copy.root)
    review = (root / "reports/reviews/interval-1.html").read_text()
    leads = listing.leads.filter(status="lead")["meter_id"]
    lead = next(each for each in leads if each in review and not split.is_test([each])[0])
    for path in ("reports/leads.html", "reports/leads.csv", "mine.csv"):
        listing.write(root / path)
    said = run(root, "erase", lead, "--reason", "asked", "--yes").stdout
    assert "interval version 1" in said
    assert f"Left for you to deal with: {root / 'mine.csv'}" in said
    assert traces(root, lead) == [root / "mine.csv"]
    assert sorted([lead, *api.score(root).leads["meter_id"]]) == sorted(listing.leads["meter_id"])


def test_only_the_copies_of_killed_runs_are_removed(tmp_path):
    now, here, mine = round(time.time()), executors._machine(), os.getpid()
    kept = [f"copy-{here}-{mine}-{now}", f"copy-elsewhere-99999999-{now}", "mlflow"]
    for name in [*kept, f"copy-{here}-99999999-{now}", "copy-elsewhere-1-0"]:
        (tmp_path / f"{name}-{'0' * 32}").mkdir()
    executors.remove_abandoned_copies(str(tmp_path))
    assert sorted(path.name[:-33] for path in tmp_path.iterdir()) == sorted(kept)
