"""What a night costs as a fleet and its history grow, each beside its peer in one run.

python -m benchmarks.nightly [fleet] [years] [files] [bills] [million] [--size 0.1] [--keep DIR]
"""

import argparse
import datetime as dt
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from benchmarks import peer_script
from benchmarks.endpoint_rig import as_meters
from benchmarks.stopwatch import Cost, meterwatch, timed
from meterwatch.settings.workspace import Workspace
from meterwatch.simulate import write_billed_fleet, write_fleet
from meterwatch.store import Store
from meterwatch_serving.launch import client, running_endpoint

REPOSITORY = Path(__file__).parents[1]
DATE = pl.col("timestamp").dt.date()
Row = tuple[str, object]


def champion(folder: Path) -> Path:
    """A workspace with a champion and no readings, to copy."""
    root = folder / "champion"
    if not root.exists():
        write_fleet(folder / "small", 150, 16, prefix="OTHER")
        meterwatch(folder, "init", root)
        meterwatch(root, "ingest", folder / "small/readings.parquet")
        meterwatch(root, "train", "--detector", "interval", "--trials", 1)
        meterwatch(root, "promote", "interval", "--reason", "timing", "--force")
        meterwatch(root, "withdraw", 1)
    return root


def workspace(folder: Path, name: str, *files: Path) -> tuple[Path, Cost]:
    shutil.rmtree(folder / name, ignore_errors=True)
    root = shutil.copytree(champion(folder), folder / name, symlinks=True)
    return root, meterwatch(root, "ingest", *files)


def simulated(folder: Path, meters: int, weeks: int, after: int = 0) -> Path:
    target = folder / f"simulated-{meters}-{weeks}-{after}"
    if not target.exists():
        write_fleet(target, meters, weeks, after_weeks=after)
    return target / "readings.parquet"


def by_day(file: Path) -> list[Path]:
    for (date,), rows in pl.read_parquet(file).group_by(DATE):
        rows.write_parquet(file.with_name(f"{date}.parquet"))
    return sorted(file.parent.glob("????-??-??.parquet"))


def score(root: Path) -> Cost:
    return meterwatch(root, "score", "--out", "leads.csv")


def nights(root: Path, days: list[Path]) -> Iterator[tuple[str, Cost, Cost]]:
    """Each day's name, and what its ingest and its scoring cost."""
    for day in days:
        yield f"{dt.date.fromisoformat(day.stem):%A}", meterwatch(root, "ingest", day), score(root)


def fleet(folder: Path, size: float) -> Iterator[Row]:
    meters = round(100_000 * size)
    whole, trees = simulated(folder, meters, 12), folder / "trees.txt"
    root, cost = workspace(folder, "fleet", whole)
    yield f"ingest twelve weeks of {meters:,} meters", cost
    yield "score them, with no cache", score(root)
    peer_script.train(str(simulated(folder, 1000, 12)), str(trees))
    script = [sys.executable, "-m", "benchmarks.peer_script", whole, trees, folder / "out.csv"]
    for name, ingest, scoring in nights(root, by_day(simulated(folder, meters, 1, 12))[:2]):
        yield f"ingest {name}", ingest
        yield f"score after {name}", scoring
        yield "the script", timed(REPOSITORY, *script)


def years(folder: Path, size: float) -> Iterator[Row]:
    """Two years are one batch and 364 daily ones. All end on the same day."""
    meters = round(4_000 * size)
    first, second = simulated(folder, meters, 52), simulated(folder, meters, 52, 52)
    week = by_day(simulated(folder, meters, 1, 104))
    stores = {
        "twelve weeks": [simulated(folder, meters, 12, 92)],
        "two years": [first, *by_day(second)],
    }
    for name, files in stores.items():
        root, _ = workspace(folder, "years", *files)
        yield f"{meters:,} meters, {name}: score with no cache", score(root)
        for day, ingest, scoring in nights(root, [week[0], week[1]]):
            yield f"{name}: ingest {day}, and score", f"{ingest}; {scoring}"
        meterwatch(root, "ingest", *week[2:6])
        for day, ingest, scoring in nights(root, week[6:]):
            yield f"{name}: ingest {day}, and score", f"{ingest}; {scoring}"


def files(folder: Path, size: float) -> Iterator[Row]:
    whole = simulated(folder, round(200 * size), 57)
    days = by_day(whole)
    for name, given in {"one file": [whole], f"{len(days)} daily files": days}.items():
        root, cost = workspace(folder, "files", *given)
        yield f"ingest {name}", cost
        yield f"the first answer for a known meter, after {name}", _first_answers(root)
    (root / "visit.csv").write_text("meter_id,outcome\nSIM-000001,no_access\n")
    yield "ingest one row, after those", meterwatch(root, "ingest", "visit.csv")


def bills(folder: Path, size: float) -> Iterator[Row]:
    meters, root = round(100_000 * size), folder / "bills"
    write_billed_fleet(folder / "billed", meters, 156)
    shutil.rmtree(root, ignore_errors=True)
    meterwatch(folder, "init", root)
    yield f"ingest three years of {meters:,} meters' bills", meterwatch(root, "ingest", "../billed")
    yield "train", meterwatch(root, "train")
    meterwatch(root, "promote", "history", "--reason", "timing", "--force")
    yield "score them", score(root)


def million(folder: Path, size: float) -> Iterator[Row]:
    meters = round(1_000_000 * size)
    root, cost = workspace(folder, "million", simulated(folder, meters, 5))
    yield f"ingest five weeks of {meters:,} meters", cost
    yield "score them, with no cache", score(root)


def _first_answers(root: Path) -> str:
    """The median over meters, each of which sends its last day."""
    opened, seconds = Workspace.open(root), []
    store = Store(opened.store)
    (readings,) = store.partitions(store.census()["meter_id"].head(30).to_list())
    last_day = readings.where(readings.seconds > readings.seconds.max() - 86400)
    with running_endpoint(opened) as url, client(url, opened) as http:
        for meter in as_meters(last_day):
            began = time.perf_counter()
            http.post("/v1/score", json={"meters": [meter]}).raise_for_status()
            seconds.append(time.perf_counter() - began)
    return f"{1000 * statistics.median(seconds):.1f} ms"


def main() -> None:
    parts = {part.__name__: part for part in (fleet, years, files, bills, million)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts)[:-1], help=", ".join(parts))
    parser.add_argument("--size", type=float, default=1, help="a share of the full sizes")
    parser.add_argument("--keep", type=Path, help="reuse this folder's champion and fleets")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (arguments.keep or Path(scratch)).resolve()
        folder.mkdir(exist_ok=True)
        for name in arguments.parts:
            for work, cost in parts[name](folder, arguments.size):
                print(f"| {work} | {cost} |", flush=True)


if __name__ == "__main__":
    main()
