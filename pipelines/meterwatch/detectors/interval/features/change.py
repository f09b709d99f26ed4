"""When a meter's days changed, and how those after differ from those before."""

import numpy as np

from meterwatch.core.arrays import Floats, Ints
from meterwatch.core.compiled import Number, kernel
from meterwatch.detectors.interval.features import daily
from meterwatch.detectors.interval.features.daily import Day
from meterwatch.detectors.interval.windows import DAYS

WIDTH = len(daily.NAMES)
MEAN = int(Day.MEAN)
LEVELS = len(daily.LEVELS)
QUANTILES = len(daily.QUANTILES)
MIN_AFTER, MAX_AFTER, MIN_BEFORE, NEAR = 5, 58, 14, 21
"""In usable days. A change is found against twice `NEAR` days, and measured against `NEAR`."""
MIN_VARIANCE = np.float32(0.03**2)

_SUMMARY = ("quantiles_shift", "unevenness", "floor_minus_peak")
_OF_THE_WINDOW = ("change_days_ago", "change_strength", "usable_days")
CONTRAST_NAMES = (
    *(f"{name}_{measure}" for measure in ("shift", "z", "spread", "now") for name in daily.NAMES),
    *_SUMMARY,
)
NAMES = (
    *(f"week_{name}" for name in CONTRAST_NAMES),
    *(f"change_{name}" for name in CONTRAST_NAMES),
    *(f"usual_{name}" for name in daily.NAMES),
    *_OF_THE_WINDOW,
)
CONTRAST = len(CONTRAST_NAMES)
# Where each run of `daily.NAMES` starts in a contrast, and in a row of features.
SHIFT, Z, SPREAD, NOW = range(0, 4 * WIDTH, WIDTH)
USUAL = NAMES.index("usual_p0")
QUANTILES_SHIFT, UNEVENNESS, FLOOR_MINUS_PEAK = map(CONTRAST_NAMES.index, _SUMMARY)
DAYS_AGO, STRENGTH, USABLE_DAYS = map(NAMES.index, _OF_THE_WINDOW)


def change_features(by_day: Floats) -> tuple[Floats, Ints]:
    """(cases, NAMES) from `day_features`, and the likeliest day of change in each window."""
    out = np.empty((len(by_day), len(NAMES)), np.float32)
    change_day = np.empty(len(by_day), np.int64)
    _describe(by_day, out, change_day)
    return out, change_day


def contrast_at(by_day: Floats, onsets: Ints) -> Floats:
    """(cases, CONTRAST_NAMES) across a given day of each window."""
    out = np.empty((len(by_day), CONTRAST), np.float32)
    _contrast_at(by_day, onsets, out)
    return out


@kernel
def _contrast_at(by_day: Floats, onsets: Ints, out: Floats) -> None:
    sums, usable, origin = _scratch()
    for case in range(len(by_day)):
        count, cut = _accumulate(by_day[case], sums, usable, origin), 3
        while cut < count - 3 and usable[cut] < onsets[case]:
            cut += 1
        _contrast(sums, origin, max(cut - 2 * NEAR, 0), cut, cut + 1, count, out[case])


@kernel
def _describe(by_day: Floats, out: Floats, change_day: Ints) -> None:
    sums, usable, origin = _scratch()
    for case in range(len(by_day)):
        row = out[case]
        count = _accumulate(by_day[case], sums, usable, origin)
        past = max(count - 28, min(count - 7, 21))
        _contrast(sums, origin, 0, past, count - 7, count, row[:CONTRAST])
        cut, strength = _likeliest_cut(sums, count)
        _contrast(sums, origin, max(cut - NEAR, 0), cut, cut, count, row[CONTRAST:USUAL])
        for i in range(WIDTH):
            row[USUAL + i] = origin[i] + sums[0, past, i] / past
        size = row[USUAL + MEAN]
        for i in range(LEVELS):
            row[USUAL + i] -= size * (i != MEAN)
        row[DAYS_AGO], row[STRENGTH], row[USABLE_DAYS] = count - cut, strength, count
        change_day[case] = usable[cut]


@kernel
def _scratch() -> tuple[Floats, Ints, Floats]:
    sums = np.zeros((2, DAYS + 1, WIDTH), np.float32)
    return sums, np.zeros(DAYS + 1, np.int64), np.zeros(WIDTH, np.float32)


@kernel
def _accumulate(by_day: Floats, sums: Floats, usable: Ints, origin: Floats) -> int:
    """Running sums and sums of squares over the usable days, whose number it returns.

    They are taken about the first such day, `origin`, to keep their precision.
    """
    count = 0
    for day in range(DAYS):
        if np.isnan(by_day[day, 0]):
            continue
        if count == 0:
            for i in range(WIDTH):
                origin[i] = by_day[day, i]
        for i in range(WIDTH):
            value = by_day[day, i] - origin[i]
            sums[0, count + 1, i] = sums[0, count, i] + value
            sums[1, count + 1, i] = sums[1, count, i] + value * value
        usable[count] = day
        count += 1
    return count


@kernel
def _likeliest_cut(sums: Floats, count: int) -> tuple[int, Number]:
    """The split that best separates the days after from those just before. Falls count most."""
    best, best_strength = count - MIN_AFTER, np.float32(0)
    for cut in range(max(MIN_BEFORE, count - MAX_AFTER), count - MIN_AFTER + 1):
        start = max(cut - 2 * NEAR, 0)
        before, after = np.float32(cut - start), np.float32(count - cut)
        strength = np.float32(0)
        for i in range(WIDTH):
            early, late = sums[0, cut, i] - sums[0, start, i], sums[0, count, i] - sums[0, cut, i]
            shift = late / after - early / before
            between = shift * shift * before * after / (before + after)
            within = sums[1, count, i] - sums[1, start, i] - early * early / before
            within += (before + after) * MIN_VARIANCE - late * late / after
            weight = np.float32(0.3) if (shift > 0) & (i < LEVELS) else np.float32(1)
            strength += weight * between / (within + np.float32(0.3) * between)
        strength *= before + after
        if strength > best_strength:
            best, best_strength = cut, strength
    return best, best_strength


@kernel
def _contrast(
    sums: Floats, origin: Floats, start: int, stop: int, later: int, end: int, out: Floats
) -> None:
    """CONTRAST_NAMES of the usable days `later:end` against those in `start:stop`."""
    before, after = np.float32(stop - start), np.float32(end - later)
    for i in range(WIDTH):
        early = (sums[0, stop, i] - sums[0, start, i]) / before
        late = (sums[0, end, i] - sums[0, later, i]) / after
        usual = (sums[1, stop, i] - sums[1, start, i]) / before - early * early + MIN_VARIANCE
        now = (sums[1, end, i] - sums[1, later, i]) / after - late * late + MIN_VARIANCE
        out[SHIFT + i] = late - early
        out[Z + i] = (late - early) / np.sqrt(usual)
        out[SPREAD + i] = now / usual
        out[NOW + i] = origin[i] + late
    size = out[NOW + MEAN]
    for i in range(LEVELS):
        out[NOW + i] -= size * (i != MEAN)
    mean = unevenness = 0.0
    for i in range(QUANTILES):
        mean += out[SHIFT + i] / QUANTILES
    for i in range(QUANTILES):
        unevenness += abs(out[SHIFT + i] - mean) / QUANTILES
    out[QUANTILES_SHIFT], out[UNEVENNESS] = mean, unevenness / (abs(mean) + 0.05)
    out[FLOOR_MINUS_PEAK] = out[SHIFT + Day.P5] - out[SHIFT + Day.P92]
