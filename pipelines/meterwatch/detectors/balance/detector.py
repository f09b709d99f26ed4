"""Feeder balance: naming the meters behind a feeder's loss, however long ago the theft began."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import median_high, median_low

import numpy as np
import polars as pl

from meterwatch.data.fleet import Fleet
from meterwatch.data.readings import DAY, HOUR, Readings, fits_hours, offsets_of
from meterwatch.detectors.balance.feeder import Suspect, Verdict, judge_feeder
from meterwatch.detectors.balance.windows import (
    LENGTH,
    SPARE_DAYS,
    Series,
    SeriesFile,
    series_of,
    week_ends,
)
from meterwatch.settings import Settings

MAX_METERS = 2000
"""On one feeder. A larger one is a substation, whose meters twelve weeks cannot tell apart."""
LOOKS_A_YEAR = 13
"""Its shortest window is four weeks, so a year holds this many independent ones."""

UNEXPLAINED = {
    "feeder_id": pl.String,
    "first": pl.Date,
    "last": pl.Date,
    "supplied_kwh": pl.Float64,  # this and the next: in the steps that every meter has
    "unexplained_kwh": pl.Float64,
    "unexplained_share": pl.Float64,
    "reason": pl.String,
}


@dataclass(frozen=True)
class Balance:
    weekly: dict[str, dict[int, Suspect | None]]
    """For each meter that was ever named: what was said of it, by the week's last day."""
    suspects: dict[str, Suspect]
    """This and the rest are of each feeder's latest week."""
    checked: set[str]
    """The meters that it could judge, suspects included."""
    unexplained: pl.DataFrame
    """Feeders whose loss no meter explains, largest first, with the columns of `UNEXPLAINED`."""


def balance(fleet: Fleet, settings: Settings, false_leads: float, replay: bool = False) -> Balance:
    """Judge each feeder on its latest Sunday, or with `replay` on every one. Reads the fleet once.

    `false_leads` is the share of honest meters that it may name in a year.
    """
    weekly: dict[str, dict[int, Suspect | None]] = {}
    suspects, checked, unexplained = {}, set(), []
    for feeder_id, verdicts in _verdicts(fleet, settings, false_leads / LOOKS_A_YEAR, replay):
        for meter_id in {meter_id for each in verdicts.values() for meter_id in each.suspects}:
            weekly[meter_id] = {day: each.suspects.get(meter_id) for day, each in verdicts.items()}
        latest = verdicts[max(verdicts)]
        suspects.update(latest.suspects)
        checked.update(latest.checked)
        if latest.unexplained:
            unexplained.append({"feeder_id": feeder_id} | latest.unexplained)
    table = pl.DataFrame(unexplained, UNEXPLAINED)
    order = table.sort("unexplained_kwh", "feeder_id", descending=[True, False])
    return Balance(weekly, suspects, checked, order)


def _verdicts(
    fleet: Fleet, settings: Settings, false_alarms: float, replay: bool
) -> Iterator[tuple[str, dict[int, Verdict]]]:
    if not settings.balance.enabled:
        return
    grouped = fleet.tables.meters.drop_nulls("feeder_id").group_by("feeder_id").agg("meter_id")
    members = {feeder: sorted(ids) for feeder, ids in grouped.rows() if len(ids) <= MAX_METERS}
    supplies = dict(_supplies(fleet.tables.feeders, members, settings.timezone, replay))
    if not supplies:
        return
    finest = {meter: min(supplies[feeder]) for feeder in supplies for meter in members[feeder]}
    with tempfile.TemporaryFile() as file:
        spilled = SeriesFile(file)
        days = max(LENGTH[step] * step // DAY for step in finest.values()) + SPARE_DAYS + 1
        for readings in fleet.partitions(finest) if replay else fleet.latest(finest, days):
            hourly = np.array([finest[meter] == HOUR for meter in readings.meter_ids], bool)
            # A replay needs the hours of the weeks before a meter moved to daily totals.
            hourly &= fits_hours((readings if replay else readings.drop_superseded()).intervals)
            for step, chosen in ((HOUR, hourly), (DAY, ~hourly)):
                if chosen.any():
                    some = readings if chosen.all() else readings.select(np.flatnonzero(chosen))
                    spilled.put(series_of(some, step, settings.timezone, replay))
        for feeder, supply in supplies.items():
            series, count = spilled.get(members[feeder]), len(members[feeder])
            if verdicts := _by_week(supply, series, count, settings, false_alarms, replay):
                yield feeder, verdicts


def _by_week(
    supplies: dict[int, Series],
    series: dict[str, Series],
    members: int,
    settings: Settings,
    false_alarms: float,
    replay: bool,
) -> dict[int, Verdict]:
    step = median_high(each.step for each in series.values()) if series else 0
    if step not in supplies:
        return {}
    supply, alike = supplies[step], {m: each for m, each in series.items() if each.step == step}
    end = min(supply.end, median_low(each.end for each in alike.values()))
    first = min(supply.end - len(supply.kwh), end)
    weeks = list(week_ends(step, first, end, settings.timezone).items())
    return {
        day: judge_feeder(supply, alike, after, members, settings, false_alarms)
        for day, after in (weeks if replay else weeks[-1:])
    }


def _supplies(
    table: pl.DataFrame, members: dict[str, list[str]], timezone: str, whole: bool
) -> Iterator[tuple[str, dict[int, Series]]]:
    """Each feeder's supply by the day, and by the hour if it is read that often."""
    for (feeder,), rows in table.group_by("feeder_id"):
        if feeder not in members or rows.height < 2:
            continue
        rows = rows.sort("timestamp")
        seconds = rows["timestamp"].dt.epoch("s").to_numpy()
        steps = np.diff(seconds)
        interval = np.partition(steps, len(steps) // 2)[len(steps) // 2, None]
        kwh = rows["kwh"].to_numpy()
        supply = Readings([feeder], interval, offsets_of([len(kwh)]), seconds, kwh)
        wanted = (HOUR, DAY) if fits_hours(interval)[0] else (DAY,)
        found = {s: one for s in wanted for _, one in series_of(supply, s, timezone, whole)}
        if found:
            yield feeder, found
