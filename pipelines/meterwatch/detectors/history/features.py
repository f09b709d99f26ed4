"""A meter's past on two grids, days and months, and what `boosted` reads from them."""

from enum import auto

import numpy as np

from meterwatch.core.arrays import Arrays, Flags, Floats, Ints
from meterwatch.core.compiled import Columns, kernel
from meterwatch.data.days import DAYS_A_MONTH, MeterDays
from meterwatch.data.readings import DAY
from meterwatch.detectors import series_features
from meterwatch.detectors.history.billing import bill_counts, bill_series

DAYS = 168
MONTHS = 36
SHORTEST_BILL = 20
"""In days. Shorter periods are summed into months, as days are."""

MIN_DAYS = 14
MIN_MONTHS = 4


# The grid, how many of its last steps, the steps in its cycle, and the history it takes to be
# described at all: until then, a long window would only repeat the shorter one.
WINDOWS = {
    "4 weeks": ("days", 28, 7, 1),
    "24 weeks": ("days", DAYS, 7, 35),
    "year": ("months", 12, 3, MIN_MONTHS),
    "3 years": ("months", MONTHS, 12, 14),
}
RECENT = {"days": 28, "months": 12}
TOPICS = (
    *(topic for _ in WINDOWS for topic in series_features.TOPICS),
    *("shape" for _ in range(sum(RECENT.values()))),
    *("drop", "drop", "season"),
    *("gaps" for _ in range(4)),
)
"""What each column of `history_features` measures."""


class Long(Columns):
    """The last columns of `history_features`, which look across the whole history."""

    QUARTER_ON_YEAR = auto()  # the last three months, and the last one, over those a year before
    MONTH_ON_YEAR = auto()
    MONTH = auto()  # of the year, 0 to 11
    MEAN_READ = auto()  # of each month, the share that was read
    LEAST_READ = auto()
    READ_LATELY = auto()
    WHOLE_MONTHS = auto()  # the share of months that were read in full


def histories(totals: MeterDays) -> Arrays:
    """Each meter's `totals`, ending with its last one. Steps that were not read are NaN.

    | `days` | kWh; a billed meter has none |
    | `months` | kWh in a mean month, at the daily use of the days or the bill that cover it |
    | `as_billed` | `months`, but with a bill's own kWh, whatever its length |
    | `read` | the share of each month that was read |
    | `last_day` | the day on which the last day or month starts |
    """
    days = np.full((len(totals), DAYS), np.nan, np.float32)
    months, as_billed = np.full((2, len(totals), MONTHS), np.nan, np.float32)
    read = np.zeros((len(totals), MONTHS), np.float32)
    last, known = totals.last_seconds() // DAY, totals.measured()
    rows = known.offsets, known.days, known.lengths, known.kwh
    _fill(*rows, last, days, months, as_billed, read)
    last_day = last + 1 - np.minimum(totals.last_lengths, 31)
    grids = {"days": days, "months": months, "as_billed": as_billed, "read": read}
    return grids | {"last_day": last_day} | bill_series(totals, months)


def sufficient(cases: Arrays) -> Flags:
    """How few bills are enough is for each model to say, from those that it learned from."""
    days = np.count_nonzero(~np.isnan(cases["days"]), axis=1)
    months = np.count_nonzero(cases["read"][:, -12:], axis=1)
    return (days >= MIN_DAYS) | (months >= MIN_MONTHS) | (days == 0) & (bill_counts(cases) > 0)


def history_features(cases: Arrays) -> Floats:
    out = np.full((len(cases["days"]), len(TOPICS)), np.nan, np.float32)
    column = 0
    for grid, steps, cycle, least in WINDOWS.values():
        series_features.describe(cases[grid], steps, cycle, least, out, column)
        column += len(series_features.TOPICS)
    _compare(cases["days"], cases["months"], cases["read"], cases["last_day"], out, column)
    return out


@kernel
def _fill(
    offsets: Ints,
    day: Ints,
    lengths: Ints,
    kwh: Floats,
    last: Ints,
    days: Floats,
    months: Floats,
    as_billed: Floats,
    read: Floats,
) -> None:
    total, count = np.zeros(MONTHS), np.zeros(MONTHS)
    for meter in range(len(last)):
        total[:], count[:] = 0, 0
        for row in range(offsets[meter], offsets[meter + 1]):
            age, length = last[meter] - day[row], lengths[row]
            if age < DAYS and length == 1:
                days[meter, DAYS - 1 - age] = kwh[row]
            if length >= SHORTEST_BILL:  # it stands for the months whose middle it covers
                newest, oldest = round(age / DAYS_A_MONTH), round((age + length) / DAYS_A_MONTH)
                covered = slice(max(MONTHS - oldest, 0), max(MONTHS - newest, 0))
                months[meter, covered] = kwh[row] / length * DAYS_A_MONTH
                as_billed[meter, covered], read[meter, covered] = kwh[row], 1
            elif age // 30 < MONTHS:
                total[MONTHS - 1 - age // 30] += kwh[row]
                count[MONTHS - 1 - age // 30] += length
        for month in range(MONTHS):
            if count[month] and not read[meter, month]:
                months[meter, month] = total[month] / count[month] * DAYS_A_MONTH
                as_billed[meter, month] = months[meter, month]
                read[meter, month] = min(count[month] / 30, 1)


@kernel
def _compare(
    days: Floats, months: Floats, read: Floats, last_day: Ints, out: Floats, column: int
) -> None:
    """Each recent step against their mean, this year against the last, the season, and gaps."""
    for case in range(len(out)):
        row, at = out[case], column
        for recent in (days[case, -28:], months[case, -12:]):
            mean = np.nanmean(recent)
            for value in recent:
                row[at] = value / mean
                at += 1
        year = months[case]
        row[at + Long.QUARTER_ON_YEAR] = np.nanmean(year[-3:]) / (np.nanmean(year[-15:-12]) + 1)
        row[at + Long.MONTH_ON_YEAR] = year[-1] / (year[-13] + 1)
        first = np.argmax(read[case] > 0)
        if first <= MONTHS - 12:  # a shorter past has met too few seasons to learn from
            row[at + Long.MONTH] = last_day[case] % 365.25 // DAYS_A_MONTH
        shares = read[case, first + 1 :]  # the first month is cut short by the start, not by gaps
        if len(shares):
            row[at + Long.MEAN_READ], row[at + Long.LEAST_READ] = shares.mean(), shares.min()
            row[at + Long.READ_LATELY] = shares[-6:].mean()
            row[at + Long.WHOLE_MONTHS] = np.mean(shares == 1)
