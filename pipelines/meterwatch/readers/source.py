"""What every layout and standard is turned into."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import polars as pl

from meterwatch.data.readings import Readings


class Scattered(Exception):
    """A meter's rows are not all together, so what was made of the earlier rows is void."""


@dataclass(frozen=True)
class Meaning:
    """What remains to be done to values and stamps once a meter's rows are together."""

    zone: str | None = None  # of wall-clock stamps; None if they are UTC already
    power: bool = False
    register: bool | None = False  # None where the file doesn't say
    stamped_at_end: bool = False
    resent: bool = False  # the standard lets a later record replace an earlier one


@dataclass
class Description:
    """How one sheet was understood. Parts of it are only known once it has been read."""

    name: str
    table: str
    layout: str
    columns: dict[str, str | list[str]] = field(default_factory=dict)
    ignored: list[str] = field(default_factory=list)
    unit: str | None = None
    zone: str | None = None
    notes: list[str] = field(default_factory=list)
    format: str | None = None  # the name of the format file that was applied
    dates: str | None = None  # their order, where it mattered
    words: dict[str, dict[str, str]] = field(default_factory=dict)  # for directions and qualities
    reset_clocks: int = 0  # rows with a stamp such as 1970-01-01, which were set aside


@dataclass(frozen=True)
class SeriesSource:
    """Readings or feeder supply, a chunk of loose rows at a time."""

    description: Description
    chunks: Callable[[], Iterator[tuple[Meaning, Readings]]]
    id_from_name: str | None = None  # where the file's name stands for its meter
    refuse_hidden_channels: Callable[[set[str]], None] | None = None
    """Given meters whose stamps repeat, raises if a column that is not read tells why."""


@dataclass(frozen=True)
class TableSource:
    """Meters, inspections or events, which are small enough to read at once."""

    description: Description
    frame: Callable[[], pl.DataFrame]


Source = SeriesSource | TableSource
