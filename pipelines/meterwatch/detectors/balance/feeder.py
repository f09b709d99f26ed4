"""One feeder's verdict: whom its loss points to, and what is left over."""

import math
from dataclasses import dataclass, field
from functools import partial
from itertools import compress
from statistics import NormalDist

import numpy as np

from meterwatch.core.arrays import Flags, Floats
from meterwatch.core.clock import date_of
from meterwatch.data.readings import DAY
from meterwatch.detectors.balance.regression import MIN_ROWS, Attribution, Window, attribute_loss
from meterwatch.detectors.balance.windows import Series, wall_clock
from meterwatch.detectors.base import Explanation
from meterwatch.settings import Settings
from meterwatch.settings.detection import BalanceSettings

MIN_READ_METERS = 2 / 3
MIN_COMPLETE_STEPS = 0.5
"""The gappiest meters are left out until this share of the supply's steps is complete."""
CAUTION = 1.5
"""Standard errors are widened by this, since loads are far from normally distributed."""
HIGHEST_SCORE = 8.5
"""A meter that under-reads through a fault looks the same, however strong the evidence."""


@dataclass(frozen=True)
class Suspect:
    score: float  # the log of how much likelier theft makes its feeder's loss
    explanation: Explanation


@dataclass(frozen=True)
class Verdict:
    checked: list[str] = field(default_factory=list)
    suspects: dict[str, Suspect] = field(default_factory=dict)
    unexplained: dict[str, object] | None = None


def judge_feeder(
    supply: Series,
    series: dict[str, Series],
    end: int,
    members: int,
    settings: Settings,
    false_alarms: float,
) -> Verdict:
    """`series` are of those of the feeder's `members` that were read at the supply's step.

    The window stops before step `end`. `false_alarms` is the budget for this one look.
    """
    supplied = supply.ending(end)
    metered = np.array([each.ending(end) for each in series.values()])
    kept = well_read(metered, supplied)
    meter_ids, metered = list(compress(series, kept)), metered[kept]
    wall = wall_clock(supply.step, end, settings.timezone)
    window = Window(metered.T, supplied - metered.sum(axis=0), wall, supply.step)
    if len(meter_ids) < MIN_READ_METERS * members or window.complete.sum() < MIN_ROWS:
        return Verdict()

    options = settings.balance
    attribute_in = partial(
        attribute_loss,
        sigmas=CAUTION * NormalDist().inv_cdf(1 - false_alarms),
        min_weight=options.min_hidden_share / (1 - options.min_hidden_share),
        max_usual=options.max_technical_loss / (1 - options.max_technical_loss),
    )
    found = attribute_in(window)
    if found is None or not found.follows:
        return Verdict(unexplained=_left_over(window, found, 0, members, options))

    # Theft that began inside the window has no one weight throughout, but does in its last part.
    latest = window.last(len(wall) // 3)
    suspects, hidden = {}, {}
    for part, each in ((latest, None if found.clean else attribute_in(latest)), (window, found)):
        if each is None:
            continue
        for meter in np.flatnonzero(each.weights).tolist():
            suspects[meter_ids[meter]] = _suspect(part, each, meter)
            hidden[meter] = each.weights[meter] * part.metered[part.complete, meter].sum()
    left = _left_over(window, found, sum(hidden.values()), members, options)
    return Verdict(meter_ids, suspects, left)


def well_read(metered: Floats, supplied: Floats) -> Flags:
    """A gap is never filled: its step is dropped, or else its meter."""
    read = ~np.isnan(metered[:, ~np.isnan(supplied)])
    kept = np.ones(len(read), bool)
    for gappiest in np.argsort(read.sum(axis=1), kind="stable"):
        if read[kept].all(axis=0).sum() >= MIN_COMPLETE_STEPS * read.shape[1]:
            break
        kept[gappiest] = False
    return kept


def _suspect(window: Window, found: Attribution, meter: int) -> Suspect:
    weight, reported = float(found.weights[meter]), window.metered[:, meter]
    lost = round(weight * float(np.nansum(reported)), 1)
    days = window.wall[~np.isnan(reported)] // DAY
    weeks = round((days[-1] - days[0] + 1) / 7)
    reasons = [
        f"its feeder loses {weight:.2f} kWh more for each kWh it reports, "
        f"so it seems to hide {weight / (1 + weight):.0%} of its use"
    ]
    if found.steady[meter]:
        reasons.append(f"that held through its last {weeks} weeks, and may be older")
    attack = "scale" if found.steady[meter] else "unknown"
    explanation = Explanation(attack, None, lost, tuple(reasons))
    return Suspect(_score(found.sigmas[meter] / CAUTION), explanation)


def _score(sigmas: float) -> float:
    """From the likelihood of a thief's many sigmas, spread over tens, against an honest meter's."""
    return min(sigmas**2 / 2 - math.log(20), HIGHEST_SCORE)


def _left_over(
    window: Window, found: Attribution | None, hidden: float, members: int, options: BalanceSettings
) -> dict[str, object] | None:
    """A row of `Balance.unexplained`, unless the loss is what wires and suspects account for."""
    metered, loss = window.metered[window.complete].sum(axis=0), np.nansum(window.loss)
    supply, astray = metered.sum() + loss, found is not None and not found.follows
    loss, allowed = loss - hidden, options.max_technical_loss
    if supply <= 0 or (-allowed / 5 <= loss / supply <= allowed and not astray):
        return None
    unread = members - window.metered.shape[1]
    if astray:
        cause = "its supply does not follow its meters: check the map, the clocks and the ratio"
    elif loss < 0:
        cause = "its meters read more than it supplied: check the map and the supply meter"
    elif unread:
        cause = f"{unread} of its {members} meters had too few readings to count"
    else:
        cause = "no meter's readings follow it: look for a tap, a bypass or an unmapped meter"
    days = window.wall[window.complete] // DAY
    return {
        "first": date_of(days[0]),
        "last": date_of(days[-1]),
        "supplied_kwh": round(supply, 1),
        "unexplained_kwh": round(loss, 1),
        "unexplained_share": round(loss / supply, 3),
        "reason": cause,
    }
