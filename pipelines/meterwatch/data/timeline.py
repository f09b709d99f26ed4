"""Dated records of many meters, for asking what the latest one was on any day."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from meterwatch.core.arrays import Ints
from meterwatch.core.compiled import kernel

NO_DAY = -(2**30)
"""Stands for a day that is unknown or has not come. It is before every real one."""
LATEST = 2**30
"""A day after every real one: as of it, everything is known."""


@dataclass(frozen=True)
class Timeline:
    """Record i is about meter `meters[i]` on local day `days[i]`. They are sorted by both."""

    meters: Ints
    days: Ints

    def __len__(self) -> int:
        return len(self.meters)

    @classmethod
    def sorted(cls, meters: Ints, days: Ints) -> tuple[Timeline, Ints]:
        """Also gives the order that was applied. Records of one day keep theirs."""
        order = np.lexsort((days, meters))
        return cls(meters[order], days[order]), order

    @classmethod
    def distinct(cls, meters: Ints, days: Ints) -> tuple[Timeline, Ints]:
        """Each pair once, and where each of the given ones is among them."""
        _, firsts, places = np.unique(_keys(meters, days), return_index=True, return_inverse=True)
        return cls(meters[firsts], days[firsts]), places

    def turns(self) -> list[Ints]:
        """Every meter's first record, then every meter's second, and so on."""
        turn = np.arange(len(self)) - np.searchsorted(self.meters, self.meters)
        order = np.argsort(turn, kind="stable")
        return [*np.split(order, np.cumsum(np.bincount(turn)))[:-1]]

    def latest(self, meters: Ints, days: Ints) -> Ints:
        """The last record of each meter on or before each day, or -1 where there is none."""
        found = self.count_through(meters, days) - 1
        return np.where(pick(self.meters, found, -1) == meters, found, -1)

    def find(self, meters: Ints, days: Ints) -> Ints:
        """The records of (meters, ascending days), and -1 for a day without one."""
        records = self.days.astype(np.int64, copy=False)
        starts = self.count_through(meters, days[:, 0] - 1) if days.size else meters
        stops = np.searchsorted(self.meters, meters, "right")
        return _find(records, starts, stops, np.ascontiguousarray(days, np.int64))

    def count_through(self, meters: Ints, days: Ints) -> Ints:
        """How many records are sorted no later than each meter and day."""
        return np.searchsorted(self._keys, _keys(meters, days), "right")

    def latest_day(self, meters: Ints, days: Ints) -> Ints:
        """That record's day, or `NO_DAY`."""
        return pick(self.days, self.latest(meters, days), NO_DAY)

    @cached_property
    def _keys(self) -> Ints:
        return _keys(self.meters, self.days)


def pick(values: np.ndarray, records: Ints, missing: float) -> np.ndarray:
    """The values of these records, and `missing` for a record of -1."""
    if not len(values):
        return np.full(records.shape, missing)
    return np.where(records >= 0, values[records], missing)


@kernel
def _find(records: Ints, starts: Ints, stops: Ints, days: Ints) -> Ints:
    found = np.full(days.shape, -1)
    for case in range(len(days)):
        record = starts[case]
        for column in range(days.shape[1]):
            while record < stops[case] and records[record] < days[case, column]:
                record += 1
            if record < stops[case] and records[record] == days[case, column]:
                found[case, column] = record
    return found


def _keys(meters: Ints, days: Ints) -> Ints:
    return np.asarray(meters, np.int64) * 2**33 + days
