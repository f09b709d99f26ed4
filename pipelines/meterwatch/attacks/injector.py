"""Applying a change so that nothing but the change gives it away."""

from dataclasses import dataclass

import numpy as np

from meterwatch.attacks.block import Change
from meterwatch.core.arrays import Floats, Rng

MIN_HIDDEN_SHARE = 0.05
DRAWS = 20
RESOLUTIONS = (1.0, 0.1, 0.05, 0.01, 0.005, 0.002, 0.001, 0.0001)


@dataclass(frozen=True)
class Injection:
    kwh: Floats
    start: int  # the first tampered slot, counted through the whole block
    hidden_kwh: float
    hidden_share: float  # of the true energy from `start` on


def resolution_of(kwh: Floats) -> float:
    """The coarsest step, in kWh, that nearly all readings above zero are multiples of."""
    read = kwh[kwh > 0].astype(np.float64)
    if not read.size:
        return 0.001
    fitting = (s for s in RESOLUTIONS if np.mean(np.abs(read - rounded(read, s)) < s / 50) > 0.99)
    return next(fitting, 1e-6)


def rounded(kwh: Floats, resolution: float) -> Floats:
    per_kwh = round(1 / resolution)  # dividing by it gives the very floats that a file's text does
    return np.rint(kwh * per_kwh) / per_kwh


def carried(kwh: Floats, resolution: float) -> Floats:
    """As a coarse register reads: what it rounds off goes into the next reading."""
    register = rounded(np.nancumsum(kwh, dtype=np.float64), resolution)
    return rounded(np.diff(register, prepend=0).reshape(kwh.shape) + 0 * kwh, resolution)


def alter(kwh: Floats, change: Change, span: slice, rng: Rng, resolution: float) -> Floats:
    """A copy of the block with the slots in `span` changed, keeping its gaps and resolution."""
    slots = kwh.shape[1]
    start, stop, _ = span.indices(kwh.size)
    first_day = start // slots
    days = kwh[first_day : -(-stop // slots)]
    out = kwh.flatten()
    if not np.isnan(days).all():
        changed = change(days, rng).ravel()[start - first_day * slots :][: stop - start]
        known = ~np.isnan(out[span] + changed)
        np.copyto(out[span], rounded(changed, resolution), where=known)
    return out.reshape(kwh.shape)


def inject(
    kwh: Floats,
    attack: Change,
    start: int,
    rng: Rng,
    resolution: float | None = None,
    min_share: float = MIN_HIDDEN_SHARE,
) -> Injection | None:
    """Tamper from slot `start` to the end. None if no draw hides `min_share` of that energy."""
    true_kwh = float(np.nansum(kwh.ravel()[start:]))
    resolution = resolution or resolution_of(kwh)
    for _ in range(DRAWS if true_kwh > 0 else 0):
        reported = alter(kwh, attack, slice(start, None), rng, resolution)
        hidden = true_kwh - float(np.nansum(reported.ravel()[start:]))
        if hidden >= min_share * true_kwh:
            return Injection(reported, start, hidden, hidden / true_kwh)
    return None
