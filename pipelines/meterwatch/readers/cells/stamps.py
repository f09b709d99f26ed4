"""Columns of stamps, as seconds since 1970 on the wall clock or in UTC."""

from collections.abc import Callable, Iterable
from copy import copy
from functools import partial
from itertools import chain

import numpy as np
import polars as pl
import pyarrow as pa

from meterwatch.core.arrays import Flags, Ints
from meterwatch.data.readings import DAY
from meterwatch.readers.cells.column import Column
from meterwatch.readers.cells.dates import parse_date, parse_offset, parse_time
from meterwatch.readers.options import ReadOptions

NO_STAMP = -(2**60)
"""Stands for a cell that holds no stamp. It stays far below zero when a time is added."""
EARLIEST, LATEST = 365 * DAY, 130 * 365 * DAY
NOT_A_STAMP = (
    "is not a date from 1971 to 2099, or not in the order of the file's other dates. Write it "
    "like 2024-03-31 18:30, or give --dates, or --year for dates without one."
)

_TIME = r"[0-9]{1,2}:[0-9]{2}(?::[0-9]{2}(?:[.,][0-9]+)?)?(?:\s*[ap]\.?m\.?)?|[0-9]{1,2}\s*[ap]m"
_OFFSET = r"z|(?:utc|gmt)?[+-][0-9]{1,2}(?::?[0-9]{2})?|utc|gmt"
_STAMP = rf"^(?<date>.*?)(?:^|t|[\s,_]+)(?<time>{_TIME})\s*(?<offset>{_OFFSET})?$"
_COMPACT = r"^((?:19|20)[0-9]{6})[t ]?([0-9]{2})([0-9]{2})([0-9]{2})?(z|[+-][0-9:]+)?$"
_RANGE = rf"^(.*?(?:{_TIME})\s*(?:{_OFFSET})??)(?:\s+(?:to|-|–)\s+|\s*–\s*|/)(.*(?:{_TIME}).*)$"
_RANGE_MARK = r"\sto\s|\s-\s|–|:[0-9]{2}z?/"  # far quicker to rule out than a range is
_SHORT_RANGE = r"^([0-9]+:[0-9]+)-([0-9]+:[0-9]+)$"
_NO_YEAR = "0000|0001|1601|1753|1899|1900|1969|1970|2106|9999"  # where clocks start and end
_RESET_CLOCK = rf"(^|[^0-9])({_NO_YEAR})($|[^0-9])|^(0|19700101.*)$"
_SPREADSHEET_EPOCH = 25569  # 1970-01-01 as a spreadsheet counts days


class Stamps:
    """Reads the stamps of one sheet, and holds it to one order of dates and one kind of clock."""

    def __init__(self, options: ReadOptions, whole_file: Callable[[], Iterable[Column]]) -> None:
        self.order, self.year = options.dates, options.year
        self.whole_file = whole_file
        self.in_utc: bool | None = None
        self.has_24h = False

    def read(self, column: Column, times: Column | None = None) -> Ints:
        """`NO_STAMP` where there is none. With `times`, `column` gives only the day."""
        if pa.types.is_timestamp(column.cells.type) and times is None:
            self.in_utc = column.cells.type.tz is not None
            return _typed(column.cells)
        parts = _split(column.spellings)
        days = self._days(column, parts["date"])
        if times is not None:
            return _spread(days * DAY, column) + self._times_of_day(times)
        counted, is_epoch = _counted(parts["date"])
        wall = (days * DAY + self._clock(parts)).fill_null(counted)
        return self._instants(column, wall, parts["offset"], is_epoch)

    def elapsed(self, starts: Ints, ends: Column, same_day: bool) -> Ints:
        """Seconds from each start to its end, which may be only a time of day; 0 without one."""
        reader = copy(self)  # an end at 24:00 says nothing of the starts
        reader.whole_file = tuple
        dates = _split(ends.spellings.head(20))["date"]
        if same_day or not dates.str.len_bytes().max():
            reader.in_utc = None
            times = reader._times_of_day(ends)
            comparable = reader.in_utc == self.in_utc
            return np.where((times > NO_STAMP // 2) & comparable, (times - starts) % DAY, 0)
        return (reader.read(ends) - starts).clip(0)

    def _times_of_day(self, times: Column) -> Ints:
        starts = times.spellings
        if starts.str.contains(_SHORT_RANGE).all():
            starts = starts.str.replace("-.*", "")
        parts = _split(starts)
        wall = self._clock(parts).set(parts["time"].is_null(), None)
        return self._instants(times, wall, parts["offset"], wall.is_null() & False)

    def _clock(self, parts: pl.DataFrame) -> pl.Series:
        self.has_24h |= bool(parts["time"].str.starts_with("24:").any())
        return _mapped(parts["time"].fill_null("0:00"), parse_time)

    def _instants(
        self, column: Column, wall: pl.Series, offsets: pl.Series, is_epoch: pl.Series
    ) -> Ints:
        stamped = wall.is_not_null().to_numpy()
        in_utc = (offsets.is_not_null() | is_epoch).to_numpy()
        if self.in_utc is None and stamped.any():
            self.in_utc = bool(in_utc[stamped][0])
        column.refuse_any(
            column.rows_with(stamped & (in_utc != self.in_utc)),
            f"has {'no' if self.in_utc else 'an'} offset from UTC, unlike the stamps before it. "
            "Give every stamp an offset, or none.",
        )
        return _spread(wall - _mapped(offsets.fill_null("z"), parse_offset), column)

    def _days(self, column: Column, dates: pl.Series) -> pl.Series:
        self.order = self.order or self._settle(column, set(dates))  # type: ignore[assignment]
        days = _mapped(dates, partial(parse_date, order=self.order or "day-first", year=self.year))
        serial = _counted(dates)[0] // DAY
        return days.fill_null(serial.set(~dates.str.contains(r"^[0-9]{5}$"), None))

    def _settle(self, column: Column, dates: set[str]) -> str | None:
        """None while no date has depended on the order."""

        def read_as(order: str) -> list[int]:
            days = (parse_date(date, order, self.year) for date in sorted(dates))
            return [day for day in days if day is not None]

        if read_as("day-first") == read_as("month-first") == read_as("year-first"):
            return None
        for more in chain([column], self.whole_file()):
            dates |= set(_split(more.spellings)["date"])
            by_day, by_month, by_year = map(read_as, ("day-first", "month-first", "year-first"))
            if len(by_day) != len(by_month):
                break
        best = max(by_day, by_month, key=len)
        # 24-01-13 and 24-01-14 are valid day-first too, but are then a year apart.
        year_first = len(by_year) >= len(best) and (not best or np.ptp(by_year) < np.ptp(best))
        if not year_first and len(by_day) != len(by_month):
            return "day-first" if best is by_day else "month-first"
        if not year_first and by_day == by_month:
            return None
        doubtful = [
            len({parse_date(date, order, self.year) for order in ("day-first", "year-first")}) > 1
            for date in _split(column.spellings)["date"]
        ]
        raise column.error(
            int(column.rows_with(np.array(doubtful)).argmax()),
            "can be read in more than one order, and no other date in the file settles it. "
            "Give --dates day-first, month-first or year-first.",
        )


def range_ends(column: Column) -> Column | None:
    """The ends of stamps such as "00:00 to 00:30", if the column has any."""
    if not column.is_text:
        return None
    text = column.spellings.str.to_lowercase()
    short = text.str.contains(_SHORT_RANGE).all()
    if not (short or text.str.contains(_RANGE_MARK).any()):
        return None
    pattern = _SHORT_RANGE if short else _RANGE
    return column.respelled(text.str.extract(pattern, 2).fill_null(""))


def reset_clocks(column: Column) -> Flags:
    """Rows with a stamp such as 1970-01-01, which a meter gives after it has lost the time."""
    return column.matching(_RESET_CLOCK)


def has_date(texts: list[str], year: int | None) -> list[bool]:
    """Which texts are stamps, in either order."""
    dates = _split(pl.Series(texts, dtype=pl.String))["date"]
    orders = ("day-first", "month-first")
    serial = dates.str.contains(r"^[345][0-9]{4}$")
    return [
        is_serial or any(parse_date(date, order, year) for order in orders)
        for date, is_serial in zip(dates, serial, strict=True)
    ]


def _split(text: pl.Series) -> pl.DataFrame:
    text = text.str.to_lowercase().str.replace_all(r"\s+", " ")
    if text.str.contains(_RANGE_MARK).any():
        text = text.str.replace(_RANGE, "$1")
    text = text.str.replace(_COMPACT, "$1 $2:$3:$4$5").str.replace(r":($|[z+-])", "$1")
    parts = text.str.extract_groups(_STAMP).struct.unnest()
    return parts.with_columns(parts["date"].fill_null(text))


def _counted(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Seconds of stamps that are one number, and which of those count from 1970 in UTC."""
    number = text.str.replace(",", ".").cast(pl.Float64, strict=False).to_numpy()
    readings = [number / 1000**power for power in range(4)]
    readings.append((number - _SPREADSHEET_EPOCH) * DAY)
    # From 1990, so that a date such as 20241301 is not taken for a count of seconds.
    fits = [(each >= 20 * EARLIEST) & (each < LATEST) for each in readings]
    seconds = pl.Series(np.rint(np.select(fits, readings, np.nan))).cast(pl.Int64, strict=False)
    return seconds, pl.Series(np.any(fits[:4], axis=0))


def _typed(cells: pa.ChunkedArray) -> Ints:
    per_second = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}[cells.type.unit]
    counts = pl.Series(cells.cast(pa.int64())).fill_null(0).to_numpy()
    seconds = counts // per_second
    if len(seconds) and (seconds.min() < EARLIEST or seconds.max() > LATEST):
        seconds[(seconds < EARLIEST) | (seconds > LATEST)] = NO_STAMP
    return seconds


def _mapped(text: pl.Series, parse: Callable[[str], int | None]) -> pl.Series:
    distinct = text.unique()
    parsed = pl.Series([parse(each) for each in distinct], dtype=pl.Int64)
    return text.replace_strict(distinct, parsed, return_dtype=pl.Int64).cast(pl.Int64)


def _spread(seconds: pl.Series, column: Column) -> Ints:
    return seconds.fill_null(NO_STAMP).to_numpy()[column.codes]
