"""A meter's histograms: how often each level of use turns up, at each time of day.

Levels are bins on a logarithmic scale, so scaling a meter slides its histograms along that scale.
"""

import numpy as np

from meterwatch.core.arrays import Floats, Ints
from meterwatch.core.compiled import Number, kernel
from meterwatch.detectors.interval.features.signatures import resolution
from meterwatch.detectors.interval.windows import DAYS, SLOTS

VIEWS = ("reading", "two_hours", "step")
"""A reading; the mean of two hours, which evens out a fridge; and the step to the next reading,
which a change in standby load leaves alone."""
PER_OCTAVE = 12
LEVELS = 16 * PER_OCTAVE
OCTAVES_BELOW_MEAN = np.float32(10.5)
NO_LEVEL = 0
"""Stands for a gap or a zero, since scaling changes neither."""
SHIFTS = 32
"""Shift s stands for a meter that reports 2 ** (-s / PER_OCTAVE) of the truth: down to 17%."""
SPAN = LEVELS + SHIFTS

BANDS = 8
BAND_SLOTS = SLOTS // BANDS
QUIET = BANDS
"""A further band, of each day's quietest three hours: the home when nobody is there."""
ROWS = BANDS + 1
LANES = 32  # views times rows, rounded up to whole vectors
HALF_LIFE_DAYS = 21

# Spreading each reading over its rounding interval keeps a coarse meter's histogram smooth.
_DITHER = (np.arange(DAYS * SLOTS) * (np.sqrt(5) - 1) / 2 % 1 - 0.5).astype(np.float32)


def levels_of(kwh: Floats) -> Ints:
    """(cases, VIEWS, DAYS, SLOTS)."""
    views = np.full((len(kwh), len(VIEWS), DAYS * SLOTS), np.nan, np.float32)
    _views(kwh.reshape(len(kwh), DAYS * SLOTS), _DITHER, views)
    levels = np.empty(views.size, np.uint8)
    _bin(np.log2(views).ravel(), levels)
    return levels.reshape(len(kwh), len(VIEWS), DAYS, SLOTS)


def histograms(levels: Ints, starts: Ints, stops: Ints) -> Floats:
    """(cases, VIEWS, ROWS, SPAN): each level's chance in these days, the latest counting most."""
    chances = np.empty((len(levels), len(VIEWS), ROWS, SPAN), np.float32)
    _smoothed_histograms(levels, starts, stops, chances)
    return chances


@kernel
def _views(kwh: Floats, dither: Floats, out: Floats) -> None:
    """Each view as a multiple of the meter's mean reading."""
    nan, zero = np.float32(np.nan), np.float32(0)
    for case in range(len(kwh)):
        x, reading, two_hours, steps = kwh[case], out[case, 0], out[case, 1], out[case, 2]
        total = count = zero
        for i in range(len(x)):
            total += x[i] if x[i] > 0 else zero
            count += np.float32(1) if x[i] > 0 else zero
        unit, rounding = count / total, resolution(x) * np.float32(0.99)
        for i in range(len(x)):
            reading[i] = abs(x[i] + dither[i] * rounding) * unit if x[i] > 0 else nan
        for i in range(len(x) - 3):
            use = (x[i] + x[i + 1]) + (x[i + 2] + x[i + 3])
            use = abs(use + dither[i] * rounding) if use > 0 else nan
            two_hours[i + 1] = use * unit * np.float32(0.25)
        for i in range(len(x) - 1):
            step = abs(x[i + 1] - x[i])
            steps[i] = abs(step + dither[i] * rounding) * unit if step > 0 else nan


@kernel
def _bin(octaves: Floats, levels: Ints) -> None:
    for i in range(len(levels)):
        place = (octaves[i] + OCTAVES_BELOW_MEAN) * np.float32(PER_OCTAVE)
        place = min(max(place, np.float32(1)), np.float32(LEVELS - 1))
        levels[i] = np.int32(np.float32(NO_LEVEL) if np.isnan(octaves[i]) else place)


@kernel
def _smoothed_histograms(levels: Ints, starts: Ints, stops: Ints, out: Floats) -> None:
    shares = np.empty((SPAN, LANES), np.float32)
    sharp = np.empty((SPAN, LANES), np.float32)
    blurred = np.empty((SPAN, LANES), np.float32)
    all_day = np.empty(SPAN, np.float32)
    for case in range(len(levels)):
        _histograms(levels[case], starts[case], stops[case], shares)
        _smooth(shares, np.float32(0.3), sharp)
        _smooth(shares, np.float32(0.8), blurred)
        for view in range(len(VIEWS)):
            for level in range(SPAN):
                total = np.float32(0)
                for band in range(BANDS):
                    total += sharp[level, view * ROWS + band]
                all_day[level] = total / BANDS
            # People shift their hours and change their loads a little, and now and then a lot.
            for row in range(ROWS):
                lane, borrowed = view * ROWS + row, np.float32(0.05 if row == QUIET else 0.25)
                for level in range(SPAN):
                    out[case, view, row, level] = (
                        (np.float32(0.92) - borrowed) * sharp[level, lane]
                        + borrowed * all_day[level]
                        + np.float32(0.08) * blurred[level, lane]
                        + np.float32(3e-5)
                    )


@kernel
def _histograms(levels: Ints, start: int, stop: int, shares: Floats) -> None:
    shares.fill(0)
    for day in range(start, stop):
        weight = np.float32(0.5 ** ((stop - day) / HALF_LIFE_DAYS))
        quietest, lowest = 0, LEVELS * SLOTS
        for band in range(BANDS):
            use = 0
            for slot in range(band * BAND_SLOTS, (band + 1) * BAND_SLOTS):
                use += LEVELS if levels[0, day, slot] == NO_LEVEL else levels[0, day, slot]
                for view in range(len(VIEWS)):
                    shares[levels[view, day, slot], view * ROWS + band] += weight
            if use < lowest:
                quietest, lowest = band, use
        for slot in range(quietest * BAND_SLOTS, (quietest + 1) * BAND_SLOTS):
            for view in range(len(VIEWS)):
                shares[levels[view, day, slot], view * ROWS + QUIET] += weight
    totals = np.ones(LANES, np.float32)
    for lane in range(LANES):
        shares[NO_LEVEL, lane] = 0
    for level in range(LEVELS):
        for lane in range(LANES):
            totals[lane] += shares[level, lane]
    for level in range(LEVELS):
        for lane in range(LANES):
            shares[level, lane] /= totals[lane]


@kernel
def _smooth(shares: Floats, decay: Number, out: Floats) -> None:
    """Convolve each lane with a two-sided exponential, in one pass up and one down."""
    gain = (np.float32(1) - decay) / (np.float32(1) + decay)
    tiny = np.float32(1e-12)  # a tail that decays into subnormal numbers is very slow
    tail = np.zeros(LANES, np.float32)
    for level in range(SPAN):
        for lane in range(LANES):
            tail[lane] = shares[level, lane] + decay * tail[lane] + tiny
            out[level, lane] = tail[lane]
    tail.fill(0)
    for level in range(SPAN - 1, -1, -1):
        for lane in range(LANES):
            out[level, lane] = gain * (out[level, lane] + decay * tail[lane])
            tail[lane] = shares[level, lane] + decay * tail[lane] + tiny
