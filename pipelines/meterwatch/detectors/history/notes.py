"""Dated evidence beside a meter's use: the other columns of its bills, and its events."""

from collections.abc import Collection, Iterator
from enum import auto

import numpy as np
import polars as pl

from meterwatch.core.arrays import Arrays, Floats, Ints
from meterwatch.core.compiled import Columns, kernel
from meterwatch.data.bills import with_use
from meterwatch.data.days import MeterDays
from meterwatch.data.readings import DAY
from meterwatch.data.split import id_hash
from meterwatch.data.tables import Tables, narrowed
from meterwatch.data.timeline import Timeline
from meterwatch.detectors.history import attributes

PREFIX = "note:"
EVENT = "event"
VALUES = 16
"""So many of a meter's latest distinct values are counted."""
_NOT_EVIDENCE = ("meter_id", "end", "start", "kwh")


class Stat(Columns):
    COUNT = auto()
    DISTINCT = auto()
    CHANGES = auto()
    CHANGE_AGE = auto()  # in days; of the first value, if it never changed
    FIRST = auto()  # this and the rest: of the values that are numbers
    LAST = auto()
    LOWEST = auto()
    HIGHEST = auto()
    MEAN = auto()
    SPREAD = auto()


SUMMARY = np.dtype(
    [
        ("stats", np.float32, len(Stat)),
        ("codes", np.uint64, VALUES),
        ("counts", np.float32, VALUES),
        ("ages", np.float32, VALUES),  # days since each value was last seen
    ]
)


def notes_of(totals: MeterDays, tables: Tables, timezone: str, ignored: Collection[str]) -> Arrays:
    """A `SUMMARY` of each column over the span of `totals`, and its last value as an attribute."""
    arrays: Arrays = {}
    if tables.bills.is_empty() and tables.events.is_empty():
        return arrays
    meter_ids, last_days = totals.meter_ids, totals.last_seconds() // DAY
    numbers = {meter_id: number for number, meter_id in enumerate(dict.fromkeys(meter_ids))}
    asked = np.array([numbers[meter_id] for meter_id in meter_ids], np.int64)
    for rows in dated_rows(list(numbers), tables, timezone):
        owner = rows["meter_id"].replace_strict(numbers, default=-1, return_dtype=pl.Int64)
        timeline, order = Timeline.sorted(owner.to_numpy(), rows["__day"].to_numpy())
        firsts = timeline.count_through(asked, totals.eves)
        stops = timeline.count_through(asked, last_days)
        for name in (name for name in rows.columns[2:] if name not in ignored):
            codes, values = coded(rows[name].gather(order))
            summary = arrays[PREFIX + name] = np.zeros(len(asked), SUMMARY)
            parts = (summary[part] for part in SUMMARY.names or ())
            _summarise(firsts, stops, last_days, timeline.days, codes, values, *parts)
            latest = arrays[attributes.PREFIX + attributes.LATEST + name] = np.empty(
                len(asked), attributes.VALUE
            )
            latest["code"] = np.insert(codes, 0, 0)[np.where(stops > firsts, stops, 0)]
            latest["number"] = np.nan  # the summary has it
    return arrays


def dated_rows(meter_ids: list[str], tables: Tables, timezone: str) -> Iterator[pl.DataFrame]:
    """Tables of `meter_id`, `__day`, and then columns of evidence."""
    if tables.bills.height:
        bills = with_use(narrowed(tables.bills, "meter_id", meter_ids))
        day = pl.col("end").cast(pl.Int64).alias("__day")
        yield bills.select("meter_id", day, pl.exclude(_NOT_EVIDENCE))
    if tables.events.height:
        day = pl.col("timestamp").dt.convert_time_zone(timezone).dt.date().cast(pl.Int64)
        events = narrowed(tables.events, "meter_id", meter_ids)
        yield events.select("meter_id", day.alias("__day"), pl.col("code").alias(EVENT))


def coded(values: pl.Series) -> tuple[np.ndarray, Floats]:
    """A code for each value, which is 0 for none, and its number. 3 and '03.0' are alike."""
    if values.dtype == pl.String:
        values = values.str.strip_chars().str.to_lowercase().replace("", None)
    numbers = values.cast(pl.Float64, strict=False).to_numpy() + 0.0
    is_number = np.abs(numbers) < 1e30
    codes = np.where(is_number, ~numbers.view(np.uint64), np.uint64(0))
    if (
        values.dtype == pl.String
        and (is_text := values.is_not_null().to_numpy() & ~is_number).any()
    ):
        words = values.filter(is_text)
        hashes = {each: id_hash(each, "note") for each in words.unique()}
        codes[is_text] = words.replace_strict(hashes, return_dtype=pl.UInt64).to_numpy()
    return codes, np.where(is_number, numbers, np.nan)


def number_of(code: int) -> float:
    """The number that `coded` gave this code."""
    return float((~np.uint64(code)).view(np.float64))


@kernel
def _summarise(
    firsts: Ints,
    stops: Ints,
    last_days: Ints,
    days: Ints,
    codes: Ints,
    numbers: Floats,
    stats: Floats,
    values: Ints,
    counts: Floats,
    ages: Floats,
) -> None:
    for case in range(len(firsts)):
        stat, distinct, later = stats[case], 0, np.uint64(0)
        count, mean, squares = 0, 0.0, 0.0
        for row in range(stops[case] - 1, firsts[case] - 1, -1):
            if not codes[row]:
                continue
            age, slot = last_days[case] - days[row], 0
            stat[Stat.COUNT] += 1
            if later and codes[row] != later:
                stat[Stat.CHANGES] += 1
            if not stat[Stat.CHANGES]:
                stat[Stat.CHANGE_AGE] = age
            later = codes[row]
            while slot < distinct and values[case, slot] != codes[row]:
                slot += 1
            if slot == distinct and slot < VALUES:
                values[case, slot], ages[case, slot] = codes[row], age
                distinct += 1
            if slot < VALUES:
                counts[case, slot] += 1
            number = numbers[row]
            if not np.isnan(number):
                if not count:
                    stat[Stat.LAST] = stat[Stat.LOWEST] = stat[Stat.HIGHEST] = number
                stat[Stat.FIRST], stat[Stat.LOWEST] = number, min(stat[Stat.LOWEST], number)
                stat[Stat.HIGHEST] = max(stat[Stat.HIGHEST], number)
                count, step = count + 1, number - mean
                mean += step / count
                squares += step * (number - mean)
        stat[Stat.DISTINCT], stat[Stat.MEAN] = distinct, mean
        stat[Stat.SPREAD] = np.sqrt(squares / max(count, 1))
