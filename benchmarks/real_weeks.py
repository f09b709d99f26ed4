"""What the papers' benchmarks share: whole weeks of the real homes, and runs that resume."""

import argparse
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from meterwatch.core.files import read_json, write_json
from meterwatch.data.frames import readings_from_frame
from meterwatch.data.readings import Readings
from meterwatch.detectors.interval.augmentation import MeterGrid
from meterwatch.detectors.interval.examples import MIN_DAILY_KWH
from meterwatch.settings import Settings
from meterwatch.settings.detection import NetworkSettings

OUT = Path(__file__).parent / "out"
UNHURRIED = Settings(networks=NetworkSettings(seconds=86_400))
"""Budgets here are counts of examples, so that a busy machine gives the same figures."""

Week = tuple[str, MeterGrid]
"""A meter's id, and a window whose last seven days are the week."""


def parser_with_data(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    data = os.environ.get("METERWATCH_DATA")
    parser.add_argument("--data", type=Path, default=data, required=data is None)
    return parser


def real_readings(data: Path) -> Readings:
    files = [data / "homes" / f"{name}.parquet" for name in ("london", "nsw")]
    return readings_from_frame(pl.read_parquet(files))


def whole_weeks(readings: Readings) -> list[Week]:
    """Every run of seven days without a gap in which a home was lived in."""
    weeks = []
    for meter in np.flatnonzero(readings.counts):
        home = MeterGrid.of(readings, meter, "UTC", max_days=10_000)
        daily = home.kwh.sum(axis=1)
        weeks += [
            (readings.meter_ids[meter], home.window(end))
            for end in range(7, len(daily) + 1)
            if daily[end - 7 : end].mean() >= MIN_DAILY_KWH
        ]
    return weeks


def remembered(path: Path, run: Callable[[], Any]) -> Any:
    """The result of `run`, kept as JSON so that an interrupted benchmark goes on from there."""
    if not path.exists():
        write_json(path, run())
    return read_json(path)


def print_table(header: list[str], rows: list[list[str]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |")
    print()
