"""The events that explain a change in a meter's readings: moves, swaps and cuts in supply."""

import re
from dataclasses import dataclass
from typing import Self, get_args

import numpy as np
import polars as pl

from meterwatch.core.arrays import Ints
from meterwatch.core.clock import wall_seconds
from meterwatch.data.readings import DAY
from meterwatch.data.tables import narrowed
from meterwatch.data.timeline import Timeline
from meterwatch.settings import KnownEvent, Settings

MOVES: tuple[KnownEvent, ...] = ("move_in", "move_out")


@dataclass(frozen=True)
class Events:
    """Sorted by meter and time."""

    meters: Ints  # positions among the meters asked about
    seconds: Ints  # UTC
    days: Ints  # local
    kinds: np.ndarray

    @classmethod
    def of(cls, meter_ids: list[str], table: pl.DataFrame, settings: Settings) -> Self:
        table = narrowed(table, "meter_id", meter_ids)
        meanings: dict[str, str] = {name: name for name in get_args(KnownEvent)}
        meanings |= {plain_name(code): name for code, name in settings.event_codes.items()}
        codes = table["code"].to_list()
        kind_of = {code: meanings.get(plain_name(code), "") for code in set(codes)}
        position = {meter_id: meter for meter, meter_id in enumerate(meter_ids)}
        meters = np.array([position.get(each, -1) for each in table["meter_id"].to_list()], int)
        kinds = np.array([kind_of[code] for code in codes], str)
        seconds = table["timestamp"].to_physical().to_numpy() // 10**6
        rows = np.lexsort((seconds, meters))
        rows = rows[(meters[rows] >= 0) & (kinds[rows] != "")]
        days = wall_seconds(seconds[rows], settings.timezone) // DAY
        return cls(meters[rows], seconds[rows], days, kinds[rows])

    def rows(self, *kinds: KnownEvent) -> Ints:
        return np.flatnonzero(np.isin(self.kinds, kinds)) if len(self.kinds) else self.meters

    def timeline(self, *kinds: KnownEvent) -> Timeline:
        rows = self.rows(*kinds)
        return Timeline(self.meters[rows], self.days[rows])


def plain_name(text: str) -> str:
    """`Move-In` and `move in` are both `move_in`."""
    return re.sub(r"[\s-]+", "_", text.strip().lower())
