"""A seeded fleet of simulated homes, for demonstrations and tests. No real customer is in it.

Each function's `options` are the further fields of `Scenario`.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import islice
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from meterwatch.core.arrays import Floats
from meterwatch.core.files import replacing
from meterwatch.core.progress import track
from meterwatch.data.fleet import MemoryFleet
from meterwatch.data.readings import DAY, Readings, offsets_of
from meterwatch.data.tables import SCHEMAS, Tables
from meterwatch.errors import MeterwatchError
from meterwatch.simulate import customers
from meterwatch.simulate.bills import billed_tables
from meterwatch.simulate.feeders import Feeder, feeders
from meterwatch.simulate.reporting import (
    DAILY,
    HALF_HOURLY,
    assign_kinds,
    compute_bills,
    mask_other_kinds,
)
from meterwatch.simulate.scenario import FEEDER_SIZE, SLOTS, Scenario

READINGS_PER_ROW_GROUP = 1_000_000
READING_FILES = {HALF_HOURLY: "readings.parquet", DAILY: "daily_readings.parquet"}


def true_thieves(meters: int, weeks: int, seed: int = 0, **options: Any) -> pl.DataFrame:
    """The `meter_id`, `attack` and `onset` of every thief, inspected or not."""
    _, thieves = _customers(Scenario(meters, weeks, seed, **options))
    return thieves.drop("position")


def simulate_fleet(meters: int, weeks: int, seed: int = 0, **options: Any) -> MemoryFleet:
    scenario = Scenario(meters, weeks, seed, **options)
    if scenario.mixed:
        raise MeterwatchError(
            "simulate_fleet holds only half-hourly meters. For mixed=True, call write_fleet and "
            "ingest its files."
        )
    tables, thieves = _customers(scenario)
    grid = list(feeders(scenario, tables["meters"], thieves))
    supply = pl.DataFrame(_long(_supplied(scenario, grid), "feeder_id"))
    tables["feeders"] = supply.with_columns(pl.col("feeder_id").cast(pl.String))
    tables["feeder_days"] = pl.concat(_complete_days(scenario, feeder) for feeder in grid)
    return MemoryFleet(_reported(scenario, grid), Tables(**tables))


def write_fleet(folder: Path, meters: int, weeks: int, seed: int = 0, **options: Any) -> None:
    """Write one Parquet file per table, named after it, holding few readings at a time.

    With `mixed=True`, some meters' days go to daily_readings.parquet or bills.parquet instead of
    readings.parquet. Every day of a meter is in at most one of the three.
    """
    scenario = Scenario(meters, weeks, seed, **options)
    tables, thieves = _customers(scenario)
    grid, kinds = feeders(scenario, tables["meters"], thieves), assign_kinds(scenario)
    step, bills = ceil(READINGS_PER_ROW_GROUP / (FEEDER_SIZE * scenario.days * SLOTS)), []
    with ExitStack() as stack:
        write_supply = stack.enter_context(_writer(folder / "feeders.parquet", "feeder_id"))
        writers = {
            kind: stack.enter_context(_writer(folder / READING_FILES[kind], "meter_id"))
            for kind in (READING_FILES if scenario.mixed else [HALF_HOURLY])
        }
        for chunk_kinds in track(list(kinds.iter_slices(step * FEEDER_SIZE)), "Simulating"):
            chunk = list(islice(grid, step))
            write_supply(_supplied(scenario, chunk))
            meter_ids = [meter_id for feeder in chunk for meter_id in feeder.meter_ids]
            reported = np.concatenate([feeder.reported for feeder in chunk])
            for kind, write_readings in writers.items():
                kwh = reported.sum(2, keepdims=True).round(3) if kind == DAILY else reported
                kwh = mask_other_kinds(scenario, chunk_kinds, kind, kwh)
                write_readings(_readings(scenario, meter_ids, kwh))
            if scenario.mixed:
                bills += [compute_bills(scenario, kinds, feeder) for feeder in chunk]
    if scenario.mixed:
        tables["bills"] = pl.concat(bills)
    for name, table in tables.items():
        with replacing(folder / f"{name}.parquet") as scratch:
            table.write_parquet(scratch)


def write_billed_fleet(folder: Path, meters: int, weeks: int, seed: int = 0) -> None:
    """Write the bills, meters and inspections of customers who are read every one to six months."""
    tables = billed_tables(meters, weeks, seed)
    for name in ("bills", "meters", "inspections"):
        rows = getattr(tables, name)
        with replacing(folder / f"{name}.parquet") as scratch:
            rows.select(each.name for each in rows if each.count()).write_parquet(scratch)


def _customers(scenario: Scenario) -> tuple[dict[str, Any], pl.DataFrame]:
    meters = customers.meters_table(scenario)
    thieves = customers.thieves_table(scenario, meters)
    tables = {
        "meters": meters,
        "inspections": customers.inspections_table(scenario, meters, thieves),
        "events": customers.events_table(scenario, meters, thieves),
    }
    return tables, thieves


def _reported(scenario: Scenario, grid: Sequence[Feeder]) -> Readings:
    ids = [meter_id for feeder in grid for meter_id in feeder.meter_ids]
    return _readings(scenario, ids, np.concatenate([feeder.reported for feeder in grid]))


def _supplied(scenario: Scenario, grid: Sequence[Feeder]) -> Readings:
    ids = [feeder.feeder_id for feeder in grid]
    return _readings(scenario, ids, np.stack([feeder.supplied for feeder in grid]))


def _readings(scenario: Scenario, ids: list[str], kwh: Floats) -> Readings:
    series, step = kwh.reshape(len(ids), -1), DAY // kwh.shape[-1]
    read = ~np.isnan(series)
    seconds = scenario.first_day * DAY + step * np.arange(series.shape[1])
    stamps = np.broadcast_to(seconds, series.shape)[read]
    return Readings(ids, np.full(len(ids), step), offsets_of(read.sum(1)), stamps, series[read])


def _complete_days(scenario: Scenario, feeder: Feeder) -> pl.DataFrame:
    columns = {
        "feeder_id": feeder.feeder_id,
        "date": (scenario.first_day + np.arange(scenario.days)).astype("datetime64[D]"),
        "supplied_kwh": feeder.supplied.sum(1),
        "metered_kwh": feeder.reported.sum((0, 2)),
    }
    return pl.DataFrame(columns, SCHEMAS["feeder_days"]).drop_nans()


def _long(readings: Readings, id_column: str) -> pa.Table:
    owner = np.repeat(np.arange(len(readings), dtype=np.int32), readings.counts)
    columns = {
        id_column: pa.DictionaryArray.from_arrays(owner, pa.array(readings.meter_ids, pa.string())),
        "timestamp": pa.array(readings.seconds * 1_000_000, pa.timestamp("us", "UTC")),
        "kwh": readings.kwh,
    }
    return pa.table(columns)


@contextmanager
def _writer(path: Path, id_column: str) -> Iterator[Callable[[Readings], None]]:
    schema = _long(Readings.concatenate([]), id_column).schema
    # Without Arrow's own schema in the file, the ids read back as text and not as categories.
    with (
        replacing(path) as scratch,
        pq.ParquetWriter(scratch, schema, compression="zstd", store_schema=False) as writer,
    ):
        yield lambda readings: writer.write_table(_long(readings, id_column))
