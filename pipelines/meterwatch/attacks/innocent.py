"""Honest changes that a detector must not take for theft."""

import numpy as np

from meterwatch.attacks.block import Change, during, hours
from meterwatch.core.arrays import Floats, Rng


def solar(kwh: Floats, rng: Rng) -> Floats:
    """Rooftop panels of 0.5 to 5 kW under a changing sky. The meter reports only the import."""
    days, slots = kwh.shape
    from_noon = np.abs(hours(kwh) - rng.uniform(11, 14)) / rng.uniform(4, 7.5)
    sun = np.cos(np.minimum(from_noon, 1) * np.pi / 2) ** rng.uniform(0.6, 1.6)
    clear = rng.uniform(rng.uniform(0, 0.5), 1, (days, 1))
    clouds = 1 - rng.uniform(0.1, 0.5) * rng.random(kwh.shape)
    return np.maximum(kwh - rng.uniform(0.5, 5) * 24 / slots * sun * clear * clouds, 0)


def away(kwh: Floats, rng: Rng) -> Floats:
    """Nobody is home: the quietest stretches of these days fill all of them."""
    width = max(kwh.shape[1] // int(rng.choice([6, 8, 12])), 1)
    stretches = kwh.reshape(len(kwh), -1, width)
    use = np.nan_to_num(stretches.sum(axis=2), nan=np.inf)
    if rng.random() < 0.5:
        quiet = stretches[np.arange(len(kwh)), use.argmin(axis=1)]
    else:
        quiet = stretches.reshape(-1, width)[np.argsort(use, axis=None)[: 2 * len(kwh)]]
    empty = rng.choice(quiet, use.size).reshape(kwh.shape)
    if rng.random() < 0.4:  # real days don't repeat to the last digit
        empty = empty * rng.normal(1, 0.025, kwh.shape)
    return unplugged(empty, rng) if rng.random() < 0.4 else empty


def unplugged(kwh: Floats, rng: Rng) -> Floats:
    """Something that was always on is switched off, so part of the standby load goes."""
    floor = np.fmin.reduce(kwh, axis=None)
    return np.maximum(kwh - floor * rng.uniform(0.1, 0.8), 0)


def electric_car(kwh: Floats, rng: Rng) -> Floats:
    """A car charges for some hours on some evenings or nights."""
    days, slots = kwh.shape
    start = rng.uniform(17, 26) + rng.normal(0, rng.uniform(0, 1.5), (days, 1))
    length = rng.uniform(1, 5, (days, 1)) * (rng.random((days, 1)) < rng.uniform(0.3, 0.95))
    return kwh + during(kwh, start, length) * rng.choice([2.3, 3.6, 7.2]) * 24 / slots


def heating(kwh: Floats, rng: Rng) -> Floats:
    """A heater whose duty follows a wandering outdoor temperature, morning and evening most."""
    days, slots = kwh.shape
    cold = np.clip(rng.uniform(0.1, 0.8) + np.cumsum(rng.normal(0, 0.08, days)), 0, 1)[:, None]
    wanted = np.where(during(kwh, 6, 3) | during(kwh, 16, 7), 1, max(rng.uniform(-0.5, 0.8), 0))
    duty = np.clip(cold * wanted * rng.uniform(0.5, 1.5, kwh.shape), 0, 1)
    return kwh + duty * rng.uniform(1, 4) * 24 / slots


def new_tenant(other: Floats) -> Change:
    """Another household moves in. `other` is a block of its readings, at the same interval."""

    def change(kwh: Floats, rng: Rng) -> Floats:
        return other[(rng.integers(len(other)) + np.arange(len(kwh))) % len(other)]

    return change


def business(kwh: Floats, rng: Rng) -> Floats:
    """The premises of a shop, an office or a works: many loads at once, busy in opening hours."""
    flat, loads = np.nan_to_num(kwh, nan=float(np.nanmean(kwh))).ravel(), rng.integers(2, 12)
    mixed = sum(np.roll(flat, rng.integers(flat.size)) for _ in range(loads)) / loads
    ripple = (mixed / (mixed.mean() + 1e-9)).reshape(kwh.shape) ** rng.uniform(0.1, 0.6)
    working = np.resize(np.roll(np.arange(7) < rng.integers(5, 8), rng.integers(7)), (len(kwh), 1))
    opening = during(kwh, rng.uniform(6, 10), rng.uniform(8, 14)) * working
    trade = rng.lognormal(0, 0.1, (len(kwh), 1)) * rng.lognormal(0.3, 0.8)
    base = np.exp(np.cumsum(rng.normal(0, rng.uniform(0.005, 0.03), (len(kwh), 1)), axis=0))
    kw = rng.lognormal(1, 1.2) * (base + opening * trade) * ripple
    return kw * 24 / kwh.shape[1] + 0 * kwh
