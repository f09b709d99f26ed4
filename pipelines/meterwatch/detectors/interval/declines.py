"""Falls in use that are too slow, or too old, for any twelve weeks to show."""

import numpy as np

from meterwatch.core.arrays import Flags, Floats, Ints
from meterwatch.core.clock import day_of
from meterwatch.core.compiled import kernel
from meterwatch.data.peers import USE
from meterwatch.data.timeline import NO_DAY, Timeline, pick
from meterwatch.detectors.falls import Past, fall_in
from meterwatch.detectors.interval.looks import Looks
from meterwatch.detectors.interval.windows import BASELINE_DAYS

YEAR = 364
QUARTER = YEAR // 4
MIN_READ = 0.7
"""The share of a stretch's days that must have readings."""
SLID_TO = 0.75
"""Both use and standby load must be down to this share of a year before."""
SCORE_OF_NO_FALL, SCORE_PER_LOG_FALL, HIGHEST_SCORE = -3.0, 5.0, 5.0
"""So a lasting fall by half scores about 0.5, and one by two thirds about 2.5."""


def has_fallen_on_the_year(looks: Looks, ends: Timeline) -> Flags:
    """Whether the eight weeks up to each of these days are well below those a year earlier."""
    daily = looks.daily
    fallen = daily.rows.latest(ends.meters, ends.days - YEAR) >= 0
    for levels in (daily.kwh, daily.standby):
        meters, days = ends.meters[fallen], ends.days[fallen]
        now, then = (
            _means(daily.rows, levels, meters, last - BASELINE_DAYS, last, of_logs=True)
            for last in (days, days - YEAR)
        )
        fallen[fallen] = now - then < np.log(SLID_TO)
    return fallen


def decline_scores(looks: Looks, meters: Ints, last_days: Ints, since: Ints) -> Floats:
    """From the last quarter's use over all use since the day `since`, or NaN without enough.

    Neither a fall among the meter's peers counts, nor one that it has had each year.
    """
    rows, kwh = looks.daily.rows, looks.daily.kwh
    now = _means(rows, kwh, meters, last_days - QUARTER, last_days)
    earlier = _means(rows, kwh, meters, since, last_days - QUARTER, least=MIN_READ * QUARTER)
    if np.isnan(earlier).all():
        return earlier
    seasons = np.full(len(meters), np.nan)
    for years in range(1, 6):
        last = last_days - years * YEAR
        season = _means(rows, kwh, meters, last - QUARTER, last)
        seasons = np.fmax(seasons, np.where(last - QUARTER >= since, season, np.nan))
    months = last_days[:, None] - 28 * np.arange(26)[::-1]
    peers = looks.evidence.tables.peers.falls(looks.evidence.groups[meters], months)
    usual = np.fmin(earlier, seasons) * np.exp(peers[:, :-3, USE].mean(axis=1))
    fall = np.log((usual + 0.5) / (now + 0.5)) + 0 * earlier  # half a kWh: an empty home's noise
    return np.minimum(SCORE_OF_NO_FALL + SCORE_PER_LOG_FALL * fall, HIGHEST_SCORE)


def decline_onset(looks: Looks, meter: int, last_day: int, since: int) -> int:
    """The likeliest day of a lasting fall in the meter's daily use, or `NO_DAY`."""
    days = np.arange(max(since + 1, last_day - 5 * YEAR), last_day + 1)
    rows = looks.daily.rows.find(np.array([meter]), days[None])[0]
    kwh = pick(looks.daily.kwh, rows, np.nan)
    onset = fall_in(Past.of(kwh, last_day, "day")).onset
    return day_of(onset) if onset else NO_DAY


def _means(
    rows: Timeline,
    values: Floats,
    meters: Ints,
    after: Ints,
    last: Ints,
    least: float | None = None,
    of_logs: bool = False,
) -> Floats:
    """Of the values dated after one day and up to another. NaN with fewer than `least` of them."""
    start, stop = (rows.count_through(meters, day) for day in (np.minimum(after, last), last))
    sums, count = _sums(values, start, stop, of_logs)
    enough = count >= (MIN_READ * (last - after) if least is None else least)
    return np.where(enough, sums / np.maximum(count, 1), np.nan)


@kernel
def _sums(values: Floats, starts: Ints, stops: Ints, of_logs: bool) -> tuple[Floats, Ints]:
    sums, counts = np.zeros(len(starts)), np.zeros(len(starts), np.int64)
    for run in range(len(starts)):
        for value in values[starts[run] : stops[run]]:
            if np.isfinite(value):
                sums[run] += np.log(value + 0.01) if of_logs else value
                counts[run] += 1
    return sums, counts
