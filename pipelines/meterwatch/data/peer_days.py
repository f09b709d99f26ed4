"""Working out, from meters' days, what each group of meters did together."""

import numpy as np
import polars as pl

from meterwatch.core.arrays import Ints
from meterwatch.core.clock import week_end
from meterwatch.core.compiled import kernel
from meterwatch.data.days import SLOTS
from meterwatch.data.peers import PEER_DAYS, groups_of

LEAD_IN = 13
"""A row depends on its own day, and on this many before it."""
MIN_PEERS = 10
"""A smaller group says nothing about the level of use."""
MIN_STOPS, MIN_STOP_SHARE = 4, 0.03
"""So many of a group must fall to zero in one half-hour for that to have a common cause."""
CHANCE_STOPS = 4
"""It also takes this many times the day's median, since coarse meters often read zero."""
MAX_CUTS = 3
"""A day with more spells of zeros is a coarse meter's, so only those of two hours count."""
MIN_BASELINE_DAYS = 3
"""The fewest earlier days whose median gives the baseline stop rate of a group's daily meters."""

_DAY = pl.col("date").cast(pl.Int32)


def peer_days(days: pl.DataFrame, meters: pl.DataFrame) -> pl.DataFrame:
    """From rows of `meter_days`. The first `LEAD_IN` days of the result lack their past."""
    if days.is_empty():
        return pl.DataFrame(schema=PEER_DAYS)
    ids = days["meter_id"].unique()
    days = days.with_columns(meter=pl.col("meter_id").cast(pl.Enum(ids)).to_physical(), day=_DAY)
    days = days.drop("meter_id").sort("meter", "day")
    transitions, changes = _compute_transitions(days), _weekly_changes(days)
    tables = []
    for column in zip(*groups_of(ids.to_list(), meters), strict=True):
        groups = pl.Series(column, dtype=pl.String)
        names = groups.drop_nulls().unique()
        codes = groups.cast(pl.Enum(names)).to_physical().cast(pl.Int32)
        grouped = transitions.with_columns(group=codes.gather(days["meter"])).drop_nulls("group")
        rows = _common_stops(_drop_baseline_stops(grouped))
        levels = _typical(changes.with_columns(group=codes.gather(changes["meter"])))
        rows = rows.join(levels, ["group", "day"], "left")
        tables.append(rows.with_columns(group=names.gather(rows["group"]), date=pl.col("day")))
    table = pl.concat(tables).select(*PEER_DAYS)
    return table.cast(PEER_DAYS)  # type: ignore[arg-type]


def _stops(days: pl.DataFrame) -> Ints:
    """Per row, a bit for each half-hour in which an hour or more of zeros began."""
    zeros, last, one = days["zeros"].to_numpy(), np.uint64(SLOTS - 1), np.uint64(1)
    follows = days.select((pl.col("meter").diff() == 0) & (pl.col("day").diff() == 1))
    # After a day without readings, nobody knows when the zeros began.
    carried = np.where(follows.to_series().fill_null(False), np.roll(zeros, 1) >> last, one)
    starts, an_hour = zeros & ~(zeros << one | carried), zeros & zeros >> one
    two_hours = an_hour & an_hour >> np.uint64(2)
    coarse = np.bitwise_count(starts) > MAX_CUTS
    return starts & np.where(coarse, two_hours, an_hour | one << last)


def _compute_transitions(days: pl.DataFrame) -> pl.DataFrame:
    """Return `day`, `stops`, `is_daily`, `had_zeros` and `resumed` per row of the sorted `days`.

    `is_daily` marks a meter read less often than hourly that also has the previous day.
    `had_zeros` is about that previous day, and `resumed` marks its end: a day without zeros.
    """
    follows = ((pl.col("meter").diff() == 0) & (pl.col("day").diff() == 1)).fill_null(False)
    had_zeros = follows & (pl.col("zeros").shift() > 0)
    return days.select(
        "day",
        stops=_stops(days),
        is_daily=follows & pl.col("standby_kw").is_null(),
        had_zeros=had_zeros,
        resumed=had_zeros & (pl.col("zeros") == 0),
    )


def _drop_baseline_stops(transitions: pl.DataFrame) -> pl.DataFrame:
    """Clear the `stops` of daily meters on each `group` and `day` where their count is ordinary.

    Daily meters all stop in the same half-hour, so the day's other half-hours give no baseline.
    The baseline is the group's median stop rate over the previous `LEAD_IN - 1` days, among the
    meters not at zero already. With fewer than `MIN_BASELINE_DAYS` of those it is the number of
    meters that resumed that day, which equals the number of stops in a steady state.
    """
    counts = (
        transitions.filter("is_daily")
        .group_by("group", "day")
        .agg(
            stop_count=(pl.col("stops") > 0).sum(),
            at_risk_count=(~pl.col("had_zeros")).sum(),
            resume_count=pl.sum("resumed"),
        )
        .filter(pl.col("at_risk_count") > 0)
        .sort("group", "day")
    )
    earlier_rate = (pl.col("stop_count") / pl.col("at_risk_count")).rolling_median_by(
        "day", f"{LEAD_IN - 1}i", min_samples=MIN_BASELINE_DAYS, closed="left"
    )
    baseline = pl.coalesce(earlier_rate.over("group") * pl.col("at_risk_count"), "resume_count")
    is_unusual = pl.col("stop_count") >= MIN_STOPS + CHANCE_STOPS * baseline
    unusual = counts.select("group", "day", is_unusual=is_unusual)
    is_kept = ~pl.col("is_daily") | pl.col("is_unusual")
    return transitions.join(unusual, ["group", "day"], "left").select(
        "group", "day", stops=pl.when(is_kept).then("stops").otherwise(0)
    )


def _common_stops(rows: pl.DataFrame) -> pl.DataFrame:
    table = rows.group_by("group", "day").agg(meters=pl.len()).with_row_index("place")
    stopping = rows.filter(pl.col("stops") > 0).join(table, ["group", "day"])
    counts = _count_bits(stopping["place"].to_numpy(), stopping["stops"].to_numpy(), table.height)
    least = np.maximum(MIN_STOPS, MIN_STOP_SHARE * table["meters"].to_numpy())
    common = counts >= (least + CHANCE_STOPS * np.median(counts, axis=1))[:, None]
    bits = common @ (np.uint64(1) << np.arange(SLOTS, dtype=np.uint64))
    return table.drop("place").with_columns(stops=bits, stopped=(counts * common).max(axis=1))


@kernel
def _count_bits(places: Ints, masks: Ints, size: int) -> Ints:
    counts = np.zeros((size, SLOTS), np.int32)
    for row in range(len(masks)):
        for slot in range(SLOTS):
            counts[places[row], slot] += np.int32(masks[row] >> np.uint64(slot) & np.uint64(1))
    return counts


def _weekly_changes(days: pl.DataFrame) -> pl.DataFrame:
    """Per meter and week, the log of its use and standby load over those of the week before."""
    weeks = (
        days.group_by("meter", day=week_end(pl.col("day") + 6))
        .agg(pl.len(), use_change=pl.mean("kwh"), standby_change=pl.median("standby_kw"))
        .filter(pl.col("len") >= 5)
        .sort("meter", "day")
    )
    follows = (pl.col("meter").diff() == 0) & (pl.col("day").diff() == 7)
    change = pl.col("use_change", "standby_change").log().diff()
    return weeks.select("meter", "day", pl.when(follows & change.is_finite()).then(change))


def _typical(changes: pl.DataFrame) -> pl.DataFrame:
    """The mean with the outer quarters clipped, which a few thieves cannot move."""

    def middle(name: str) -> pl.Expr:
        values = pl.col(name)
        inner = values.clip(values.quantile(0.25, "linear"), values.quantile(0.75, "linear"))
        return pl.when(values.count() >= MIN_PEERS).then(inner.mean().round(4))

    return changes.group_by("group", "day").agg(middle("use_change"), middle("standby_change"))
