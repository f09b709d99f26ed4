"""Numbered slots, and the length of each row's interval where the file declares it."""

import re

import numpy as np

from meterwatch.core.arrays import Ints
from meterwatch.core.clock import wall_seconds
from meterwatch.data.readings import DAY, HOUR
from meterwatch.data.series.intervals import MINUTE, USUAL
from meterwatch.data.series.zones import near_clock_change, utc_seconds
from meterwatch.readers.cells.column import Column

_DURATION = re.compile(r"(?:pt)?(\d+)?(?:\.0+)?\s*(s|m|h)?[a-z()]*|(\d+):(\d\d)(?::00)?")


def slot_starts(days: Ints, slots: Ints, length: int, zone: str | None) -> Ints:
    """Wall-clock seconds at which slots of `length` seconds start; -1 if the day has no such slot.

    `days` are midnights, and `slots` count from 0. When clocks change, most files go on counting
    to 23 or 25 hours. One whose numbers end at 24 hours even then follows the clock's face.
    """
    starts = days + slots * length
    if zone is None or not len(days):
        return np.where(slots * length < DAY, starts, -1)
    midnights, day = np.unique(days, return_inverse=True)
    begin = utc_seconds(midnights, zone)
    lasts = utc_seconds(midnights + DAY, zone) - begin
    reach = np.zeros(len(midnights), np.int64)
    np.maximum.at(reach, day, (slots + 1) * length)
    if (counted := ((lasts != DAY) & (reach != DAY))[day]).any():
        starts[counted] = wall_seconds((begin[day] + slots * length)[counted], zone)
    return np.where(slots * length < np.where(counted, lasts[day], DAY), starts, -1)


def lengths_between(starts: Ints, elapsed: Ints, zone: str | None) -> Ints:
    """Each row's interval in seconds, from the time that passes between its start and its end.

    0 for a day or more, whose length the calendar decides. An end may be the last second or the
    last minute of its interval, as in 00:00 to 00:59.
    """
    if len(elapsed) > 1 and elapsed.min() == elapsed.max():
        return np.full(len(elapsed), lengths_between(starts[:1], elapsed[:1], zone)[0])
    minutes = (elapsed + MINUTE // 2) // MINUTE * MINUTE
    lengths = minutes + MINUTE * (~np.isin(minutes, USUAL) & np.isin(minutes + MINUTE, USUAL[1:]))
    if zone and lengths.min() != lengths.max():
        # Across a change of clocks, the wall clock shows an hour more or less than has passed.
        usual = int(np.median(lengths))
        odd = np.flatnonzero(np.isin((lengths - usual) % DAY, [HOUR, DAY - HOUR]) | (minutes == 0))
        lengths[odd[near_clock_change(starts[odd], zone)]] = usual
    return np.where((lengths > 0) & (lengths < DAY - 2 * HOUR), lengths, 0)


def lengths_in(column: Column, header: str) -> Ints:
    """Each row's interval in seconds, from cells such as 30, "Hour", "15 min" or PT30M."""
    stated = re.search(r"(?i)(?<![a-z])(s)(ec|\b)|(min)|(h)(our|rs?\b|\b)", header)
    unit = stated[0][0].lower() if stated else None
    seconds = np.array([_seconds(text.lower(), unit) for text in column.spellings], np.int64)
    return np.where(np.isin(seconds, USUAL) & (seconds <= HOUR), seconds, 0)[column.codes]


def _seconds(text: str, unit: str | None) -> int:
    """0 for what is no length of up to an hour: the stamps then show the interval."""
    found = _DURATION.fullmatch(text)
    if not found or len(text) > 20 or re.search("day|week|month|year|half|quarter", text):
        return 0
    if found[3]:
        return int(found[3]) * HOUR + int(found[4]) * MINUTE
    if not (found[1] or found[2]):
        return 0
    count, unit = int(found[1] or 1), found[2] or unit
    if unit is None:  # 900 is seconds and 15 is minutes, but 1 or 2 could be hours or days
        return count if count >= 5 * MINUTE else count * MINUTE * (count >= 5)
    return count * {"s": 1, "m": MINUTE, "h": HOUR}[unit]
