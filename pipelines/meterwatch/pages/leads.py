"""The inspection list as one page, with a plot of the evidence for each lead."""

import datetime as dt
from typing import Any

import numpy as np
import polars as pl
from markupsafe import Markup

from meterwatch.core import clock
from meterwatch.core.arrays import Floats, Ints
from meterwatch.data.billed import totals
from meterwatch.data.days import MeterDays
from meterwatch.data.fleet import Fleet
from meterwatch.data.readings import DAY, HOUR, Readings
from meterwatch.data.tables import Tables
from meterwatch.detectors.balance.losses import feeder_loss
from meterwatch.pages.feeder import loss_plots
from meterwatch.pages.layout import render
from meterwatch.pages.plots import Line, date_ticks, line_plot
from meterwatch.scoring.results import REASON_SEPARATOR
from meterwatch.scoring.sources import BalanceSource
from meterwatch.settings.operation import LeadSettings

MAX_PLOTS = 200
"""Pass the readings of this many of the best leads. The others are listed without a plot."""
MAX_LISTED = 5000
SHOWN_DAYS = 84
SHOWN_PERIODS = 24
"""Of a meter that is read less often than daily."""
MAX_OTHERS = 500
"""Of the meters that are watched, and of those for the meter team."""


def leads_page(
    leads: pl.DataFrame,
    readings: Readings,
    timezone: str,
    unexplained_feeders: pl.DataFrame | None = None,
    common_causes: pl.DataFrame | None = None,
    tables: Tables | None = None,
    settings: LeadSettings | None = None,
    fleet: Fleet | None = None,
) -> str:
    """`leads` is the output of `score`, best first. Meters that need no action are only counted.

    The plots of a lead from the feeder balance need the `fleet`.
    """
    settings = settings or LeadSettings()
    sampled = pl.col("random_sample") if "random_sample" in leads.columns else pl.lit(False)
    wanted = leads.filter((pl.col("status") == "lead") | sampled)
    rows = wanted.head(MAX_LISTED).to_dicts()
    position = {meter_id: meter for meter, meter_id in enumerate(readings.meter_ids)}
    totalled = totals(readings, tables or Tables(), timezone)
    for place, row in enumerate(rows):
        meter = position.get(row["meter_id"]) if place < MAX_PLOTS else None
        row["reasons"] = row["reasons"].split(REASON_SEPARATOR) if row["reasons"] else []
        if meter is None:
            row["plots"] = []
        elif row["detector"] == BalanceSource.name and fleet:
            row["plots"] = loss_plots(feeder_loss(fleet, row["meter_id"], timezone))
        else:
            row["plots"] = evidence_plots(readings, totalled, meter, row["onset"], timezone)
    return render(
        "leads.html",
        rows=rows,
        settings=settings,
        worth=leads["worth_visit"].sum() if settings.visit_cost else None,
        returns=_returns(leads, settings.visit_cost),
        crew_columns=leads.columns[leads.columns.index("last_outcome") + 1 :]
        if "last_outcome" in leads
        else [],
        wanted=wanted.height,
        counts=dict(leads["status"].value_counts().rows()),
        through=leads["scored_through"].max(),
        feeders=unexplained_feeders,
        max_plots=MAX_PLOTS,
        causes=[] if common_causes is None else common_causes.to_dicts(),
        others={
            s: leads.filter(status=s).head(MAX_OTHERS).to_dicts() for s in ("watch", "check_meter")
        },
    )


def _returns(leads: pl.DataFrame, cost: float) -> Markup | None:
    """What the first so many visits should recover, beside what they cost."""
    values = leads.get_column("expected_value", default=pl.Series(dtype=pl.Float64)).drop_nulls()
    if len(values) < 2:
        return None
    visits = np.unique(np.linspace(0, len(values), 200).astype(int))
    lines = [Line("expected to recover", visits, np.append(0, values.cum_sum())[visits])]
    if cost:
        lines.insert(0, Line("cost of the visits", visits, cost * visits, "other"))
    ticks = {float(at): f"{at:,}" for at in np.linspace(0, len(values), 5).astype(int)}
    return line_plot("Yield, by number of visits", lines, ticks, size=(460, 190))


def evidence_plots(
    readings: Readings, totalled: MeterDays, meter: int, onset: dt.date | None, timezone: str
) -> list[Markup]:
    own = readings.select(np.array([meter])).measured().drop_superseded()
    summed, interval = totalled.select(np.array([meter])).measured(), int(own.intervals[0])
    if not len(summed.kwh):
        return []
    start = None if onset is None else clock.day_of(onset)
    daily = summed.lengths[-1] == 1
    days, use = _by_day(summed.single_days(), start) if daily else _by_period(summed)
    plots = [_over_time(days, use, daily, start)]
    if daily and 0 < interval <= HOUR:
        wall = clock.wall_seconds(own.seconds, timezone)
        shown = wall >= days[0] * DAY
        if shown.any():
            plots.append(_through_the_day(wall[shown], own.kwh[shown] * HOUR / interval, start))
    return plots


def _by_day(summed: MeterDays, start: int | None) -> tuple[Ints, Floats]:
    """Every day that is shown, and its kWh: NaN where the meter has no such day."""
    last = summed.days[-1]
    wanted = min(last + 1 - SHOWN_DAYS, last if start is None else start - SHOWN_DAYS // 3)
    days = np.arange(max(summed.days[0], wanted), last + 1)
    use, shown = np.full(len(days), np.nan), summed.days >= days[0]
    use[summed.days[shown] - days[0]] = summed.kwh[shown]
    return days, use


def _by_period(summed: MeterDays) -> tuple[Ints, Floats]:
    """A NaN stands in each hole, so that the line breaks there."""
    days, use = summed.days[-SHOWN_PERIODS:], summed.daily_kwh[-SHOWN_PERIODS:]
    holes = np.flatnonzero(np.diff(days) > 1.5 * summed.lengths[-SHOWN_PERIODS:][1:]) + 1
    return np.insert(days, holes, days[holes] - 1), np.insert(use, holes, np.nan)


def expected_use(days: Ints, use: Floats, start: int | None, by_weekday: bool) -> Floats:
    """The meter's own median before the onset, or over the first two thirds if there is none."""
    before = np.isfinite(use) & (days < (np.quantile(days, 2 / 3) if start is None else start))
    expected = np.full(len(days), np.median(use[before]) if before.sum() >= 2 else np.nan)
    weekend = ~np.is_busday(days.astype("datetime64[D]"))
    for alike in (weekend, ~weekend) if by_weekday else ():
        if (before & alike).sum() >= 4:
            expected[alike] = np.median(use[before & alike])
    return expected


def _over_time(days: Ints, use: Floats, daily: bool, start: int | None) -> Markup:
    lines = [Line("reported", days, use, dots=not daily)]
    if np.isfinite(expected := expected_use(days, use, start, daily)).any():
        lines.insert(0, Line("expected, from its earlier use", days, expected, "other"))
    marker: Any = (start, "onset") if start is not None and start >= days[0] else None
    title = "kWh a day" if daily else "kWh a day, by billing period"
    return line_plot(title, lines, date_ticks(days, 4), marker=marker, size=(440, 150))


def _through_the_day(wall: Ints, kw: Floats, start: int | None) -> Markup:
    """Theft at some hours only barely moves a day's total, but shows here."""
    hour = wall % DAY // HOUR
    since = wall // DAY >= (wall[-1] // DAY - 13 if start is None else start)

    def profile(rows: Any) -> Floats:
        counts = np.bincount(hour[rows], minlength=24)
        return np.bincount(hour[rows], kw[rows], 24) / np.where(counts, counts, np.nan)

    hours, label = np.arange(24) + 0.5, "last fortnight" if start is None else "since the onset"
    lines = [Line("before", hours, profile(~since), "other"), Line(label, hours, profile(since))]
    ticks = {float(at): f"{at:02}:00" for at in (0, 12, 24)}
    return line_plot("Mean kW through the day", lines, ticks, size=(270, 150))
