"""What other meters used a day, over billing periods like each bill's own."""

from dataclasses import dataclass
from functools import cached_property

import polars as pl

from meterwatch.core.arrays import Floats
from meterwatch.data.bills import periods, with_use
from meterwatch.data.days import DAYS_A_MONTH

WEEKS = 4
"""A bill's peers are the bills that ended in this many whole weeks before it."""
MIN_BILLS = 10
_ALIKE = ("category", "months", "season")


@dataclass(frozen=True)
class BillPeers:
    """A figure rests only on earlier bills, so it is the same as of any later date."""

    bills: pl.DataFrame
    meters: pl.DataFrame

    @cached_property
    def table(self) -> pl.DataFrame:
        """The median by category, length and week. The whole fleet has an empty category."""
        rows = _keyed(periods(with_use(self.bills)).filter(~pl.col("unknown")), self.meters)
        everyone = rows.with_columns(category=pl.lit(""))
        return (
            pl.concat([rows.filter(pl.col("category") != ""), everyone])
            .select("category", "months", "week", rate=pl.col("kwh") / pl.col("days"))
            .join(pl.DataFrame({"later": range(1, WEEKS + 1)}), how="cross")
            .group_by("category", "months", week=pl.col("week") + pl.col("later"))
            .agg(usual=pl.median("rate"), bills=pl.len())
            .filter(pl.col("bills") >= MIN_BILLS, pl.col("usual") > 0)
            .select("category", "months", "week", "usual", season=pl.col("week") % 52)
            .sort("week")
        )

    def usual_kwh(self, billed: pl.DataFrame, meters: pl.DataFrame) -> Floats:
        """For each of these `periods`. Where peers are lacking, a year before stands in."""
        rows = _keyed(billed, meters).with_row_index().sort("week")

        def found(keys: pl.DataFrame) -> pl.Series:
            joined = keys.join_asof(self.table, on="week", by=_ALIKE, check_sortedness=False)
            return joined.sort("index")["usual"]

        return found(rows).fill_null(found(rows.with_columns(category=pl.lit("")))).to_numpy()


def _keyed(billed: pl.DataFrame, meters: pl.DataFrame) -> pl.DataFrame:
    week = pl.col("end").cast(pl.Int64) // 7
    return billed.join(
        meters.select("meter_id", "category"), "meter_id", "left", maintain_order="left"
    ).with_columns(
        pl.col("category").str.strip_chars().str.to_lowercase().fill_null(""),
        months=(pl.col("days") / DAYS_A_MONTH).round().clip(1, 6).cast(pl.Int8),
        week=week,
        season=week % 52,
    )
