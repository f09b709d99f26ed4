"""Signatures that a formula leaves in readings, and that people don't: a cap, noise, repeats."""

from enum import auto

import numpy as np

from meterwatch.core.arrays import Floats
from meterwatch.core.compiled import Columns, Number, kernel
from meterwatch.detectors.interval.windows import DAYS, SLOTS


class Signature(Columns):
    """The cap is the recent peak at which most readings pile up."""

    STEPS_TO_CAP = auto()  # log of the cap, counted in steps of the meter's resolution
    DAYS_UNDER_CAP = auto()  # since a reading last passed it
    READINGS_AT_CAP = auto()  # log of their number, in those days
    DAYS_AT_CAP = auto()
    PILE_UP_AT_CAP = auto()  # log of their number over that at the values just below
    CROWDING_BELOW_CAP = auto()  # readings a day just below it
    OVER_CAP_BEFORE = auto()  # readings a day, before those days
    AT_CAP_BEFORE = auto()
    LIKENESS_TO_USUAL_DAY = auto()  # cosine of the last week's mean day and the usual, -1 to 1
    USUAL_LIKENESS = auto()  # the same for the fifth week back
    REPLAYED = auto()  # share of recent changing readings that equal those of some days before
    REPLAYED_BEFORE = auto()  # the same at a day and a half, which only chance explains
    MEMORY_30_MINUTES = auto()  # autocorrelation at each lag, -1 to 1
    MEMORY_1_HOUR = auto()
    MEMORY_2_HOURS = auto()
    MEMORY_1_DAY = auto()


NAMES = Signature.names()
DAY_NAMES = ("over_cap", "at_cap")
OVER_CAP, AT_CAP = range(len(DAY_NAMES))
RECENT = 6 * SLOTS
LONGEST_REPLAY = 14


def signatures(kwh: Floats) -> tuple[Floats, Floats]:
    """(cases, NAMES), and (cases, DAYS, DAY_NAMES): the readings over and at the recent peak."""
    out = np.zeros((len(kwh), len(NAMES)), np.float32)
    by_day = np.zeros((len(kwh), DAYS, len(DAY_NAMES)), np.float32)
    _describe(kwh.reshape(len(kwh), DAYS * SLOTS), out, by_day)
    return out, by_day


@kernel
def _describe(kwh: Floats, out: Floats, by_day: Floats) -> None:
    for case in range(len(kwh)):
        end = DAYS * SLOTS
        while end > 2 * RECENT and np.isnan(kwh[case, end - 1]):
            end -= 1
        _firmest_cap(kwh[case], end, out[case], by_day[case])
        _likeness(kwh[case], out[case])
        _repeats(kwh[case, :end], out[case])
        _memory(kwh[case, end - RECENT : end], out[case])


@kernel
def resolution(kwh: Floats) -> Number:
    """The step that the first readings are multiples of, down to half a Wh."""
    step, seen = 0, 0
    for value in kwh:
        if value > 0:
            step, seen = np.gcd(step, int(min(value, 1e6) * 2000 + 0.5)), seen + 1
            if seen == 200 or step == 1 or (step == 2 and seen > 20):
                break
    return np.float32(max(step, 1) / 2000)


@kernel
def _firmest_cap(kwh: Floats, end: int, out: Floats, by_day: Floats) -> None:
    """Of the peaks of the last few weeks, describe the one at which most readings pile up."""
    step, peak = resolution(kwh), np.float32(0)
    firmest, most, tried = peak, -np.inf, np.float32(-1)
    for days in range(1, 23):
        for value in kwh[max(end - days * SLOTS, 0) : max(end - (days - 1) * SLOTS, 0)]:
            peak = value if value > peak else peak
        if days in (6, 13, 22) and peak > tried:
            _cap(kwh, peak, step, out, by_day)
            tried = peak
            if out[Signature.PILE_UP_AT_CAP] > most:
                firmest, most = peak, out[Signature.PILE_UP_AT_CAP]
    if firmest < tried:
        _cap(kwh, firmest, step, out, by_day)


@kernel
def _cap(kwh: Floats, cap: Number, step: Number, out: Floats, by_day: Floats) -> None:
    """A cap gathers readings at one value. A coarse meter gathers them at the values below too."""
    one, zero = np.float32(1), np.float32(0)
    margin = np.float32(max(3.5 * step, 0.05 * cap))
    since = DAYS
    days = at_cap = days_at_cap = near = over_before = at_before = days_before = zero
    for day in range(DAYS - 1, -1, -1):
        over = at = close = read = zero
        readings = kwh[day * SLOTS : (day + 1) * SLOTS]
        for slot in range(SLOTS):
            value = readings[slot]
            over += one if value > cap else zero
            at += one if value == cap else zero
            close += one if (value < cap) & (value > cap - margin) else zero
            read += one if value == value else zero
        by_day[day, OVER_CAP], by_day[day, AT_CAP] = over, at
        if since == day + 1 and not over:
            since = day
            days, days_at_cap = days + read / SLOTS, days_at_cap + (one if at else zero)
            at_cap, near = at_cap + at, near + close
        else:
            days_before += read / SLOTS
            over_before, at_before = over_before + over, at_before + at
    out[Signature.STEPS_TO_CAP] = np.log1p(cap / step)
    out[Signature.DAYS_UNDER_CAP] = days
    out[Signature.READINGS_AT_CAP] = np.log1p(at_cap)
    out[Signature.DAYS_AT_CAP] = days_at_cap
    rivals = max(near * step / margin, _ties_below(kwh[since * SLOTS :], cap) if at_cap > 2 else 0)
    out[Signature.PILE_UP_AT_CAP] = np.log((at_cap + 1) / (rivals + 1))
    out[Signature.CROWDING_BELOW_CAP] = near / (days + 1)
    out[Signature.OVER_CAP_BEFORE] = over_before / (days_before + 1)
    out[Signature.AT_CAP_BEFORE] = at_before / (days_before + 1)


@kernel
def _ties_below(kwh: Floats, cap: Number) -> Number:
    """How often, on average, each of the next three values below the cap was read."""
    ties = 0
    for _ in range(3):
        highest = np.float32(-1)
        for value in kwh:
            highest = value if highest < value < cap else highest
        for value in kwh:
            ties += value == highest
        cap = highest
    return ties / 3


@kernel
def _likeness(kwh: Floats, out: Floats) -> None:
    """How the last week's mean day, and that of the fifth week back, follow the earlier days."""
    shapes = np.zeros((3, SLOTS), np.float32)
    counts = np.full((3, SLOTS), 1e-6, np.float32)
    for day in range(DAYS):
        if DAYS - 28 <= day < DAYS - 7:
            continue
        period = 0 if day >= DAYS - 7 else 1 if day >= DAYS - 33 else 2
        readings = kwh[day * SLOTS : (day + 1) * SLOTS]
        for slot in range(SLOTS):
            read = readings[slot] >= 0
            shapes[period, slot] += np.sqrt(readings[slot]) if read else np.float32(0)
            counts[period, slot] += np.float32(1) if read else np.float32(0)
    for period in range(3):
        mean = np.float32(0)
        for slot in range(SLOTS):
            shapes[period, slot] /= counts[period, slot]
            mean += shapes[period, slot] / SLOTS
        for slot in range(SLOTS):
            shapes[period, slot] -= mean
    out[Signature.LIKENESS_TO_USUAL_DAY] = _cosine(shapes[0], shapes[2])
    out[Signature.USUAL_LIKENESS] = _cosine(shapes[1], shapes[2])


@kernel
def _cosine(first: Floats, second: Floats) -> Number:
    both = left = right = np.float32(0)
    for i in range(len(first)):
        both += first[i] * second[i]
        left += first[i] * first[i]
        right += second[i] * second[i]
    return both / (np.sqrt(left * right) + np.float32(1e-12))


@kernel
def _repeats(kwh: Floats, out: Floats) -> None:
    """The share of recent changing readings that equal those of some whole number of days before,
    and the share that equal those of half a day further back, which only chance explains."""
    recent, previous = kwh[-RECENT:], kwh[-RECENT - 2 : -2]
    for half_days in range(2, 2 * LONGEST_REPLAY + 1):
        start = len(kwh) - RECENT - half_days * SLOTS // 2
        if start < 0 or (half_days % 2 and half_days > 3):
            continue
        earlier = kwh[start : start + RECENT]
        same = changing = np.float32(0)
        for i in range(RECENT):
            moved = np.float32(1) if abs(recent[i] - previous[i]) > 0 else np.float32(0)
            changing += moved
            same += moved if recent[i] == earlier[i] else np.float32(0)
        column = Signature.REPLAYED_BEFORE if half_days % 2 else Signature.REPLAYED
        out[column] = max(out[column], same / max(changing, np.float32(SLOTS)))


@kernel
def _memory(recent: Floats, out: Floats) -> None:
    """Autocorrelation of being high or low. Appliances have a memory, and random numbers none."""
    centred = np.empty(RECENT, np.float32)
    total = count = np.float32(0)
    for i in range(RECENT):
        centred[i] = np.sqrt(np.sqrt(recent[i]))
        total += centred[i] if recent[i] >= 0 else np.float32(0)
        count += np.float32(1) if recent[i] >= 0 else np.float32(0)
    for i in range(RECENT):
        centred[i] = centred[i] - total / count if recent[i] >= 0 else np.float32(0)
    for i, lag in enumerate((1, 2, 4, SLOTS)):
        out[Signature.MEMORY_30_MINUTES + i] = _cosine(centred[lag:], centred[:-lag])
