"""Real thieves don't follow seven formulas: other timings, gradual starts and combinations."""

from functools import cache

import numpy as np

from meterwatch.attacks.block import Change, alpha, during
from meterwatch.attacks.papers import ATTACKS
from meterwatch.core import plugins
from meterwatch.core.arrays import Floats, Rng


def gradual(kwh: Floats, rng: Rng) -> Floats:
    """The reported share slides from one to α, over some or all of the block."""
    progress = np.linspace(0, 1 / rng.uniform(0.3, 1), kwh.size).reshape(kwh.shape)
    return kwh * (1 - (1 - rng.uniform(0.2, 0.7)) * np.minimum(progress, 1))


def daily_scale(kwh: Floats, rng: Rng) -> Floats:
    """αx, with a new α each day."""
    return kwh * alpha(rng, (len(kwh), 1))


def some_days(kwh: Floats, rng: Rng) -> Floats:
    """Scaled, or bypassed, on the same few days of each week."""
    chosen = rng.permutation(7) < rng.integers(2, 6)
    return np.where(np.resize(chosen, (len(kwh), 1)), kwh * max(rng.uniform(-0.2, 0.7), 0), kwh)


def timer(kwh: Floats, rng: Rng) -> Floats:
    """Scaled during the same hours each day."""
    stolen = during(kwh, rng.uniform(0, 24), rng.uniform(4, 14))
    return np.where(stolen, kwh * rng.uniform(0.1, 0.7), kwh)


def timed_bypass(kwh: Floats, rng: Rng) -> Floats:
    """Zero during the same hours each day, starting when the sun cannot explain it."""
    return np.where(during(kwh, rng.uniform(14, 30), rng.uniform(2, 12)), 0, kwh)


def dropouts(kwh: Floats, rng: Rng) -> Floats:
    """Single readings, at random, are zeroed or scaled."""
    factor = max(rng.uniform(-0.5, 0.5), 0)
    return np.where(rng.random(kwh.shape) < rng.uniform(0.1, 0.6), kwh * factor, kwh)


def shave(kwh: Floats, rng: Rng) -> Floats:
    """A soft cap: only a small share of the use above a level is reported."""
    level = np.nanquantile(kwh, rng.uniform(0.3, 0.85))
    return np.minimum(kwh, level + (kwh - level) * rng.uniform(0, 0.25))


def offset(kwh: Floats, rng: Rng) -> Floats:
    """A modest subtraction, between the home's low and mean readings."""
    low, mean = np.nanquantile(kwh, 0.1), np.nanmean(kwh)
    return np.maximum(kwh - (low + rng.random() * (mean - low)), 0)


def flat(kwh: Floats, rng: Rng) -> Floats:
    """Each day reports a share of its own mean, round the clock."""
    means = np.nansum(kwh, axis=1, keepdims=True) / kwh.shape[1]
    return np.broadcast_to(means * rng.uniform(0.3, 0.95), kwh.shape)


def replay(kwh: Floats, rng: Rng) -> Floats:
    """A few of the lowest days are recorded once, and played again and again."""
    lowest = np.argsort(np.nansum(kwh, axis=1))[: rng.integers(1, 4)]
    return np.resize(np.nan_to_num(kwh[lowest]), kwh.shape) * min(rng.uniform(0.5, 1.5), 1)


def reorder(kwh: Floats, rng: Rng) -> Floats:
    """A scaled day is reported backwards, or hours late, to move use into a cheap tariff."""
    late = round(kwh.shape[1] * rng.uniform(0.15, 0.85))
    moved = kwh[:, ::-1] if rng.random() < 0.5 else np.roll(kwh, late, axis=1)
    return np.where(np.isnan(moved), kwh, moved) * rng.uniform(0.4, 0.95)


def above_standby(kwh: Floats, rng: Rng) -> Floats:
    """A careful thief: the standby load is reported in full, and a share of the rest."""
    standby = np.nanquantile(kwh, rng.uniform(0.05, 0.3))
    shares = rng.uniform(0.1, 0.5) * rng.uniform(rng.uniform(0.3, 1), 1, kwh.shape)
    return np.minimum(kwh, standby + (kwh - standby) * shares)


def lost_phase(kwh: Floats, rng: Rng) -> Floats:
    """One of two or three phases is bridged, and its share of the load wanders through the day."""
    turns = np.linspace(0, kwh.size, len(kwh) * rng.integers(2, 9) + 1)
    shares = np.clip(rng.normal(rng.uniform(0.3, 0.6), 0.15, len(turns)), 0, 1)
    return kwh * (1 - np.interp(np.arange(kwh.size), turns, shares).reshape(kwh.shape))


def saturated(kwh: Floats, rng: Rng) -> Floats:
    """A magnet saturates the current transformer: the higher the load, the less of it counts."""
    knee = np.nanquantile(kwh, rng.uniform(0.4, 0.9)) + 1e-9
    return knee * np.tanh(kwh / knee)


def forged(kwh: Floats, rng: Rng) -> Floats:
    """False data made to look real: the home's mean day, scaled down, with noise."""
    usual = np.nansum(kwh, axis=0) / np.maximum((~np.isnan(kwh)).sum(axis=0), 1)
    noise = rng.lognormal(0, rng.uniform(0.02, 0.4), kwh.shape)
    return usual * rng.uniform(0.3, 0.85) * noise


def combined(kwh: Floats, rng: Rng) -> Floats:
    """Scaling, with another of the papers' attacks on top."""
    second = ATTACKS[str(rng.choice(["clip", "subtract", "outage", "part_time"]))]
    return second(kwh * rng.uniform(0.5, 0.9), rng)


def improvised(kwh: Floats, rng: Rng) -> Floats:
    """A formula made up on the spot: a random curve from true to reported, at times with noise,
    applied always or in random spells. It stands in for the attacks that nobody has thought of."""
    read = kwh[~np.isnan(kwh)]
    knots = np.sort([0, *np.quantile(read, rng.random(rng.integers(3)) ** 0.5), read.max() + 1e-9])
    slopes = np.clip(rng.uniform(-0.5, 1.3, len(knots) - 1), 0, 1)
    reported = np.interp(kwh, knots, np.cumsum([0, *(slopes * np.diff(knots))]))
    if rng.random() < 0.3:
        blend = min(rng.uniform(0, 2), 1) * (rng.random() < 0.5)
        reported = reported + blend * (np.nanmean(reported) - reported)
        reported = reported * rng.uniform(rng.uniform(0, 0.8), 1, kwh.shape)
    if rng.random() < 0.5:
        return reported
    switches = rng.random(kwh.size) < 24 / kwh.shape[1] / rng.uniform(2, 12)
    spells = rng.random(kwh.size + 1)[np.cumsum(switches)] < rng.uniform(0.3, 0.8)
    return np.where(spells.reshape(kwh.shape), reported, kwh)


_FAMILIES: dict[Change, str] = {
    gradual: "scale",
    daily_scale: "scale",
    some_days: "part_time",
    timer: "part_time",
    timed_bypass: "outage",
    offset: "subtract",
    shave: "clip",
    saturated: "clip",
    lost_phase: "unknown",
    above_standby: "unknown",
    forged: "unknown",
    dropouts: "unknown",
    flat: "unknown",
    replay: "unknown",
    reorder: "unknown",
    combined: "unknown",
    improvised: "unknown",
}
WIDER: dict[str, Change] = {change.__name__: change for change in _FAMILIES}


@cache
def added_attacks() -> dict[str, Change]:
    """Those of plug-ins."""
    offered = plugins.offered(plugins.ATTACKS, [*ATTACKS, *WIDER])
    return {name: plugins.load(entry) for name, entry in offered.items()}


def every_attack() -> dict[str, Change]:
    return ATTACKS | WIDER | added_attacks()


def family_of(kind: str) -> str:
    """The name that a lead carries for this attack: the nearest of the seven, or `unknown`."""
    if kind in WIDER:
        return _FAMILIES[WIDER[kind]]
    return "unknown" if kind in added_attacks() else kind
