"""Gathering rows by meter and putting them in order.

Until `in_order` has seen them, `Readings` here are loose: each meter's rows are together, but as
the file had them, with repeats and with NaN for an empty cell.
"""

import zlib
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from meterwatch.core.arrays import Flags, Ints
from meterwatch.core.runs import counting_order
from meterwatch.data.readings import Readings, offsets_of
from meterwatch.data.series.channels import meters_of

HASHES = 2**32
STAMPS = 2**33
"""More than any stamp in seconds, so that `group * STAMPS + seconds` sorts by both."""


class Tally(defaultdict[str, Any]):
    """Counts of rows for each series, by the name of the finding."""

    def __init__(self, meters: int) -> None:
        super().__init__(lambda: np.zeros(meters, np.int64))

    def count(self, name: str, readings: Readings, marked: Flags) -> None:
        self[name] += count_by_meter(readings, marked)


def count_by_meter(readings: Readings, marked: Flags) -> Ints:
    return np.diff(np.searchsorted(np.flatnonzero(marked), readings.offsets))


def owners(readings: Readings) -> Ints:
    """The position of each row's meter."""
    return np.repeat(np.arange(len(readings)), readings.counts)


def hashes_of(meter_ids: Sequence[str]) -> Ints:
    """A number below `HASHES` that is the same on every machine. Ranges of it are the buckets.

    A channel has the hash of its meter, so that they stay together.
    """
    return np.fromiter(map(zlib.crc32, map(str.encode, meters_of(meter_ids))), np.int64)


def take_rows(readings: Readings, rows: Ints | slice, **changes: Any) -> Readings:
    columns = {
        name: values[rows]
        for name in ("seconds", "kwh", "estimated", "export_kwh", "revised")
        if (values := getattr(readings, name)) is not None
    }
    return replace(readings, **columns, **changes)


def span(readings: Readings, start: int, stop: int) -> Readings:
    """Meters `start` to `stop`, without copying their rows."""
    offsets = readings.offsets[start : stop + 1]
    return take_rows(
        readings,
        slice(offsets[0], offsets[-1]),
        meter_ids=readings.meter_ids[start:stop],
        intervals=readings.intervals[start:stop],
        offsets=offsets - offsets[0],
        coarser=None if readings.coarser is None else span(readings.coarser, start, stop),
    )


def by_meter(names: pl.Series, codes: Ints, /, **columns: Any) -> Readings:
    """Gather rows, of which row i belongs to meter `names[codes[i]]`. Meters keep their order."""
    starts = np.flatnonzero(np.concatenate([[len(codes) > 0], codes[1:] != codes[:-1]]))
    if len(starts) <= len(names):
        ids = names.gather(codes[starts]).to_list()
        offsets = np.append(starts, len(codes))
        return gather([Readings(ids, np.zeros(len(ids), np.int64), offsets, **columns)])
    counts = np.bincount(codes, minlength=len(names))
    used = np.flatnonzero(counts)
    ids = names.gather(used).to_list()
    rows = Readings(ids, np.zeros(len(ids), np.int64), offsets_of(counts[used]), **columns)
    order = counting_order(codes.astype(np.int32), offsets_of(counts))
    return gather([take_rows(rows, order)])


def gather(pieces: Sequence[Readings]) -> Readings:
    """Join the rows that a meter has in several places, earlier pieces first.

    The joined rows form one series of unknown interval: `merge` keeps resolutions apart.
    """
    joined = Readings.concatenate(pieces)
    if len(set(joined.meter_ids)) == len(joined):
        return joined
    joined = joined.flatten()
    places, place = places_of(joined.meter_ids)
    if (np.diff(place) < 0).any():
        order = np.argsort(place, kind="stable")
        joined, place = joined.select(order), place[order]
    offsets = joined.offsets[np.searchsorted(place, np.arange(len(places) + 1))]
    intervals = np.zeros(len(places), np.int64)
    return replace(joined, meter_ids=list(places), intervals=intervals, offsets=offsets)


def places_of[Name: Hashable](meter_ids: Sequence[Name]) -> tuple[dict[Name, int], Ints]:
    """Number the distinct ids in the order they first appear, and give each entry its number."""
    places = {name: at for at, name in enumerate(dict.fromkeys(meter_ids))}
    return places, np.fromiter(map(places.__getitem__, meter_ids), np.int64)


def without_empty(rows: Readings, tally: Tally) -> Readings:
    empty = np.isnan(rows.kwh)
    if not empty.any():
        return rows
    kept = rows.where(~empty)
    tally["empty"] += rows.counts - kept.counts
    return kept


def joints(readings: Readings) -> Ints:
    """Which pairs of neighbouring rows belong to two meters."""
    return readings.offsets[(readings.offsets > 0) & (readings.offsets < len(readings.kwh))] - 1


def within_meter(readings: Readings, pairs: Flags) -> Flags:
    """Takes a flag for each pair of neighbouring rows, and clears it where meters meet."""
    pairs[joints(readings)] = False
    return pairs


def in_order(readings: Readings, tally: Tally) -> Readings:
    """Sort each meter's rows by time. Of rows with the same stamp, one is left `standing`."""
    seconds = readings.seconds
    if not within_meter(readings, seconds[1:] <= seconds[:-1]).any():
        return readings
    if within_meter(readings, seconds[1:] < seconds[:-1]).any():
        key = owners(readings) * (np.ptp(seconds) + 1) + seconds
        readings = take_rows(readings, np.argsort(key, kind="stable"))
    seconds, kwh = readings.seconds, readings.kwh
    repeated = within_meter(readings, seconds[1:] == seconds[:-1])
    same, revised = kwh[1:] == kwh[:-1], readings.revised
    tally.count("duplicates", readings, repeated & same)
    if revised is None:
        tally.count("corrected", readings, repeated & ~same)
        return readings.where(np.append(~repeated, True))
    dated = revised[1:] != revised[:-1]
    tally.count("corrected", readings, repeated & ~same & ~dated)
    tally.count("superseded", readings, repeated & ~same & dated)
    kept = np.zeros(len(kwh), bool)
    kept[standing(owners(readings) * STAMPS + seconds, revised)] = True
    return readings.where(kept)


def standing(keys: Ints, revised: Ints | None) -> Ints:
    """The position of one row for each key, in the order of the keys.

    The last row stands, unless its source dates it as older than an earlier one.
    """
    order = np.argsort(keys, kind="stable")
    last = np.diff(keys[order], append=-1) != 0
    if revised is None or last.all():
        return order[last]
    version = (np.cumsum(last) - last) * STAMPS + revised[order]
    replaces = (version == np.maximum.accumulate(version)) | (revised[order] == 0)
    return order[np.maximum.accumulate(np.where(replaces, np.arange(len(keys)), 0))[last]]
