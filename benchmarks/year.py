"""Nightly running on real meters with injected theft, graded by an outside exam script.

    python -m benchmarks.year --exam year_exam.py [--data DIR] [homes] [buildings] [slow] [mishaps]

homes, buildings  the exam, over three seeds that together test every meter once, at the default
                  leads.false_alarms and at two looser ones
slow              the homes, with a theft that builds up over a year
mishaps           a fleet of homes through load shedding, a blackout and the like

Each workspace is kept in --out. Empty that directory after a change.
"""

import datetime as dt
import importlib
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from benchmarks.commands import BenchmarkWorkspace
from benchmarks.mishaps import MISHAPS
from benchmarks.real_weeks import OUT, UNHURRIED, parser_with_data, print_table
from meterwatch.attacks import ATTACKS, inject
from meterwatch.core.clock import day_of
from meterwatch.data.frames import readings_from_frame
from meterwatch.data.readings import DAY
from meterwatch.detectors.interval.augmentation import MeterGrid
from meterwatch.settings.operation import LeadSettings

FILES = {"homes": ["homes/london", "homes/nsw"], "buildings": ["buildings/cambridge"]}
SEEDS = (0, 1, 2)
BUDGETS = (0.015, 0.02)
MISHAP_END, MISHAP_WEEKS, MISHAP_WEEK = dt.date(2013, 12, 15), 26, 16


class Sitting:
    """One seed of the exam: its training meters, the model they give, and its test meters."""

    def __init__(self, data: Path, out: Path, kind: str, seed: int) -> None:
        meters = pl.read_parquet([data / f"{name}.parquet" for name in FILES[kind]])
        ids = np.random.default_rng(0).permutation(meters["meter_id"].unique().sort().to_list())
        is_tested = pl.col("meter_id").is_in(ids[seed::3].tolist())
        self.seed, self.tested = seed, meters.filter(is_tested)
        self.workspace = BenchmarkWorkspace.train_champion(
            out / f"{kind}-{seed}",
            {"train.parquet": meters.filter(~is_tested)},
            "interval",
            "onset",
            networks={"seconds": UNHURRIED.networks.seconds},
        )

    def configure_workspace(self, budget: float | None = None) -> BenchmarkWorkspace:
        """Return the workspace with `leads.false_alarms` set to `budget`, or to its default."""
        self.workspace.update_settings(
            leads={"false_alarms": budget or LeadSettings().false_alarms}
        )
        return self.workspace


def graded(exam: Any, sittings: list[Sitting], budget: float | None = None) -> dict[str, float]:
    truths, episodes, seconds, years = [], [], 0.0, 0.0
    for each in sittings:
        rng = np.random.default_rng(each.seed)
        cases, truth = exam.make_cases(each.tested, rng)
        started = time.perf_counter()
        listed = each.configure_workspace(budget).backtest_files({"cases.parquet": cases})
        seconds, years = seconds + time.perf_counter() - started, years + truth["years"].sum()
        truths.append(truth)
        episodes.append(listed)
    speed = {"seconds_for_1000_meter_years": round(1000 * seconds / years)}
    return exam.grade(pl.concat(truths), pl.concat(episodes)) | speed


def slow_decline(kwh: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The reported share slides to between 0.2 and 0.5 over a year, and stays there."""
    progress = np.minimum(np.arange(len(kwh)) / 365, 1)[:, None]
    return kwh * (1 - rng.uniform(0.5, 0.8) * progress)


def slow(sittings: list[Sitting]) -> list[list[str]]:
    """Of the homes with 90 weeks of readings, in whose last 60 the decline is put."""
    statuses = []
    for each in sittings:
        rng, readings = np.random.default_rng(each.seed), readings_from_frame(each.tested)
        grids = [MeterGrid.of(readings, meter, "UTC", 630) for meter in range(len(readings))]
        cases = [
            to_frame(f"M{index}", stolen.kwh, grid.last_day)
            for index, grid in enumerate(grids)
            if len(grid.kwh) == 630
            and (stolen := inject(grid.kwh, slow_decline, (630 - 420) * 48, rng))
        ]
        results = each.configure_workspace().score_files({"cases.parquet": pl.concat(cases)})
        statuses += results["status"].to_list()
    return [[status, f"{statuses.count(status)} of {len(statuses)}"] for status in set(statuses)]


def mishaps(sittings: list[Sitting]) -> Iterator[list[str]]:
    """Every sixth home starts to steal within two weeks of the mishap. Peers are each other."""
    for name, mishap in MISHAPS.items():
        honest, thieves = [], []
        for each in sittings:
            rng, kwh = np.random.default_rng(each.seed), half_a_year(each.tested)
            steals = np.arange(len(kwh)) % 6 == 1
            for meter in np.flatnonzero(steals):
                attack = list(ATTACKS.values())[rng.integers(len(ATTACKS))]
                start = (7 * MISHAP_WEEK + rng.integers(-14, 15)) * 48
                if stolen := inject(kwh[meter], attack, start, rng):
                    kwh[meter] = stolen.kwh
            mishap(kwh, 7 * MISHAP_WEEK)
            ids = np.array([f"M{index}" for index in range(len(kwh))])
            frames = [
                to_frame(*pair, day_of(MISHAP_END)) for pair in zip(ids.tolist(), kwh, strict=True)
            ]
            episodes = backtest_as_fleet(each.configure_workspace(), pl.concat(frames))
            honest += np.isin(ids[~steals], episodes.filter(status="lead")["meter_id"]).tolist()
            thieves += np.isin(ids[steals], episodes["meter_id"]).tolist()
        yield [name, f"{sum(honest)} of {len(honest)}", f"{sum(thieves)} of {len(thieves)}"]


def backtest_as_fleet(workspace: BenchmarkWorkspace, readings: pl.DataFrame) -> pl.DataFrame:
    """Backtest a copy of `workspace` that stores only `readings`: peers come from the store."""
    with tempfile.TemporaryDirectory() as directory:
        copy = workspace.copy_to(Path(directory, "workspace"))
        copy.run_command("withdraw", "1")
        copy.run_command("ingest", files={"fleet.parquet": readings})
        return copy.backtest_files({})


def half_a_year(homes: pl.DataFrame) -> np.ndarray:
    """(meters, days, 48) of the homes that were read throughout, up to `MISHAP_END`."""
    readings, days = (
        readings_from_frame(homes).ended_by(day_of(MISHAP_END), "UTC"),
        7 * MISHAP_WEEKS,
    )
    grids = (
        MeterGrid.of(readings, meter, "UTC", days) for meter in np.flatnonzero(readings.counts)
    )
    whole = (
        each for each in grids if each.last_day == day_of(MISHAP_END) and len(each.kwh) == days
    )
    return np.stack([each.kwh for each in whole if np.isnan(each.kwh).mean() < 0.05])


def to_frame(meter_id: str, kwh: np.ndarray, last_day: int) -> pl.DataFrame:
    """Return `kwh`, of shape (days, 48) and ending on `last_day`, as rows of a readings file."""
    seconds = (last_day + 1 - len(kwh)) * DAY + 1800 * np.arange(kwh.size)
    timestamps = (seconds * 1000).astype("datetime64[ms]")
    return pl.DataFrame(
        {"meter_id": meter_id, "timestamp": timestamps, "kwh": kwh.ravel()}
    ).drop_nans()


def main() -> None:
    parser = parser_with_data(__doc__)
    parser.add_argument("parts", nargs="*", default=["homes"])
    parser.add_argument("--exam", type=Path, required=True, help="the year's exam script")
    parser.add_argument("--out", type=Path, default=OUT / "year")
    options = parser.parse_args()
    if odd := set(options.parts) - {*FILES, "slow", "mishaps"}:
        parser.error(f"unknown part {odd.pop()!r}")
    sys.path.append(str(options.exam.parent))  # it imports the script beside it
    exam = importlib.import_module(options.exam.stem)

    for part in options.parts:
        kind = part if part in FILES else "homes"
        sittings = [Sitting(options.data, options.out, kind, seed) for seed in SEEDS]
        if part in FILES:
            grades = [graded(exam, sittings, budget) for budget in (None, *BUDGETS)]
            rows = [[name, *(str(grade[name]) for grade in grades)] for name in grades[0]]
            print_table([part, "default", *map(str, BUDGETS)], rows)
            for each in sittings:
                tail = each.workspace.load_champion("interval").card.calibration.yearly
                print(f"Replayed threshold at 1%: {tail.threshold(0.01):.2f}. {tail!r}")
        elif part == "slow":
            print_table(["status after a slow decline", "homes"], slow(sittings))
        else:
            header = ["mishap", "honest homes that became leads", "thieves listed"]
            print_table(header, list(mishaps(sittings)))


if __name__ == "__main__":
    main()
