"""`GET /v1/leads` and `status` after the first night, and after a year of nights with outcomes.

python -m benchmarks.year_of_records [--workspace DIRECTORY] [--nights 365]
"""

import argparse
import datetime as dt
import json
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

import polars as pl

from benchmarks import endpoint_rig as rig
from benchmarks import stopwatch
from meterwatch.data.frames import readings_to_frame
from meterwatch.settings.workspace import Workspace
from meterwatch.store import Store
from meterwatch_flows import api
from meterwatch_serving.launch import running_endpoint

OUTCOMES_PER_NIGHT = 5
NIGHTS_PER_INGEST = 28
"""Each night is its own batch, but so many share one command, which saves Prefect's start-up."""
MAX_RATIO = 2


def write_daily_file(history: pl.DataFrame, night: int, directory: Path) -> Path:
    """Write the readings of `night` days after `history`, which repeats."""
    dates = history["timestamp"].dt.date().unique().sort()
    rows = history.filter(pl.col("timestamp").dt.date() == dates[night % len(dates)])
    shift = dt.timedelta(days=(1 + night // len(dates)) * len(dates))
    path = directory / f"night-{night:03}.parquet"
    rows.with_columns(pl.col("timestamp") + shift).write_parquet(path)
    return path


def measure_seconds(workspace: Workspace, url: str) -> dict[str, float]:
    """Return the median time of each request."""
    caller, durations = rig.Caller(url), []
    for _ in range(51):
        started = time.perf_counter()
        assert caller.call("/v1/leads")[0] == 200
        durations.append(time.perf_counter() - started)
    status = [stopwatch.meterwatch(workspace.root, "status").seconds for _ in range(5)]
    return {"GET /v1/leads": statistics.median(durations), "status": statistics.median(status)}


def run_nights(workspace: Workspace, history: pl.DataFrame, nights: range) -> None:
    """Ingest the readings of `nights`, and for each of them score and report outcomes."""
    with tempfile.TemporaryDirectory() as directory:
        api.ingest(workspace.root, [write_daily_file(history, n, Path(directory)) for n in nights])
    meter_ids = history["meter_id"].unique().sort().to_list()
    for night in nights:
        rng = random.Random(night)
        reports = [
            {
                "meter_id": meter_id,
                "outcome": rng.choice(["theft", "honest", "honest", "no_access"]),
            }
            for meter_id in rng.sample(meter_ids, OUTCOMES_PER_NIGHT)
        ]
        api.score(workspace.root)
        for report in reports:
            api.record_inspections(workspace.root, [report])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workspace", type=Path, help=rig.WORKSPACE_HELP)
    parser.add_argument("--nights", type=int, default=365)
    arguments = parser.parse_args()
    with rig.scratch_workspace(arguments.workspace) as workspace:
        history = pl.concat(map(readings_to_frame, Store(workspace.store).partitions()))
        run_nights(workspace, history, range(1))
        # Both states are timed at the end, side by side, since the machine's speed varies.
        with rig.scratch_workspace(workspace.root) as first_night:
            for start in range(1, arguments.nights, NIGHTS_PER_INGEST):
                stop = min(start + NIGHTS_PER_INGEST, arguments.nights)
                run_nights(workspace, history, range(start, stop))
            seconds = []
            for each in (first_night, workspace):
                with running_endpoint(each) as url:
                    seconds.append(measure_seconds(each, url))
                print(json.dumps(api.status(each.root), default=str))
    ratios = {name: seconds[1][name] / seconds[0][name] for name in seconds[0]}
    for name, ratio in ratios.items():
        print(
            f"{name}: {seconds[0][name]:.4f} s, then {seconds[1][name]:.4f} s ({ratio:.2f} times)"
        )
    sys.exit(max(ratios.values()) > MAX_RATIO)


if __name__ == "__main__":
    main()
