"""A meter's channels: import and export, controlled load, tariff registers and phases.

Until they are summed, each channel is a series of its own in `Readings`, with `Channel.key` where
a meter's id would be. Ordering, clocks and intervals therefore work on channels as on meters.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from meterwatch.data.readings import Readings

SEPARATOR = "\x1f"  # a control character, which no id may hold


class Channel(NamedTuple):
    meter_id: str
    export: bool = False
    scheme: str = ""
    """Whose names these are, such as NEM12's. Only channels of one scheme add up: another source
    may split the same energy in another way."""
    name: str = ""
    interval: int = 0
    """In seconds, if the file declares it."""
    parts: int = 0
    """How many import channels the meter has, if the file declares it."""
    dial: bool = False
    """The values are a register as it was read, and use is its rise."""

    @property
    def key(self) -> str:
        """The meter's own id for its one plain series of use."""
        if not any(self[1:]):
            return self.meter_id
        return SEPARATOR.join(each if isinstance(each, str) else str(int(each)) for each in self)

    @classmethod
    def of(cls, key: str) -> Channel:
        if SEPARATOR not in key:
            return cls(key)
        meter, export, scheme, name, interval, parts, dial = key.split(SEPARATOR)
        return cls(meter, export == "1", scheme, name, int(interval), int(parts), dial == "1")


def has_channels(keys: Sequence[str]) -> bool:
    return SEPARATOR in "".join(keys)


def meters_of(keys: Sequence[str]) -> Sequence[str]:
    return [key.partition(SEPARATOR)[0] for key in keys] if has_channels(keys) else keys


def relabelled(series: Readings, **changes: Any) -> Readings:
    """The same series, with these fields of every channel changed."""
    keys = [Channel.of(key)._replace(**changes).key for key in series.meter_ids]
    return replace(series, meter_ids=keys)


def with_export_channels(series: Readings) -> Readings:
    """Move `export_kwh` to channels of its own, for the series that export anything."""
    if series.export_kwh is None:
        return series
    exports = replace(series, kwh=series.export_kwh, export_kwh=None)
    exporting = np.flatnonzero(exports.where(exports.kwh > 0).counts)
    exports = relabelled(exports.select(exporting), export=True)
    return Readings.concatenate([replace(series, export_kwh=None), exports])
