"""The order in which crews should hear of meters."""

import numpy as np
import polars as pl

from meterwatch.data import split
from meterwatch.data.tables import Tables, known_from, with_prices
from meterwatch.errors import unknown
from meterwatch.settings.operation import LeadSettings

_TIERS = {"lead": 0, "watch": 2, "clear": 3, "check_meter": 4, "confirmed": 5}
_SAMPLE_TIER, _LAST_TIER = 1, 6


def ranked(results: pl.DataFrame, meters: pl.DataFrame, settings: LeadSettings) -> pl.DataFrame:
    """Leads by the value they should recover, the random sample, and then each other status."""
    value = pl.col("probability") * pl.coalesce("worth_kwh", "lost_kwh") * pl.col("price_per_kwh")
    is_lead, is_clear = pl.col("status") == "lead", pl.col("status") == "clear"
    tier = pl.col("status").replace_strict(_TIERS, default=_LAST_TIER)
    return (
        with_prices(results, meters, settings.price_per_kwh)
        .with_columns(
            expected_value=pl.when(is_lead).then(value),
            random_sample=is_clear & pl.col("meter_id").is_in(_drawn(results, settings)),
            worth_visit=is_lead & (value >= settings.visit_cost).fill_null(True),
        )
        .sort(
            pl.when("random_sample").then(_SAMPLE_TIER).otherwise(tier),
            "expected_value",
            "probability",
            "meter_id",
            descending=[False, True, True, False],
            nulls_last=True,
        )
        .drop("price_per_kwh", "worth_kwh")
        .with_row_index("rank", offset=1)
        .cast({"rank": pl.Int64})
    )


def best(leads: pl.DataFrame, top: int | None) -> pl.DataFrame:
    """`top` rows, in which the random sample has its share of the visits."""
    drawn, listed = leads.filter("random_sample"), leads.filter(status="lead")
    if top is None or top >= drawn.height + listed.height:
        return leads[:top]
    count = round(top * drawn.height / (drawn.height + listed.height))
    # Not the likeliest of them, or they would be no random sample.
    kept = np.sort(np.argsort(split.lottery(drawn["meter_id"], "top"))[:count])
    return pl.concat([listed.head(top - count), drawn[kept]])


def for_crews(leads: pl.DataFrame, tables: Tables, settings: LeadSettings) -> pl.DataFrame:
    """Adds each meter's last inspection, and the columns of the meters table that are wanted."""
    visits = tables.inspections.sort(
        known_from(tables.inspections), nulls_last=True, maintain_order=True
    )
    last = visits.unique("meter_id", keep="last")
    last = last.select("meter_id", last_inspected="date", last_outcome="outcome")
    asked = tables.meters.select("meter_id", *crew_columns(tables.meters, settings))
    leads = leads.join(last, "meter_id", "left", maintain_order="left")
    return leads.join(asked, "meter_id", "left", maintain_order="left", suffix="_of_meter")


def crew_columns(meters: pl.DataFrame, settings: LeadSettings) -> list[str]:
    """Those of `leads.columns`, as the meters table spells them."""
    names = list(dict.fromkeys("_".join(name.casefold().split()) for name in settings.columns))
    for name in names:
        if name not in meters.columns[1:]:
            raise unknown("column of the meters table in leads.columns", name, meters.columns[1:])
    return names


def _drawn(results: pl.DataFrame, settings: LeadSettings) -> list[str]:
    """The random sample. It changes with the month, so that reruns agree but homes take turns."""
    if not settings.random_sample:
        return []
    month = results["scored_through"].dt.strftime("%Y-%m").fill_null("")
    tickets = split.lottery(results["meter_id"] + month, "inspection")
    return results["meter_id"].filter(tickets < settings.random_sample).to_list()
