"""What was worked out about meters on earlier nights, so that tonight needs only what is new.

Notes are a cache. With or without them, every verdict is the same.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from meterwatch.core.arrays import Arrays, Flags, Ints, concatenate
from meterwatch.core.runs import search_runs, take_runs
from meterwatch.data.timeline import NO_DAY, Timeline


@dataclass(frozen=True)
class Notes:
    """Tables whose rows have `meters` and `days`, and are sorted by both."""

    through: Ints
    """Per meter, the last day whose rows still hold. `NO_DAY` if none does."""
    tables: dict[str, Arrays] = field(default_factory=dict)

    @classmethod
    def blank(cls, meters: int) -> Notes:
        return cls(np.full(meters, NO_DAY))

    def lacks(self, rows: Timeline) -> Flags:
        """Which of these rows have to be worked out."""
        return rows.days > self.through[rows.meters]

    def completed(self, name: str, rows: Timeline, columns: Arrays) -> Arrays:
        """The table's noted rows that hold, and behind each meter's those that it `lacks`."""
        new = {"meters": rows.meters.astype(np.int32), "days": rows.days.astype(np.int32)} | columns
        if (old := self.tables.get(name)) is None:
            return new
        every = np.arange(len(self.through))
        starts, counts = _runs(old, every, self.through)
        new_starts, new_counts = _runs(new, every, np.full(len(every), -NO_DAY))
        starts = np.column_stack([starts, new_starts + len(old["days"])]).ravel()
        counts = np.column_stack([counts, new_counts]).ravel()
        return {
            key: take_runs(both, starts, counts) for key, both in concatenate([old, new]).items()
        }

    def select(self, meters: Ints) -> Notes:
        """Only the meters at these positions, in this order. At -1 there is one without notes."""
        through = np.append(self.through, NO_DAY)[meters]
        tables = {}
        for name, table in self.tables.items():
            starts, counts = _runs(table, meters, through)
            tables[name] = {key: take_runs(values, starts, counts) for key, values in table.items()}
            tables[name]["meters"] = np.repeat(np.arange(len(meters), dtype=np.int32), counts)
        return Notes(through, tables)

    @staticmethod
    def concatenate(parts: Sequence[Notes]) -> Notes:
        tables: dict[str, list[Arrays]] = {}
        before = 0
        for part in parts:
            for name, table in part.tables.items():
                tables.setdefault(name, []).append(table | {"meters": table["meters"] + before})
            before += len(part.through)
        through = np.concatenate([np.empty(0, int), *(part.through for part in parts)])
        return Notes(through, {name: concatenate(each) for name, each in tables.items()})


def timeline_of(table: Arrays) -> Timeline:
    return Timeline(table["meters"], table["days"])


def _runs(table: Arrays, meters: Ints, through: Ints) -> tuple[Ints, Ints]:
    """Where each meter's rows start, and how many it has up to its day."""
    owners = table["meters"]
    starts, stops = np.searchsorted(owners, np.array([meters, meters + 1], owners.dtype))
    return starts, search_runs(table["days"], starts, stops, through + 1) - starts
