"""From the wall clock to UTC, across the hour that is skipped and the hour that comes twice."""

import datetime as dt
from dataclasses import replace

import numpy as np
import polars as pl

from meterwatch.core.arrays import Flags, Ints
from meterwatch.data.readings import DAY, HOUR, Readings
from meterwatch.data.series.rows import STAMPS, Tally
from meterwatch.errors import MeterwatchError

QUARTER = 900  # Clocks change on a quarter of an hour.


class _Offsets:
    """A zone's offset from UTC at each quarter of an hour on the wall clock, over some span."""

    def __init__(self, wall: Ints, zone: str) -> None:
        first = (wall.min() - DAY) // QUARTER
        quarters = np.arange(first, wall.max() // QUARTER + 1) * QUARTER
        clock = pl.Series(quarters * 1000).cast(pl.Datetime("ms"))
        earlier, later = (
            pl.Series(quarters)
            - clock.dt.replace_time_zone(zone, ambiguous=which, non_existent="null").dt.epoch("s")
            for which in ("earliest", "latest")
        )
        self.at = wall // QUARTER - first
        self.skipped = earlier.is_null().to_numpy()
        self.earlier, self.later = (
            each.forward_fill().backward_fill().to_numpy() for each in (earlier, later)
        )


def utc_seconds(wall: Ints, zone: str) -> Ints:
    """A time that comes twice is taken as the first."""
    if not len(wall):
        return wall
    offsets = _Offsets(wall, zone)
    return wall - offsets.earlier[offsets.at]


def near_clock_change(wall: Ints, zone: str) -> Flags:
    """Which wall-clock times are within two hours of a change of clocks."""
    return utc_seconds(wall + 2 * HOUR, zone) - utc_seconds(wall - 2 * HOUR, zone) != 4 * HOUR


def in_utc(rows: Readings, zone: str, tally: Tally) -> Readings:
    """For loose rows. In the doubled hour, the file's order tells which reading is which."""
    if not len(rows.kwh):
        return rows
    offsets = _Offsets(rows.seconds, zone)
    seconds = rows.seconds - offsets.earlier[offsets.at]
    extra = offsets.earlier - offsets.later
    if extra.any():
        doubled = np.flatnonzero((extra > 0)[offsets.at])
        second = doubled[_comes_second(rows, doubled)]
        seconds[second] += extra[offsets.at[second]]
    moved = replace(rows, seconds=seconds)
    if not offsets.skipped.any():
        return moved
    invented = _invented(moved, offsets.skipped[offsets.at])
    if (used := invented & (rows.kwh > 0)).any():
        stamp = dt.datetime.fromtimestamp(int(rows.seconds[used.argmax()]), dt.UTC)
        raise MeterwatchError(
            f"a reading is stamped {stamp:%Y-%m-%d %H:%M}, a time that clocks in {zone} skip, so "
            "the stamps are in another zone. Give it with --timezone: UTC, or for standard time "
            "all year a zone such as Etc/GMT-1, which is an hour ahead of UTC."
        )
    tally.count("skipped_hour", rows, invented)
    return moved.where(~invented)


def _comes_second(rows: Readings, doubled: Ints) -> Flags:
    meter = np.searchsorted(rows.offsets, doubled, "right") - 1
    frame = pl.DataFrame({"meter": meter, "wall": rows.seconds[doubled], "kwh": rows.kwh[doubled]})
    same = ["meter", "wall"]
    turn, turns = pl.int_range(pl.len()).over(same), pl.len().over(same)
    # A file that was sent twice has four: two alike in a row, or the pair and the pair again.
    in_pairs = (turns == 4) & (pl.col("kwh").first() == pl.col("kwh").head(2).last()).over(same)
    second = frame.select(pl.when(in_pairs).then(turn >= 2).otherwise(turn % 2 == 1), turns=turns)
    newest_first = rows.seconds[rows.offsets[meter]] > rows.seconds[rows.offsets[meter + 1] - 1]
    return second.to_series().to_numpy() ^ (newest_first & (second["turns"].to_numpy() > 1))


def _invented(rows: Readings, skipped: Flags) -> Flags:
    """Rows in the skipped hour that fall on a real row. A day that starts in it does not."""
    if not skipped.any():
        return skipped
    near = np.flatnonzero(np.isin(rows.seconds, np.unique(rows.seconds[skipped])))
    keys = np.searchsorted(rows.offsets, near, "right") * STAMPS + rows.seconds[near]
    invented = np.zeros_like(skipped)
    invented[near] = skipped[near] & np.isin(keys, keys[~skipped[near]])
    return invented
