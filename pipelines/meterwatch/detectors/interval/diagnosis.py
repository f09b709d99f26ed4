"""Supposing that a window shows theft: which attack it is, and on which day it began."""

import numpy as np

from meterwatch.core.arrays import Arrays, Ints
from meterwatch.detectors.interval.models.onset_inputs import ScreenFeatures
from meterwatch.detectors.interval.windows import DAYS
from meterwatch.ml.model import Model


def diagnose(cases: Arrays, model: Model) -> tuple[list[str], Ints, ScreenFeatures]:
    """Each case's attack, and its onset as a day of the window. Also gives the features."""
    summary, told = ScreenFeatures.of(cases["kwh"]), model.diagnose(cases)
    # The papers' models say only whether. The likeliest day of change is then all that we know.
    attacks = told.get("attack", np.full(len(summary.kwh), "unknown"))
    onsets = told.get("onset", summary.change_day)
    # A change needs days on both sides of it.
    known = (~np.isnan(summary.by_day[:, :, 0])).cumsum(axis=1)
    onsets = np.clip(onsets, (known < 4).sum(axis=1), (known < known[:, -1:] - 2).sum(axis=1))
    flat_from = summary.faults.flat_from
    only_flat = (flat_from < DAYS) & (flat_from <= onsets + 1)
    attacks = np.where(only_flat | summary.faults.replayed, "unknown", attacks)
    return attacks.tolist(), np.where(only_flat, np.minimum(flat_from, onsets), onsets), summary
