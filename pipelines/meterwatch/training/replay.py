"""Replaying validation meters' nights, to learn how high honest meters get in a year."""

import math

import numpy as np
import polars as pl

from meterwatch.data import split
from meterwatch.data.fleet import Fleet
from meterwatch.data.readings import DAY
from meterwatch.detectors.base import Detector, Judge
from meterwatch.scoring.context import ScoringContext
from meterwatch.scoring.scorer import Scorer
from meterwatch.trained import YearlyTail

LOOKS_A_FOLD = 15_000
"""About 300 meter-years of weeks. It bounds the time that a replay takes."""
TAIL_SHARE, MIN_TAIL = 0.1, 8
"""The tail is fitted to this share of the meters, and to at least this many."""
AMPLE_TAIL = 100
"""Enough, where none may be a thief. A longer tail only strays further from the rare peaks."""
STILL_HOLDS = 0.8
PEAKS = {"peak": pl.Float64, "last": pl.Float64, "years": pl.Float64}


def honest_meters(fleet: Fleet, truth: pl.DataFrame, looks: int) -> list[str]:
    """Those of these examples' meters that no crew found stealing, as far as `looks` reach."""
    thieves = truth.filter(source="inspected", theft=True)
    census = fleet.census().join(truth, "meter_id", "semi").join(thieves, "meter_id", "anti")
    census = census.sort("meter_id")[np.argsort(split.lottery(census["meter_id"].sort()))]
    span = (pl.col("last") - pl.col("first")).dt.total_seconds()
    needed = (span / pl.col("interval").clip(lower_bound=7 * DAY) + 1).cum_sum()
    return census.filter(needed.shift(fill_value=0) < looks)["meter_id"].to_list()


def replay(fleet: Fleet, truth: pl.DataFrame, detector: Detector, judge: Judge) -> pl.DataFrame:
    """A row of `PEAKS` per honest meter: its highest and last strength, and its time at risk."""
    parts = [pl.DataFrame(schema=PEAKS)]
    # The model is not calibrated yet, so it is asked directly and not through the status rule.
    context = ScoringContext(fleet, Scorer({}, detector.settings))
    for readings in fleet.partitions(honest_meters(fleet, truth, LOOKS_A_FOLD)):
        evidence = context.prepare_inputs(readings)
        nights = context.list_typical_nights(evidence, detector)
        strength = detector.opinions(evidence, judge, nights).strength
        rows = pl.DataFrame({"meter": nights.meters, "day": nights.days, "strength": strength})
        at_risk = pl.max("day") - pl.min("day") + detector.head_start_days
        meters = rows.drop_nans().group_by("meter", maintain_order=True)
        peaks = meters.agg(peak=pl.max("strength"), last=pl.last("strength"), years=at_risk / 365)
        parts.append(peaks.select(*PEAKS))
    return pl.concat(parts)


def yearly_tail(peaks: pl.DataFrame, unknown_thieves: float) -> YearlyTail | None:
    """An exponential tail over the highest peaks: few fleets hold enough rare ones to count them.

    `unknown_thieves` is the share of these meters that may be stealing unnoticed. Theft lasts, so
    up to that share is left out: the highest of those whose strength still holds at the end.
    """
    peaks = peaks.sort("peak", descending=True)
    size = max(math.ceil(TAIL_SHARE * peaks.height), MIN_TAIL)
    if not unknown_thieves:
        size = min(size, AMPLE_TAIL)
    lasting = (pl.col("last") >= STILL_HOLDS * pl.col("peak")) & (pl.int_range(pl.len()) < size)
    peaks = peaks.filter(~lasting | (lasting.cum_sum() > round(unknown_thieves * peaks.height)))
    years = float(peaks["years"].sum())
    if peaks.height < 2 * size or years <= 0:
        return None
    highest = peaks["peak"].to_numpy()[: size + 1]
    # The very highest count only as being that high (censoring), so no one meter sets the scale.
    censored = math.ceil(size / 10)
    excess = np.minimum(highest[:size], highest[censored]) - highest[size]
    scale = float(excess.sum() / (size - censored))
    return YearlyTail(level=highest[size], rate=size / years, scale=scale, meter_years=years)
