"""The tables that stand beside the readings: their columns, and how batches of them combine."""

import datetime as dt
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from meterwatch.core.clock import end_of
from meterwatch.data.bill_peers import BillPeers
from meterwatch.data.peers import Peers

TABLES = ("readings", "meters", "inspections", "events", "feeders", "bills")
OUTCOMES = ("theft", "honest", "fault", "no_access")

RETRACTED = "retracted"
"""In a report, in place of an outcome: it takes back the inspection of that meter and date."""
SMALL_TABLE = 200

INSTANT = pl.Datetime("us", "UTC")
SCHEMAS: dict[str, dict[str, Any]] = {
    # `meters` may carry any further columns: they are the meter's attributes.
    "meters": {
        "meter_id": pl.String,
        "feeder_id": pl.String,
        "category": pl.String,
        "price_per_kwh": pl.Float64,
    },
    "inspections": {"meter_id": pl.String, "date": pl.Date, "outcome": pl.String},
    "events": {"meter_id": pl.String, "timestamp": INSTANT, "code": pl.String},
    "feeders": {"feeder_id": pl.String, "timestamp": INSTANT, "kwh": pl.Float64},
    # `bills` may carry any further columns: they are evidence about that bill.
    "bills": {
        "meter_id": pl.String,
        "end": pl.Date,
        "start": pl.Date,
        "months": pl.Float64,
        "kwh": pl.Float64,
        "old_reading": pl.Float64,
        "new_reading": pl.Float64,
        "serial": pl.String,
        "multiplier": pl.Float64,
        "estimated": pl.Boolean,
    },
    # Derived from readings by `data.days`. Net use is import less export.
    "meter_days": {
        "meter_id": pl.String,
        "date": pl.Date,
        "kwh": pl.Float64,
        "net_kwh": pl.Float64,
        "standby_kw": pl.Float32,  # the mean of the quietest three hours; null for daily meters
        "zeros": pl.UInt64,  # a bit for each half-hour that read zero, from midnight up
    },
    # Derived from feeders, meters and readings: only days on which both sides are complete.
    "feeder_days": {
        "feeder_id": pl.String,
        "date": pl.Date,
        "supplied_kwh": pl.Float64,
        "metered_kwh": pl.Float64,
    },
}
DETAILS: dict[str, Any] = {
    "kind": pl.String,
    "recovered_kwh": pl.Float64,
    "recovered_amount": pl.Float64,
}
"""What an inspection may also tell. The table has these columns only if a file did."""
BY_METER = ("meters", "inspections", "events", "bills")


def evidence_name(header: str) -> str:
    """A bill's further column must not take a name that has a meaning."""
    name = "_".join(header.casefold().split())
    taken = (*SCHEMAS["bills"], "use", "dial_gap", "disagreement", "stated", "event", "__day")
    return f"{name}_as_given" if name in taken else name


def with_details(inspections: pl.DataFrame) -> pl.DataFrame:
    return pl.concat([inspections, pl.DataFrame(schema=DETAILS)], how="diagonal_relaxed")


def with_prices(rows: pl.DataFrame, meters: pl.DataFrame, default: float) -> pl.DataFrame:
    """Adds `price_per_kwh`: the meter's own, or else the median of all, or else `default`."""
    prices = meters.select("meter_id", "price_per_kwh")
    usual = pl.col("price_per_kwh").fill_null(prices["price_per_kwh"].median() or default)
    return rows.join(prices, "meter_id", "left", maintain_order="left").with_columns(usual)


def known_from(inspections: pl.DataFrame) -> pl.Expr:
    """Each inspection's date. The store gives an undated one the day on which it was `reported`."""
    return pl.coalesce("date", "reported") if "reported" in inspections.columns else pl.col("date")


def empty(table: str) -> pl.DataFrame:
    return pl.DataFrame(schema=SCHEMAS[table])


@dataclass(frozen=True)
class Tables:
    """Every column in `SCHEMAS` is present; a table that nobody supplied has no rows."""

    meters: pl.DataFrame = field(default_factory=lambda: empty("meters"))
    inspections: pl.DataFrame = field(default_factory=lambda: empty("inspections"))
    events: pl.DataFrame = field(default_factory=lambda: empty("events"))
    feeders: pl.DataFrame = field(default_factory=lambda: empty("feeders"))
    feeder_days: pl.DataFrame = field(default_factory=lambda: empty("feeder_days"))
    peers: Peers = field(default_factory=Peers)
    bills: pl.DataFrame = field(default_factory=lambda: empty("bills"))
    bill_peers: BillPeers | None = None

    def as_of(self, date: dt.date, timezone: str) -> Tables:
        """What was known when this local date ended. The meters table has no dates, and stays."""
        stamped = pl.col("timestamp").dt.epoch("s") < end_of(date, timezone)
        dated = pl.col("date") <= date
        return Tables(
            self.meters,
            self.inspections.filter(known_from(self.inspections) <= date),
            self.events.filter(stamped),
            self.feeders.filter(stamped),
            self.feeder_days.filter(dated),
            Peers(self.peers.table.filter(dated)),
            self.bills.filter(pl.col("end") <= date),
            self.bill_peers,
        )


KEYS = {
    "meters": ["meter_id"],
    "inspections": ["meter_id", "date"],
    "events": ["meter_id", "timestamp", "code"],
    "feeders": ["feeder_id", "timestamp"],
    "bills": ["meter_id", "end", "serial"],
}


def combine(table: str, frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """A later row replaces an earlier one. A meter keeps attributes that the later file lacks."""
    if not frames:
        return empty(table)
    rows = pl.concat([empty(table), *frames], how="diagonal_relaxed")
    if table == "inspections":
        return _drop_superseded_inspections(rows)
    if table != "meters":
        return rows.unique(KEYS[table], keep="last", maintain_order=True)
    source = pl.Series([at for at, frame in enumerate(frames) for _ in range(len(frame))])
    latest = [
        pl.col(name)
        .filter(pl.col("__source").is_in([at for at, f in enumerate(frames) if name in f.columns]))
        .last()
        for name in rows.columns[1:]
    ]
    grouped = rows.with_columns(__source=source).group_by("meter_id", maintain_order=True)
    return grouped.agg(latest).cast(SCHEMAS["meters"])  # type: ignore[arg-type]


def _drop_superseded_inspections(rows: pl.DataFrame) -> pl.DataFrame:
    """Keep the last row of each inspection, unless that row `is_retraction`.

    An inspection is identified by its meter and date. An undated one is identified by the day it
    was reported, and there a `no_access` is another visit, not a correction.
    """
    undated_key = pl.struct(day=known_from(rows), is_no_access=pl.col("outcome") == "no_access")
    key = pl.struct(*KEYS["inspections"], pl.when(pl.col("date").is_null()).then(undated_key))
    rows = rows.filter(key.is_last_distinct())
    if "is_retraction" not in rows.columns:
        return rows
    return rows.filter(pl.col("is_retraction").ne_missing(True)).drop("is_retraction")


def narrowed(table: pl.DataFrame, column: str, wanted: Collection[str]) -> pl.DataFrame:
    """The wanted rows, and perhaps others: a small table is quicker to read than to filter."""
    return table if table.height <= SMALL_TABLE else table.filter(table[column].is_in(list(wanted)))
