"""Times reading and storing large files, each in a process of its own.

python -m benchmarks.ingest [csv] [sgcc] [stream] [--size 0.1]
"""

import argparse
import datetime as dt
import sys
import tempfile
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow.parquet as pq

from benchmarks.stopwatch import Cost, meterwatch, timed

SLOTS = 12 * 7 * 48
MONDAY = int(dt.datetime(2026, 1, 5, tzinfo=dt.UTC).timestamp())
ROWS_AT_ONCE = 4_000_000

CONVERT = "import duckdb; duckdb.sql(\"COPY (FROM 'fleet.csv') TO 'bare.parquet'\")"
ADMIT = """import sys
from meterwatch.settings.workspace import Workspace
from meterwatch.store import batches, staging
workspace = Workspace.open("library")
with staging.staging(workspace, sys.argv[1:]) as staged:
    batches.admit(workspace, staged.result())
batches.refresh(workspace)"""
STREAM = """import sys
from meterwatch.readers.fleet import open_fleet
with open_fleet(sys.argv[1:2]) as fleet:
    sum(map(len, fleet.partitions(grouped=sys.argv[2] == "meter")))"""

Row = tuple[str, Cost, str]


def fleet(meters: int, by_time: bool = False) -> Iterator[pl.DataFrame]:
    """Half-hourly noise with three decimals, of which one reading in 500 is missing."""
    rng = np.random.default_rng(0)
    ids = pl.Series([f"M{meter:08}" for meter in range(meters)])
    for start in range(0, meters * SLOTS, ROWS_AT_ONCE):
        rows = np.arange(start, min(start + ROWS_AT_ONCE, meters * SLOTS))
        rows = rows[rng.random(len(rows)) > 0.002]
        meter, slot = np.divmod(rows, meters)[::-1] if by_time else np.divmod(rows, SLOTS)
        yield pl.DataFrame(
            {
                "meter_id": ids.gather(meter),
                "timestamp": pl.from_epoch(pl.Series(MONDAY + 1800 * slot)),
                "kwh": rng.exponential(0.2, len(rows)).round(3),
            }
        )


def csv(folder: Path, size: float) -> Iterator[Row]:
    meters = round(size * 100e6 / SLOTS / 0.998)
    with (folder / "fleet.csv").open("wb") as file:
        for at, rows in enumerate(fleet(meters)):
            rows.write_csv(file, include_header=at == 0, datetime_format="%Y-%m-%d %H:%M:%S")
    bare = timed(folder, sys.executable, "-c", CONVERT)
    yield f"DuckDB converts a CSV of {size * 100:g} million rows to Parquet", bare, ""
    for name, cost in _ingests(folder, "fleet.csv"):
        yield f"{name} of that CSV", cost, f"{cost.seconds / bare.seconds:.1f} × DuckDB"


def sgcc(folder: Path, size: float) -> Iterator[Row]:
    rng, meters = np.random.default_rng(0), round(size * 42_372)
    days = [dt.date(2014, 1, 1) + dt.timedelta(day) for day in range(1034)]
    kwh = rng.exponential(8, (len(days), meters)).round(2)
    kwh[rng.random(kwh.shape) < 0.25] = np.nan
    columns = {
        "CONS_NO": [rng.bytes(16).hex().upper() for _ in range(meters)],
        "FLAG": (rng.random(meters) < 0.085).astype(int),
        **dict(zip(sorted(f"{day.year}/{day.month}/{day.day}" for day in days), kwh, strict=True)),
    }
    pl.DataFrame(columns, nan_to_null=True).write_csv(folder / "sgcc.csv")
    for name, cost in _ingests(folder, "sgcc.csv"):
        yield f"{name} of SGCC's layout, {meters:,} × 1,034", cost, ""


def stream(folder: Path, size: float) -> Iterator[Row]:
    path = folder / "fleet.parquet"
    for order, meters in product(["meter", "time"], [round(size * n) for n in (10_000, 100_000)]):
        with pq.ParquetWriter(path, next(fleet(1)).to_arrow().schema) as writer:
            for rows in fleet(meters, by_time=order == "time"):
                writer.write_table(rows.to_arrow())
        cost = timed(folder, sys.executable, "-c", STREAM, path, order)
        yield f"stream {meters:,} meters × 12 weeks from Parquet in the order of {order}", cost, ""


def _ingests(folder: Path, file: str) -> Iterator[tuple[str, Cost]]:
    """Without and with what the command adds: Prefect's server, and DVC's copy and hashes."""
    for name in ("library", "command"):
        meterwatch(folder, "init", name)
    yield "copy, read, validate and store", timed(folder, sys.executable, "-c", ADMIT, file)
    yield "`meterwatch ingest`", meterwatch(folder / "command", "ingest", folder / file)


def main() -> None:
    parts = {part.__name__: part for part in (csv, sgcc, stream)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--size", type=float, default=1, help="a share of the full sizes")
    arguments = parser.parse_args()
    print("| work | cost | beside |\n|---|---|---|")
    for name in arguments.parts:
        with tempfile.TemporaryDirectory() as folder:
            for row in parts[name](Path(folder), arguments.size):
                print("|", " | ".join(map(str, row)), "|", flush=True)


if __name__ == "__main__":
    main()
