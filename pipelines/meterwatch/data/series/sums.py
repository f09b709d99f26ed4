"""From the channels of any number of batches to one series per meter."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from meterwatch.core.arrays import Arrays, Flags, Ints, take
from meterwatch.data.readings import DAY, Readings
from meterwatch.data.series.channels import Channel, has_channels, meters_of, with_export_channels
from meterwatch.data.series.intervals import common_intervals, intervals_of, with_intervals
from meterwatch.data.series.merge import find_mixed, find_overruled, merge, sure_intervals
from meterwatch.data.series.registers import use_of_registers
from meterwatch.data.series.resolutions import (
    MULTIDAY,
    classify_rows,
    combine_by_resolution,
    stack_series,
)
from meterwatch.data.series.rows import (
    STAMPS,
    Tally,
    gather,
    in_order,
    owners,
    places_of,
    span,
    standing,
)

CHANNEL_MEMORY_DAYS = 35
"""Where no file declares a meter's channels, one is expected for this long before its first
reading and after its last. Beyond that it had not been installed, or has been removed."""
_MOST_CHANNELS = 63  # a bit each

_TOTALS: dict[str, np.ufunc] = {"kwh": np.add, "estimated": np.logical_or}
"""How the rows of a slot combine. Any other column takes its greatest value."""


def sum_channels(
    pieces: Sequence[Readings], weak: int = 0, incomplete: Counter[str] | None = None
) -> Readings:
    """Each meter's use in kWh, with its export beside it. `pieces` are batches, oldest first.

    A later reading replaces an earlier one of the same channel only, and not if the source dates
    it as the older version. A slot that lacks one of its meter's import channels is missing,
    and is counted for its meter in `incomplete`. The first `weak` pieces give way wherever they
    disagree on a meter's interval.
    """
    plain, channelled = _split(pieces)
    merged = merge(plain, weak).map_levels(lambda level: replace(level, revised=None))
    if not channelled:
        return merged
    lacking = Counter[str]() if incomplete is None else incomplete
    return Readings.concatenate([merged, _sum_resolutions(channelled, weak, lacking)])


def reach_days(channel: Channel) -> int:
    """How far from a channel's own stamps its meter's sums can depend on it."""
    undeclared = bool(channel.scheme) and not channel.parts and not channel.export
    return CHANNEL_MEMORY_DAYS if channel.dial or undeclared else 0


def join_files(pieces: Sequence[Readings]) -> Readings:
    """The files of one batch as one piece. Channels are left for `sum_channels` to settle."""
    plain, channelled = _split(pieces)
    return Readings.concatenate([merge(plain), *channelled])


def _split(pieces: Sequence[Readings]) -> tuple[Sequence[Readings], list[Readings]]:
    """Each piece's meters that have no channels in any piece, and its other meters."""
    named = {
        meter
        for piece in pieces
        if has_channels(piece.meter_ids)
        for key, meter in zip(piece.meter_ids, meters_of(piece.meter_ids), strict=True)
        if key != meter
    }
    if not named:
        return pieces, []
    marks = [np.array([m in named for m in meters_of(each.meter_ids)], bool) for each in pieces]
    pairs = list(zip(pieces, marks, strict=True))
    return [_only(piece, ~mark) for piece, mark in pairs], [_only(*pair) for pair in pairs]


def _only(series: Readings, wanted: Flags) -> Readings:
    return series if wanted.all() else series.select(np.flatnonzero(wanted))


def _sum_resolutions(pieces: list[Readings], weak: int, incomplete: Counter[str]) -> Readings:
    """Sum the channels of each resolution separately. The parameters are `sum_channels`'s."""
    pieces = [piece.flatten() for piece in pieces]
    weak_count = sum(map(len, pieces[:weak]))
    series = Readings.concatenate([*pieces[:weak], _without_dials(pieces[weak:])])
    channels = [Channel.of(key) for key in series.meter_ids]
    indices, meters = places_of([channel.meter_id for channel in channels])
    declared = np.array([channel.interval for channel in channels], np.int64)
    series = replace(series, intervals=np.where(declared > 0, declared, series.intervals))
    is_overruled = find_overruled(series, meters, weak_count)
    series = series.where(np.repeat(~is_overruled, series.counts))

    def sum_series(own: Readings) -> Readings:
        return _summed(own, weak_count, incomplete)

    if not find_mixed(series, meters).any():
        return sum_series(series)
    resolutions = _classify_channel_rows(series, channels, meters)
    return stack_series(combine_by_resolution(series, resolutions, sum_series), list(indices))


def _classify_channel_rows(series: Readings, channels: list[Channel], meters: Ints) -> Ints:
    """Return each row's resolution. An isolated export row takes that of its import row."""
    is_export = np.array([channel.export for channel in channels], bool)
    is_declared = np.array([channel.interval > 0 or channel.dial for channel in channels], bool)
    is_declared &= series.intervals > 0
    resolutions = classify_rows(series, 2 * meters + is_export, is_declared)
    exports = np.repeat(is_export & (series.intervals == 0), series.counts)
    if len(isolated := np.flatnonzero(exports & (resolutions == MULTIDAY))):
        keys = np.repeat(meters, series.counts) * STAMPS + series.seconds
        rows = np.flatnonzero(np.repeat(~is_export, series.counts) & np.isin(keys, keys[isolated]))
        by_key = dict(zip(keys[rows].tolist(), resolutions[rows].tolist(), strict=True))
        resolutions[isolated] = [by_key.get(key, MULTIDAY) for key in keys[isolated].tolist()]
    return resolutions


def _summed(series: Readings, weak_count: int, incomplete: Counter[str]) -> Readings:
    logged = 0
    if weak_count:
        weak = with_export_channels(span(series, 0, weak_count))
        strong = with_export_channels(span(series, weak_count, len(series)))
        series, logged = Readings.concatenate([weak, strong]), len(weak)
    else:
        series = with_export_channels(series)
    channels = [Channel.of(key) for key in series.meter_ids]
    meters, meter = places_of([each.meter_id for each in channels])
    export = np.array([each.export for each in channels], bool)
    series = replace(series, intervals=_intervals(series, channels))
    intervals, kept = common_intervals(series, meter, export, np.arange(len(series)) < logged)

    # Each level is numbered: a channel lies in a scheme, which is of one meter and direction.
    channel = places_of([(*each[:4], each.dial) for each in channels])[1]
    scheme = places_of([(*each[:3], each.dial) for each in channels])[1]
    parts = np.array([each.parts for each in channels], np.int64)
    rows = _rows(series.where(np.repeat(kept, series.counts)), parts)
    rows["revised"] = _versions(rows, channel)
    rows = _in_common_slots(rows, series.intervals, intervals[meter], channel, meter)
    rows = _latest(rows, channel)
    slots = _totals(rows, scheme)
    complete = _complete(rows, slots, channel, scheme) | export[slots["series"]]
    counts = np.bincount(meter[slots["series"][~complete]], minlength=len(meters))
    incomplete.update(dict(zip(meters, counts.tolist(), strict=True)))
    slots = slots if complete.all() else take(slots, complete)
    del slots["revised"]  # the versions of two sources cannot be compared
    slots = _latest(slots, 2 * meter + export)
    is_flagged = series.estimated is not None
    summed = _as_readings(slots, list(meters), intervals, meter, export, is_flagged)
    is_longer = ~kept & (series.intervals > intervals[meter]) & (series.counts > 0)
    is_longer[:logged] = False
    if not is_longer.any():
        return summed
    return stack_series([summed, _summed(_only(series, is_longer), 0, incomplete)], list(meters))


def _without_dials(pieces: list[Readings]) -> Readings:
    """Dials become their rises, across batches. Those come first, so that measured use wins."""
    series = Readings.concatenate(pieces)
    dial = np.array([Channel.of(key).dial for key in series.meter_ids], bool)
    if not dial.any():
        return series
    dials = gather([_only(series, dial)])
    tally = Tally(len(dials))
    dials = with_intervals(in_order(dials, tally), tally, "dial")
    use = dials.map_levels(lambda level: use_of_registers(level, tally)).flatten()
    return Readings.concatenate([use, _only(series, ~dial)])


def _intervals(series: Readings, channels: list[Channel]) -> Ints:
    """As declared, or as a series' own stamps show, or else as its channel's other batches do."""
    declared = np.array([each.interval for each in channels], np.int64)
    known = np.where(declared > 0, declared, sure_intervals(series))
    known = np.where([each.dial for each in channels], series.intervals, known)
    known = np.where((known == 0) & (series.intervals == DAY), DAY, known)
    if (known | (series.counts == 0)).all():
        return known
    whole = gather([series])
    shown = intervals_of(in_order(whole, Tally(len(whole))))[places_of(series.meter_ids)[1]]
    meter = places_of([each.meter_id for each in channels])[1]
    # Scattered corrections show too long a step, and take that of the meter's other series.
    finest = np.full(len(series), STAMPS)
    is_timed = (known > 0) & (series.counts > 0)
    np.minimum.at(finest, meter[is_timed], known[is_timed])
    guess = np.minimum(finest[meter], np.where(shown > 0, shown, STAMPS)) % STAMPS
    daily = (shown >= DAY) & (series.counts > 1) & (series.intervals == shown)
    return np.where(known > 0, known, np.where(daily, shown, guess))


def _rows(series: Readings, parts: Ints) -> Arrays:
    """`series` is each row's position in the list of series, so the later batch has the higher."""
    owner, count = owners(series), len(series.kwh)
    return {
        "series": owner,
        "seconds": series.seconds,
        "kwh": series.kwh,
        "estimated": np.zeros(count, bool) if series.estimated is None else series.estimated,
        "revised": np.zeros(count, np.int64) if series.revised is None else series.revised,
        "parts": parts.astype(np.int8)[owner],
    }


def _versions(rows: Arrays, channel: Ints) -> Ints:
    """A row without a date counts as new as the newest that its channel had when it came."""
    revised, at = rows["revised"], rows["series"]
    if revised.all() or not revised.any():
        return revised
    newest, order = channel * STAMPS, np.argsort(channel, kind="stable")
    np.maximum.at(newest, at, newest[at] + revised)
    newest[order] = np.maximum.accumulate(newest[order])
    return np.where(revised > 0, revised, newest[at] % STAMPS)


def _keys(rows: Arrays, group: Ints) -> Ints:
    return group[rows["series"]] * STAMPS + rows["seconds"]


def _latest(rows: Arrays, group: Ints) -> Arrays:
    """One row for each group of series and stamp, in their order."""
    keys = _keys(rows, group)
    if (keys[1:] > keys[:-1]).all():
        return rows
    if (np.diff(rows["series"]) < 0).any():
        order = np.argsort(rows["series"], kind="stable")
        rows, keys = take(rows, order), keys[order]
    return take(rows, standing(keys, rows.get("revised")))


def _totals(rows: Arrays, group: Ints) -> Arrays:
    """Combine the rows of each group of series and stamp. `count` is how many there were."""
    keys = _keys(rows, group)
    if (keys[1:] > keys[:-1]).all():
        return rows | {"count": np.ones(len(keys), np.int64)}
    order = np.argsort(keys, kind="stable")
    starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    totals = {
        name: _TOTALS.get(name, np.maximum).reduceat(values[order], starts)
        for name, values in rows.items()
    }
    return totals | {"count": np.diff(starts, append=len(keys))}


def _in_common_slots(rows: Arrays, own: Ints, common: Ints, channel: Ints, meter: Ints) -> Arrays:
    """Sum finer series to their meter's interval, keeping the slots that they fill."""
    own = np.where(own > 0, own, common)
    if (own == common)[rows["series"]].all():
        return rows
    alike = places_of(list(zip(channel.tolist(), own.tolist(), strict=True)))[1]
    rows = _latest(rows, alike)
    at, seconds = rows["series"], rows["seconds"]
    length, finer = np.maximum(common[at], 1), own[at] < common[at]
    # Where the zone is off by half an hour, hours do not start on the hour in UTC.
    phase = np.zeros(len(meter), np.int64)
    phase[meter[at[~finer]]] = (seconds % length)[~finer]
    starts = seconds - finer * ((seconds - phase[meter[at]]) % length)
    slots = _totals(rows | {"seconds": starts}, alike)
    return take(slots, slots["count"] * own[slots["series"]] == common[slots["series"]])


def _complete(rows: Arrays, slots: Arrays, channel: Ints, scheme: Ints) -> Flags:
    """Which slots have all channels of their scheme: as declared, or else as seen elsewhere."""
    first = np.unique(channel, return_index=True)[1]
    order = np.argsort(scheme[first], kind="stable")
    bit = np.empty(len(first), np.int64)  # a channel's number within its scheme
    bit[order] = np.arange(len(first)) - np.searchsorted(scheme[first][order], scheme[first][order])
    bit = bit[channel] % _MOST_CHANNELS
    complete = slots["count"] >= slots["parts"]
    if bit.any():
        declared = np.zeros(len(scheme), bool)
        declared[scheme[slots["series"][slots["parts"] > 1]]] = True
        if not declared[scheme[bit > 0]].all():
            complete &= declared[scheme[slots["series"]]] | ~_lacking(rows, slots, bit, scheme)
    return complete


def _lacking(rows: Arrays, slots: Arrays, bit: Ints, scheme: Ints) -> Flags:
    """Which slots lack a channel that has been read together with each of those they have.

    Channels that are never read together take turns, as day and night rates do, or as a meter
    and the one that replaces it.
    """
    slot = np.searchsorted(_keys(slots, scheme), _keys(rows, scheme))
    own, row_bit = scheme[slots["series"]], bit[rows["series"]]
    present = np.zeros(len(own), np.int64)
    np.bitwise_or.at(present, slot, 1 << row_bit)
    lacking, memory = np.zeros(len(own), bool), CHANNEL_MEMORY_DAYS * DAY
    for number in range(int(bit.max()) + 1):
        has = (present >> number) & 1 == 1
        partners, first, last = (np.full(len(scheme), start) for start in (0, STAMPS, 0))
        np.bitwise_or.at(partners, own[has], present[has])
        np.minimum.at(first, own[has], slots["seconds"][has])
        np.maximum.at(last, own[has], slots["seconds"][has])
        near = (slots["seconds"] >= first[own] - memory) & (slots["seconds"] <= last[own] + memory)
        lacking |= ~has & near & (present & ~partners[own] == 0)
    return lacking


def _as_readings(
    slots: Arrays, ids: list[str], intervals: Ints, meter: Ints, export: Flags, flagged: bool
) -> Readings:
    is_export = export[slots["series"]]
    needed = {name: slots[name] for name in ("series", "seconds", "kwh", "estimated")}
    use, out = take(needed, ~is_export), take(needed, is_export)
    exported = None
    if is_export.any():
        keys, out_keys = _keys(use, meter), _keys(out, meter)
        at = np.searchsorted(out_keys, keys).clip(max=len(out_keys) - 1)
        exported = np.where(out_keys[at] == keys, out["kwh"][at], 0)
    offsets = np.searchsorted(meter[use["series"]], np.arange(len(ids) + 1))
    estimated = use["estimated"] if flagged else None
    return Readings(ids, intervals, offsets, use["seconds"], use["kwh"], estimated, exported)
