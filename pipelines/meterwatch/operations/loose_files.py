"""Files that are scored without being ingested."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from meterwatch.data.billed import billed_only, without_readings
from meterwatch.data.fleet import Fleet, MemoryFleet
from meterwatch.data.readings import Readings
from meterwatch.data.tables import KEYS, Tables, combine
from meterwatch.readers import ReadOptions
from meterwatch.settings import Settings


@dataclass(frozen=True)
class LooseFiles(Fleet):
    """A fleet that is read from its files again on each pass, beside the workspace's tables."""

    paths: Sequence[Path]
    options: ReadOptions | None
    settings: Settings
    stored: Fleet
    grouped: bool = True  # until a pass finds otherwise, and raises `Scattered`

    @cached_property
    def tables(self) -> Tables:
        from meterwatch.readers.fleet import open_fleet

        with open_fleet(self.paths, self.options, self.settings) as files:
            added: dict[str, Any] = {
                name: combine(name, [getattr(self.stored.tables, name), *files.frames(name)])
                for name in KEYS
                if files.holds(name)
            }
        return replace(self.stored.tables, **added)

    def partitions(self, meter_ids: Collection[str] | None = None) -> Iterator[Readings]:
        from meterwatch.readers.fleet import open_fleet

        with open_fleet(self.paths, self.options, self.settings) as files:
            read: set[str] = set()
            for readings in files.partitions(self.grouped):
                read.update(readings.meter_ids)
                yield from MemoryFleet(readings).partitions(meter_ids)
            bills = combine("bills", files.frames("bills"))
        for named in without_readings(billed_only(bills, read)):
            yield from MemoryFleet(named).partitions(meter_ids)
