"""AEMO's NEM12: a 200 record for each channel, a 300 for each day and 400s for parts of a day."""

import csv
import datetime as dt
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from zoneinfo import ZoneInfo

import numpy as np

from meterwatch.core.arrays import Floats
from meterwatch.data.readings import DAY
from meterwatch.data.series.channels import Channel
from meterwatch.errors import MeterwatchError
from meterwatch.readers.cells.headers import UNITS, unit_in
from meterwatch.readers.formats.channels import STATED_BY_THE_FILE, Block, source_of
from meterwatch.readers.formats.files import File
from meterwatch.readers.options import ReadOptions
from meterwatch.readers.source import Description, SeriesSource

# The market keeps Eastern Standard Time all year, in every state.
MARKET_TIME = dt.timezone(dt.timedelta(hours=10))
# By a suffix's first letter. In the market's words, E flows out of the grid and B into it.
EXPORTED = {"E": False, "B": True}
# Actual, forward estimate, substitute, final substitute, null, and variable: see the 400 records.
QUALITY = re.compile(r"[AESFNV](\d\d)?")
ESTIMATED = ("E", "S", "F")
POWER_OUTAGE = "79"


@dataclass(frozen=True)
class Details:
    """A 200 record."""

    nmi: str
    imports: frozenset[str]  # the E suffixes of its NMI configuration
    suffix: str
    serial: str
    factor: float  # to kWh
    interval: int  # in seconds


@dataclass(frozen=True)
class Day:
    """A 300 record, with a quality for each interval."""

    line: int
    details: Details
    midnight: int
    kwh: Floats
    quality: np.ndarray
    revised: int

    def mark(self, slots: slice, quality: str, reason: str) -> None:
        if not QUALITY.fullmatch(quality):
            raise ValueError
        self.quality[slots] = quality[0]
        # A zero during an outage is no measure of what the customer would have used.
        if reason == POWER_OUTAGE and quality[0] == "A":
            self.quality[slots][self.kwh[slots] == 0] = "S"


def nem12_source(file: File, options: ReadOptions) -> SeriesSource:
    options.refuse(file.name, "is NEM12, which states that", *STATED_BY_THE_FILE, "unit", "meter")
    if options.timezone and not _is_market_time(options.timezone):
        options.refuse(file.name, "is NEM12, which is always in UTC+10", "timezone")
    description = Description(file.name, "readings", "NEM12", unit="by channel", zone="UTC+10")
    with file.path.open(encoding="utf-8-sig", newline="") as text:
        days = list(_days(csv.reader(text), description))
    return source_of(list(_blocks(days, file.name)), description)


def _is_market_time(zone: str) -> bool:
    offsets = {ZoneInfo(zone).utcoffset(dt.datetime(2024, month, 1)) for month in (1, 7)}
    return offsets == {MARKET_TIME.utcoffset(None)}


def _days(rows: Iterable[list[str]], description: Description) -> Iterator[Day]:
    """The days of the channels of active energy. A later 400 record changes its day in place."""
    details, day, kind, skipping = None, None, "", False
    for line, row in enumerate(rows, start=1):
        row = [cell.strip() for cell in row]
        if not kind and row and re.match(r"(?i)100\W+NEM12|200[;|\t]", row[0]):
            raise MeterwatchError(
                f"{description.name} is NEM12 without its commas. Use the file as it was sent."
            )
        if not any(row) or (kind in ("", "100", "900") and not row[0].isdigit()):
            continue
        kind = row[0]
        try:
            if kind == "200":
                day, skipping = None, row[4][:1].upper() not in EXPORTED
                details = None if skipping else _details(row)
                if skipping and row[4] not in description.ignored:
                    description.ignored.append(row[4])
            elif kind == "300" and details:
                yield (day := _day(row, details, line))
            elif kind == "400" and day and 1 <= int(row[1]) <= int(row[2]) <= len(day.kwh):
                day.mark(slice(int(row[1]) - 1, int(row[2])), row[3].upper(), "".join(row[4:5]))
            elif kind not in ("100", "500", "900") and not (skipping and kind in ("300", "400")):
                raise ValueError
        except ValueError, IndexError:
            raise _invalid(description.name, line, _expected(kind, details)) from None
    if kind != "900":
        description.notes.append("It lacks its closing 900 record, so it may be cut short.")


def _details(row: list[str]) -> Details:
    unit, minutes = unit_in(row[7]), int(row[8])
    if not row[1] or unit is None or not unit.endswith("h") or minutes < 1 or 1440 % minutes:
        raise ValueError
    imports = frozenset(each for each in re.findall("..", row[2].upper()) if each[0] == "E")
    return Details(row[1], imports, row[4].upper(), row[6], UNITS[unit], 60 * minutes)


def _day(row: list[str], details: Details, line: int) -> Day:
    slots = DAY // details.interval
    values = np.array([cell or "nan" for cell in row[2 : slots + 2]], float)
    quality, reason, _, updated = [*row[slots + 2 :], "", "", "", ""][:4]
    # A spreadsheet may have rounded the update time, which then dates nothing.
    revised = _seconds(updated) if re.fullmatch(r"\d{12}|\d{14}", updated) else 0
    kwh = values / (1 / details.factor)
    day = Day(line, details, _seconds(row[1]), kwh, np.empty(slots, "U1"), revised)
    day.mark(slice(None), quality.upper(), reason)
    return day


@lru_cache(maxsize=10_000)
def _seconds(stamp: str) -> int:
    if not re.fullmatch(r"\d{8}(\d{4}(\d\d)?)?", stamp):
        raise ValueError
    moment = dt.datetime.strptime(stamp.ljust(14, "0"), "%Y%m%d%H%M%S")
    return int(moment.replace(tzinfo=MARKET_TIME).timestamp())


def _expected(kind: str, details: Details | None) -> str:
    if kind == "200":
        return "does not give an NMI, a suffix, a unit of Wh, kWh or MWh, and an interval length"
    if kind == "300" and details:
        slots = DAY // details.interval
        return f"does not hold the date, {slots} values and quality that its 200 record calls for"
    return "is not a NEM12 record that can stand there"


def _invalid(name: str, line: int, fault: str) -> MeterwatchError:
    return MeterwatchError(f"{name}, line {line} {fault}. Ask its sender for a new file.")


def _blocks(days: list[Day], name: str) -> Iterator[Block]:
    alike: dict[tuple[str, str, int], list[Day]] = defaultdict(list)
    for day in days:
        alike[day.details.nmi, day.details.suffix, day.midnight].append(day)
    for day in days:
        details = day.details
        if (day.quality == "V").any():
            raise _invalid(name, day.line, "has quality V, but no 400 record for some intervals")
        missing = day.quality == "N"
        # On the day of a swap, each meter may give zeros for the hours that the other was in.
        for other in alike[details.nmi, details.suffix, day.midnight]:
            if other.details.serial != details.serial and len(other.kwh) == len(day.kwh):
                missing |= (day.kwh == 0) & (other.kwh > 0) & (other.quality != "N")
        export = EXPORTED[details.suffix[0]]
        parts = 0 if export else len(details.imports)
        yield Block(
            Channel(details.nmi, export, "NEM12", details.suffix, details.interval, parts),
            day.midnight + np.arange(0, DAY, details.interval),
            np.where(missing, np.nan, day.kwh),
            np.isin(day.quality, ESTIMATED),
            day.revised,
        )
