"""What a crew can check in a lead's readings, in plain words with numbers."""

import datetime as dt
from collections.abc import Callable

import numpy as np

from meterwatch.core.arrays import Flags, Floats
from meterwatch.core.clock import in_words
from meterwatch.detectors.interval.losses import Tampering
from meterwatch.detectors.interval.windows import SLOTS

KW_PER_KWH = SLOTS / 24
NOTABLE_FALL = 0.1
MAY_BE_A_FAULT = "which may be a meter fault"

Fact = Callable[[Tampering, str], str | None]
"""Takes a lead and its onset in words, and says something only if it is so."""


def reasons(attack: str, lead: Tampering, onset: dt.date) -> list[str]:
    """The most telling first."""
    if np.isnan(lead.before).all() or np.isnan(lead.whole_days).all():
        return []
    facts = dict.fromkeys([*_TELLING.get(attack, ()), _use, _zeros, _standby, _peaks])
    said = [words for fact in facts if (words := fact(lead, in_words(onset)))]
    return said or [
        f"the pattern of readings changed on {in_words(onset)}, while daily use went from "
        f"{_daily(lead.before):.1f} to {_daily(lead.whole_days):.1f} kWh"
    ]


def flat_reason(days: Floats, since: dt.date) -> str:
    low, high = np.nanmin(days), np.nanmax(days)
    if high == 0:
        what = "every reading has been zero"
    elif low == high:
        what = f"the meter has been stuck at {high * KW_PER_KWH:.3g} kW"
    else:
        what = "each day has had one value round the clock"
    return f"{what} for {len(days)} days, since {in_words(since)}, {MAY_BE_A_FAULT}"


def replay_reason(share: float) -> str:
    return f"{share:.0%} of the last 6 days' readings copy earlier days exactly, {MAY_BE_A_FAULT}"


def _daily(kwh: Floats) -> float:
    return float(np.nanmean(kwh)) * SLOTS


def _daily_kw(extreme: np.ufunc, kwh: Floats) -> float:
    """The median day's lowest or highest load."""
    extremes = np.sort(extreme.reduce(kwh, axis=1))
    return float(extremes[np.isfinite(extremes).sum() // 2]) * KW_PER_KWH


def _share_of(found: Flags, kwh: Floats) -> float:
    return float(found.sum() / (~np.isnan(kwh)).sum())


def _fall(before: float, after: float) -> str | None:
    return f"{1 - after / before:.0%}" if after < (1 - NOTABLE_FALL) * before else None


def _use(lead: Tampering, onset: str) -> str | None:
    before, after = _daily(lead.before), _daily(lead.whole_days)
    fall = _fall(before, after)
    return fall and f"daily use fell {fall} from {onset}, from {before:.1f} to {after:.1f} kWh"


def _standby(lead: Tampering, onset: str) -> str | None:
    before, after = (1000 * _daily_kw(np.fmin, kwh) for kwh in (lead.before, lead.whole_days))
    fall = _fall(before, after)
    return fall and f"standby load fell {fall} on {onset}, from {before:.0f} to {after:.0f} W"


def _peaks(lead: Tampering, onset: str) -> str | None:
    before, after = (_daily_kw(np.fmax, kwh) for kwh in (lead.before, lead.whole_days))
    fall = _fall(before, after)
    return fall and f"the daily peak fell {fall}, from {before:.2f} to {after:.2f} kW"


def _zeros(lead: Tampering, onset: str) -> str | None:
    before, after = (_share_of(kwh == 0, kwh) for kwh in (lead.before, lead.whole_days))
    if after < before + 0.03:
        return None
    return f"{after:.0%} of readings since {onset} are zero, against {before:.0%} before"


def _cap(lead: Tampering, onset: str) -> str | None:
    cap = np.nanmax(lead.whole_days)
    at_cap, higher = (lead.whole_days == cap).sum(), _share_of(lead.before > cap, lead.before)
    if at_cap < 3 or not higher:
        return None
    return (
        f"no reading has passed {cap * KW_PER_KWH:.2f} kW since {onset}, and {at_cap} sit exactly "
        f"there, where {higher:.1%} used to be higher"
    )


def _noise(lead: Tampering, onset: str) -> str | None:
    low, high = np.nanmin(lead.whole_days), np.nanmax(lead.whole_days)
    return (
        f"since {onset} readings jump about between {low * KW_PER_KWH:.2f} and "
        f"{high * KW_PER_KWH:.2f} kW, day and night alike"
    )


def _spells(lead: Tampering, onset: str) -> str | None:
    return (
        f"since {onset}, readings look like {lead.timed_share:.0%} of their usual size "
        "for some hours at a time"
    )


_TELLING: dict[str, tuple[Fact, ...]] = {
    "scale": (_standby, _use, _peaks),
    "random_scale": (_standby, _use, _peaks),
    "subtract": (_zeros, _standby),
    "clip": (_cap, _peaks),
    "random_mean": (_noise,),
    "outage": (_zeros,),
    "part_time": (_spells,),
}
