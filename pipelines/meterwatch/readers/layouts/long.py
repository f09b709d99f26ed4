"""A row per reading, with a column of values for each channel."""

from dataclasses import replace

import numpy as np

from meterwatch.core.arrays import Floats, Ints
from meterwatch.data.readings import DAY, HOUR, Readings
from meterwatch.data.series.rows import by_meter, gather
from meterwatch.readers.cells.headers import UNITS
from meterwatch.readers.cells.words import word
from meterwatch.readers.formats.sheet import Chunk
from meterwatch.readers.layouts.base import SeriesLayout
from meterwatch.readers.layouts.labels import Labels
from meterwatch.readers.layouts.quantity import Quantity


class LongLayout(SeriesLayout):
    name = "a row per reading"

    def value_roles(self) -> dict[str, list[int]]:
        roles = dict.fromkeys(str(self.roles[at].role) for at in self.values)
        return {role: [at for at in self.values if self.roles[at].role == role] for role in roles}

    def _quantity(self) -> Quantity:
        """Each column may have a unit of its own, but not power beside energy."""
        headers = [self.roles[at] for at in self.values]
        kinds = {each.unit.endswith("h") for each in headers if each.unit}
        if len(kinds) > 1 and not self.options.unit:
            fault = "has columns of both power and energy"
            self.options.doubt(self.roles.error(fault, "Leave one kind out with --ignore"))
        unit = next((each.unit for each in headers if each.unit), None)
        alike = [replace(each, unit=unit) for each in headers]
        return Quantity.of(alike, self.sheet, self.options)

    def rows(self, chunk: Chunk, seconds: Ints, labels: Labels) -> Readings:
        if "time" in self.keys.columns and (self.at_end or self.options.stamps == "end"):
            seconds = _closing_midnights(seconds)
        meters, common = self.ids(chunk), {"seconds": seconds, **labels.columns}
        roles = [self.roles[at].role for at in self.values]
        parts = any(self.roles[at].part for at in self.values)
        if not parts and roles in (["kwh"], ["kwh", "export_kwh"]):
            flows = {str(self.roles[at].role): self._of(chunk, at, labels) for at in self.values}
            keys = self.series(*meters, labels.channels, labels.codes)
            return by_meter(*keys, **common, **flows)
        pieces = []
        for at in self.values:
            header = self.roles[at]
            alone = roles.count(header.role) == 1
            name = header.part if alone or header.part else word(header.text)
            channels = [
                each._replace(
                    export=each.export or header.role == "export_kwh",
                    scheme=each.scheme or ("columns" if name else ""),
                    name=f"{each.name} {name}".strip(),
                )
                for each in labels.channels
            ]
            keys = self.series(*meters, channels, labels.codes)
            pieces.append(by_meter(*keys, **common, kwh=self._of(chunk, at, labels)))
        return gather(pieces)

    def _of(self, chunk: Chunk, at: int, labels: Labels) -> Floats:
        own = None if self.options.unit or labels.units is not None else self.roles[at].unit
        return self.amounts(self.numbers.read(chunk.column(at)), labels, UNITS.get(own or ""))


def _closing_midnights(seconds: Ints) -> Ints:
    """Where a date's times run 00:30, ..., 23:30, 00:00, that last one is 24:00."""
    midnight = seconds % DAY == 0
    step = np.diff(seconds, prepend=seconds[0])
    closing = (step > -DAY) & (step <= HOUR - DAY)
    return seconds + DAY * midnight if closing[midnight].sum() > midnight.sum() / 2 else seconds
