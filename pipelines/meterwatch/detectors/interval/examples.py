"""Each window of a home gives an honest case, a tampered one, and often an innocent change."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from meterwatch.attacks import ATTACKS, WIDER, alter, every_attack, family_of, inject, innocent
from meterwatch.core.arrays import Floats, Rng
from meterwatch.core.clock import date_of
from meterwatch.detectors.base import TRUTH, Examples
from meterwatch.detectors.interval.augmentation import MeterGrid, other_household, other_meter
from meterwatch.detectors.interval.features.daily import day_features
from meterwatch.detectors.interval.features.faults import MIN_DAILY_KWH, faults
from meterwatch.detectors.interval.features.signatures import signatures
from meterwatch.detectors.interval.windows import (
    DAYS,
    MIN_SPAN_DAYS,
    RECENT_DAYS,
    half_hourly,
    sufficient,
)
from meterwatch.errors import MeterwatchError, unknown

WINDOWS_PER_DAY = 1.6
MIN_WINDOWS = 80
NEWEST_WINDOWS = 24
MIN_CLEAN_DAYS = 21
OLD_ONSETS = 0.07
"""The share of changes that began four to eight weeks ago, and not one to four."""
SPLICED_SHARE = 0.15
"""Of training windows: their baseline is up to a year older, as when an old change is scored."""
UNTOUCHED = {"group": "honest", "kind": "none"}
SPLICED = {"group": "innocent", "kind": "other_season"}

# The subtle attacks take the most examples to learn.
ATTACK_WEIGHTS = (
    dict.fromkeys(ATTACKS, 2.5)
    | dict.fromkeys(WIDER, 0.8)
    | {"scale": 6, "part_time": 7, "random_mean": 1.5, "gradual": 1.2, "timer": 1.2}
    | {"improvised": 6, "above_standby": 1.2}
)
INNOCENT_WEIGHTS = {
    "away": 9,
    "solar": 4,
    "unplugged": 2,
    "car_arrives": 1,
    "car_leaves": 1.5,
    "heating_starts": 0.5,
    "heating_ends": 1.5,
    "new_tenant": 1,
}
INNOCENT_SHARE = 0.5
CASES_PER_WINDOW = 2 + INNOCENT_SHARE


@dataclass(frozen=True)
class Case:
    kwh: Floats
    last_day: int
    truth: dict[str, Any]


def attack_weights(leave_out: tuple[str, ...]) -> dict[str, float]:
    weights = {kind: ATTACK_WEIGHTS.get(kind, 1.5) for kind in every_attack()}  # with plug-ins'
    for name in leave_out:
        if name not in weights:
            raise unknown("attack in interval.leave_out", name, weights)
    # `combined` is built from the papers' attacks, so it would let one of them back in.
    barred = {*leave_out, "combined"} if set(leave_out) & set(ATTACKS) else set(leave_out)
    kept = {k: weight for k, weight in weights.items() if not {k, family_of(k)} & barred}
    if not kept:
        raise MeterwatchError("interval.leave_out names every attack. Leave at least one in.")
    return kept


def training_cases(
    home: MeterGrid, neighbour: MeterGrid | None, most: int, attacks: dict[str, float], rng: Rng
) -> list[Case]:
    """From at most `most` windows, each varied. `neighbour` lends its readings, so it must be in
    this meter's fold."""
    count = min(most, max(round(WINDOWS_PER_DAY * (len(home.kwh) - DAYS)), MIN_WINDOWS))
    cases: list[Case] = []
    for end in _ends(home, count, rng):
        room = min((end - DAYS) // 7, 52)
        is_splice = room >= 4 and rng.random() < SPLICED_SHARE
        weeks = int(rng.integers(2, room + 1)) if is_splice else 0
        window = home.spliced(end, weeks) if is_splice else home.window(end)
        varied = other_meter(other_household(window, _alike(neighbour, window), rng), rng)
        cases += _cases_of(varied, neighbour, attacks, rng, is_splice)
    _relabel_faults(cases)
    return cases


def plain_cases(
    home: MeterGrid, neighbour: MeterGrid | None, most: int, newest: bool, rng: Rng
) -> list[Case]:
    """Test meters stay as they were read, and meet every attack."""
    count = min(most, NEWEST_WINDOWS if newest else len(home.kwh) // 5)
    windows = map(home.window, _ends(home, count, rng, newest))
    return [case for each in windows for case in _cases_of(each, neighbour, ATTACK_WEIGHTS, rng)]


def _ends(home: MeterGrid, count: int, rng: Rng, newest: bool = False) -> list[int]:
    """Where windows end: evenly over the home's history, or over its last twelve weeks."""
    days = len(home.kwh)
    earliest = max(MIN_SPAN_DAYS, min(DAYS, days - 28), days - DAYS if newest else 0)
    places = (np.arange(count) + rng.random(count)) / count
    return [int(end) for end in earliest + places * (days + 1 - earliest)]


def _alike(neighbour: MeterGrid | None, home: MeterGrid) -> MeterGrid | None:
    """The neighbour, if it is read at the same interval."""
    return neighbour if neighbour and neighbour.kwh.shape[1] == home.kwh.shape[1] else None


def _cases_of(
    home: MeterGrid,
    neighbour: MeterGrid | None,
    attacks: dict[str, float],
    rng: Rng,
    is_splice: bool = False,
) -> Iterator[Case]:
    honest = half_hourly(home.coarsened(home.kwh))
    if not sufficient(honest[None])[0]:
        return
    slots = home.kwh.shape[1]
    known = {"through": date_of(home.last_day), "daily_kwh": float(np.nanmean(home.kwh)) * slots}
    yield Case(honest, home.last_day, known | (SPLICED if is_splice else UNTOUCHED))
    if np.nanmean(home.kwh[-28:]) * slots < MIN_DAILY_KWH:
        return

    def changed(kwh: Floats, start: int, **truth: Any) -> Case:
        onset = date_of(home.last_day + 1 - len(kwh) + start // slots)
        return Case(
            half_hourly(home.coarsened(kwh)), home.last_day, known | truth | {"onset": onset}
        )

    kind = _draw(attacks, rng)
    start = (len(home.kwh) - RECENT_DAYS) * slots if is_splice else _start(home, rng)
    if theft := inject(home.kwh, every_attack()[kind], start, rng, home.resolution):
        hidden = {"hidden_kwh": theft.hidden_kwh, "hidden_share": theft.hidden_share}
        yield changed(theft.kwh, start, group="attack", kind=kind, **hidden)
    if rng.random() < INNOCENT_SHARE and not is_splice:
        kind, start = _draw(INNOCENT_WEIGHTS, rng), _start(home, rng)
        if (kwh := _innocent(kind, home, start, _alike(neighbour, home), rng)) is not None:
            yield changed(kwh, start, group="innocent", kind=kind)


def _relabel_faults(cases: list[Case]) -> None:
    """A meter that is stuck or silent as read goes to the meter team, and must not raise
    thresholds.

    It still teaches how an emptied home differs from a tampered one.
    """
    if untouched := [case for case in cases if case.truth["group"] == "honest"]:
        kwh = np.stack([case.kwh for case in untouched])
        for row in np.flatnonzero(faults(kwh, day_features(kwh), signatures(kwh)[0]).found):
            untouched[row].truth.update(group="innocent", kind="emptied")


def _draw(weights: dict[str, float], rng: Rng) -> str:
    edges = np.cumsum(list(weights.values()))
    return list(weights)[np.searchsorted(edges, rng.random() * edges[-1])]


def _start(home: MeterGrid, rng: Rng) -> int:
    days, slots = home.kwh.shape
    longest = min(56 if rng.random() < OLD_ONSETS else 28, days - MIN_CLEAN_DAYS)
    return int((days - rng.uniform(28 if longest == 56 else 6.5, longest)) * slots)


def _innocent(
    kind: str, home: MeterGrid, start: int, neighbour: MeterGrid | None, rng: Rng
) -> Floats | None:
    before, after = slice(start), slice(start, None)
    if kind == "new_tenant":
        if neighbour is None:
            return None
        change, span = innocent.new_tenant(neighbour.kwh), after
    else:
        change, span = {
            "away": (innocent.away, after),
            "unplugged": (innocent.unplugged, after),
            "solar": (innocent.solar, after),
            "car_arrives": (innocent.electric_car, after),
            "car_leaves": (innocent.electric_car, before),
            "heating_starts": (innocent.heating, after),
            "heating_ends": (innocent.heating, before),
        }[kind]
    return alter(home.kwh, change, span, rng, home.resolution)


def as_examples(meter_id: str, cases: list[Case]) -> Examples:
    arrays = {
        "kwh": np.stack([case.kwh for case in cases]),
        "last_day": np.array([case.last_day for case in cases]),
    }
    truth = pl.DataFrame([case.truth for case in cases], schema=TRUTH).with_columns(
        meter_id=pl.lit(meter_id), theft=pl.col("group") == "attack", source=pl.lit("injected")
    )
    return Examples(arrays, truth)
