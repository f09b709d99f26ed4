"""The level, shape, drops and gaps of a series of daily or monthly kWh."""

from enum import auto

import numpy as np

from meterwatch.core.arrays import Floats
from meterwatch.core.compiled import Columns, kernel


class Total(Columns):
    """Levels are kWh a step. Places count steps back from the end."""

    MEAN = auto()
    MEDIAN = auto()
    LOWEST = auto()
    HIGHEST = auto()
    SPREAD = auto()
    LAST = auto()
    USUAL_STEP = auto()  # the median change from one step to the next
    LOWEST_SHARE = auto()  # this and the next four: quartiles, over the mean
    LOW_SHARE = auto()
    MEDIAN_SHARE = auto()
    HIGH_SHARE = auto()
    HIGHEST_SHARE = auto()
    DISTINCT = auto()  # the share of values that differ
    VARIATION = auto()  # the standard deviation over the mean
    SKEW = auto()
    ROUGHNESS = auto()  # the mean and the median change, over the mean
    USUAL_ROUGHNESS = auto()
    TURNS = auto()  # the share of steps at which a rise becomes a fall, or the reverse
    NEXT_ALIKE = auto()  # autocorrelation at one step, two steps and one cycle
    SECOND_ALIKE = auto()
    CYCLE_ALIKE = auto()
    LOWEST_AT = auto()
    HIGHEST_AT = auto()
    WHOLE = auto()  # the share of values that are whole kWh, and whole tens
    TENS = auto()
    ZEROS = auto()  # their share, their longest run, and the run at the end
    LONGEST_ZEROS = auto()
    LAST_ZEROS = auto()
    REPEATS = auto()  # the same for values equal to the one before
    LONGEST_REPEATS = auto()
    TREND = auto()  # the change over the whole series, over the mean
    STEEPEST_FALL = auto()
    STEEPEST_RISE = auto()
    LAST_TWELFTH = auto()  # the mean of each part, over the mean
    LAST_QUARTER = auto()
    LAST_HALF = auto()
    FIRST_QUARTER = auto()
    CHANGE_AT = auto()  # the likeliest step in level; its size is 0 to 1
    CHANGE_RATIO = auto()
    CHANGE_SIZE = auto()
    FALL_AT = auto()  # the likeliest step down
    FALL_RATIO = auto()
    FALL_SIZE = auto()
    SPAN = auto()  # in steps; `MISSING` is a share
    MISSING = auto()
    GAPS = auto()
    LONGEST_GAP = auto()


NAMES = Total.names()
_TOPIC_FROM = {
    Total.MEAN: "level",
    Total.LOWEST_SHARE: "shape",
    Total.ZEROS: "zeros",
    Total.TREND: "drop",
    Total.SPAN: "gaps",
}
TOPICS = tuple(_TOPIC_FROM[max(at for at in _TOPIC_FROM if at <= column)] for column in Total)


@kernel
def describe(grid: Floats, steps: int, cycle: int, least: int, out: Floats, column: int) -> None:
    """Write `NAMES`, from `column` on, for the last `steps` of each row that spans `least` steps.

    Missing steps are left out, and a ratio of zero to zero is NaN.
    """
    kept, ordered, sizes = np.empty(steps), np.empty(steps), np.empty(steps)
    for case in range(len(grid)):
        first = 0
        while first < grid.shape[1] and np.isnan(grid[case, first]):
            first += 1
        window, count = grid[case, max(first, grid.shape[1] - steps) :], 0
        for value in window:
            if not np.isnan(value):
                kept[count] = value
                count += 1
        if grid.shape[1] - first < least or count < 3:
            continue
        kwh, row = kept[:count], out[case, column:]
        _level_and_shape(kwh, cycle, ordered[:count], sizes[: count - 1], row)
        _runs(kwh, row)
        _drops(kwh, row)
        _gaps(window, row)


@kernel
def _level_and_shape(kwh: Floats, cycle: int, ordered: Floats, sizes: Floats, row: Floats) -> None:
    n, mean, spread = len(kwh), kwh.mean(), kwh.std()
    skew = turns = whole = tens = 0.0
    for i in range(n):
        ordered[i] = kwh[i]
        skew += (kwh[i] - mean) ** 3
        whole += kwh[i] == np.rint(kwh[i])
        tens += kwh[i] == np.rint(kwh[i] / 10) * 10
        if i:
            sizes[i - 1] = abs(kwh[i] - kwh[i - 1])
        if i > 1:
            turns += (kwh[i] - kwh[i - 1]) * (kwh[i - 1] - kwh[i - 2]) < 0
    _sort(ordered)
    _sort(sizes)
    distinct = 1
    for i in range(1, n):
        distinct += ordered[i] != ordered[i - 1]
    usual_step = sizes[(n - 1) // 2]
    row[Total.MEAN] = mean
    row[Total.MEDIAN] = ordered[n // 2]
    row[Total.LOWEST] = ordered[0]
    row[Total.HIGHEST] = ordered[-1]
    row[Total.SPREAD], row[Total.LAST], row[Total.USUAL_STEP] = spread, kwh[-1], usual_step
    for quarter in range(5):
        row[Total.LOWEST_SHARE + quarter] = ordered[(n - 1) * quarter // 4] / mean
    row[Total.DISTINCT] = distinct / n
    row[Total.VARIATION] = spread / mean
    row[Total.SKEW] = skew / n / spread**3
    row[Total.ROUGHNESS] = sizes.mean() / mean
    row[Total.USUAL_ROUGHNESS] = usual_step / mean
    row[Total.TURNS] = turns / (n - 2)
    for i, lag in enumerate((1, 2, cycle)):
        products = 0.0
        for step in range(lag, n):
            products += (kwh[step] - mean) * (kwh[step - lag] - mean)
        row[Total.NEXT_ALIKE + i] = products / (n * spread**2)
    row[Total.LOWEST_AT], row[Total.HIGHEST_AT] = n - kwh.argmin(), n - kwh.argmax()
    row[Total.WHOLE], row[Total.TENS] = whole / n, tens / n


@kernel
def _sort(values: Floats) -> None:
    """Shell sort: on so few values, Numba's own sort spends longer setting up than sorting."""
    for gap in (23, 10, 4, 1):
        for i in range(gap, len(values)):
            value, at = values[i], i
            while at >= gap and values[at - gap] > value:
                values[at] = values[at - gap]
                at -= gap
            values[at] = value


@kernel
def _runs(kwh: Floats, row: Floats) -> None:
    zeros = zero_run = most_zeros = repeats = repeat_run = most_repeats = 0
    for i in range(len(kwh)):
        zero_run = zero_run + 1 if kwh[i] == 0 else 0
        repeat_run = repeat_run + 1 if i and kwh[i] == kwh[i - 1] != 0 else 0
        zeros, most_zeros = zeros + (zero_run > 0), max(most_zeros, zero_run)
        repeats, most_repeats = repeats + (repeat_run > 0), max(most_repeats, repeat_run)
    row[Total.ZEROS] = zeros / len(kwh)
    row[Total.LONGEST_ZEROS] = most_zeros
    row[Total.LAST_ZEROS] = zero_run
    row[Total.REPEATS], row[Total.LONGEST_REPEATS] = repeats / len(kwh), most_repeats


@kernel
def _drops(kwh: Floats, row: Floats) -> None:
    n, total = len(kwh), kwh.sum()
    mean, spread = total / n, kwh.std()
    slope = fall = rise = before = 0.0
    row[Total.CHANGE_SIZE] = row[Total.FALL_SIZE] = 0
    for i in range(1, n):
        slope += (i - (n - 1) / 2) * (kwh[i] - kwh[0])
        step = (kwh[i] - kwh[i - 1]) / (kwh[i] + kwh[i - 1] + 0.1 * mean)
        fall, rise = min(fall, step), max(rise, step)
        before += kwh[i - 1]
        earlier, later = before / i, (total - before) / (n - i)
        # The step in level here, as a share of the series' spread that it explains.
        size = (earlier - later) * np.sqrt(i * (n - i)) / (n * spread)
        if abs(size) > row[Total.CHANGE_SIZE]:
            row[Total.CHANGE_AT] = n - i
            row[Total.CHANGE_RATIO] = later / (earlier + later)
            row[Total.CHANGE_SIZE] = abs(size)
        if size > row[Total.FALL_SIZE]:
            row[Total.FALL_AT] = n - i
            row[Total.FALL_RATIO] = later / earlier
            row[Total.FALL_SIZE] = size
    row[Total.TREND] = slope * 12 / (n * n - 1) / mean
    row[Total.STEEPEST_FALL] = fall
    row[Total.STEEPEST_RISE] = rise
    for i, parts in enumerate((12, 4, 2)):
        row[Total.LAST_TWELFTH + i] = kwh[-max(n // parts, 1) :].mean() / mean
    row[Total.FIRST_QUARTER] = kwh[: max(n // 4, 1)].mean() / mean


@kernel
def _gaps(window: Floats, row: Floats) -> None:
    missing = gaps = run = longest = 0
    for value in window:
        run = run + 1 if np.isnan(value) else 0
        missing, gaps, longest = missing + (run > 0), gaps + (run == 1), max(longest, run)
    row[Total.SPAN] = len(window)
    row[Total.MISSING] = missing / len(window)
    row[Total.GAPS] = gaps
    row[Total.LONGEST_GAP] = longest
