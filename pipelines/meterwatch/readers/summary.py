"""A row per meter that says all that validation needs to know, so that it scales with the fleet."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from meterwatch.core.arrays import Floats, Ints
from meterwatch.data.readings import Readings
from meterwatch.data.series.channels import Channel, has_channels, meters_of
from meterwatch.data.series.rows import count_by_meter
from meterwatch.data.series.sums import sum_channels

# Counts that the reader keeps while it turns rows into readings.
COUNTS = (
    "rows", "empty", "duplicates", "corrected", "off_grid", "interval_changed", "skipped_hour",
    "negative", "too_large", "varying", "counting_up", "register", "register_gaps",
    "register_resets", "superseded", "varying_negative",
)  # fmt: skip
SPIKE = 50  # times the meter's mean
_ADDITIVE = ("readings", "total_kwh", "export_kwh", "gaps", "zeros", "spikes", "estimated")


def row_counts(keys: list[str], tally: Mapping[str, Ints]) -> pl.DataFrame:
    """What became of the rows of each meter or channel."""
    ids = pl.Series(meters_of(keys), dtype=pl.String)
    return pl.DataFrame(
        {"meter_id": ids, **{name: tally[name].astype(np.int32) for name in COUNTS}}
    )


@dataclass(frozen=True)
class Partition:
    """Whole meters of a file."""

    channels: Readings  # as they are stored
    readings: Readings  # summed
    counted: pl.DataFrame  # what became of each meter's rows, in the order of `readings`

    @classmethod
    def of(cls, channels: Readings, counted: pl.DataFrame) -> Partition:
        """`counted` may have several rows for a meter."""
        incomplete = Counter[str]()
        readings = sum_channels([channels], incomplete=incomplete)
        if counted["meter_id"].to_list() != readings.meter_ids:
            counted = _of_meters(counted.group_by("meter_id").sum(), readings.meter_ids)
        lacking = np.array([incomplete[meter] for meter in readings.meter_ids], np.int64)
        return cls(channels, readings, counted.with_columns(incomplete=lacking))


def summarise(partition: Partition) -> pl.DataFrame:
    """`first` and `last` are in UTC seconds. For a meter without a whole reading, such as one
    with only export or one dial reading so far, they and `export_kwh` are those of its channels.
    """
    summary = _summary(partition.readings, partition.counted)
    stored = {"stored": "readings", "stored_first": "first", "stored_last": "last"}
    if not has_channels(partition.channels.meter_ids):
        return summary.with_columns(**stored)
    series = partition.channels
    channels = [Channel.of(key) for key in series.meter_ids]
    exported = np.array([each.export and not each.dial for each in channels])
    ids = pl.DataFrame({"meter_id": [each.meter_id for each in channels]})
    figures = (
        _summary(series, ids)
        .with_columns(exported=pl.col("total_kwh") * exported)
        .filter(pl.col("readings") > 0)
        .group_by("meter_id")
        .agg(
            pl.sum("exported"),
            stored=pl.sum("readings"),
            stored_first=pl.min("first"),
            stored_last=pl.max("last"),
        )
    )
    whole = pl.col("readings") > 0
    return (
        summary.join(figures, "meter_id", "left", maintain_order="left")
        .fill_null(0)
        .with_columns(
            first=pl.when(whole).then("first").otherwise("stored_first"),
            last=pl.when(whole).then("last").otherwise("stored_last"),
            export_kwh=pl.when(whole).then("export_kwh").otherwise("exported"),
        )
        .drop("exported")
    )


def _of_meters(rows: pl.DataFrame, meter_ids: list[str]) -> pl.DataFrame:
    return pl.DataFrame({"meter_id": meter_ids}).join(rows, "meter_id", maintain_order="left")


def _summary(readings: Readings, counted: pl.DataFrame) -> pl.DataFrame:
    """`interval` and `mean_kwh` are of each meter's finest series, and the rest of all of them."""
    finest, *coarser = readings.levels
    summary = _summarize_series(finest, counted)
    for level in coarser:
        other = _summarize_series(level, counted)
        has_rows = other["readings"] > 0
        summary = summary.with_columns(
            *(pl.col(name) + other[name] for name in _ADDITIVE),
            first=pl.min_horizontal("first", pl.when(has_rows).then(other["first"])),
            last=pl.max_horizontal("last", pl.when(has_rows).then(other["last"])),
        )
    return summary


def _summarize_series(readings: Readings, counted: pl.DataFrame) -> pl.DataFrame:
    counts, intervals, export = readings.counts, readings.intervals, readings.export_kwh
    total = _sums(readings, readings.kwh)
    mean = total / np.maximum(counts, 1)
    last = readings.last_seconds()
    first = last.copy()
    first[counts > 0] = readings.seconds[readings.offsets[:-1][counts > 0]]
    slots = np.rint((last - first) / np.maximum(intervals, 1)).astype(np.int64) + 1
    estimated = np.zeros(0, bool) if readings.estimated is None else readings.estimated
    return counted.with_columns(
        interval=intervals,
        first=first,
        last=last,
        readings=counts,
        total_kwh=total,
        export_kwh=np.zeros(len(readings)) if export is None else _sums(readings, export),
        mean_kwh=mean,
        gaps=np.where(counts > 0, (slots - counts).clip(0), 0),
        zeros=count_by_meter(readings, readings.kwh == 0),
        spikes=count_by_meter(readings, readings.kwh > np.repeat(SPIKE * mean, counts)),
        estimated=count_by_meter(readings, estimated),
    )


def _sums(readings: Readings, values: Floats) -> Floats:
    sums, present = np.zeros(len(readings)), readings.counts > 0
    sums[present] = np.add.reduceat(values, readings.offsets[:-1][present])
    return sums
