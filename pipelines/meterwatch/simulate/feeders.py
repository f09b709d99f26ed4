"""One simulated feeder at a time: what it supplies, and what its meters report."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from meterwatch.attacks import ATTACKS, inject
from meterwatch.core.arrays import Floats, Rng
from meterwatch.core.clock import day_of
from meterwatch.simulate.homes import cold, homes
from meterwatch.simulate.scenario import FEEDER_SIZE, SLOTS, Scenario

GAPS_A_DAY = 0.005
SUPPLY_METER_ERROR = 0.003


@dataclass(frozen=True)
class Feeder:
    feeder_id: str
    meter_ids: pl.Series
    reported: Floats  # kWh as (meters, days, slots), NaN where a reading was lost
    supplied: Floats  # kWh as (days, slots)
    registered: Floats  # kWh as (meters, days), including the readings that were lost
    index: int


def feeders(scenario: Scenario, meters: pl.DataFrame, thieves: pl.DataFrame) -> Iterator[Feeder]:
    need = cold(scenario)
    theft = {position: rest for position, _, *rest in thieves.iter_rows()}
    for number, members in enumerate(meters.iter_slices(FEEDER_SIZE)):
        rng = scenario.passing("feeder", number)
        kwh = homes(scenario, number, members.height, need).astype(np.float64).round(3)
        supplied = _supply(kwh.sum(0), rng)
        for home in range(members.height):
            position = number * FEEDER_SIZE + home
            if position in theft:
                attack, onset = theft[position]
                tampered = kwh[home, max(day_of(onset) - scenario.first_day, 0) :]
                tampered[:] = _tamper(tampered, attack, scenario.lasting("attack", position))
        registered = kwh.sum(2)
        _lose_readings(kwh, rng)
        yield Feeder(
            members["feeder_id"][0], members["meter_id"], kwh, supplied, registered, number
        )


def _supply(used: Floats, rng: Rng) -> Floats:
    """What the homes used, and the losses in iron (constant) and in copper (quadratic)."""
    usual = used.mean()
    loss = 0.01 * usual + 0.02 * used**2 / usual
    return ((used + loss) * rng.normal(1, SUPPLY_METER_ERROR, used.shape)).round(3)


def _tamper(kwh: Floats, attack: str, rng: Rng) -> Floats:
    injection = inject(kwh, ATTACKS[attack], 0, rng, 0.001)
    return injection.kwh if injection else kwh


def _lose_readings(kwh: Floats, rng: Rng) -> None:
    """Most gaps last an hour or two; a few last days."""
    series = kwh.reshape(len(kwh), -1)
    for meter, day in np.argwhere(rng.random(kwh.shape[:2]) < GAPS_A_DAY):
        first = day * SLOTS + rng.integers(SLOTS)
        series[meter, first : first + 1 + int(rng.lognormal(1, 1.5))] = np.nan
