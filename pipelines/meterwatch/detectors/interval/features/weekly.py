"""The 120 features of one week from Wang and Zhang (2024).

The hours of the bands and the list of ratios are ours. Missing readings are left out, and a
feature without a value, such as a ratio to zero, is NaN.
"""

import numpy as np

from meterwatch.core.arrays import Arrays, Floats, Ints
from meterwatch.core.compiled import Number, kernel
from meterwatch.detectors.interval.windows import SLOTS

DAY_SETS = ("week", "weekdays", "weekend")
BANDS = ("all_day", "base", "morning", "midday", "evening")
BAND_EDGES = (0, 12, 20, 34, 48)  # in half-hours: 0, 6, 10, 17 and 24 o'clock
KILOWATTS = (0.25, 0.5, 1.0, 2.0)
ENTROPY_BINS = 10
WEEK = 7 * SLOTS

GROUPS: dict[str, tuple[str, ...]] = {
    "statistics": tuple(
        f"{days}_{band}_{statistic}"
        for days in DAY_SETS
        for band in BANDS
        for statistic in ("mean", "max", "min", "sum")
    ),
    "ratios": (
        *(f"{day}_load_factor" for day in ("mon", "tue", "wed", "thu", "fri", "sat", "sun")),
        *(f"{days}_{band}_load_factor" for days in DAY_SETS for band in BANDS),
        *(f"{days}_min_to_mean" for days in DAY_SETS),
        *(f"{days}_{band}_to_base" for days in DAY_SETS for band in BANDS[2:]),
        *(f"{days}_{statistic}_to_week" for days in DAY_SETS[1:] for statistic in ("mean", "sum")),
    ),
    "distribution": (
        *(f"share_from_{kilowatts}_kw" for kilowatts in KILOWATTS),
        "share_from_mean",
        *(f"{end}_{extreme}_position" for extreme in ("max", "min") for end in ("first", "last")),
        *("variance", "quartile_1", "median", "quartile_3", "skewness", "kurtosis", "entropy"),
        *(f"autocorrelation_{lag}_days" for lag in range(1, 7)),
    ),
}
NAMES = tuple(name for names in GROUPS.values() for name in names)

MEAN, MAX, MIN, SUM = range(4)  # of a day set and band

# Each is one column, or the first of a run in the order of `NAMES`.
DAY_LOAD_FACTORS = NAMES.index("mon_load_factor")
LOAD_FACTORS = NAMES.index("week_all_day_load_factor")
MIN_TO_MEAN = NAMES.index("week_min_to_mean")
BAND_TO_BASE = NAMES.index("week_morning_to_base")
DAYS_TO_WEEK = NAMES.index("weekdays_mean_to_week")
POWER_SHARES = NAMES.index("share_from_0.25_kw")
SHARE_FROM_MEAN = NAMES.index("share_from_mean")
MAX_POSITIONS, MIN_POSITIONS = NAMES.index("first_max_position"), NAMES.index("first_min_position")
VARIANCE, QUARTILES = NAMES.index("variance"), NAMES.index("quartile_1")
SKEWNESS, KURTOSIS, ENTROPY = map(NAMES.index, ("skewness", "kurtosis", "entropy"))
AUTOCORRELATIONS = NAMES.index("autocorrelation_1_days")


def weekly_features(cases: Arrays) -> Floats:
    """(cases, 120) from the last seven days of `kwh`, which end with `last_day`."""
    weeks = np.ascontiguousarray(cases["kwh"][:, -7:], np.float32).reshape(-1, WEEK)
    first_weekday = (cases["last_day"].astype(np.int64) - 6 + 3) % 7  # day 0 was a Thursday
    out = np.full((len(weeks), len(NAMES)), np.nan, np.float32)
    _describe(weeks, np.sort(weeks, axis=1), first_weekday, out)
    return out


@kernel
def _describe(weeks: Floats, ordered: Floats, first_weekday: Ints, out: Floats) -> None:
    table = np.empty((len(DAY_SETS), len(BANDS), 4), np.float32)
    counts = np.empty((len(DAY_SETS), len(BANDS)), np.float32)
    centred = np.empty(WEEK, np.float32)
    for case in range(len(weeks)):
        read = WEEK
        while read and np.isnan(ordered[case, read - 1]):
            read -= 1
        if not read:
            continue
        week, row = weeks[case], out[case]
        _tabulate(week, first_weekday[case], table, counts, row[DAY_LOAD_FACTORS:])
        for i, value in enumerate(table.flat):
            row[i] = value
        _ratios(table, row)
        _distribution(week, ordered[case, :read], table[0, 0, MEAN], row)
        _moments(week, read, table[0, 0, MEAN], centred, row)


@kernel
def _ratio(top: Number, bottom: Number) -> Number:
    return top / bottom if bottom else np.nan


@kernel
def _tabulate(
    week: Floats, first_weekday: int, table: Floats, counts: Floats, load_factors: Floats
) -> None:
    """Fill the statistics of each day set and band, and the load factor of each weekday."""
    zero, infinity = np.float32(0), np.float32(np.inf)
    for days in range(3):
        for band in range(5):
            counts[days, band] = table[days, band, SUM] = 0
            table[days, band, MAX], table[days, band, MIN] = -infinity, infinity
    for day in range(7):
        weekday = (first_weekday + day) % 7
        days = 1 if weekday < 5 else 2
        day_count, day_total, day_high = zero, zero, -infinity
        for band in range(4):
            count, total, high, low = zero, zero, -infinity, infinity
            for value in week[day * SLOTS + BAND_EDGES[band] : day * SLOTS + BAND_EDGES[band + 1]]:
                if not np.isnan(value):
                    count, total = count + np.float32(1), total + value
                    high, low = max(high, value), min(low, value)
            _merge(table, counts, days, band + 1, count, total, high, low)
            day_count, day_total = day_count + count, day_total + total
            day_high = max(day_high, high)
        load_factors[weekday] = _ratio(day_total / day_count, day_high)
    for days in (1, 2):
        for band in range(1, 5):
            total, high, low = (
                table[days, band, SUM],
                table[days, band, MAX],
                table[days, band, MIN],
            )
            for wider_days, wider_band in ((days, 0), (0, band), (0, 0)):
                _merge(table, counts, wider_days, wider_band, counts[days, band], total, high, low)
    for days in range(3):
        for band in range(5):
            table[days, band, MEAN] = table[days, band, SUM] / counts[days, band]
            if not counts[days, band]:
                table[days, band, MAX] = table[days, band, MIN] = table[days, band, SUM] = np.nan


@kernel
def _merge(
    table: Floats,
    counts: Floats,
    days: int,
    band: int,
    count: Number,
    total: Number,
    high: Number,
    low: Number,
) -> None:
    counts[days, band] += count
    table[days, band, SUM] += total
    table[days, band, MAX] = max(table[days, band, MAX], high)
    table[days, band, MIN] = min(table[days, band, MIN], low)


@kernel
def _ratios(table: Floats, out: Floats) -> None:
    for days in range(3):
        for band in range(5):
            out[LOAD_FACTORS + 5 * days + band] = _ratio(
                table[days, band, MEAN], table[days, band, MAX]
            )
        out[MIN_TO_MEAN + days] = _ratio(table[days, 0, MIN], table[days, 0, MEAN])
        for band in range(3):
            out[BAND_TO_BASE + 3 * days + band] = _ratio(
                table[days, 2 + band, MEAN], table[days, 1, MEAN]
            )
    for days in (1, 2):
        column = DAYS_TO_WEEK + 2 * (days - 1)
        out[column] = _ratio(table[days, 0, MEAN], table[0, 0, MEAN])
        out[column + 1] = _ratio(table[days, 0, SUM], table[0, 0, SUM])


@kernel
def _count_from(ordered: Floats, level: Number) -> int:
    count = np.int32(0)
    for i in range(len(ordered)):
        count = np.int32(count + (ordered[i] >= np.float32(level)))
    return int(count)


@kernel
def _distribution(week: Floats, ordered: Floats, mean: Number, out: Floats) -> None:
    """Shares, positions, quartiles and entropy."""
    read, low, high = len(ordered), ordered[0], ordered[-1]
    for i in range(4):
        out[POWER_SHARES + i] = _count_from(ordered, KILOWATTS[i] / 2) / read
    out[SHARE_FROM_MEAN] = _count_from(ordered, min(mean, high)) / read
    for i, extreme in ((MAX_POSITIONS, high), (MIN_POSITIONS, low)):
        first, last = np.int32(WEEK), np.int32(0)
        for position in range(WEEK):
            found = week[position] == extreme
            first = min(first, np.int32(position if found else WEEK))
            last = max(last, np.int32(position if found else 0))
        out[i], out[i + 1] = first / WEEK, last / WEEK
    for i in range(3):
        place = (read - 1) * (i + 1) / 4
        below, above = ordered[int(place)], ordered[min(int(place) + 1, read - 1)]
        out[QUARTILES + i] = below + (above - below) * (place - int(place))
    entropy, left = 0.0, read
    for edge in range(1, ENTROPY_BINS + 1):
        level = low + (high - low) * edge / ENTROPY_BINS
        beyond = _count_from(ordered, level) if edge < ENTROPY_BINS else 0
        if beyond < left:
            entropy -= (left - beyond) / read * np.log(np.float32((left - beyond) / read))
        left = beyond
    out[ENTROPY] = entropy


@kernel
def _moments(week: Floats, read: int, mean: Number, centred: Floats, out: Floats) -> None:
    """Variance, skewness, excess kurtosis and autocorrelations, all of the population."""
    second = third = fourth = np.float32(0)
    for i in range(WEEK):
        deviation = np.float32(0) if np.isnan(week[i]) else week[i] - np.float32(mean)
        centred[i] = deviation
        square = deviation * deviation
        second, third, fourth = (
            second + square,
            third + square * deviation,
            fourth + square * square,
        )
    variance = second / read
    if variance < 1e-11 * mean * mean:  # only the rounding of a constant week
        variance = np.float32(0)
    out[VARIANCE] = variance
    out[SKEWNESS] = _ratio(third / read, variance * np.sqrt(variance))
    out[KURTOSIS] = _ratio(fourth / read, variance * variance) - 3
    for lag in range(1, 7):
        later = centred[lag * SLOTS :]
        product = np.float32(0)
        for i in range(len(later)):
            product += centred[i] * later[i]
        out[AUTOCORRELATIONS + lag - 1] = _ratio(product / len(later), variance)
