"""Separating a meter's interval readings, daily totals and longer totals, and stacking them again.

A file with one row per meter does not show the row's interval. `classify_rows` infers it from the
meter's other rows within `CONTEXT_DAYS`, so every read that includes those days gives the same
answer, whichever batches they came in.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from meterwatch.core.arrays import Flags, Floats, Ints
from meterwatch.core.compiled import kernel
from meterwatch.data.readings import DAY, HOUR, MONTH, Readings, create_empty
from meterwatch.data.series.rows import STAMPS, Tally, in_order, places_of

SUBDAILY, DAILY, MULTIDAY = range(3)
"""The resolutions. `MULTIDAY` also holds isolated rows, whose interval is unknown."""

CONTEXT_DAYS = 7
"""No row further than this from a row changes its resolution."""
MIN_DAY_SECONDS, MAX_DAY_SECONDS = 22 * HOUR, 26 * HOUR
_RADIUS_SECONDS = (CONTEXT_DAYS - 1) * DAY - 2 * HOUR
MIN_REFERENCE_ROWS = 6
"""Fewer sub-daily rows than this do not show how large a meter's readings are."""
MIN_DAILY_TOTAL_KWH, MIN_MONTHLY_TOTAL_KWH = 0.5, 50
"""A row of unknown interval is never taken for a total because of a value below these."""


def is_interval_certain(series: Readings) -> Flags:
    """Return, per series, whether the resolution of its rows is known without their context."""
    return (series.counts == 0) | ((series.intervals > 0) & (series.intervals <= HOUR))


def classify_rows(series: Readings, groups: Ints, is_declared: Flags | None = None) -> Ints:
    """Return the resolution of each row of `series`.

    Args:
        series: Any number of series per meter, each with the interval that its own timestamps
            show, or 0. That interval is trusted up to an hour. A longer one may come from a few
            scattered corrections.
        groups: Per series, an index shared by the series that are compared with each other.
        is_declared: Per series, whether its interval is certain.
    """
    row_groups = np.repeat(groups, series.counts)
    order = np.argsort(row_groups * STAMPS + series.seconds, kind="stable")
    intervals = np.repeat(series.intervals, series.counts)[order]
    is_certain = is_interval_certain(series) | (False if is_declared is None else is_declared)
    is_certain = np.repeat(is_certain, series.counts)[order]
    offsets = np.searchsorted(row_groups[order], np.arange(groups.max(initial=-1) + 2))
    resolutions = np.empty(len(order), np.int64)
    resolutions[order] = _classify_groups(
        offsets, series.seconds[order], series.kwh[order], intervals, is_certain
    )
    return resolutions


def combine_by_resolution(
    series: Readings, resolutions: Ints, combine: Callable[[Readings], Readings]
) -> list[Readings]:
    """Call `combine` on the rows of each resolution that `series` has, finest first.

    `combine` gets every series in its place, with only those rows, and returns one series per
    meter. `resolutions` is from `classify_rows`.
    """
    combined: list[Readings] = []
    for resolution in np.unique(resolutions) if len(resolutions) else [SUBDAILY]:
        own = series.where(resolutions == resolution)
        if resolution == DAILY:
            intervals = np.full(len(own), DAY)
        elif resolution == SUBDAILY:
            intervals = np.where(own.intervals < MIN_DAY_SECONDS, own.intervals, 0)
        else:
            intervals = np.where(own.intervals > DAY, own.intervals, 0)
        result = combine(replace(own, intervals=intervals * (own.counts > 0)))
        if resolution == DAILY:
            result = replace(result, intervals=np.full(len(result), DAY))
        elif resolution == MULTIDAY and combined:
            finer = {each.meter_ids[at] for each in combined for at in np.flatnonzero(each.counts)}
            has_finer = np.array([meter_id in finer for meter_id in result.meter_ids], bool)
            result = clear_irregular_intervals(result, has_finer)
        combined.append(result)
    return combined


def stack_series(parts: Sequence[Readings], meter_ids: list[str]) -> Readings:
    """Return `meter_ids` with their series from `parts`: the finest, and the others as `coarser`.

    Series of one meter and interval become one, in which the later part wins a timestamp.
    """
    series = Readings.concatenate([*(part.flatten() for part in parts), create_empty([""])])
    placeholder = len(series) - 1
    meters = places_of([*meter_ids, *series.meter_ids[:-1]])[1][len(meter_ids) :]
    kept = np.flatnonzero(series.counts)
    keys = meters[kept] * STAMPS + (series.intervals[kept] - 1) % STAMPS  # interval 0 sorts last
    order = np.argsort(keys, kind="stable")
    series, keys = series.select(np.append(kept[order], placeholder)), keys[order]
    heads = np.append(np.flatnonzero(np.diff(keys, prepend=-1)), len(keys))
    if len(heads) < len(series):
        offsets = np.append(series.offsets[heads], len(series.kwh))
        ids, intervals = [""] * len(heads), series.intervals[heads]
        series = replace(series, meter_ids=ids, intervals=intervals, offsets=offsets)
        series = in_order(series, Tally(len(series)))
    meters = keys[heads[:-1]] // STAMPS
    depths, stacked = np.arange(len(meters)) - np.searchsorted(meters, meters), None
    for depth in range(depths.max(initial=0), -1, -1):
        indices = np.full(len(meter_ids), len(series) - 1)
        indices[meters[depths == depth]] = np.flatnonzero(depths == depth)
        stacked = replace(series.select(indices), meter_ids=meter_ids, coarser=stacked)
    assert stacked is not None
    return stacked


def clear_irregular_intervals(series: Readings, has_finer: Flags | bool = True) -> Readings:
    """Set the interval to 0 where a meter `has_finer` data and these rows are irregular.

    They may be single days or half-hours, and spreading one over a long period would look like a
    drop in use.
    """
    intervals, counts = series.intervals, series.counts
    first_seconds = np.append(series.seconds, 0)[series.offsets[:-1]]
    is_regular = (intervals == 7 * DAY) | (intervals % MONTH == 0)
    is_regular &= (counts > 2) & (2 * counts * intervals >= series.last_seconds() - first_seconds)
    return replace(series, intervals=np.where(has_finer & ~is_regular, 0, intervals))


@kernel
def _classify_groups(
    offsets: Ints, seconds: Ints, kwh: Floats, intervals: Ints, is_certain: Flags
) -> Ints:
    resolutions = np.full(len(seconds), MULTIDAY)
    for group in range(len(offsets) - 1):
        rows = slice(offsets[group], offsets[group + 1])
        own = resolutions[rows]
        _mark_subdaily(seconds[rows], kwh[rows], intervals[rows], is_certain[rows], own)
        _mark_daily(seconds[rows], kwh[rows], intervals[rows], is_certain[rows], own)
    return resolutions


@kernel
def _mark_subdaily(
    seconds: Ints, kwh: Floats, intervals: Ints, is_certain: Flags, resolutions: Ints
) -> None:
    """Set `resolutions` to `SUBDAILY` for the interval readings among one group's sorted rows."""
    # The reference rows, which show the size of an interval reading, are those with a step above 0.
    steps = np.where(intervals < MIN_DAY_SECONDS, intervals, 0)
    for row in range(1, len(seconds)):
        step = seconds[row] - seconds[row - 1]
        if 0 < step <= HOUR and intervals[row - 1] == 0 and intervals[row] == 0:
            steps[row - 1] = step
    references = np.flatnonzero(steps)
    reference_seconds = seconds[references]
    for row in range(len(seconds)):
        if is_certain[row] or 0 < intervals[row] < MIN_DAY_SECONDS:
            if intervals[row] < MIN_DAY_SECONDS:
                resolutions[row] = SUBDAILY
            continue
        if intervals[row] == DAY and _count_daily_rows(seconds, intervals, row) >= CONTEXT_DAYS - 1:
            continue  # too many for corrections that happen to be a day apart
        start = np.searchsorted(reference_seconds, seconds[row] - _RADIUS_SECONDS)
        stop = np.searchsorted(reference_seconds, seconds[row] + _RADIUS_SECONDS)
        count = day_count = day_seconds = 0
        total = largest = day_total = slots = 0.0
        for other in references[start:stop]:
            if other != row:
                count, total, largest = count + 1, total + kwh[other], max(largest, kwh[other])
                slots = max(slots, DAY / steps[other])
                if 0 <= seconds[other] - seconds[row] < MIN_DAY_SECONDS:
                    day_count, day_total = day_count + 1, day_total + kwh[other]
                    day_seconds += steps[other]
        # The threshold is the geometric mean of an average reading and an average day.
        is_total = count >= MIN_REFERENCE_ROWS and kwh[row] > max(largest, MIN_DAILY_TOTAL_KWH)
        is_total = is_total and kwh[row] >= np.sqrt(slots) * total / count
        if day_count or steps[row]:  # it is that day's total, or it corrects one of its readings
            if day_seconds >= DAY // 2:
                is_total = intervals[row] > 0 or kwh[row] > MIN_DAILY_TOTAL_KWH
            is_subdaily = not (is_total and kwh[row] >= day_total / 2)
        else:
            is_subdaily = count > 0 and intervals[row] == 0 and not is_total
            is_subdaily = is_subdaily and not _has_daily_neighbor(seconds, steps, row)
        if is_subdaily:
            resolutions[row] = SUBDAILY


@kernel
def _count_daily_rows(seconds: Ints, intervals: Ints, row: int) -> int:
    """Count the rows of daily series in the context of `row`, itself included."""
    start = np.searchsorted(seconds, seconds[row] - _RADIUS_SECONDS)
    stop = np.searchsorted(seconds, seconds[row] + _RADIUS_SECONDS)
    return int((intervals[start:stop] == DAY).sum())


@kernel
def _has_daily_neighbor(seconds: Ints, steps: Ints, row: int) -> bool:
    """Whether the timestamp before or after `row` is a day away, and of no reference row."""
    before = np.searchsorted(seconds, seconds[row]) - 1
    after = np.searchsorted(seconds, seconds[row], "right")
    for other in (before, after):
        if 0 <= other < len(seconds) and not steps[other]:
            distance = abs(seconds[other] - seconds[row])
            if MIN_DAY_SECONDS <= distance <= MAX_DAY_SECONDS:
                return True
    return False


@kernel
def _mark_daily(
    seconds: Ints, kwh: Floats, intervals: Ints, is_certain: Flags, resolutions: Ints
) -> None:
    """Set `resolutions` to `DAILY` for the daily totals among the rows that are not `SUBDAILY`."""
    for row in np.flatnonzero(resolutions != SUBDAILY):
        if is_certain[row] or intervals[row] == DAY:
            if intervals[row] <= MAX_DAY_SECONDS:
                resolutions[row] = DAILY
            continue
        start = np.searchsorted(seconds, seconds[row] - _RADIUS_SECONDS)
        stop = np.searchsorted(seconds, seconds[row] + _RADIUS_SECONDS)
        day_count, day_total, subdaily_total = 0, 0.0, 0.0
        earliest, latest, has_daily_step = STAMPS, 0, False
        for other in range(start, stop):
            distance = abs(seconds[other] - seconds[row])
            if resolutions[other] == SUBDAILY:
                subdaily_total += kwh[other]
                earliest, latest = min(earliest, seconds[other]), seconds[other]
            elif other != row and intervals[other] <= DAY and (distance or intervals[other]):
                day_count, day_total = day_count + 1, day_total + kwh[other]
                has_daily_step |= intervals[other] == DAY or distance <= MAX_DAY_SECONDS
        if has_daily_step or day_count > 1:
            daily_kwh = day_total / day_count
        elif latest and intervals[row] == 0:
            daily_kwh = subdaily_total * DAY / min(latest - earliest + HOUR, 2 * _RADIUS_SECONDS)
        else:
            continue
        if intervals[row] >= 7 * DAY:
            is_total = kwh[row] >= np.sqrt(intervals[row] / DAY) * daily_kwh
        else:
            is_total = kwh[row] >= max(MONTH / DAY / 2 * daily_kwh, MIN_MONTHLY_TOTAL_KWH)
        if not is_total:
            resolutions[row] = DAILY
