"""Half-hourly use of simulated homes: a standby floor, a fridge, people, appliances and heating."""

import numpy as np

from meterwatch.core.arrays import Flags, Floats, Rng
from meterwatch.simulate.scenario import SLOTS, Scenario

HOURS = (np.arange(SLOTS, dtype=np.float32) + 0.5) * 24 / SLOTS

# Uses a day, half-hours a use, and kWh in each of them.
APPLIANCES = {
    "kettle": (3.0, 1, 0.10),
    "shower": (0.5, 1, 0.70),
    "oven": (0.7, 2, 0.55),
    "washing machine": (0.5, 3, 0.30),
    "dishwasher": (0.4, 3, 0.35),
}
TRIPS_A_YEAR = 3


def cold(scenario: Scenario) -> Floats:
    """Each day's need for heat, from 0 in summer to about 1 in mid-January."""
    days = scenario.first_day + np.arange(scenario.days)
    season = 0.4 + 0.6 * np.cos(2 * np.pi * (days - 15) / 365.25)
    noise = scenario.passing("weather").normal(0, 0.3, scenario.days + 3)
    spells = np.convolve(noise, np.full(4, 0.25), "valid")
    return np.maximum(season + spells, 0).astype(np.float32)


def homes(scenario: Scenario, feeder: int, count: int, need: Floats) -> Floats:
    """kWh as (homes, days, slots), given each day's `need` for heat."""
    traits, life = scenario.lasting("traits", feeder), scenario.passing("life", feeder)
    shape = (count, scenario.days, SLOTS)

    def trait(median: float, spread: float) -> Floats:
        return traits.lognormal(np.log(median), spread, (count, 1, 1)).astype(np.float32)

    size = trait(1, 0.4)
    awake = _waking_hours(scenario, count, traits) * _at_home(shape, life)
    busy = awake * life.lognormal(0, 0.25, (*shape[:2], 1)).astype(np.float32)
    jitter = life.random(shape, np.float32)
    winter = need[:, None]

    kwh = _fridge(shape, traits) + trait(0.035, 0.6) * (0.9 + 0.2 * jitter)
    kwh += busy * (size * trait(0.16, 0.3) * (1 + 0.3 * winter)) * (0.4 + 1.8 * jitter**2)
    kwh += _appliances(busy, size, traits, life)
    heater = trait(0.35, 0.4) * (traits.random((count, 1, 1)) < 0.15)
    kwh += heater * winter * (0.3 + awake) * (1.5 - jitter)

    newly_heated = np.flatnonzero(traits.random(count) < scenario.heated)
    heat = (0.5 + winter) * (0.5 + awake[newly_heated]) * (1.5 - jitter[newly_heated])
    extra = 2 * kwh[newly_heated].sum((1, 2), keepdims=True)
    kwh[newly_heated] += heat * extra / heat.sum((1, 2), keepdims=True)
    return kwh


def _waking_hours(scenario: Scenario, count: int, traits: Rng) -> Floats:
    """How active each home is through its working days and its weekends, peaking near 1."""

    def bump(hour: float, width: float, low: float, high: float) -> Floats:
        centre = traits.normal(hour, 0.8, (count, 1))
        distance = (HOURS - centre + 12) % 24 - 12
        return traits.uniform(low, high, (count, 1)) * np.exp(-0.5 * (distance / width) ** 2)

    evening = 0.02 + bump(19.5, 2.2, 0.8, 1.2)
    working = evening + bump(7.3, 0.9, 0.3, 0.9) + bump(13, 3, 0.05, 0.5)
    weekend = evening + bump(9.3, 1.3, 0.3, 0.9) + bump(14, 3, 0.3, 0.7)
    is_weekend = (np.arange(scenario.days) % 7 >= 5).astype(int)
    return np.stack([working, weekend], 1).astype(np.float32)[:, is_weekend]


def _at_home(shape: tuple[int, int, int], life: Rng) -> Flags:
    at_home = np.ones((*shape[:2], 1), bool)
    for home, day in np.argwhere(life.random(shape[:2]) < TRIPS_A_YEAR / 365):
        at_home[home, day : day + life.integers(2, 11)] = False
    return at_home


def _fridge(shape: tuple[int, int, int], traits: Rng) -> Floats:
    slot = np.arange(shape[1] * SLOTS, dtype=np.float32)
    pace, kwh = traits.uniform((1.2, 0.02), (2.8, 0.05), (shape[0], 2)).T.astype(np.float32)
    return (kwh[:, None] * np.maximum(np.sin(pace[:, None] * slot), 0)).reshape(shape)


def _appliances(busy: Floats, size: Floats, traits: Rng, life: Rng) -> Floats:
    """Each use starts at a random moment, the more likely the busier the home then is."""
    count, days, _ = busy.shape
    moments = np.cumsum(busy, dtype=np.float64)
    ends = moments[days * SLOTS - 1 :: days * SLOTS]
    starts = np.concatenate([[0], ends[:-1]])
    kwh = np.zeros(busy.size, np.float32)
    for uses, length, energy in APPLIANCES.values():
        habit = traits.gamma(2, 0.5, count) * size.ravel()
        days_at_home = np.count_nonzero(busy[:, :, 0], axis=1)
        owner = np.repeat(np.arange(count), life.poisson(uses * habit * days_at_home))
        first = np.searchsorted(moments, np.sort(life.uniform(starts[owner], ends[owner])))
        slots = np.minimum(first[:, None] + np.arange(length), busy.size - 1)
        np.add.at(kwh, slots, (energy * life.uniform(0.5, 1.5, slots.shape)).astype(np.float32))
    return kwh.reshape(busy.shape)
