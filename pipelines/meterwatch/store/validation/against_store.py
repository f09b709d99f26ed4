"""A new batch beside what the store already knows of the same meters."""

import polars as pl

from meterwatch.data.readings import DAY, HOUR
from meterwatch.data.series.intervals import LASTING_STEPS
from meterwatch.readers.options import ReadOptions
from meterwatch.readers.rules import scale_rule
from meterwatch.settings import Settings
from meterwatch.store import Store
from meterwatch.store.validation.findings import Finding
from meterwatch.store.validation.profile import Profile

# Looking no further back keeps the cost of a daily ingest the same from day to day.
ENOUGH_METERS = 200
MOST_BATCHES = 60
MAX_TOTAL_RATIO = 4


def compare_with_store(
    found: Profile, store: Store, options: ReadOptions, settings: Settings
) -> None:
    """Adds the rule on scale, unless the user has vouched for it."""
    summary = found.figures.get("readings")
    if summary is None or options.logged:
        return
    past = _past(summary, store)
    if past.is_empty():
        return
    both = summary.join(past, "meter_id", "left", suffix="_past", maintain_order="left")
    interval, earlier = pl.col("interval"), pl.col("interval_past")
    sure = (pl.col("readings") > LASTING_STEPS) & (pl.col("readings_past") > LASTING_STEPS)
    # Without two sure intervals, readings are compared as if they were equally long.
    per_hour = pl.when(sure & (interval > 0) & (earlier > 0)).then(earlier / interval).otherwise(1)
    scale = pl.when(pl.col("mean_kwh") > 0).then(pl.col("mean_kwh") / pl.col("mean_kwh_past"))
    both = both.with_columns(scale=_allow_for_totals(scale * per_hour, sure))
    if changed := len(both.filter(sure, interval != earlier)):
        advice = "meters had another interval in an earlier batch; each day uses the finest data"
        found.findings.append(Finding("interval_differs", changed, advice))
    if not options.any_scale:
        found.figures["readings"] = both.select(*summary.columns, "scale")
        found.rules["readings"].append(scale_rule(settings.reading.max_scale_change))


def _allow_for_totals(scale: pl.Expr, is_sure: pl.Expr) -> pl.Expr:
    """Return 1 where the intervals are not `is_sure`, and `scale` is about that between a daily
    total and one interval reading. One row per meter does not show which of the two it is."""
    interval, earlier = pl.col("interval"), pl.col("interval_past")
    as_total = pl.when(earlier.is_between(1, HOUR) & ~interval.is_between(1, HOUR))
    as_reading = as_total.then(scale * earlier / DAY).when(
        interval.is_between(1, HOUR) & ~earlier.is_between(1, HOUR)
    )
    adjusted = as_reading.then(scale * DAY / interval)
    is_explained = ~is_sure & adjusted.is_between(1 / MAX_TOTAL_RATIO, MAX_TOTAL_RATIO)
    return pl.when(is_explained).then(1.0).otherwise(scale)


def _past(summary: pl.DataFrame, store: Store) -> pl.DataFrame:
    """The newest figures of some of the same meters."""
    wanted, known = summary.select("meter_id"), pl.DataFrame()
    batches = [batch for batch in store.manifest.batches if batch.parts and not batch.logged]
    for batch in batches[: -MOST_BATCHES - 1 : -1]:
        for index in store.index(batch):
            shared = index.filter(pl.col("mean_kwh") > 0).join(wanted, "meter_id", "semi")
            wanted = wanted.join(shared, "meter_id", "anti")
            known = pl.concat([known, shared], how="diagonal")
            if len(known) >= ENOUGH_METERS or wanted.is_empty():
                return known
    return known
