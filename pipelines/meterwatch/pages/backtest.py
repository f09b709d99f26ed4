"""The report of one backtest: the values that backtest.html is rendered from."""

import datetime as dt

import numpy as np
import polars as pl

from meterwatch.evaluation.yields import Yield
from meterwatch.ml.metrics import Estimate
from meterwatch.pages.reports import to_json_value
from meterwatch.state.reports import Report, format_timestamp_name

MAX_LISTED = 2000
MAX_WEEKS = 12
_LISTED_COLUMNS = ("meter_id", "status", "opened", "closed", "attack", "onset", "lost_kwh")


def build_backtest_report(
    episodes: pl.DataFrame,
    meters: int,
    caveats: list[str],
    yields: list[Yield],
    theft_rate: Estimate | None,
) -> Report:
    """Build a report from the fields of a `Backtest`. It lists the first `MAX_LISTED` episodes."""
    leads, checks = (episodes.filter(status=status) for status in ("lead", "check_meter"))
    delays = (leads["opened"] - leads["onset"]).dt.total_days().drop_nulls().clip(0)
    plots = [
        (f"{title}, by month", _count_by_month(subset, episodes["opened"]))
        for title, subset in (("Leads opened", leads), ("Meter checks opened", checks))
        if subset.height
    ]
    summary = (
        f"Nightly scoring would have opened {leads.height:,} leads, of which "
        f"{leads['closed'].count():,} closed again, and {checks.height:,} meter checks."
    )
    if len(delays):
        counts = np.bincount((delays // 7).clip(0, MAX_WEEKS), minlength=MAX_WEEKS + 1)
        labels = [*map(str, range(MAX_WEEKS)), f"{MAX_WEEKS}+"]
        plots.append(("Leads, by weeks from onset", dict(zip(labels, counts, strict=True))))
        median_days = np.median(delays.to_numpy())
        summary += f" Half the leads opened within {median_days:.0f} days of their estimated onset."
    data = {
        "meters": meters,
        "caveats": caveats,
        "yields": yields,
        "theft_rate": theft_rate,
        "plots": plots,
        "episode_count": episodes.height,
        "rows": episodes.head(MAX_LISTED).select(_LISTED_COLUMNS).to_dicts(),
    }
    now = dt.datetime.now(dt.UTC)
    return Report(
        kind="backtests",
        name=format_timestamp_name(now),
        title="Backtest",
        verdict=None,
        summary=summary,
        data=to_json_value(data),
        created_at=now,
    )


def _count_by_month(episodes: pl.DataFrame, dates: pl.Series) -> dict[str, int]:
    """Count the `episodes` opened in each month that `dates` span, so that all plots align."""
    span = dates.dt.month_start().sort()
    months = pl.date_range(span[0], span[-1], "1mo", eager=True)
    counts = dict(episodes["opened"].dt.month_start().value_counts().rows())
    return {f"{month:%b %Y}": counts.get(month, 0) for month in months}
