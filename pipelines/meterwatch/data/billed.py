"""Billed meters beside those that send readings."""

from collections.abc import Collection, Iterator

import numpy as np
import polars as pl

from meterwatch.data.bills import periods, with_use
from meterwatch.data.days import MeterDays, combine_days, meter_days
from meterwatch.data.outlier_timestamps import drop_outlier_bills
from meterwatch.data.readings import DAY, Readings, create_empty, offsets_of
from meterwatch.data.tables import INSTANT, Tables, narrowed

METERS_PER_PARTITION = 20_000


def totals(readings: Readings, tables: Tables, timezone: str) -> MeterDays:
    """Each meter's days, with its bills for the days that its readings do not cover."""
    if isinstance(readings, MeterDays) or tables.bills.is_empty():
        return meter_days(readings, timezone)
    bills = drop_outlier_bills(billed_periods(readings.meter_ids, tables), readings)
    return combine_days([meter_days(readings, timezone), bills])


def billed_periods(meter_ids: list[str], tables: Tables) -> MeterDays:
    """A meter that is named twice gets its rows twice."""
    places = pl.DataFrame({"meter_id": meter_ids}, {"meter_id": pl.String}).with_row_index("place")
    rows = periods(with_use(narrowed(tables.bills, "meter_id", meter_ids)))
    rows = places.join(rows, "meter_id").sort("place", "end")
    peers, meters = tables.bill_peers, narrowed(tables.meters, "meter_id", meter_ids)
    return MeterDays(
        meter_ids,
        np.full(len(meter_ids), DAY),
        offsets_of(np.bincount(rows["place"], minlength=len(meter_ids))),
        rows["end"].cast(pl.Int64).to_numpy() * DAY,
        rows["kwh"].to_numpy(writable=True),
        rows["unknown"].to_numpy(writable=True),
        spans=rows["days"].to_numpy(writable=True),
        usual_kwh=peers.usual_kwh(rows, meters) if peers else None,
    )


def billed_only(bills: pl.DataFrame, read: Collection[str]) -> list[str]:
    """The meters that have bills, and are not among those `read`."""
    ids = bills["meter_id"].unique().sort()
    return ids.filter(~ids.is_in(list(read))).to_list()


def without_readings(meter_ids: list[str]) -> Iterator[Readings]:
    """Partitions that only name their meters: bills are in the fleet's tables."""
    for first in range(0, len(meter_ids), METERS_PER_PARTITION):
        yield create_empty(meter_ids[first : first + METERS_PER_PARTITION])


def with_billed(census: pl.DataFrame, bills: pl.DataFrame) -> pl.DataFrame:
    """Return `census` with `last` extended to each meter's last bill, and a row for each meter
    that has only bills, whose interval is their mean."""
    if bills.is_empty():
        return census
    end, count = pl.col("end").cast(INSTANT), pl.col("end").n_unique().cast(pl.Int64)
    step = (end.max() - end.min()).dt.total_seconds() // (count - 1).clip(1)
    billed = bills.group_by("meter_id", maintain_order=True).agg(
        interval=step.clip(2 * DAY), first=end.min(), last=end.max(), readings=count
    )
    last_bills = billed.select("meter_id", last_bill="last")
    read = census.join(last_bills, "meter_id", "left", maintain_order="left")
    read = read.with_columns(last=pl.max_horizontal("last", "last_bill")).drop("last_bill")
    return pl.concat([read, billed.join(census, "meter_id", "anti", maintain_order="left")])
