"""Each meter's interval, from its own stamps alone, and one interval for each of its series."""

from dataclasses import replace
from typing import Literal

import numpy as np

from meterwatch.core.arrays import Flags, Ints
from meterwatch.core.clock import wall_seconds
from meterwatch.data.readings import DAY, HOUR, MONTH, Readings
from meterwatch.data.series.resolutions import (
    DAILY,
    MIN_DAY_SECONDS,
    MIN_MONTHLY_TOTAL_KWH,
    SUBDAILY,
    classify_rows,
    clear_irregular_intervals,
    stack_series,
)
from meterwatch.data.series.rows import (
    STAMPS,
    Tally,
    gather,
    in_order,
    joints,
    owners,
    span,
    take_rows,
)
from meterwatch.data.timeline import pick

MINUTE = 60
USUAL = np.array([*(MINUTE * n for n in (1, 2, 5, 10, 15, 20, 30, 60)), DAY, 7 * DAY, MONTH])
# A step that lasts this long is the meter's interval for the time, and not a run of gaps.
LASTING_STEPS, LASTING_SECONDS = 6, 22 * HOUR
BLOCK = 2**15  # so many steps stay in the processor's cache

Values = Literal["energy", "power", "dial"]
"""Over a longer interval, energy is summed, power is averaged, and a dial is read less often."""


def nominal(steps: Ints) -> Ints:
    """Steps without the play of drifting clocks, 23-hour days and short months."""
    nearest = USUAL[np.searchsorted(np.sqrt(USUAL[1:] * USUAL[:-1]), steps)]
    play = np.where(nearest == MONTH, 0.2, 0.1) * nearest
    grain = np.select([steps > 1.5 * MONTH, steps > DAY, steps > MINUTE], [MONTH, DAY, MINUTE], 1)
    rounded = np.rint(steps / grain).astype(np.int64) * grain
    return np.where(np.abs(steps - nearest) <= play, nearest, rounded)


def intervals_of(readings: Readings) -> Ints:
    """The seconds between each meter's readings, which are in order; 0 if it has only one."""
    meter, step, length = _runs_of_steps(readings)
    return _commonest(len(readings), meter, nominal(step), length)


def with_intervals(
    readings: Readings,
    tally: Tally,
    values: Values = "energy",
    at_end: bool = False,
    declared: Ints | None = None,
    timezone: str | None = None,
) -> Readings:
    """Find the intervals of readings that are in order, and mend meters that stray from theirs.

    With `at_end`, stamps mark the end of their interval, both before and after. Meters keep
    the interval that is `declared` for them, unless it is 0. A meter that changes between
    sub-daily, daily and longer intervals gets a series for each. Given the `timezone` of the
    days, single totals among finer readings of energy are separated too.
    """
    meter, step, length = _runs_of_steps(readings)
    rounded = nominal(step)
    intervals = _commonest(len(readings), meter, rounded, length)
    stated = np.zeros(len(readings), bool)
    if declared is not None:
        stated = declared > 0
        intervals = np.where(stated, declared, intervals)
    own = intervals[meter]
    off_grid = (own <= HOUR) & (step % own != 0)
    other = (rounded != own) & np.isin(rounded, USUAL)
    changed = other & ((step * length >= LASTING_SECONDS) & ((length > 1) | (rounded == MONTH)))
    changed |= (rounded <= HOUR) & (own >= DAY) & (length >= LASTING_STEPS)
    strays = np.unique(meter[off_grid | (changed & ~stated[meter])])
    readings = replace(readings, intervals=intervals)
    mended = {}
    for at in strays.tolist():
        one = span(readings, at, at + 1)
        periods = [one] if stated[at] else _periods(one, at_end, values)
        mended[at] = _mend(periods, at, tally, values, at_end)
    readings = with_meters(readings, mended)
    if timezone is None or values != "energy":
        return readings
    has_gap = np.zeros(len(readings), bool)
    has_gap[meter[step >= MIN_DAY_SECONDS]] = True
    has_repeats = tally["corrected"] + tally["superseded"] > 0
    edges = readings.offsets[:-1] if at_end else readings.offsets[1:] - 1
    has_edge = _is_midnight(
        pick(readings.seconds, np.where(readings.counts, edges, -1), 1), timezone
    )
    is_checked = (has_gap | has_repeats | has_edge) & (readings.intervals <= HOUR)
    is_checked[meter[(own == DAY) & (rounded == MONTH)]] = True
    checked = np.flatnonzero(is_checked & ~stated & (readings.intervals > 0))
    if not len(checked):
        return readings
    separated = _separate_totals(readings.select(checked), has_repeats[checked], at_end, timezone)
    return with_meters(readings, {int(checked[at]): one for at, one in separated.items()})


def _is_midnight(seconds: Ints, timezone: str) -> Flags:
    return wall_seconds(seconds, timezone) % DAY == 0


def _separate_totals(
    readings: Readings, has_repeats: Flags, at_end: bool, timezone: str
) -> dict[int, Readings]:
    """Return, by index, the meters whose finest series held totals, with those moved to `coarser`.

    A row may be a daily total if it is at midnight and alone on its day, or if its meter
    `has_repeats`, since it may then have replaced the reading with the same timestamp.
    """
    if not len(readings.kwh):
        return {}
    meters = owners(readings)
    gaps = np.diff(meters * STAMPS + readings.seconds, append=STAMPS * (len(readings) + 1))
    gaps = np.roll(gaps, 1) if at_end else gaps
    is_subdaily = readings.intervals[meters] <= HOUR
    is_candidate = is_subdaily & ((gaps >= MIN_DAY_SECONDS) | has_repeats[meters])
    is_candidate[is_candidate] = _is_midnight(readings.seconds[is_candidate], timezone)
    is_candidate |= ~is_subdaily & (gaps >= 0.8 * MONTH) & (readings.kwh >= MIN_MONTHLY_TOTAL_KWH)
    finest = replace(readings, coarser=None)
    unknown = replace(finest.where(is_candidate), intervals=np.zeros(len(readings), np.int64))
    series = Readings.concatenate([finest.where(~is_candidate), unknown])
    groups, is_declared = np.tile(np.arange(len(readings)), 2), series.intervals > 0
    # With reversed time, a timestamp at the end of its interval is one at the start.
    directed = replace(series, seconds=STAMPS // 2 - series.seconds) if at_end else series
    resolutions = classify_rows(directed, groups, is_declared)[len(series.kwh) - len(unknown.kwh) :]
    is_total = is_candidate.copy()
    is_total[is_candidate] = resolutions != np.where(is_subdaily, SUBDAILY, DAILY)[is_candidate]
    is_daily = np.zeros(len(is_total), bool)
    is_daily[is_candidate] = resolutions == DAILY
    separated = {}
    for at in np.unique(meters[is_total]).tolist():
        one, rows = span(readings, at, at + 1), readings.rows(at)
        own = replace(one, coarser=None)
        daily = replace(own.where(is_total[rows] & is_daily[rows]), intervals=np.array([DAY]))
        longer = own.where(is_total[rows] & ~is_daily[rows])
        longer = clear_irregular_intervals(replace(longer, intervals=intervals_of(longer)))
        separated[at] = stack_series([one.where(~is_total[rows]), daily, longer], one.meter_ids)
    return separated


def with_meters(readings: Readings, replacements: dict[int, Readings]) -> Readings:
    """Put other readings in the place of single meters, given in ascending order."""
    pieces, done = [], 0
    for at, meter in replacements.items():
        pieces += [span(readings, done, at), meter]
        done = at + 1
    return Readings.concatenate([*pieces, span(readings, done, len(readings))])


def common_intervals(
    series: Readings, meter: Ints, export: Flags, weak: Flags
) -> tuple[Ints, Flags]:
    """One interval for each meter, and which series can be brought to it.

    Series i is of meter `meter[i]`. Intervals up to an hour are summed to the longest. Otherwise
    only the finest interval fits: a day's total among half-hours would look like tampering.
    Exports and `weak` series decide only where there is no other.
    """
    own, count = series.intervals, int(meter.max(initial=-1)) + 1

    def greatest(values: Ints, among: Flags) -> Ints:
        found = np.full(count, -STAMPS)
        np.maximum.at(found, meter[among], values[among])
        return found[meter]

    timed, usual = (own > 0) & (series.counts > 0), np.isin(own, USUAL)
    say = 4 * ~weak + 2 * ~export + usual
    deciding = timed & (say == greatest(say, timed))
    finest = -greatest(-own, deciding)
    fine = (own <= HOUR) & (finest <= HOUR)
    joining = timed & np.where(fine, deciding | (usual & ~weak), own == finest)
    common = np.ones(count, np.int64)
    np.lcm.at(common, meter[joining], own[joining])
    common *= np.bincount(meter[joining], minlength=count) > 0
    fits = fine & ~weak & (common[meter] % np.maximum(own, 1) == 0)
    return common, fits | (own == common[meter]) | (own == 0)


def unify(series: list[Readings], values: Values = "energy") -> Readings:
    """Return one meter's `series` with those up to an hour summed to one interval, and each
    longer interval in `coarser`. Later series win where two of one interval overlap."""
    none = np.zeros(len(series), bool)
    common, fits = common_intervals(Readings.concatenate(series), none.astype(int), none, none)
    kept = [_coarser(series[at], int(common[0]), values) for at in np.flatnonzero(fits)]
    finest = replace(in_order(gather(kept), Tally(1)), intervals=common)
    longer = [series[at] for at in np.flatnonzero(~fits) if series[at].intervals[0] > common[0]]
    return stack_series([finest, *longer], finest.meter_ids) if longer else finest


def _runs_of_steps(readings: Readings) -> tuple[Ints, Ints, Ints]:
    """The meter, step and length of each run of equal steps. Regular meters have few."""
    seconds, between = readings.seconds, joints(readings)
    last = max(len(seconds) - 1, 0)
    edges = [np.array([0, last]), between, between + 1]
    for at in range(0, last, BLOCK):
        steps = np.diff(seconds[at : at + BLOCK + 2])
        edges.append(at + 1 + np.flatnonzero(steps[1:] != steps[:-1]))
    cuts = np.unique(np.concatenate(edges))
    real = ~np.isin(cuts[:-1], between)
    starts, lengths = cuts[:-1][real], np.diff(cuts)[real]
    meter = np.searchsorted(readings.offsets, starts, "right") - 1
    return meter, seconds[starts + 1] - seconds[starts], lengths


def _commonest(meters: int, meter: Ints, step: Ints, length: Ints) -> Ints:
    """Each meter's shortest step among its common ones, since gaps only ever lengthen a step."""
    scale = step.max(initial=0) + 1
    pairs, pair = np.unique(meter * scale + step, return_inverse=True)
    meter, step = np.divmod(pairs, scale)
    weight = np.bincount(pair, length) * np.where(np.isin(step, USUAL), 1, 0.2)
    most = np.zeros(meters)
    np.maximum.at(most, meter, weight)
    common = weight >= most[meter] / 4
    known, first = np.unique(meter[common], return_index=True)
    intervals = np.zeros(meters, np.int64)
    intervals[known] = step[common][first]
    return intervals


def _mend(periods: list[Readings], at: int, tally: Tally, values: Values, at_end: bool) -> Readings:
    series = [_on_grid(period) for period in periods]
    tally["off_grid"][at] += sum(
        len(a.kwh) - len(b.kwh) for a, b in zip(periods, series, strict=True)
    )
    if len(series) == 1:
        return series[0]
    tally["interval_changed"][at] += 1
    starts = [replace(each, seconds=each.seconds - at_end * each.intervals[0]) for each in series]
    one = unify([each for each in starts if len(each.kwh)], values)
    return one.map_levels(
        lambda level: replace(level, seconds=level.seconds + at_end * level.intervals[0])
    )


def _periods(meter: Readings, at_end: bool, values: Values) -> list[Readings]:
    """Cut one meter's readings where a new interval sets in. A dial's row there is in both."""
    steps = nominal(np.diff(meter.seconds))
    starts = np.flatnonzero(np.diff(steps, prepend=-1))
    step, length = steps[starts], np.diff(starts, append=len(steps))
    # Gaps can lengthen a step for hours, but nothing shortens one by chance.
    no_gaps = (step * length >= LASTING_SECONDS) | (step <= meter.intervals[0])
    lasting = (length >= LASTING_STEPS) & no_gaps & np.isin(step, USUAL)
    starts, step = starts[lasting], step[lasting]
    new = np.diff(step, prepend=-1) != 0
    if new.sum() < 2:
        return [meter]
    edges = [0, *starts[new][1:] + at_end, len(meter.kwh)]
    stops = np.minimum(np.array(edges[1:]) + (values == "dial"), len(meter.kwh))
    return [
        take_rows(meter, slice(a, b), intervals=np.array([interval]), offsets=np.array([0, b - a]))
        for a, b, interval in zip(edges, stops, step[new], strict=False)
    ]


def _on_grid(meter: Readings) -> Readings:
    """Move stamps that are nearly on the meter's grid onto it, and drop the others."""
    interval = int(meter.intervals[0])
    if not MINUTE <= interval <= HOUR:
        return meter
    minutes = (meter.seconds + MINUTE // 2) // MINUTE % (interval // MINUTE)
    phase = int(np.bincount(minutes).argmax()) * MINUTE
    snapped = (meter.seconds - phase + interval // 2) // interval * interval + phase
    near = np.abs(snapped - meter.seconds) <= interval / 10
    return in_order(replace(meter, seconds=snapped).where(near), Tally(1))


def _coarser(meter: Readings, interval: int, values: Values) -> Readings:
    """One meter's readings in longer intervals, of which only the complete ones are kept."""
    if meter.intervals[0] == interval:
        return meter
    if values == "dial":
        return meter.where(meter.seconds % interval == 0)
    slots, starts, counts = np.unique(
        meter.seconds // interval, return_index=True, return_counts=True
    )
    estimated, export = meter.estimated, meter.export_kwh
    divisor = counts if values == "power" else 1
    return Readings(
        meter.meter_ids,
        np.array([interval]),
        np.array([0, len(slots)]),
        slots * interval,
        np.add.reduceat(meter.kwh, starts) / divisor,
        None if estimated is None else np.logical_or.reduceat(estimated, starts),
        None if export is None else np.add.reduceat(export, starts) / divisor,
    ).where(counts * meter.intervals[0] == interval)
