"""Likelihood-ratio scans: how much likelier is each day if the meter reported only a share of it?

The likelihood comes from the meter's own histograms. The share may apply all day (`steady`) or
in spells (`timed`).
"""

from dataclasses import dataclass

import numpy as np

from meterwatch.core.arrays import Floats, Ints
from meterwatch.core.compiled import kernel
from meterwatch.detectors.interval.features.histograms import (
    BAND_SLOTS,
    NO_LEVEL,
    QUIET,
    SHIFTS,
    VIEWS,
)
from meterwatch.detectors.interval.windows import DAYS, SLOTS

SCANNED = 64
FIRST = DAYS - SCANNED
"""The first day of the window that is scanned."""

# Neighbouring readings are far from independent, so each counts for a fraction of one.
STEADY_WEIGHTS = (0.25, 0.125, 0.125)
TIMED_WEIGHTS = np.array([0.5, 0.2], np.float32)
SPELL_CHANCE = np.repeat([0.15, 0.4, 0.6, 0.08], [12, 20, 12, 4]).astype(np.float32)
"""That a part-time thief is stealing in each half-hour: most often when use is highest."""
SPELL_TURNOVER = np.float32(0.12)
"""Spells, and the pauses between them, last for hours."""


@dataclass(frozen=True)
class Scan:
    by_view: Floats  # (cases, VIEWS, SCANNED, SHIFTS): log-likelihood ratios of a steady share
    steady: Floats  # (cases, SCANNED, SHIFTS): their sum, compressed so that no one day decides
    timed: Floats  # likewise, for spells
    typical: Floats  # (cases, VIEWS, SCANNED): mean log-likelihood of the readings as they are


def scan(levels: Ints, histograms: Floats) -> Scan:
    logs = np.log(histograms)
    by_view = np.empty((len(levels), len(VIEWS), SCANNED, SHIFTS), np.float32)
    typical = np.empty(by_view.shape[:3], np.float32)
    _steady(levels, logs, by_view, typical)
    ratios = np.ones((len(levels), SCANNED, SHIFTS))
    _timed(levels, np.exp(logs[:, :2] * TIMED_WEIGHTS[:, None, None]), SPELL_CHANCE, ratios)
    steady, timed = by_view[:, 0] + by_view[:, 1] + by_view[:, 2], np.log(ratios).astype(np.float32)
    return Scan(by_view, np.arcsinh(steady / 2), np.arcsinh(timed / 2), typical)


@kernel
def _steady(levels: Ints, logs: Floats, out: Floats, typical: Floats) -> None:
    """A day may be lived in or empty, whichever fits better, so that absence is no evidence."""
    lived, empty = np.empty(SHIFTS, np.float32), np.empty(SHIFTS, np.float32)
    for case in range(len(levels)):
        for view in range(len(VIEWS)):
            table, weight = logs[case, view], np.float32(STEADY_WEIGHTS[view])
            for day in range(SCANNED):
                lived.fill(0)
                empty.fill(0)
                count = 0
                for slot in range(SLOTS):
                    # Unsigned, so that the loop needs no test for negative indices.
                    level = np.uint64(levels[case, view, FIRST + day, slot])
                    if level != NO_LEVEL:
                        count += 1
                        for shift in range(SHIFTS):
                            lived[shift] += table[slot // BAND_SLOTS, level + np.uint64(shift)]
                            empty[shift] += table[QUIET, level + np.uint64(shift)]
                honest = max(lived[0], empty[0])
                typical[case, view, day] = (honest - 4) / (count + 1)
                for shift in range(SHIFTS):
                    out[case, view, day, shift] = weight * (
                        max(lived[shift], empty[shift]) - honest
                    )


@kernel
def _timed(levels: Ints, tables: Floats, chance: Floats, ratios: Floats) -> None:
    """The forward pass of a hidden Markov model whose two states are stealing and not."""
    stealing = np.empty(SHIFTS, np.float32)
    for case in range(len(levels)):
        stealing.fill(chance[-1])
        for day in range(SCANNED):
            ratio = ratios[case, day]
            for slot in range(SLOTS):
                i = np.uint64(levels[case, 0, FIRST + day, slot])
                j = np.uint64(levels[case, 1, FIRST + day, slot])
                if i == NO_LEVEL or j == NO_LEVEL:
                    continue
                short, long = (
                    tables[case, 0, slot // BAND_SLOTS],
                    tables[case, 1, slot // BAND_SLOTS],
                )
                per_honest, settled = np.float32(1) / (short[i] * long[j]), chance[slot]
                for shift in range(SHIFTS):
                    prior = stealing[shift] + SPELL_TURNOVER * (settled - stealing[shift])
                    stolen = short[i + np.uint64(shift)] * long[j + np.uint64(shift)] * per_honest
                    either = np.float32(1) - prior + prior * stolen
                    stealing[shift] = prior * stolen / either
                    ratio[shift] *= either
