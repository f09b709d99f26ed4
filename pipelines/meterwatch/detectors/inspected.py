"""Examples whose labels come from inspections."""

from collections.abc import Callable, Iterator

import numpy as np
import polars as pl

from meterwatch.data import split
from meterwatch.data.days import MeterDays
from meterwatch.data.fleet import Fleet
from meterwatch.data.readings import DAY
from meterwatch.data.series.rows import owners
from meterwatch.data.tables import Tables, known_from, with_details, with_prices
from meterwatch.data.timeline import LATEST
from meterwatch.detectors.base import TRUTH, Cases, Examples, Request
from meterwatch.detectors.evidence import Evidence
from meterwatch.detectors.exemptions import exempt_meters
from meterwatch.detectors.pool import for_request
from meterwatch.settings import Settings

STALE = pl.duration(days=120)
"""An inspection this long after a meter's next reading was due says nothing about its readings."""
CHUNK = 20_000
ANY_KIND = "theft"
"""The kind of a theft whose inspection names none."""
CAUSES = (
    "are of meters with no readings or bills",
    "came before the meter had history enough",
    "came over 120 days after its readings or bills stopped",
)
"""Why an inspection can label nothing."""


def usable_inspections(fleet: Fleet, meters: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """The `meter_id`, `date`, `theft`, `kind` and recovery of each visit that can label readings.

    `cutoff` is the last day that it labels: the day before `date`, since a visit changes that
    day's use, or for an undated inspection the day it was reported. It is null if both are unknown.
    `meters` are rows of the census, with `ready`: when the meter first had enough history.
    """
    return labels(fleet, meters, settings).filter(pl.col("cause").is_null())


def labels(fleet: Fleet, meters: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """Every visit that found theft or honest use, with the `cause` if it cannot be used."""
    tables, date = fleet.tables, pl.col("date")
    known_day = known_from(tables.inspections)
    due = pl.col("last") + pl.duration(seconds="interval")
    cause = (
        pl.when(pl.col("last").is_null())
        .then(pl.lit(CAUSES[0]))
        .when(
            (pl.col("ready") > pl.col("last")).fill_null(True)
            | (known_day < pl.col("ready").dt.date())
        )
        .then(pl.lit(CAUSES[1]))
        .when(date > (due + STALE).dt.date())
        .then(pl.lit(CAUSES[2]))
    )
    visits = with_details(tables.inspections).filter(
        pl.col("outcome").is_in(["theft", "honest"]),
        ~pl.col("meter_id").is_in(list(exempt_meters(tables, settings))),
    )
    as_kwh = pl.col("recovered_amount") / pl.col("price_per_kwh").replace(0, None)
    return (
        with_prices(visits, tables.meters, settings.leads.price_per_kwh)
        .join(meters, "meter_id", "left")
        .select(
            *("meter_id", "date"),
            # The utility's own words name figures in MLflow, which allows few other characters.
            pl.col("kind").str.to_lowercase().str.replace_all(r"\W+", "_").str.slice(0, 40),
            cutoff=pl.coalesce(date - pl.duration(days=1), known_day),
            theft=pl.col("outcome") == "theft",
            recovered_kwh=pl.coalesce(as_kwh, "recovered_kwh"),
            cause=cause,
        )
        .sort("meter_id", "date")
    )


def wastage(labelled: pl.DataFrame) -> str | None:
    """Which `labels` would be discarded, if most would."""
    discarded = labelled["cause"].drop_nulls()
    if 2 * len(discarded) <= labelled.height:
        return None
    counts = (f"{count:,} {cause}" for cause, count in discarded.value_counts(sort=True).rows())
    return f"{len(discarded):,} of {labelled.height:,} inspections: {', and '.join(counts)}"


def shortage(inspections: pl.DataFrame, least: int) -> str | None:
    """What is lacking, if fewer than `least` meters were found stealing, or found honest."""
    thieves, honest = (inspections.filter(theft=t)["meter_id"].n_unique() for t in (True, False))
    if min(thieves, honest) >= least:
        return None
    return (
        f"inspections that found {least} thefts and {least} honest meters, with readings before "
        f"them (there are {thieves} and {honest})"
    )


def inspected_examples(
    fleet: Fleet,
    inspections: pl.DataFrame,
    request: Request,
    settings: Settings,
    build_cases: Callable[[MeterDays, Tables], Cases],
) -> Iterator[Examples]:
    """One example per inspection, made by `build_cases` from the days up to its `cutoff`."""
    meter_ids = for_request(inspections["meter_id"].unique().sort().to_list(), request)
    if request.purpose == "review":  # training takes them all: inspections are too scarce to cap
        meter_ids = [meter_ids[i] for i in np.argsort(split.lottery(meter_ids))[: request.limit]]
    for readings in fleet.partitions(meter_ids):
        summed = Evidence(readings, fleet.tables, settings).days
        places = pl.DataFrame({"meter_id": summed.meter_ids}, {"meter_id": pl.String})
        visits = inspections.join(places.with_row_index(), on="meter_id", maintain_order="left")
        for some in visits.iter_slices(CHUNK):
            cutoffs = some["cutoff"].to_physical().fill_null(LATEST).to_numpy()
            past = summed.select(some["index"].to_numpy()).ended_by(cutoffs, "UTC")
            cases = build_cases(past, fleet.tables)
            yield Examples(cases.arrays, _truth(some, past)[cases.meters])


def _daily_kwh(summed: MeterDays) -> pl.Series:
    kwh, days = (
        np.bincount(owners(summed), each, len(summed)) for each in (summed.kwh, summed.lengths)
    )
    return pl.Series(kwh / np.maximum(days, 1))


def _truth(visits: pl.DataFrame, past: MeterDays) -> pl.DataFrame:
    theft = pl.col("theft")
    known = visits.select(
        *("meter_id", theft, "recovered_kwh"),
        group=pl.when(theft).then(pl.lit("attack")).otherwise(pl.lit("honest")),
        kind=pl.when(theft).then(pl.col("kind").fill_null(ANY_KIND)).otherwise(pl.lit("none")),
        source=pl.lit("inspected"),
        through=pl.Series(past.last_seconds() // DAY).cast(pl.Date),
        daily_kwh=_daily_kwh(past.measured()),
        undated=pl.col("date").is_null(),
    )
    return pl.concat([pl.DataFrame(schema=TRUTH), known], how="diagonal")
