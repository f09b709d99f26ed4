"""How files are read and checked."""

from typing import Literal
from zoneinfo import ZoneInfo

from pydantic import Field, field_validator

from meterwatch.settings.section import Section

Table = Literal["readings", "meters", "inspections", "events", "feeders", "bills"]
Role = Literal[
    "meter_id", "timestamp", "date", "time", "end", "duration", "zone", "kwh", "export_kwh", "unit",
    "multiplier", "direction", "channel", "estimated", "notes", "revised", "feeder_id", "category",
    "price_per_kwh", "outcome", "code", "kind", "recovered_kwh", "recovered_amount", "start",
    "months", "old_reading", "new_reading", "serial",
]  # fmt: skip
Unit = Literal["kWh", "Wh", "MWh", "kW", "W", "MW"]
Direction = Literal["import", "export", "ignore"]
Quality = Literal["actual", "estimated", "missing"]


def known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except KeyError, ValueError, OSError:
        raise ValueError(f"{name!r} is not a time zone such as 'Europe/London'") from None
    return name


class SourceOptions(Section):
    """What a file cannot say for itself. Each is also an option of `check` and `ingest`."""

    columns: dict[Role, str | list[str]] = Field(default_factory=dict)
    """Unusual headers, by the column they stand for, such as `{meter_id: Zählpunkt}`."""
    ignore: list[str] = Field(default_factory=list)
    """Headers of columns that change no value, though they look as if they might."""
    directions: dict[str, Direction] = Field(default_factory=dict)
    """Your words for directions and channels, such as `{D: import, R: export}`."""
    qualities: dict[str, Quality] = Field(default_factory=dict)
    """Your words for a reading's quality, such as `{RD: actual, ES: estimated}`."""
    outcomes: dict[str, Literal["theft", "honest", "fault", "no_access"]] = Field(
        default_factory=dict
    )
    """Your words for inspection outcomes, such as `{bypass: theft}`."""
    encoding: str | None = None
    """The encoding of text files, if it is not UTF-8."""
    timezone: str | None = None
    """The zone of stamps without an offset, if it is not the workspace's."""
    dates: Literal["day-first", "month-first", "year-first"] | None = None
    """The order of dates such as 01/02/2024, for files that do not settle it themselves."""
    decimal: Literal["point", "comma"] | None = None
    """The decimal mark, for files that do not settle it themselves."""
    unit: Unit | None = None
    """The unit of the values, whatever the header says. Power is the mean over the interval."""
    values: Literal["interval", "register", "net"] | None = None
    """Whether a value is the use in one interval, a register that counts up, or use less export."""
    stamps: Literal["start", "end"] | None = None
    """Which end of its interval a stamp marks."""

    @field_validator("encoding")
    @classmethod
    def _is_an_encoding(cls, name: str | None) -> str | None:
        try:
            "text".encode(name or "utf-8")
        except LookupError:
            raise ValueError(f"{name!r} is not an encoding such as 'cp1252'") from None
        return name

    @field_validator("timezone")
    @classmethod
    def _is_a_zone(cls, name: str | None) -> str | None:
        return name and known_zone(name)

    @field_validator("unit", mode="before")
    @classmethod
    def _in_any_case(cls, unit: object) -> object:
        return unit.lower().replace("w", "W").replace("m", "M") if isinstance(unit, str) else unit


class ReadingSettings(SourceOptions):
    max_kw: float = Field(default=50_000, gt=0)
    """A reading that means a higher mean power than this is impossible, and is set aside."""
    max_scale_change: float = Field(default=100, gt=1)
    """A batch is refused if its typical meter reads this many times more or less than before."""
    max_expanded_gb: float = Field(default=50, gt=0)
    """An archive that unpacks to more than this is refused."""
