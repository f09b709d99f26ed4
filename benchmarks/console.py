"""The console's pages on a large simulated fleet, and what the token check costs a scoring request.

The readings are really ingested. The lists are synthetic, since no fleet has so many leads.
"""

import argparse
import datetime as dt
import os
import tempfile
import time
from contextlib import closing
from pathlib import Path
from urllib.parse import urlencode

import numpy as np
import polars as pl
from starlette.requests import Request

from benchmarks import endpoint_rig as rig
from benchmarks.endpoint import median_ms
from meterwatch.core.processes import variables_set
from meterwatch.detectors.balance.detector import UNEXPLAINED
from meterwatch.pages.words import ATTACKS
from meterwatch.scoring.ranking import ranked
from meterwatch.scoring.results import RANKED, Result, as_frame
from meterwatch.settings.workspace import Workspace
from meterwatch.simulate import simulate_fleet, true_thieves, write_fleet
from meterwatch.state.database import begin_write
from meterwatch.state.lead_actions import record_action
from meterwatch.state.scorings import (
    publish_scoring,
    start_scoring,
)
from meterwatch.store import Store
from meterwatch_flows import api
from meterwatch_serving import tokens
from meterwatch_serving.authentication import Authenticator
from meterwatch_serving.launch import running_endpoint

WEEKS, PREFIX = 12, "BIG"
MUST_MS = 300
ROUNDS = 10
REASONS = ("daily use fell 45% from 7 March 2026, from 9.6 to 5.3 kWh", "standby load fell 22%")


def grow(workspace: Workspace, meters: int) -> None:
    if Store(workspace.store).census().height < meters:
        with tempfile.TemporaryDirectory() as folder:
            write_fleet(Path(folder), meters, WEEKS, prefix=PREFIX)
            api.ingest(workspace.root, sorted(Path(folder).iterdir()))


def write_lists(workspace: Workspace, leads: int) -> None:
    """As a scoring would, with a fifth of the leads assigned and a twentieth dismissed."""
    store, rng, today = Store(workspace.store), np.random.default_rng(0), dt.date(2026, 3, 29)
    ids = rng.permutation(store.census()["meter_id"].sort().to_list()).tolist()
    statuses = ["lead"] * leads + ["watch", "check_meter"] * (leads // 20)
    results = [
        Result(
            meter_id,
            status,
            rng.random(),
            list(ATTACKS)[rng.integers(len(ATTACKS))],
            today - dt.timedelta(days=int(rng.integers(14, 70))),
            rng.uniform(10, 900),
            REASONS,
            today,
            "interval",
            1,
        )
        for meter_id, status in zip(ids, statuses, strict=False)
    ]
    rows = ranked(as_frame(results, RANKED), store.tables.meters, workspace.settings.leads)
    feeders = store.tables.meters["feeder_id"].unique().sort().gather_every(10)
    loss = dict(zip(UNEXPLAINED, (None, today, today, 9e3, 1e3, 0.1, "a tap"), strict=True))
    unexplained = pl.DataFrame([loss | {"feeder_id": each} for each in feeders], UNEXPLAINED)
    scoring_id, batch_id = start_scoring(workspace), store.batch_ids[-1]
    rows, _ = publish_scoring(
        workspace, scoring_id, rows, store.tables.inspections, batch_id, unexplained, pl.DataFrame()
    )
    listed = rows.filter(status="lead")
    for crew in range(20):
        record_action(workspace, listed.gather_every(100, crew), "assigned", "desk", f"crew {crew}")
    record_action(workspace, listed.gather_every(20, 7), "dismissed", "desk", "an empty home")


def pages(workspace: Workspace, meters: int, leads: int) -> dict[str, list[str]]:
    """Pages about one meter or feeder take another each time, so that no cache can flatter them."""
    known = Store(workspace.store).tables.meters.sample(ROUNDS + 1, seed=0)
    thieves = true_thieves(meters, WEEKS, prefix=PREFIX).filter(attack="scale")["meter_id"]

    def about(path: str, ids: pl.Series) -> list[str]:
        return [f"{path}?{urlencode({'id': each})}" for each in ids.head(ROUNDS + 1)]

    same = {
        "overview": "",
        "leads": "/leads",
        "leads, last page": f"/leads?page={leads}",
        "leads, searched": "/leads?q=0042",
        "leads, filtered and sorted": "/leads?attack=scale&state=assigned&sort=lost_kwh",
        "on watch": "/leads?status=watch",
        "a crew's sheet": "/leads/sheet?assignee=crew+3",
        "all leads as CSV": "/leads/export.csv",
        "meters, searched": "/meters?q=0042",
        "feeders": "/feeders",
        "models": "/models",
        "a review": "/reports/reviews/interval-1",
        "data and drift": "/data",
    }
    return {name: [path] * (ROUNDS + 1) for name, path in same.items()} | {
        "a meter": about("/meter", known["meter_id"]),
        "a meter that under-reports": about("/meter", thieves),
        "a meter's nights, which load after it": about("/meter/nights", known["meter_id"]),
        "a feeder": about("/feeder", known["feeder_id"]),
    }


def print_pages(workspace: Workspace, url: str, paths: dict[str, list[str]]) -> bool:
    print("| page | first ms | median ms | slowest ms |\n|---|---|---|---|")
    medians = []
    with closing(rig.Caller(url)) as caller:
        for name, each in paths.items():
            first, *later = (_page_ms(workspace, caller, path) for path in each)
            print(
                f"| {name} | {first:.0f} | {np.median(later):.0f} | {max(later):.0f} |", flush=True
            )
            if "/nights" not in each[0]:  # no page waits for that
                medians.append(np.median(later))
    return max(medians) <= MUST_MS


def _page_ms(workspace: Workspace, caller: rig.Caller, path: str) -> float:
    """Someone has just acted, so the server has to work the queue out again."""
    with begin_write(workspace):
        pass
    started = time.perf_counter()
    status, _ = caller.call(f"/console{path}")
    if status != 200:
        raise SystemExit(f"{path} answered {status}.")
    return 1000 * (time.perf_counter() - started)


def print_token_check(workspace: Workspace, url: str, baseline: Path | None) -> None:
    meters = rig.as_meters(simulate_fleet(50, 12, seed=1, prefix="NEW", thieves=0.02).readings)
    bodies = [rig.body([meter]) for meter in meters]
    if baseline:
        folders = (str(baseline.resolve() / each) for each in ("pipelines", "flows", "serving"))
        with (
            variables_set({"PYTHONPATH": os.pathsep.join(folders)}),
            running_endpoint(workspace) as other,
        ):
            ours, theirs = median_ms([url, other], bodies, ROUNDS)
        print(f"\nOne meter is scored in {ours:.2f} ms, and by the baseline in {theirs:.2f} ms.")
    else:
        print(f"\nOne meter is scored in {median_ms([url], bodies, ROUNDS)[0]:.2f} ms.")
    authenticator = Authenticator(workspace, workspace.settings.serving)
    header = (b"authorization", f"Bearer {tokens.owner_token(workspace)}".encode())
    started, count = time.process_time(), 10_000
    users = [
        authenticator.by_token(Request({"type": "http", "headers": [header]})) for _ in range(count)
    ]
    assert all(users)
    cpu_ms = 1000 * (time.process_time() - started) / count
    print(f"Of that, the token check takes {cpu_ms:.3f} ms of CPU time.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workspace", type=Path, help=rig.WORKSPACE_HELP)
    parser.add_argument("--meters", type=int, default=100_000)
    parser.add_argument("--leads", type=int, default=50_000)
    parser.add_argument("--baseline", type=Path, help="a checkout whose endpoint to compare with")
    options = parser.parse_args()
    with rig.scratch_workspace(options.workspace) as workspace:
        grow(workspace, options.meters)
        write_lists(workspace, options.leads)
        paths = pages(workspace, options.meters, options.leads)
        with running_endpoint(workspace) as url:
            passed = print_pages(workspace, url, paths)
            print_token_check(workspace, url, options.baseline)
    raise SystemExit(not passed)


if __name__ == "__main__":
    main()
