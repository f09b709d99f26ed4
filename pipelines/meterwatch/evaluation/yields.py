"""What visits to the meters on a list found. Only an inspected meter has a label."""

import datetime as dt
from dataclasses import dataclass

import numpy as np
import polars as pl

from meterwatch.data.tables import Tables, with_details, with_prices
from meterwatch.ml.metrics import Estimate, by_meter, wilson
from meterwatch.settings import Settings

VISIT_DELAY = dt.timedelta(days=90)
"""A visit counts for a listing if it came by this long after the meter left the list."""
PER = 100


@dataclass(frozen=True)
class Yield:
    """Figures are per hundred visits, with 95% intervals. They are None without a basis."""

    name: str
    listed: int
    visits: int
    hits: Estimate | None
    kwh: Estimate | None
    money: Estimate | None


def yield_of(name: str, listings: pl.DataFrame, tables: Tables, settings: Settings) -> Yield:
    """`listings` have `meter_id`, `opened` and `closed`. Each counts its first visit, once."""
    visits = _visits(tables, settings)
    date = pl.col("date")
    in_time = (date >= pl.col("opened")) & (date <= pl.col("closed") + VISIT_DELAY).fill_null(True)
    made = listings.select("meter_id", "opened", "closed").join(visits, "meter_id").filter(in_time)
    first = made.sort("date", "meter_id").unique(
        ["meter_id", "opened"], keep="first", maintain_order=True
    )
    found = first.unique(["meter_id", "date"], maintain_order=True)
    if found.is_empty():
        return Yield(name, listings.height, 0, None, None, None)
    hits = wilson(int(found["theft"].sum()), found.height)
    recovered = (_recovered(found, column) for column in ("kwh", "money"))
    return Yield(name, listings.height, found.height, _per_hundred(hits), *recovered)


def _visits(tables: Tables, settings: Settings) -> pl.DataFrame:
    """Those with a date that settled something. Either figure of a recovery gives the other."""
    settled = with_details(tables.inspections).filter(pl.col("outcome") != "no_access")
    price = pl.col("price_per_kwh").replace(0, None)
    return with_prices(
        settled.drop_nulls("date"), tables.meters, settings.leads.price_per_kwh
    ).select(
        "meter_id",
        "date",
        theft=pl.col("outcome") == "theft",
        kwh=pl.coalesce("recovered_kwh", pl.col("recovered_amount") / price),
        money=pl.coalesce("recovered_amount", pl.col("recovered_kwh") * price),
    )


def _recovered(found: pl.DataFrame, column: str) -> Estimate | None:
    """A theft without a figure is taken to be like those that have one."""
    theft, values = found["theft"].to_numpy(), found[column].to_numpy()
    told = theft & ~np.isnan(values)
    if not told.any():
        return None

    def mean(rows: np.ndarray) -> float:
        own = values[rows][told[rows]]
        return float(theft[rows].mean() * own.mean()) if len(own) else 0.0

    return _per_hundred(by_meter(mean, found["meter_id"].to_list()))


def _per_hundred(estimate: Estimate) -> Estimate:
    return Estimate(*(PER * each for each in estimate))


def fleet_rate(sample: Yield, leads: Yield, open_leads: int, meters: int) -> Estimate | None:
    """Thefts per hundred meters. The sample is drawn from the meters that are not leads."""
    if sample.hits is None:
        return None
    share, among_leads = open_leads / meters, leads.hits or Estimate(sample.hits.value, 0, PER)
    pairs = zip(sample.hits, among_leads, strict=True)
    return Estimate(*((1 - share) * others + share * listed for others, listed in pairs))
