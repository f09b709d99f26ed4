"""Features from the scans: the likeliest onset and reported share, and how well they fit."""

from enum import auto

import numpy as np

from meterwatch.core.arrays import Flags, Floats, Ints
from meterwatch.core.compiled import Columns, Number, kernel
from meterwatch.detectors.interval.features import change
from meterwatch.detectors.interval.features.histograms import (
    BANDS,
    LEVELS,
    SHIFTS,
    VIEWS,
    histograms,
    levels_of,
)
from meterwatch.detectors.interval.features.scans import FIRST, SCANNED, Scan, scan
from meterwatch.detectors.interval.windows import DAYS


class Fit(Columns):
    """The onset and shift with the most evidence. A day's support is its log-likelihood ratio."""

    TOTAL = auto()  # support summed from the onset on
    DAYS_AGO = auto()
    SHIFT = auto()  # in steps of `histograms.PER_OCTAVE` to a halving
    AFTER = auto()  # mean support since the onset, and in the three weeks before
    BEFORE = auto()
    SEPARATION = auto()  # their difference, in standard deviations
    STRENGTH = auto()  # the same, times the root of the days since
    DAYS_FOR = auto()  # the share of days whose support is above zero
    DAYS_FOR_BEFORE = auto()
    LAST_WEEK = auto()
    WEAKEST_DAY = auto()
    STRONGEST_BEFORE = auto()
    RIVAL = auto()  # mean support for the other form, steady or timed


class View(Columns):
    """How one of `VIEWS` alone fits that hypothesis."""

    AFTER = auto()  # mean support since the onset
    BEST = auto()  # the same at its own best shift, and how far off that is
    BEST_SHIFT = auto()
    TYPICAL = auto()  # the change in mean log-likelihood, and its earlier level
    TYPICAL_BEFORE = auto()


class Overlap(Columns):
    """Log distances between the histograms before and after the onset."""

    AS_IS = auto()  # band by band: unshifted, at the best shift, and the difference
    BEST = auto()
    BEST_SHIFT = auto()
    GAIN = auto()
    ALL_DAY_AS_IS = auto()
    ALL_DAY_BEST = auto()
    ALL_DAY_SHIFT = auto()


_SCAN = (
    *(f"{form}_{name}" for form in ("steady", "timed") for name in Fit.names()),
    *(f"{view}_{name}" for view in VIEWS for name in View.names()),
)
NAMES = (
    *(f"{look}_{name}" for look in ("first", "second") for name in _SCAN),
    *(f"{view}_overlap_{name}" for view in VIEWS for name in Overlap.names()),
    *(f"onset_{name}" for name in change.CONTRAST_NAMES),
)
DAY_NAMES = ("first_steady", "first_timed", "second_steady", "second_timed")
HYPOTHESIS, BY_VIEW = len(Fit), len(View)
BY_BAND, ALL_DAY = int(Overlap.AS_IS), int(Overlap.ALL_DAY_AS_IS)
MIN_SHIFT = 2


def scan_features(kwh: Floats, by_day: Floats) -> tuple[Floats, Floats]:
    """(cases, NAMES), and (cases, SCANNED, DAY_NAMES): each day's support for the hypothesis.

    The first scan uses the histograms up to four weeks ago. The second uses them up to the
    onset that the first one found, and so is not misled by an innocent change in between.
    """
    usable = ~np.isnan(by_day[:, :, 0])
    known = usable.cumsum(axis=1)
    levels, start = levels_of(kwh), np.zeros(len(kwh), np.int64)
    past = np.clip((known < 21).sum(axis=1) + 1, DAYS - 28, DAYS)
    first, first_days, onset = _hypotheses(scan(levels, histograms(levels, start, past)), usable)
    before = histograms(levels, start, np.maximum((known < 14).sum(axis=1), onset - 1))
    second, second_days, onset = _hypotheses(scan(levels, before), usable)
    overlap = np.empty((len(kwh), len(VIEWS), len(Overlap)), np.float32)
    _overlap(np.sqrt(before), np.sqrt(histograms(levels, onset + 1, start + DAYS)), overlap)
    parts = first, second, overlap.reshape(len(kwh), -1), change.contrast_at(by_day, onset)
    return np.concatenate(parts, axis=1), np.concatenate([first_days, second_days], axis=2)


def _hypotheses(found: Scan, usable: Flags) -> tuple[Floats, Floats, Ints]:
    out = np.zeros((len(usable), len(_SCAN)), np.float32)
    support = np.zeros((len(usable), SCANNED, 2), np.float32)
    onsets = np.empty(len(usable), np.int64)
    _describe(found.by_view, found.steady, found.timed, found.typical, usable, out, support, onsets)
    return out, support, onsets


@kernel
def _describe(
    by_view: Floats,
    steady: Floats,
    timed: Floats,
    typical: Floats,
    usable: Flags,
    out: Floats,
    support: Floats,
    onsets: Ints,
) -> None:
    for case in range(len(out)):
        row, counted = out[case], usable[case, FIRST:]
        day, shift = _best_hypothesis(steady[case], timed[case], counted, row, support[case, :, 0])
        spells, _ = _best_hypothesis(
            timed[case], steady[case], counted, row[HYPOTHESIS:], support[case, :, 1]
        )
        onsets[case] = FIRST + (day if row[Fit.TOTAL] >= row[HYPOTHESIS + Fit.TOTAL] else spells)
        for view in range(len(VIEWS)):
            part = row[2 * HYPOTHESIS + view * BY_VIEW :]
            _agreement(by_view[case, view], typical[case, view], counted, day, shift, part)


@kernel
def _best_hypothesis(
    ratios: Floats, rival: Floats, usable: Flags, out: Floats, support: Floats
) -> tuple[int, int]:
    """The onset and shift with the most evidence from then on."""
    totals = np.zeros(SHIFTS, np.float32)
    best, onset, shift, days = -np.inf, SCANNED - change.MIN_AFTER, MIN_SHIFT, 0
    for day in range(SCANNED - 1, SCANNED - change.MAX_AFTER - 1, -1):
        days += usable[day]
        for each in range(MIN_SHIFT, SHIFTS):
            totals[each] += ratios[day, each]
            if totals[each] > best and days >= change.MIN_AFTER and usable[day]:
                best, onset, shift = totals[each], day, each
    for day in range(SCANNED):
        support[day] = ratios[day, shift]
    after, spread, days_for, weakest, _, count = _summary(support, usable, onset, SCANNED)
    before, usual, for_before, _, strongest, _ = _summary(support, usable, onset - 21, onset)
    separation = (after - before) / np.sqrt((spread + usual) / 2 + 0.01)
    out[Fit.TOTAL], out[Fit.DAYS_AGO], out[Fit.SHIFT] = best, SCANNED - onset, shift
    out[Fit.AFTER], out[Fit.BEFORE] = after, before
    out[Fit.SEPARATION], out[Fit.STRENGTH] = separation, separation * np.sqrt(count)
    out[Fit.DAYS_FOR], out[Fit.DAYS_FOR_BEFORE] = days_for, for_before
    out[Fit.LAST_WEEK] = _summary(support, usable, SCANNED - 7, SCANNED)[0]
    out[Fit.WEAKEST_DAY], out[Fit.STRONGEST_BEFORE] = weakest, strongest
    out[Fit.RIVAL] = _summary(rival[:, shift], usable, onset, SCANNED)[0]
    return onset, shift


@kernel
def _summary(
    values: Floats, usable: Flags, start: int, stop: int
) -> tuple[float, float, float, float, float, float]:
    """Mean, variance, share above zero, lowest, highest and count over the usable days."""
    count = total = squares = positive = 0.0
    low, high = np.inf, -np.inf
    for day in range(max(start, 0), stop):
        if usable[day]:
            value = values[day]
            count, total, squares = count + 1, total + value, squares + value * value
            positive, low, high = positive + (value > 0), min(low, value), max(high, value)
    if not count:
        return 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
    return total / count, squares / count - (total / count) ** 2, positive / count, low, high, count


@kernel
def _agreement(
    ratios: Floats, typical: Floats, usable: Flags, onset: int, shift: int, out: Floats
) -> None:
    """How one view alone fits the hypothesis. Scaling moves all views alike; people rarely do."""
    totals = np.zeros(SHIFTS, np.float32)
    days = 1e-6
    for day in range(onset, SCANNED):
        if usable[day]:
            days += 1
            for each in range(SHIFTS):
                totals[each] += ratios[day, each]
    best = 0
    for each in range(SHIFTS):
        best = each if totals[each] > totals[best] else best
    out[View.AFTER] = totals[shift] / days
    out[View.BEST], out[View.BEST_SHIFT] = totals[best] / days, best - shift
    usual = _summary(typical, usable, 0, onset)[0]
    out[View.TYPICAL] = _summary(typical, usable, onset, SCANNED)[0] - usual
    out[View.TYPICAL_BEFORE] = usual


@kernel
def _overlap(before: Floats, after: Floats, out: Floats) -> None:
    """Bhattacharyya distances between two sets of histograms, given as square roots: as they are,
    and with the later ones shifted back. Band by band, and over the whole day."""
    early, late = np.empty(LEVELS + SHIFTS, np.float32), np.empty(LEVELS + SHIFTS, np.float32)
    for case in range(len(out)):
        for view in range(len(VIEWS)):
            old, new, row = before[case, view], after[case, view], out[case, view]
            early.fill(0)
            late.fill(0)
            for band in range(BANDS):
                for level in range(LEVELS + SHIFTS):
                    early[level] += old[band, level] * old[band, level]
                    late[level] += new[band, level] * new[band, level]
            for level in range(LEVELS + SHIFTS):
                early[level], late[level] = np.sqrt(early[level]), np.sqrt(late[level])
            for shift in range(SHIFTS):
                by_band = np.float32(0)
                for band in range(BANDS):
                    by_band += _dot(old[band, shift:], new[band])
                for place, total in ((BY_BAND, by_band), (ALL_DAY, _dot(early[shift:], late))):
                    distance = np.log(max(1.02 - total / BANDS, 1e-3))
                    if shift == 0:
                        row[place + Overlap.AS_IS] = distance
                    if shift == 0 or distance < row[place + Overlap.BEST]:
                        row[place + Overlap.BEST], row[place + Overlap.BEST_SHIFT] = distance, shift
            row[Overlap.GAIN] = row[Overlap.AS_IS] - row[Overlap.BEST]


@kernel
def _dot(first: Floats, second: Floats) -> Number:
    total = np.float32(0)
    for level in range(LEVELS):
        total += first[level] * second[level]
    return total
