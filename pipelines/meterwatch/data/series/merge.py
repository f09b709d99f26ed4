"""Each meter's series, from readings that arrived at different times."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from meterwatch.core.arrays import Flags, Ints
from meterwatch.data.readings import HOUR, Readings
from meterwatch.data.series.intervals import LASTING_STEPS, USUAL, unify, with_intervals
from meterwatch.data.series.resolutions import classify_rows, combine_by_resolution, stack_series
from meterwatch.data.series.rows import STAMPS, Tally, gather, in_order, places_of, span, take_rows


def merge(pieces: Sequence[Readings], weak: int = 0) -> Readings:
    """Return each meter once, in order of first appearance, with a series for each resolution.

    Later pieces win where they repeat a timestamp at one resolution. The first `weak` pieces are
    dropped for a meter where they disagree with the others on its interval.
    """
    if len(pieces) == 1 and len(set(pieces[0].meter_ids)) == len(pieces[0]):
        return pieces[0]
    pieces = [piece.flatten() for piece in pieces]
    series = Readings.concatenate(pieces)
    indices, meters = places_of(series.meter_ids)
    if weak:
        kept = np.flatnonzero(~find_overruled(series, meters, sum(map(len, pieces[:weak]))))
        series, meters = series.select(kept), meters[kept]
    is_mixed = find_mixed(series, meters)
    if not (weak or is_mixed.any()):
        return _merge_one_resolution(series)
    plain, mixed = (series.select(np.flatnonzero(flags)) for flags in (~is_mixed, is_mixed))
    resolutions = classify_rows(mixed, meters[is_mixed])
    parts = combine_by_resolution(mixed, resolutions, _merge_one_resolution)
    return stack_series([_merge_one_resolution(plain), *parts], list(indices))


def prepend_history(stored: Readings, sent: Readings, start_second: int) -> Readings:
    """Return the one meter in `sent` after its `stored` rows that start before `start_second`.

    The intervals of both are certain, and are combined as `merge` combines them.
    """

    def take_earlier(series: Readings) -> Readings:
        count = int(np.searchsorted(series.seconds, start_second))
        return take_rows(series, slice(count), offsets=np.array([0, count]))

    earlier = [series for series in map(take_earlier, stored.levels) if len(series.kwh)]
    if not earlier:
        return sent
    if len(earlier) == 1 and earlier[0].intervals[0] == sent.intervals[0]:
        both = Readings.concatenate([*earlier, sent])
        offsets = both.offsets[::2]
        return replace(both, meter_ids=sent.meter_ids, intervals=sent.intervals, offsets=offsets)
    timed = [series for series in [*earlier, sent] if series.intervals[0] and len(series.kwh)]
    return unify(timed) if timed else sent


def find_mixed(series: Readings, meters: Ints) -> Flags:
    """Return, per series, whether the rows of its meter in `meters` may differ in resolution."""
    count, has_rows = meters.max(initial=-1) + 1, series.counts > 0
    shortest, longest = np.full(count, STAMPS), np.zeros(count, np.int64)
    np.minimum.at(shortest, meters[has_rows], series.intervals[has_rows])
    np.maximum.at(longest, meters[has_rows], series.intervals[has_rows])
    is_uniform = (shortest > 0) & ((longest <= HOUR) | (shortest == longest))
    return (~is_uniform & (np.bincount(meters[has_rows], minlength=count) > 1))[meters]


def find_overruled(series: Readings, meters: Ints, weak_count: int) -> Flags:
    """Return, per series, whether it is among the first `weak_count` and has a certain interval
    that none of the later series of its meter in `meters` has, although those have one."""
    intervals, is_weak = sure_intervals(series), np.arange(len(series)) < weak_count
    intervals = np.where(is_weak & (series.intervals <= HOUR), series.intervals, intervals)
    keys, is_deciding = meters * STAMPS + intervals, ~is_weak & (intervals > 0)
    disagrees = np.isin(meters, meters[is_deciding]) & ~np.isin(keys, keys[is_deciding])
    return is_weak & (intervals > 0) & disagrees


def _merge_one_resolution(series: Readings) -> Readings:
    """Return one entry per meter of `series`, in order of first appearance."""
    indices, meters = places_of(series.meter_ids)
    sure = sure_intervals(series)
    longest = np.zeros(len(indices), np.int64)
    np.maximum.at(longest, meters, sure)
    changing = np.unique(meters[(sure > 0) & (sure < longest[meters])])
    is_steady = ~np.isin(meters, changing)
    steady = series.select(np.flatnonzero(is_steady)) if len(changing) else series
    tally = Tally(len(indices) - len(changing))
    merged = with_intervals(in_order(gather([steady]), tally), tally)
    if not len(changing):
        return merged
    merged = Readings.concatenate([merged, *_unify_meters(series, meters, sure, changing)])
    return merged.select(np.argsort([indices[name] for name in merged.meter_ids]))


def sure_intervals(readings: Readings) -> Ints:
    """0 for a few scattered corrections, whose steps say nothing of the meter's interval."""
    counts, intervals = readings.counts, readings.intervals
    sure = (counts > LASTING_STEPS) & np.isin(intervals, USUAL)
    covered = readings.last_seconds()[sure] - readings.seconds[readings.offsets[:-1][sure]]
    sure[sure] = counts[sure] * intervals[sure] >= covered / 2
    return np.where(sure, intervals, 0)


def _unify_meters(series: Readings, meters: Ints, sure: Ints, changing: Ints) -> Iterator[Readings]:
    """Yield each meter in `changing`, whose series differ in their `sure` intervals, as one."""
    order, counts = np.argsort(meters, kind="stable"), series.counts
    for start, stop in np.searchsorted(meters[order], [changing, changing + 1]).T:
        own = [at for at in order[start:stop] if counts[at]]
        finest = min(sure[at] for at in own if sure[at])
        intervals = {at: np.array([sure[at] or finest]) for at in own}
        yield unify([replace(span(series, at, at + 1), intervals=intervals[at]) for at in own])
