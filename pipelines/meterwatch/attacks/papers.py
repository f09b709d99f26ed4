"""The six false data injections of Wang and Zhang (2024), and the pseudo-theft of Zheng et al.
(2022). Where a paper's detail is lost, the docstring says that the choice is ours."""

import numpy as np

from meterwatch.attacks.block import Change, alpha, during
from meterwatch.core.arrays import Flags, Floats, Rng

PART_TIME_BANDS = ((0, 6, 0.2), (6, 16, 0.5), (16, 22, 0.8))
"""First hour, last hour and the daily chance of theft. The chances are ours."""


def scale(kwh: Floats, rng: Rng) -> Floats:
    """αx, with one α throughout."""
    return kwh * alpha(rng)


def subtract(kwh: Floats, rng: Rng) -> Floats:
    """max(x − γ, 0), with γ uniform up to the largest reading."""
    return np.maximum(kwh - rng.random() * np.nanmax(kwh), 0)


def clip(kwh: Floats, rng: Rng) -> Floats:
    """min(x, γ), with γ uniform up to the largest reading."""
    return np.minimum(kwh, rng.random() * np.nanmax(kwh))


def random_scale(kwh: Floats, rng: Rng) -> Floats:
    """αx, with a new α for each reading."""
    return kwh * alpha(rng, kwh.shape)


def random_mean(kwh: Floats, rng: Rng) -> Floats:
    """α · mean(x), with a new α for each reading."""
    return np.nanmean(kwh) * alpha(rng, kwh.shape)


def outage(kwh: Floats, rng: Rng) -> Floats:
    """Zero during a random span of over four hours (ours: each day)."""
    length = rng.uniform(4.25, 24, (len(kwh), 1))
    return np.where(during(kwh, rng.uniform(0, 24 - length), length), 0, kwh)


def part_time(kwh: Floats, rng: Rng, factor: float | None = None) -> Floats:
    """Cx during random periods, most often in the evening. C is 0.2 to 0.9 unless given."""
    factor = rng.uniform(0.2, 0.9) if factor is None else factor
    return np.where(_theft_periods(kwh, rng), kwh * factor, kwh)


def _theft_periods(kwh: Floats, rng: Rng) -> Flags:
    """Each lasts from half to all of its band (ours)."""
    stolen = np.zeros(kwh.shape, bool)
    for first, last, chance in PART_TIME_BANDS:
        share, place, luck = rng.random((3, len(kwh), 1))
        length = (last - first) * (1 + share) / 2
        stolen |= during(kwh, first + place * (last - first - length), length) & (luck < chance)
    return stolen


ATTACKS: dict[str, Change] = {
    change.__name__: change
    for change in (scale, subtract, clip, random_scale, random_mean, outage, part_time)
}
