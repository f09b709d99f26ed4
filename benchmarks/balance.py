"""Feeder balance on feeders made of 30 real homes, with injected theft and injected faults.

The homes are real; the feeders, their losses and the thefts are simulated.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl

from benchmarks.real_weeks import parser_with_data, print_table, real_readings
from meterwatch.attacks import ATTACKS, inject
from meterwatch.attacks.innocent import solar
from meterwatch.core.arrays import Floats, Rng
from meterwatch.data.fleet import MemoryFleet
from meterwatch.data.readings import DAY, Readings, offsets_of
from meterwatch.data.tables import INSTANT, Tables
from meterwatch.detectors.balance.detector import balance
from meterwatch.scoring.sources import BALANCE_SHARE
from meterwatch.settings import Settings

HOMES, THIEVES, SLOTS = 30, 2, 48
METER_NOISE = 0.005


@dataclass
class Feeder:
    """kWh as (homes, days, slots). The first homes are the thieves."""

    used: Floats
    reported: Floats
    strangers: Floats  # the same weeks of homes on other feeders
    supply_fault: Callable[[Floats], Floats] = np.asarray


def theft_of_five_weeks(feeder: Feeder, rng: Rng) -> None:
    feeder.reported[:THIEVES, :-35] = feeder.used[:THIEVES, :-35].round(3)


def one_unmapped_home(feeder: Feeder, rng: Rng) -> None:
    feeder.used = np.concatenate([feeder.used, feeder.strangers[:1]])


def unmapped_homes(feeder: Feeder, rng: Rng) -> None:
    feeder.used = np.concatenate([feeder.used, feeder.strangers[:3]])


def homes_of_another_feeder(feeder: Feeder, rng: Rng) -> None:
    feeder.reported = np.concatenate([feeder.reported, feeder.strangers[:3]])


def swapped_homes(feeder: Feeder, rng: Rng) -> None:
    feeder.reported[-3:] = feeder.strangers[:3]


def the_wrong_feeder(feeder: Feeder, rng: Rng) -> None:
    feeder.used = feeder.strangers


def long_gaps(feeder: Feeder, rng: Rng) -> None:
    for home in feeder.reported[-4:]:
        first = rng.integers(len(home))
        home[first : first + rng.integers(3, 60)] = np.nan


def unrecorded_solar_export(feeder: Feeder, rng: Rng) -> None:
    for home in range(-3, 0):
        feeder.used[home] = solar(feeder.used[home] + 10, rng) - 10
        feeder.reported[home] = np.maximum(feeder.used[home], 0)


def supply_stamped_late(feeder: Feeder, rng: Rng) -> None:
    feeder.supply_fault = lambda supply: np.roll(supply, 1)


def supply_meter_high(feeder: Feeder, rng: Rng) -> None:
    feeder.supply_fault = lambda supply: 1.25 * supply


FAULTS = (
    theft_of_five_weeks,
    *(one_unmapped_home, unmapped_homes, homes_of_another_feeder, swapped_homes, the_wrong_feeder),
    *(long_gaps, unrecorded_solar_export, supply_stamped_late, supply_meter_high),
)


def as_grid(readings: Readings) -> Floats:
    """All homes on one calendar."""
    slot = (readings.seconds - readings.seconds.min() // DAY * DAY) // (DAY // SLOTS)
    grid = np.full((len(readings), (slot.max() // SLOTS + 1) * SLOTS), np.nan)
    grid[np.repeat(np.arange(len(readings)), readings.counts), slot] = readings.kwh.round(3)
    return grid.reshape(len(grid), -1, SLOTS)


def draw_feeder(grid: Floats, days: int, rng: Rng) -> Feeder:
    """Homes that were lived in during the same weeks, each with its own gaps."""
    while True:
        first = rng.integers(grid.shape[1] - days)
        weeks = grid[:, first : first + days]
        usable = (np.isnan(weeks).mean((1, 2)) < 0.02) & (np.nansum(weeks, (1, 2)) > days / 4)
        if usable.sum() >= HOMES + 10:
            break
    homes = weeks[rng.permutation(np.flatnonzero(usable))]
    used = np.where(np.isnan(homes), np.nanmean(homes, (1, 2), keepdims=True), homes)
    reported = (homes[:HOMES] * rng.normal(1, METER_NOISE, homes[:HOMES].shape)).round(3)
    for thief in reported[:THIEVES]:
        thief[:] = inject(thief, ATTACKS["scale"], 0, rng).kwh
    return Feeder(used[:HOMES], reported, used[HOMES : 2 * HOMES])


def as_fleet(feeder: Feeder, daily: bool, rng: Rng) -> MemoryFleet:
    """Supply holds constant, linear and quadratic losses, street lights and a small tap."""
    load = feeder.used.sum(0)
    lights = 0.02 * load.mean() * (np.abs(np.arange(SLOTS) - 24) > 12)
    tap = 0.01 * load.mean() * rng.exponential(size=load.shape)
    loss = 0.01 * load.mean() + 0.01 * load + 0.015 * load**2 / load.mean() + lights + tap
    supply = feeder.supply_fault((load + loss) * rng.normal(1, METER_NOISE, load.shape))
    kwh = np.concatenate([feeder.reported, supply[None]])
    kwh = kwh.sum(2) if daily else kwh.reshape(len(kwh), -1)
    step = DAY if daily else DAY // SLOTS
    seconds = 14_998 * DAY + step * np.arange(kwh.shape[1])  # from a Monday, so weeks are whole
    ids, read = [str(home) for home in range(len(kwh) - 1)], ~np.isnan(kwh[:-1])
    stamps = np.broadcast_to(seconds, read.shape)[read]
    readings = Readings(
        ids, np.full(len(ids), step), offsets_of(read.sum(1)), stamps, kwh[:-1][read]
    )
    timestamp = pl.Series(seconds * 1_000_000).cast(INSTANT)
    tables = Tables(
        meters=pl.DataFrame({"meter_id": ids, "feeder_id": "F"}),
        feeders=pl.DataFrame({"feeder_id": "F", "timestamp": timestamp, "kwh": kwh[-1]}),
    )
    return MemoryFleet(readings, tables)


def measure(grid: Floats, feeders: int, fault: Callable | None, daily: bool = False) -> list[str]:
    rng, settings, counts, errors = np.random.default_rng(0), Settings(), Counter(), []
    for _ in range(feeders):
        feeder = draw_feeder(grid, 364 if daily else 84, rng)
        if fault:
            fault(feeder, rng)
        hidden = np.nansum(feeder.used[:THIEVES] - feeder.reported[:THIEVES], (1, 2))
        budget = settings.leads.false_alarms * BALANCE_SHARE
        found = balance(as_fleet(feeder, daily, rng), settings, budget)
        caught = [int(meter) for meter in found.suspects if int(meter) < THIEVES]
        errors += [abs(found.suspects[str(m)].explanation.lost_kwh / hidden[m] - 1) for m in caught]
        counts.update(
            caught=len(caught),
            wronged=len(found.suspects) - len(caught),
            honest=len(feeder.reported) - THIEVES,
            reported=found.unexplained.height,
        )
    return [
        f"{counts['caught'] / (feeders * THIEVES):.1%}",
        f"{counts['wronged']} of {counts['honest']:,}",
        f"{np.median(errors):.1%}" if errors else "–",
        f"{counts['reported'] / feeders:.0%}",
    ]


def main() -> None:
    parser = parser_with_data(__doc__)
    parser.add_argument("--feeders", type=int, default=200)
    options = parser.parse_args()
    grid, feeders = as_grid(real_readings(options.data)), options.feeders
    rows = [["sound data", *measure(grid, feeders, None)]]
    rows += [[each.__name__.replace("_", " "), *measure(grid, feeders, each)] for each in FAULTS]
    for fault in (None, unmapped_homes, unrecorded_solar_export):
        name = fault.__name__.replace("_", " ") if fault else "sound data"
        rows.append([f"a year of days, {name}", *measure(grid, feeders // 2, fault, daily=True)])
    header = [
        "thieves named",
        "honest meters named",
        "median error of lost kWh",
        "feeders reported",
    ]
    print_table(["feeder", *header], rows)


if __name__ == "__main__":
    main()
