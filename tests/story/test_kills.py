"""`kill -9` at moments spread over each command's run. METERWATCH_KILLS sets how many."""

import contextlib
import datetime as dt
import itertools
import os
import signal
import subprocess
import sys
import time

import polars as pl
import psutil
import pytest
from polars.testing import assert_frame_equal

from meterwatch.registry import champions
from meterwatch.registry.versions import open_registry
from meterwatch.simulate import simulate_fleet, write_fleet
from meterwatch.state import lead_events, scorings
from meterwatch.store import Store, batches, traffic
from meterwatch_flows import api
from tests.support import change_settings, copy_of, eventually, is_gone, run, start

pytestmark = pytest.mark.kills
KILLS = int(os.environ.get("METERWATCH_KILLS", 6))


def with_new_file(workspace):
    write_fleet(workspace.root / "new", 60, 8, prefix="SIM-NEW")


def with_challenger(workspace):
    api.train(workspace.root, models=["lightgbm"])


def with_drifted_traffic(workspace):
    homes = simulate_fleet(40, 12, seed=1, heated=1.0, prefix="SIM-NEW").readings
    arrived = dt.datetime.now(dt.UTC)
    traffic.record(workspace, [traffic.Exchange(arrived, homes, [{}] * len(homes))])


def withdraw_inspections(workspace):
    """The thieves then become leads, so that a scoring has lead events to publish."""
    (batch,) = [batch for batch in batches.list_batches(workspace) if "inspections" in batch.rows]
    batches.withdraw(workspace, batch.id)
    batches.refresh(workspace)


COMMANDS = {
    "ingest": (with_new_file, ["ingest", "new/readings.parquet"]),
    "train": (None, ["train", "--model", "lightgbm", "--trials", 3]),
    "promote": (with_challenger, ["promote", "interval", "2", "--reason", "test", "--force"]),
    "monitor": (with_drifted_traffic, ["monitor"]),
    "score": (withdraw_inspections, ["score", "--out", "leads.csv"]),
}


def read_publication(workspace):
    """Return what a scoring publishes, without its times."""
    summary = scorings.read_latest_summary(workspace)
    return {
        "counts": summary and summary.counts,
        "listed": scorings.read_listed_meters(workspace)["meter_id", "status", "lead_id"].rows(),
        "events": sorted(lead_events.read_lead_events(workspace)["lead_id", "event"].rows()),
        "sample": sorted(scorings.read_sample_draws(workspace).rows()),
    }


def state(workspace):
    """Each part must, by itself, be as before the command or as after it."""
    out, aliases = workspace.root / "leads.csv", champions.aliases(workspace)["interval"]
    return {
        "meters": Store(workspace.store).census().height,
        "champion": aliases.get("champion"),
        "challenger": aliases.get("challenger"),
        "leads": pl.read_csv(out).height if out.exists() else None,
        "publication": read_publication(workspace),
    }


def scores(workspace, version, readings):
    with open_registry(workspace) as registry:
        registered = registry.version("interval", version)
    trained = champions.load_version(workspace, "interval", registered)
    cases = trained.detector(workspace.settings).cases(readings, Store(workspace.store).tables)
    return pl.DataFrame(trained.model.judge(cases.arrays))


def kill_after(seconds, workspace, words):
    with start(workspace.root, *words) as command:
        with contextlib.suppress(subprocess.TimeoutExpired):
            command.wait(seconds)
            return
        family = psutil.Process(command.pid).children(recursive=True)
        command.kill()
    eventually(lambda: all(map(is_gone, family)), seconds=20)


@pytest.mark.parametrize("name", COMMANDS)
def test_a_killed_command_leaves_the_old_state_or_the_new(name, workspace_copy, tmp_path):
    prepare, words = COMMANDS[name]
    if prepare:
        prepare(workspace_copy)
    readings = simulate_fleet(20, 12, seed=5).readings
    old, old_scores = state(workspace_copy), scores(workspace_copy, 1, readings)

    undisturbed = copy_of(workspace_copy, tmp_path / "undisturbed")
    began = time.monotonic()
    run(undisturbed.root, *words)
    seconds, new = time.monotonic() - began, state(undisturbed)
    assert new != old

    for kill in range(KILLS):
        workspace = copy_of(workspace_copy, tmp_path / f"killed-{kill}")
        # Later moments lie closer together, as that is when commands write.
        kill_after(seconds * ((kill + 0.5) / KILLS) ** 0.6, workspace, words)
        found = state(workspace)
        assert all(found[part] in (old[part], new[part]) for part in found), (kill, found)
        assert_frame_equal(scores(workspace, 1, readings), old_scores, check_exact=True)
        if name == "promote" and found["champion"] == 2:
            api.status(workspace.root)
        else:
            run(workspace.root, *words)
        assert state(workspace) == new, kill


SCORE_UNTIL_WRITE = """
import itertools, os, signal, sys
import sqlalchemy as sa
from meterwatch_flows import api

write_numbers = itertools.count(1)

@sa.event.listens_for(sa.Engine, "after_cursor_execute")
def kill_after_write(connection, cursor, statement, *_):
    is_write = statement.startswith(("INSERT", "UPDATE", "DELETE"))
    if is_write and next(write_numbers) == int(sys.argv[1]):
        os.kill(os.getpid(), signal.SIGKILL)

api.score(".")
"""


def test_score_killed_after_any_database_write_publishes_all_or_nothing(workspace_copy):
    """A timed kill seldom lands inside the transaction, so this one follows each statement."""
    withdraw_inspections(workspace_copy)
    change_settings(workspace_copy.root, leads={"random_sample": 0.1})
    unpublished, killed_publications = read_publication(workspace_copy), []
    for write_number in itertools.count(1):
        command = [sys.executable, "-c", SCORE_UNTIL_WRITE, str(write_number)]
        exit_code = subprocess.run(command, cwd=workspace_copy.root, timeout=600).returncode
        if exit_code != -signal.SIGKILL:
            break
        killed_publications.append(read_publication(workspace_copy))
    published = read_publication(workspace_copy)
    assert exit_code == 0
    assert all(published.values())
    assert len(killed_publications) >= len(published)
    assert all(found in (unpublished, published) for found in killed_publications)
