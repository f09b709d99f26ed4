"""The id and the stamp of each row, which every table has."""

from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl

from meterwatch.core.arrays import Flags, Ints
from meterwatch.data.readings import DAY, HOUR
from meterwatch.errors import MeterwatchError
from meterwatch.readers.cells.column import Column
from meterwatch.readers.cells.stamps import NO_STAMP, NOT_A_STAMP, Stamps, range_ends, reset_clocks
from meterwatch.readers.cells.words import word
from meterwatch.readers.formats.sheet import Chunk
from meterwatch.readers.layouts.roles import Roles
from meterwatch.readers.layouts.times import lengths_between, lengths_in, slot_starts
from meterwatch.readers.options import ReadOptions

TOTAL = r"(?i)^((grand |sub ?)?totals?|sum|average|mean)\b\W*$"

MIN_BILL_DAYS = 14


class Keys:
    """`columns` may have `id`, `timestamp` and `time`."""

    def __init__(
        self, roles: Roles, columns: dict[str, int], options: ReadOptions, timezone: str
    ) -> None:
        self.sheet, self.columns = roles.sheet, columns
        self.options, self.stamps = options, Stamps(options, self._every_stamp)
        wanted = options.format.rows if options.format else {}
        self.filters = {roles.position(name): word(text) for name, text in wanted.items()}
        """Only rows with these words in these columns hold data."""
        lengths = roles.without(columns.values()).found("end", "duration")
        self.length_columns = {role: [at] for role, at in lengths.items() if "timestamp" in columns}
        self.has_both_ends = "end" in self.length_columns
        self.reset_clocks = 0
        self._numbering: tuple[int, int] | None = None  # the first slot's number, and its length
        stamped = [roles[at] for role, at in columns.items() if role != "id"]
        said = {header.zone for header in stamped} - {None}
        self._zone = options.timezone or timezone
        if said & {"UTC", "GMT"}:
            self._zone = "UTC"
        elif (said or (stamped and "zone" in roles)) and not options.timezone:
            self._zone = ""

    @property
    def zone(self) -> str | None:
        """The zone of the stamps read so far, or None if they are in UTC."""
        if self.stamps.in_utc or self._zone == "UTC":
            return None
        if not self._zone:
            raise MeterwatchError(
                f"{self.sheet.name} names a time zone in its header or in a column. "
                "Give the zone with --timezone, or put each offset in its stamp."
            )
        return self._zone

    @property
    def slots_numbered(self) -> bool:
        return self._numbering is not None

    def lengths(self, chunk: Chunk, seconds: Ints) -> Ints | None:
        """The interval that each row declares, in seconds or 0; None if the sheet declares none."""
        if "timestamp" not in self.columns:
            return None
        if self._numbering:
            return np.full(len(chunk), self._numbering[1])
        clock = chunk.column(self.columns.get("time", self.columns["timestamp"]))
        named = self.length_columns.get("end")
        if ends := (chunk.column(named[0]) if named else range_ends(clock)):
            self.has_both_ends = True
            dated_apart = "time" in self.columns
            elapsed = self.stamps.elapsed(seconds, ends, same_day=dated_apart)
            self._reject_unmarked_bills(chunk, elapsed)
            lengths = lengths_between(seconds, elapsed, self.zone)
        elif "duration" in self.length_columns and (seconds % DAY).any():  # or 30 may mean days
            (at,) = self.length_columns["duration"]
            lengths = lengths_in(chunk.column(at), self.sheet.header[at])
        else:
            return None
        return lengths if lengths.any() else None

    def _reject_unmarked_bills(self, chunk: Chunk, elapsed_seconds: Ints) -> None:
        """Raise if meters have one or two long periods each, and no option names the table.

        A reading's period comes from the stamps around it, so these rows would give no use.
        """
        if self.options.table or "id" not in self.columns:
            return
        if np.count_nonzero(elapsed_seconds >= MIN_BILL_DAYS * DAY) <= len(chunk) / 2:
            return
        if len(chunk) <= 2 * len(np.unique(chunk.column(self.columns["id"]).codes)):
            self.options.doubt(
                MeterwatchError(
                    f"{self.sheet.name} has periods of {MIN_BILL_DAYS} days or more, which look "
                    "like bills. Give --table bills, or put 'bills' in the file's name. If they "
                    "are readings at a fixed interval, give --table readings."
                )
            )

    def chunks(self, others: Iterable[int]) -> Iterator[tuple[Chunk, Ints]]:
        """Rows that hold data, and their stamps. Empty rows, notes and totals are left out."""
        others = [at for at in others if at not in self.columns.values()]
        self.reset_clocks = 0
        needed = [*self.columns.values(), *self.filters, *others]
        for chunk in self.sheet.chunks(needed, self.columns.get("id")):
            for at, wanted in self.filters.items():
                column = chunk.column(at)
                unwanted = np.array([word(text) != wanted for text in column.spellings], bool)
                chunk = chunk.without(column.rows_with(unwanted))
            chunk = chunk.without(self._totals_and_headers(chunk))
            if not len(chunk):
                continue
            seconds = self._seconds(chunk)
            nameless = self._nameless(chunk)
            stampless = seconds < 0
            if nameless.any() or stampless.any():
                filled = _any_filled(chunk, others)
                self._refuse(chunk, nameless & filled, stampless & filled)
                chunk, seconds = (
                    chunk.without(nameless | stampless),
                    seconds[~(nameless | stampless)],
                )
            if len(chunk):
                yield chunk, seconds

    def _seconds(self, chunk: Chunk) -> Ints:
        if "timestamp" not in self.columns:
            return np.zeros(len(chunk), np.int64)
        times = chunk.column(self.columns["time"]) if "time" in self.columns else None
        dates = chunk.column(self.columns["timestamp"])
        if times and (self._numbering or _is_numbered(times)):
            return self._numbered(self.stamps.read(dates), times)
        return self.stamps.read(dates, times)

    def _numbered(self, days: Ints, times: Column) -> Ints:
        """Stamps from dates and the numbers of their hours, half-hours or quarters."""
        numbers = times.spellings.cast(pl.Int64, strict=False).fill_null(-1).to_numpy()[times.codes]
        self._numbering = self._numbering or self._numbering_of(numbers, times)
        first, length = self._numbering
        known, seconds = (days >= 0) & (numbers >= first), np.full(len(days), NO_STAMP)
        if known.any():
            seconds[known] = slot_starts(days[known], numbers[known] - first, length, self.zone)
        times.refuse_any(
            seconds == -1,
            f"is past the end of that day in {self.zone or 'UTC'}. If clocks went back then, give "
            "the zone with --timezone.",
        )
        return seconds

    def _numbering_of(self, numbers: Ints, times: Column) -> tuple[int, int]:
        first = int(not (numbers == 0).any())
        if self.options.minutes:
            return first, 60 * self.options.minutes
        for length in (HOUR, HOUR // 2, HOUR // 4):
            if DAY <= (numbers.max() + 1 - first) * length <= DAY + HOUR:
                return first, length
        raise times.error(
            int(numbers.argmax()),
            "numbers a slot, but no day is whole enough to show its length. Give --minutes.",
        )

    def _nameless(self, chunk: Chunk) -> Flags:
        if "id" not in self.columns:
            return np.zeros(len(chunk), bool)
        ids = chunk.column(self.columns["id"])
        # "NA" can be a meter's name, though it cannot be a value.
        return ids.rows_with(ids.spellings.str.to_lowercase().is_in(["", "null", "nan"]).to_numpy())

    def _totals_and_headers(self, chunk: Chunk) -> Flags:
        """Files that were joined end to end repeat their header."""
        rows = np.zeros(len(chunk), bool)
        for at in self.columns.values():
            column = chunk.column(at)
            if column.is_text:
                text, header = column.spellings, self.sheet.header[at]
                repeated = (text.str.strip_prefix("\ufeff") == header) & bool(header)
                rows |= column.rows_with((text.str.contains(TOTAL) | repeated).to_numpy())
        return rows

    def _refuse(self, chunk: Chunk, nameless: Flags, stampless: Flags) -> None:
        if stampless.any():
            dates = chunk.column(self.columns["timestamp"])
            reset = stampless & reset_clocks(dates)
            # A few meters lose the time. Many such rows are a fault of the export.
            if reset.sum() <= max(len(chunk) / 5, 1):
                self.reset_clocks += int(reset.sum())
                stampless = stampless & ~reset
            if "time" in self.columns:
                dates.refuse_any(stampless & (self.stamps.read(dates) < 0), NOT_A_STAMP)
                times = chunk.column(self.columns["time"])
                times.refuse_any(stampless, "is not a time of day. Write it like 18:30.")
            dates.refuse_any(stampless, NOT_A_STAMP)
        if nameless.any():
            chunk.column(self.columns["id"]).refuse_any(nameless, "is no id. Give the row one.")

    def _every_stamp(self) -> Iterator[Column]:
        at = self.columns["timestamp"]
        return (chunk.column(at) for chunk in self.sheet.chunks([at]))


def _is_numbered(times: Column) -> bool:
    numbered = times.spellings.str.contains(r"^[0-9]{1,3}$").to_numpy()
    return bool(numbered.any() and (numbered | times.blank).all())


def _any_filled(chunk: Chunk, columns: list[int]) -> Flags:
    filled = np.zeros(len(chunk), bool)
    for column in map(chunk.column, columns):
        filled |= column.rows_with(~column.blank)
    return filled
