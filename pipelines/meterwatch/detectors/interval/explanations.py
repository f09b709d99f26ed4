"""What seems to have happened to a suspect meter: the attack, the loss and the reasons."""

from dataclasses import replace

import numpy as np

from meterwatch.core.arrays import Ints
from meterwatch.core.clock import date_of
from meterwatch.detectors.base import Explanation
from meterwatch.detectors.interval import reasons as words
from meterwatch.detectors.interval.diagnosis import diagnose
from meterwatch.detectors.interval.features.synthetic import SCREEN_NAMES
from meterwatch.detectors.interval.looks import Looks
from meterwatch.detectors.interval.losses import lost_kwh, tamperings
from meterwatch.detectors.interval.windows import BASELINE_DAYS, DAYS, sufficient, window_days

REPLAYED = SCREEN_NAMES.index("replayed")
STEADY_DAYS = 182
"""Today's attack is taken to have held this long at most. Beyond it, the loss is the plain fall."""


def explanations(looks: Looks, meters: Ints, last_days: Ints, onsets: Ints) -> list[Explanation]:
    """For changes that began on these days, as of these last days."""
    is_old = last_days - onsets >= BASELINE_DAYS
    days = window_days(last_days, np.where(is_old, onsets, last_days))
    cases = looks.cases(meters, days, skip_faults=False)
    # A meter that has hardly been read of late is described by the weeks after its onset.
    early = ~sufficient(cases["kwh"])
    days[early] = window_days(np.minimum(last_days, onsets + DAYS - BASELINE_DAYS))[early]
    cases = looks.cases(meters, days, skip_faults=False) if early.any() else cases
    attacks, _, summary = diagnose(cases, looks.judge.model)

    explained = []
    for case, lead in enumerate(tamperings(summary.kwh, (days < onsets[:, None]).sum(axis=1))):
        attack, onset = attacks[case], date_of(onsets[case])
        reasons = words.reasons(attack, lead, onset)
        if summary.faults.replayed[case]:
            reasons.insert(0, words.replay_reason(float(summary.features[case, REPLAYED])))
        elif (start := summary.faults.flat_from[case]) < DAYS:
            flat = words.flat_reason(summary.kwh[case, start:], date_of(days[case, start]))
            reasons.insert(0, flat)
        since = np.arange(onsets[case], last_days[case] + 1)[None]
        whole = replace(lead, after=looks.grid.kwh[looks.rows_of(meters[[case]], since)[0]])
        loss = lost_kwh(attack if since.size <= STEADY_DAYS else "unknown", whole)
        loss = loss or lost_kwh(attack, whole)  # use can grow, and still be under-reported
        explained.append(Explanation(attack, onset, round(loss, 1), tuple(reasons[:3])))
    return explained
