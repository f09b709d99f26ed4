"""How much energy a lead has hidden since its onset.

Usual use minus reported use errs by as much as a home varies from month to month. Knowing the
attack's form, the reported readings themselves say more.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from meterwatch.core.arrays import Floats, Ints
from meterwatch.detectors.interval.features.histograms import (
    PER_OCTAVE,
    SHIFTS,
    histograms,
    levels_of,
)
from meterwatch.detectors.interval.features.scans import FIRST, SPELL_CHANCE, scan
from meterwatch.detectors.interval.windows import DAYS

USUAL_DAYS = 21
MEAN_RANDOM_SHARE = 0.5
"""What the two random attacks report on average."""
MAX_SURPRISE = 1.6
"""An estimate by form may put the true use this many times above the usual, and no more."""


@dataclass(frozen=True)
class Tampering:
    """One lead's readings around its onset, as (days, slots)."""

    before: Floats
    after: Floats  # from the day of the onset
    steady_share: float  # the likeliest reported share, if it holds all day
    timed_share: float  # and if it holds in spells

    @cached_property
    def usual(self) -> Floats:
        """The mean day before the onset."""
        read = ~np.isnan(self.before)
        return np.nansum(self.before, axis=0) / np.maximum(read.sum(axis=0), 1)

    @cached_property
    def expected(self) -> Floats:
        return np.where(np.isnan(self.after), np.nan, self.usual)

    @property
    def whole_days(self) -> Floats:
        """The days that were tampered with throughout."""
        return self.after[1:]


def tamperings(kwh: Floats, onsets: Ints) -> list[Tampering]:
    levels = levels_of(kwh)
    found = scan(levels, histograms(levels, np.zeros_like(onsets), onsets))
    since = (np.arange(FIRST, DAYS) > onsets[:, None])[:, :, None]
    steady, timed = ((ratios * since).sum(axis=1) for ratios in (found.steady, found.timed))
    leads = []
    for case, onset in enumerate(onsets):
        earlier = kwh[case, :onset]
        before = earlier[~np.isnan(earlier).all(axis=1)][-USUAL_DAYS:]
        leads.append(
            Tampering(before, kwh[case, onset:], _share(steady[case]), _share(timed[case]))
        )
    return leads


def _share(evidence: Floats) -> float:
    """The share at the peak of the evidence, found between two shifts by a parabola."""
    peak = 1 + int(evidence[1 : SHIFTS - 1].argmax())
    left, middle, right = evidence[peak - 1 : peak + 2].tolist()
    bend = left - 2 * middle + right
    between = min(max((left - right) / (2 * bend), -0.5), 0.5) if bend < 0 else 0
    return 2 ** (-(peak + between) / PER_OCTAVE)


def lost_kwh(attack: str, lead: Tampering) -> float:
    reported, expected = float(np.nansum(lead.after)), float(np.nansum(lead.expected))
    hidden = _hidden_by_form(attack, lead)
    if hidden is None:
        return max(expected - reported, 0.0)
    # The onset falls, on average, halfway through its day.
    by_form = float(np.nansum(hidden[1:]) + np.nansum(hidden[0]) / 2)
    return min(by_form, max(MAX_SURPRISE * expected - reported, 0.1 * reported))


def _hidden_by_form(attack: str, lead: Tampering) -> Floats | None:
    after = lead.after.astype(np.float64)
    if len(after) > 1:  # part of the first day is untouched, so the second stands in for it
        after[0] = after[1]
    if attack == "scale":
        return after * (1 / lead.steady_share - 1)
    if attack in ("random_scale", "random_mean"):
        return after * (1 / MEAN_RANDOM_SHARE - 1)
    if attack == "part_time":
        return after * (1 / (1 - SPELL_CHANCE * (1 - lead.timed_share)) - 1)
    if attack == "outage":
        # The hours that were reported show whether the home has been busier than usual.
        usual_day = lead.usual.sum() + 1e-9
        pace = (np.nansum(after) + usual_day) / (((after > 0) * lead.usual).sum() + usual_day)
        return (after == 0) * lead.usual * pace
    if attack == "clip" and (lead.before > (cap := np.fmax.reduce(after, axis=None))).any():
        return (after == cap) * (lead.before[lead.before > cap].mean() - cap)
    return None
