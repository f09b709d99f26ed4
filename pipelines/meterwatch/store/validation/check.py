"""How files are understood, before anything is stored."""

import datetime as dt
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from meterwatch.data.billed import billed_only, without_readings
from meterwatch.data.bills import periods, with_use
from meterwatch.data.frames import readings_to_frame
from meterwatch.data.readings import DAY, HOUR, MONTH, Readings
from meterwatch.data.tables import empty
from meterwatch.readers import ReadOptions
from meterwatch.readers.fleet import open_fleet
from meterwatch.readers.rules import refusal
from meterwatch.readers.source import Description
from meterwatch.readers.summary import Partition
from meterwatch.settings import Settings
from meterwatch.store import Store
from meterwatch.store.validation.against_store import compare_with_store
from meterwatch.store.validation.findings import Finding
from meterwatch.store.validation.profile import profile_of

ROWS_SHOWN = 5
SAMPLED_METERS = 1000
"""Detectors are tried on so many meters. Those come in hash order, so they are a fair sample."""

Judge = Callable[[Readings, dict[str, pl.DataFrame]], dict[str, int]]
"""From some meters and the files' other tables to how many of them each detector could judge."""


@dataclass(frozen=True)
class Check:
    """For a file of feeder supply or bills alone, the figures are theirs."""

    meters: int
    readings: int  # values present, without repeats
    total_kwh: float  # of readings that have all of their meter's channels
    export_kwh: float
    estimated: int
    interval: str | None  # that of most meters, in ISO 8601
    intervals: dict[str, int]  # how many meters have each
    first: str | None
    last: str | None
    rows: dict[str, int]  # by table
    first_rows: list[dict[str, Any]]  # of one meter, or else of the first other table
    outcomes: dict[str, int]  # of inspections
    inspected: list[str]  # the first and the last date
    judged: dict[str, int]  # by detector; scaled up from `sampled` meters
    sampled: int
    sheets: list[Description]
    findings: list[Finding]


def check(
    paths: Iterable[Path | str],
    options: ReadOptions,
    settings: Settings,
    store: Store | None = None,
    judge: Judge | None = None,
) -> Check:
    """Raises where `ingest` would refuse the files."""
    pieces: list[Readings] = []

    def keep(partition: Partition, _: pl.DataFrame) -> None:
        if (room := SAMPLED_METERS - sum(map(len, pieces))) > 0:
            pieces.append(partition.readings.select(np.arange(len(partition.readings))[:room]))

    with open_fleet(paths, options, settings) as fleet:
        found = profile_of(fleet, keep)
    if store:
        compare_with_store(found, store, fleet.options, settings)
    if broken := found.broken_rules():
        raise refusal(fleet.name, broken)
    series, span = found.series, found.span()
    intervals = {} if series is None else _intervals(series)
    bills = found.side_tables.get("bills") if series is None else None
    if bills is not None:
        pieces.extend(
            without_readings(billed_only(bills, ())[:: found.meters // SAMPLED_METERS + 1])
        )
        series, span = _billed(bills)
    sample = Readings.concatenate(pieces)
    judged = judge(sample, found.side_tables) if judge and len(sample) else {}
    inspections = found.side_tables.get("inspections", empty("inspections"))
    dates = inspections["date"].drop_nulls().sort()

    def total(figure: str) -> float:
        return 0 if series is None else round(float(series[figure].sum()), 6)

    return Check(
        meters=found.meters,
        readings=int(total("readings")),
        total_kwh=total("total_kwh"),
        export_kwh=total("export_kwh"),
        estimated=int(total("estimated")),
        interval=next(iter(intervals), None),
        intervals=intervals,
        first=iso_instant(span[0]) if span else None,
        last=iso_instant(span[1]) if span else None,
        rows=found.rows,
        first_rows=_first_rows(sample, found.side_tables),
        outcomes=dict(inspections.group_by("outcome").len().sort("outcome").rows()),
        inspected=[str(dates[0]), str(dates[-1])] if len(dates) else [],
        judged={name: round(count * found.meters / len(sample)) for name, count in judged.items()},
        sampled=len(sample),
        sheets=[source.description for source in fleet.sources],
        findings=found.findings,
    )


def _billed(bills: pl.DataFrame) -> tuple[pl.DataFrame, tuple[int, int]]:
    """The figures that readings would give, and the span of the bills' ends."""
    issued = with_use(bills)
    figures = {
        "readings": issued.height,
        "total_kwh": periods(issued)["billed"].sum(),
        "export_kwh": 0,
        "estimated": issued["estimated"].sum(),
    }
    ends = issued["end"].cast(pl.Int64).sort() * DAY
    return pl.DataFrame(figures), (ends[0], ends[-1])


def _first_rows(sample: Readings, tables: dict[str, pl.DataFrame]) -> list[dict[str, Any]]:
    if len(sample.kwh):
        rows = readings_to_frame(sample.select(np.flatnonzero(sample.counts)[:1]))
    else:
        rows = next(iter(tables.values()), pl.DataFrame())
    return (
        rows.head(ROWS_SHOWN)
        .with_columns(
            pl.col(pl.Datetime("us", "UTC")).dt.strftime("%Y-%m-%dT%H:%M:%S+00:00"),
            pl.col(pl.Date).cast(pl.String),
            pl.col(pl.Float64).round(6),
        )
        .to_dicts()
    )


def _intervals(summary: pl.DataFrame) -> dict[str, int]:
    counts = summary.filter(pl.col("interval") > 0).group_by("interval").len()
    ranked = counts.sort("len", "interval", descending=[True, False])
    return {iso_interval(seconds): meters for seconds, meters in ranked.rows()}


def iso_interval(seconds: int) -> str:
    for size, spelling in ((MONTH, "P{}M"), (DAY, "P{}D"), (HOUR, "PT{}H"), (60, "PT{}M")):
        if seconds % size == 0:
            return spelling.format(seconds // size)
    return f"PT{seconds}S"


def iso_instant(seconds: int) -> str:
    return dt.datetime.fromtimestamp(seconds, dt.UTC).isoformat()
