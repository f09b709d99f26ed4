"""The words, the onset and the loss that go with each verdict."""

from dataclasses import replace

import numpy as np

from meterwatch.core.clock import date_of, in_words
from meterwatch.data.timeline import LATEST
from meterwatch.detectors.base import Explanation, Nights
from meterwatch.detectors.evidence import Evidence
from meterwatch.detectors.meter_faults import DEAD
from meterwatch.scoring.rule import Finding, Verdicts
from meterwatch.scoring.sources import Source

USUAL_DAYS = 28
_DESCRIBED = (Finding.LEAD, Finding.SUSPECT, Finding.SWAPPED)
_SWAPPED = "the change began when the meter was swapped, so check its wiring and multiplier"


def explanations(
    sources: list[Source],
    evidence: Evidence,
    nights: Nights,
    verdicts: Verdicts,
    watermark_day: int | None,
) -> dict[int, Explanation]:
    """By the row of each night whose finding needs one. A meter may have several nights."""
    found: dict[int, Explanation] = {}
    for place, source in enumerate(sources):
        if (rows := np.isin(verdicts.finding, _DESCRIBED) & (verdicts.source == place)).any():
            described = source.describe(evidence, nights.where(rows), verdicts.onset[rows])
            found |= dict(zip(np.flatnonzero(rows).tolist(), described, strict=True))
    for row in np.flatnonzero(verdicts.finding > Finding.ORDINARY).tolist():
        meter, night, onset = nights.meters[row], nights.days[row], verdicts.onset[row]
        match verdicts.finding[row]:
            case Finding.SWAPPED:
                found[row] = replace(found[row], reasons=(_SWAPPED, *found[row].reasons[:2]))
            case Finding.FAULTY:
                found[row] = _fault(evidence, meter, night, onset)
            case Finding.SILENT:
                found[row] = _silence(evidence, meter, min(night, watermark_day or night), onset)
            case Finding.CONFIRMED | Finding.FOUND_HONEST:
                found[row] = _only(_visit(evidence, meter, night))
            case Finding.MOVED:
                found[row] = _only("its use changed when someone moved in or out")
            case Finding.EXEMPT:
                found[row] = _only("its category is exempt")
    return found


def _only(reason: str) -> Explanation:
    return Explanation(None, reasons=(reason,))


def _visit(evidence: Evidence, meter: int, night: int) -> str:
    visits = evidence.visits
    visit = visits.timeline.latest(np.array([meter]), np.array([night]))[0]
    day, outcome = visits.timeline.days[visit], visits.outcomes[visit]
    when = "" if day == LATEST else f" by {in_words(date_of(day))}"
    if outcome == "honest":
        return f"it was inspected and found honest{when}, after the change"
    return f"an inspection found {'a fault' if outcome == 'fault' else outcome}{when}"


def _fault(evidence: Evidence, meter: int, night: int, onset: int) -> Explanation:
    asked = np.array([meter]), np.array([night])
    kind, last = (
        evidence.faults.kinds[evidence.faults.on(*asked)[0]],
        evidence.heard.latest_day(*asked)[0],
    )
    what = "read zero nearly all the time" if kind == DEAD else "repeated one value"
    reason = f"it has {what} since {in_words(date_of(onset))}, which may be a meter fault"
    return Explanation(
        "unknown", date_of(onset), _unrecorded(evidence, meter, onset, last), (reason,)
    )


def _silence(evidence: Evidence, meter: int, today: int, onset: int) -> Explanation:
    reason = f"it has sent no reading for {today + 1 - onset:,} days"
    return Explanation(
        "unknown", date_of(onset), _unrecorded(evidence, meter, onset, today), (reason,)
    )


def _unrecorded(evidence: Evidence, meter: int, first: int, last: int) -> float:
    """The kWh that its earlier use would have come to in these days, less what it did record."""
    own = evidence.days.select(np.array([meter])).measured()
    earlier = np.flatnonzero(own.days < first)
    if not len(earlier):
        return 0.0
    usual = own.daily_kwh[earlier[-max(USUAL_DAYS // own.lengths[earlier[-1]], 3) :]]
    since = (first <= own.days) & (own.days <= last)
    days = max(last + 1 - first, int(own.lengths[since].sum()))
    return round(max(float(usual.mean() * days - own.kwh[since].sum()), 0), 1)
