"""From bills as they were issued to the energy used in each period."""

import numpy as np
import polars as pl

from meterwatch.core.arrays import Flags, Floats, Ints
from meterwatch.core.compiled import kernel
from meterwatch.data.timeline import NO_DAY

WRAP = 0.3
"""A dial has rolled over if that explains its fall with less than this share of one turn."""
START_SLACK, MONTHS_SLACK = 1, 20
"""Days by which a stated start, or a count of months, may miss the end of the bill before."""
MAX_MISSED = 12
"""A jump in the dial of up to this many bills' use is taken for bills that are missing."""
LONG_GAP = 1.75
"""Without dials or a start, a gap of this many usual periods may hold a missing bill."""


def with_use(bills: pl.DataFrame) -> pl.DataFrame:
    """Each bill once, by meter and date, with what its figures imply.

    | `use` | kWh: as billed, or else from the dials. A credit is negative |
    | `dial_gap` | kWh between the dial at the bill before and this bill's old reading |
    | `disagreement` | billed kWh, less what the dials show |
    """
    follows = pl.all_horizontal(pl.col(c).eq_missing(pl.col(c).shift()) for c in _DIAL)
    before = pl.when(follows).then(pl.col("new_reading").shift())
    multiplier = pl.when(pl.col("multiplier") > 0).then("multiplier").otherwise(1)
    after_estimate = follows & pl.col("estimated").shift()
    turned = _turned(pl.coalesce("old_reading", before), after_estimate) * multiplier
    if 0 < bills["serial"].null_count() < bills.height:
        known = pl.col("serial").forward_fill().over("meter_id")
        bills = bills.sort("end", maintain_order=True).with_columns(known)
    return (
        bills.unique([*_DIAL, "end"], keep="last", maintain_order=True)
        .sort(*_DIAL, "end")
        .with_columns(
            use=pl.coalesce("kwh", turned),
            dial_gap=(pl.col("old_reading") - before) * multiplier,
            disagreement=(pl.col("kwh") - turned).round(3),
        )
        # On the day of a swap, the new meter's bill comes last: it has no bill before it.
        .sort("meter_id", "end", ~follows, maintain_order=True)
    )


_DIAL = ("meter_id", "serial")


def _turned(old: pl.Expr, after_estimate: pl.Expr) -> pl.Expr:
    """How far the dial went. After an estimate it may go back, even through zero."""
    new = pl.col("new_reading")
    turn = pl.lit(10.0).pow(pl.max_horizontal(old, new, 1).log10().floor() + 1)
    forward = (turn >= 10_000) & (new - old + turn < WRAP * turn)
    backward = after_estimate & (turn >= 10_000) & (old - new + turn < WRAP * turn / 10)
    return new - old + pl.when(forward).then(turn).when(backward).then(-turn).otherwise(0)


def periods(bills: pl.DataFrame) -> pl.DataFrame:
    """A row per meter and `end`, from the output of `with_use`. No row depends on a later one.

    | `kwh`, `days` | the use since the last actual reading, so an estimate's error is undone |
    | `unknown` | the bill was estimated, or does not tell its use or its period |
    | `billed` | the kWh that the bill adds to those before it |
    """
    start, end = pl.col("start"), pl.col("end")
    by_months = end.dt.offset_by(pl.format("-{}mo", pl.col("months").round().cast(pl.Int64)))
    # From 1 to 31 January is 31 days, and so is 1 January to 1 February.
    inclusive = (end + pl.duration(days=1)).dt.day() == start.dt.day()
    stated = pl.coalesce(start.to_physical() - inclusive.cast(pl.Int32), by_months.to_physical())
    rows = (
        bills.with_columns(stated=stated)
        .group_by("meter_id", "end", maintain_order=True)
        .agg(
            pl.col("stated").min().fill_null(NO_DAY),
            slack=pl.col("start").count().gt(0),
            use=pl.col("use").sum(),
            untold=pl.col("use").has_nulls(),
            gap=pl.col("dial_gap").max().fill_null(np.nan),
            dials=pl.col("new_reading").count().gt(0),
            estimated=pl.col("estimated").any(),
        )
    )
    opens = rows["meter_id"].ne_missing(rows["meter_id"].shift()).to_numpy()
    ends = rows["end"].to_physical().to_numpy().astype(np.int64)
    billed = np.where(rows["untold"], np.nan, rows["use"])
    slack = np.where(rows["slack"], START_SLACK, MONTHS_SLACK)
    known = (rows[name].to_numpy(writable=True) for name in ("stated", "gap", "dials"))
    starts, kwh = _own_periods(opens, ends, billed, slack, *known)
    unknown = _undo_estimates(opens, starts, ends, kwh, rows["estimated"].to_numpy(writable=True))
    days = np.where(starts == NO_DAY, 30, np.maximum(ends - starts, 1))
    return rows.select("meter_id", "end").with_columns(
        kwh=np.where(unknown, 0, kwh), days=days, unknown=unknown, billed=np.nan_to_num(billed)
    )


@kernel
def _own_periods(
    opens: Flags, ends: Ints, billed: Floats, slack: Ints, stated: Ints, gaps: Floats, dials: Flags
) -> tuple[Ints, Floats]:
    """The day before each period, and its use. Takes what was billed twice off `billed`."""
    starts, kwh, first = stated.astype(np.int64), billed.copy(), 0
    for row in range(len(ends)):
        if opens[row]:
            first = row
            continue
        previous = ends[row - 1]
        if stated[row] == NO_DAY:
            starts[row] = previous
            if gaps[row] > 0:
                is_missed = gaps[row] <= MAX_MISSED * max(kwh[row], 1)
                kwh[row] += gaps[row] if is_missed else np.nan
            elif not dials[row] and row - first >= 2:
                own = slice(first + 1, row + 1)
                starts[row] = _likelier_start(starts[own], ends[own], kwh[own])
        elif gaps[row] == 0 or abs(stated[row] - previous) <= slack[row]:
            starts[row] = previous
        elif stated[row] < previous:
            for other in range(first, row):
                if starts[other] != NO_DAY and ends[other] > stated[row]:
                    shared = (ends[other] - stated[row]) / max(ends[other] - starts[other], 1)
                    kwh[row] -= min(shared, 1) * kwh[other]
            starts[row], billed[row] = previous, kwh[row]
    return starts, kwh


@kernel
def _likelier_start(starts: Ints, ends: Ints, kwh: Floats) -> int:
    """A late bill may cover the whole gap, or one before it may be missing. Spreading one period's
    use over two would look like theft, so take the reading that is nearer to its earlier use."""
    usual, gap = np.median(ends[:-1] - starts[:-1]), ends[-1] - starts[-1]
    if gap < LONG_GAP * usual:
        return starts[-1]
    days_used = kwh[-1] / np.median(kwh[:-1] / (ends[:-1] - starts[:-1]))
    return ends[-1] - int(usual) if days_used**2 < usual * gap else starts[-1]


@kernel
def _undo_estimates(opens: Flags, starts: Ints, ends: Ints, kwh: Floats, estimated: Flags) -> Flags:
    """Join each estimate to the bill that follows it, and say which rows tell no use."""
    for row in range(len(ends)):
        if not opens[row] and estimated[row - 1] and starts[row] == ends[row - 1]:
            starts[row] = starts[row - 1]
            kwh[row] += kwh[row - 1]
    return estimated | (starts == NO_DAY) | (starts >= ends) | ~(kwh >= 0)
