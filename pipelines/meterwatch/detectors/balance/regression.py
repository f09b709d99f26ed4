"""Which meters' readings a feeder's loss follows. A meter that reports αx gets weight 1/α − 1.

A home that the map leaves out is lost energy too, and resembles its neighbours: all homes wake,
cook and heat together. So a weight counts only if it holds in several views of the same data,
which such likeness does not survive.
"""

from dataclasses import dataclass

import numpy as np

from meterwatch.core.arrays import Flags, Floats, Ints
from meterwatch.data.readings import HOUR

ROWS_PER_WEIGHT = 3
MIN_ROWS = 40
MIN_PARTIAL_CORRELATION = 0.2
"""Of the loss with a meter, the other meters aside. Unrelated homes stay below it."""
MIN_CONFIRMING_SIGMAS = 2.0
REWEIGHTINGS = 4
TRUST_WIDTH = 1.5
"""A step whose residual is this many times the median is trusted half as much."""
PRECISE = 0.008
"""A usual error of the weights below which reweighting has nothing to add."""
MAX_DISAGREEMENT = 2.5
"""The factor by which another view's weight may differ from the first."""


@dataclass(frozen=True)
class Window:
    """One feeder, as (steps, meters) of kWh. In a step that is not complete, `loss` is NaN."""

    metered: Floats
    loss: Floats
    wall: Ints  # seconds by the wall clock
    step: int

    @property
    def complete(self) -> Flags:
        return ~np.isnan(self.loss)

    def last(self, steps: int) -> Window:
        return Window(self.metered[-steps:], self.loss[-steps:], self.wall[-steps:], self.step)


@dataclass(frozen=True)
class Fit:
    """Per meter."""

    weights: Floats  # beyond what wires lose on every meter's energy
    errors: Floats
    partial: Floats
    usual: float  # the middle meter's weight
    residual: Floats  # per step that was fitted

    @property
    def sigmas(self) -> Floats:
        return self.weights / self.errors


@dataclass(frozen=True)
class Attribution:
    """Per meter."""

    weights: Floats  # zero unless the meter is named
    sigmas: Floats
    steady: Flags  # whether its weight was the same early in the window
    follows: bool  # whether the supply rises and falls with these meters at all
    clean: bool = False  # whether every weight is surely too small for even a part of the window


def attribute_loss(
    window: Window, sigmas: float, min_weight: float, max_usual: float
) -> Attribution | None:
    """None if too few steps are complete to tell the meters apart."""
    levels = _levels(window)
    # From one step to the next, homes are far less alike than over a day or a season.
    changes = np.diff(levels, axis=0, prepend=np.nan)
    main = _fit(changes, window.complete, window)
    if main is None:
        return None
    follows = -max_usual <= main.usual <= max_usual
    named = (main.sigmas >= sigmas) & (main.weights >= min_weight) & follows
    named &= main.partial >= MIN_PARTIAL_CORRELATION
    if not named.any():
        clean = bool((main.weights + 2 * main.errors < min_weight / 3).all())
        return Attribution(np.zeros(len(named)), main.sigmas, named, follows, clean)

    # A home's unrecorded solar export follows its own readings too, but not at night, and it
    # lowers the loss. Days cannot show the first, so there the loss must cover what is hidden.
    night = (window.wall // HOUR + 3) % 24 < 8
    for view in (_fit(levels, window.complete, window), _fit(changes, night, window)):
        named &= _confirms(view, main.weights / MAX_DISAGREEMENT, main.weights * MAX_DISAGREEMENT)
    if window.step != HOUR:
        hidden = window.metered[window.complete].sum(axis=0) @ (main.weights * named)
        named &= hidden <= np.nansum(window.loss)

    age = np.cumsum(window.complete) / window.complete.sum()
    recent = _fit(changes, age > 0.75, window) or _fit(changes, age > 0.5, window) or main
    named &= _confirms(recent, min_weight / 2, np.inf)
    early = _fit(changes, age <= 0.5, window) or main
    steady = np.abs(early.weights - main.weights) <= 0.1 * main.weights + 2 * early.errors
    return Attribution(np.where(named, main.weights, 0), main.sigmas, steady, follows)


def fit_changes(window: Window) -> tuple[Fit | None, Floats]:
    """The main view alone, and the meters' changes in the steps that it fitted."""
    changes = np.diff(_levels(window), axis=0, prepend=np.nan)
    return _fit(changes, window.complete, window), changes[~np.isnan(changes[:, -1]), :-2]


def _levels(window: Window) -> Floats:
    total = window.metered.sum(axis=1)
    return np.column_stack([window.metered, total**2, window.loss])  # copper loss is quadratic


def _confirms(view: Fit | None, low: Floats | float, high: Floats | float) -> Flags | bool:
    if view is None:
        return False
    return (low <= view.weights) & (view.weights <= high) & (view.sigmas >= MIN_CONFIRMING_SIGMAS)


def _fit(table: Floats, rows: Flags, window: Window) -> Fit | None:
    """Regress the last column on the others, trusting the steps that fit worst the least.

    What no meter explains comes in bursts, such as an unmapped home's oven. Between them, even a
    small home's weight shows clearly.
    """
    rows = rows & ~np.isnan(table[:, -1])
    table, wall, meters = table[rows], window.wall[rows], window.metered.shape[1]
    if len(wall) < max(ROWS_PER_WEIGHT * meters, MIN_ROWS):
        return None
    trust = np.ones(len(wall))
    for _ in range(1 + (REWEIGHTINGS if len(wall) >= 4 * ROWS_PER_WEIGHT * meters else 0)):
        fit, residual = _least_squares(table, trust, wall, window.step)
        if np.median(fit.errors) < PRECISE:
            break
        trust = 1 / (1 + (residual / (TRUST_WIDTH * np.median(np.abs(residual)) + 1e-9)) ** 2)
    return fit


def _least_squares(table: Floats, trust: Floats, wall: Ints, step: int) -> tuple[Fit, Floats]:
    """With errors clustered by day, or by week for daily steps. Also gives the residuals."""
    # Street lights and timers repeat, so each hour's (or weekday's) own mean is taken out.
    cycle, meters = 24 if step == HOUR else 7, table.shape[1] - 2
    slot = wall // step % cycle
    shares = (slot == np.arange(cycle)[:, None]) * trust
    table = table - (shares @ table / (shares.sum(axis=1)[:, None] + 1e-9))[slot]
    used, loss = table[:, :-1], table[:, -1]

    trusted = used * trust[:, None]
    gram = trusted.T @ used
    # The ridge leaves a dead meter, or two identical ones, with a vast error and no blame.
    inverse = np.linalg.inv(gram + np.diag(1e-9 * gram.diagonal() + 1e-9))
    weights = inverse @ (trusted.T @ loss)
    residual = loss - used @ weights

    starts = np.flatnonzero(np.diff(wall // (cycle * step), prepend=-1))
    influence = np.add.reduceat(trusted * residual[:, None], starts) @ inverse
    freedom = max(len(loss) - len(weights) - cycle, 1)
    plain = np.sqrt(inverse.diagonal() * (trust @ residual**2 + 1e-9) / freedom)[:meters]
    errors = np.maximum(plain, np.sqrt((influence**2).sum(axis=0))[:meters])

    alive = np.sort(weights[:meters][gram.diagonal()[:meters] > 1e-9])
    usual = float(alive[(len(alive) - 1) // 2]) if len(alive) else np.nan
    excess = (weights[:meters] - max(usual, 0)) / (1 + max(usual, 0))
    partial = excess / np.sqrt(excess**2 + freedom * plain**2)
    return Fit(excess, errors, partial, usual, residual), residual
