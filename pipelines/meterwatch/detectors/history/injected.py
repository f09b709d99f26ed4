"""Stand-ins for inspections: stretches of honest meters' totals, with and without an attack."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from meterwatch.attacks import ATTACKS, Injection, inject, resolution_of, rounded
from meterwatch.core.arrays import Floats, Ints, Rng, take
from meterwatch.core.clock import date_of
from meterwatch.data.days import MeterDays
from meterwatch.data.fleet import Fleet
from meterwatch.data.readings import DAY, offsets_of
from meterwatch.data.split import id_hash
from meterwatch.detectors.base import TRUTH, Examples, Request
from meterwatch.detectors.evidence import Evidence
from meterwatch.detectors.history.features import (
    MIN_DAYS,
    MONTHS,
    histories,
    sufficient,
)
from meterwatch.detectors.pool import count_sharing_meters, for_request
from meterwatch.settings import Settings

MAX_STRETCHES = 60
"""Per meter. More would mostly repeat each other."""
METERS_A_CHUNK = 50
SIZE_SPREAD = 0.3
"""Each stretch is rescaled by about this much, so that a model cannot know a home by its size."""


@dataclass(frozen=True)
class Steps:
    """Lengths, counted in a meter's own totals."""

    shortest: int
    longest: int
    shortest_attack: int
    longest_attack: int
    newest: int  # how far back a review's stretches may end


DAILY = Steps(MIN_DAYS, MONTHS * 30, 7, 120, 28)
BILLED = Steps(3, MONTHS, 1, 9, 2)


@dataclass(frozen=True)
class Stretch:
    meter_id: str
    rows: slice  # of the totals
    first_days: Ints
    last_day: int
    kwh: Floats
    daily_kwh: float
    kind: str = "none"
    injection: Injection | None = None

    def truth(self) -> dict[str, object]:
        made = self.injection
        return {
            "meter_id": self.meter_id,
            "theft": made is not None,
            "group": "attack" if made else "honest",
            "kind": self.kind,
            "source": "injected",
            "through": date_of(self.last_day),
            "daily_kwh": self.daily_kwh,
            "onset": made and date_of(self.first_days[made.start]),
            "hidden_kwh": made and made.hidden_kwh,
            "hidden_share": made and made.hidden_share,
        }


def injected_examples(
    fleet: Fleet, pool: list[str], request: Request, settings: Settings
) -> Iterator[Examples]:
    wanted = min(settings.history.injected_examples, request.limit or 2**62)
    each = int(np.clip(wanted // (2 * count_sharing_meters(pool, request)), 1, MAX_STRETCHES))
    for readings in fleet.partitions(for_request(pool, request)):
        summed = Evidence(readings, fleet.tables, settings).days
        for first in range(0, len(summed), METERS_A_CHUNK):
            meters = range(first, min(first + METERS_A_CHUNK, len(summed)))
            seed = settings.training.seed
            made = [one for m in meters for one in _stretches(summed, m, each, request, seed)]
            if made:
                yield _examples(made, summed)


def _stretches(
    summed: MeterDays, meter: int, count: int, request: Request, seed: int
) -> Iterator[Stretch]:
    meter_id, own, first = (
        summed.meter_ids[meter],
        summed.select(np.array([meter])),
        summed.offsets[meter],
    )
    kwh = own.kwh if own.estimated is None else np.where(own.estimated, np.nan, own.kwh)
    if np.isnan(kwh).all():
        return
    steps, resolution = BILLED if own.lengths[-1] > 1 else DAILY, resolution_of(kwh)
    rng = np.random.default_rng([seed, id_hash(meter_id, "history")])
    earliest = min(len(kwh) // 2, 2 * steps.shortest)
    if request.purpose == "review":
        earliest = len(kwh) - steps.newest
    ends = np.arange(max(earliest, steps.shortest), len(kwh) + 1)
    for end in rng.permutation(ends)[:count]:
        length, size = min(end, steps.longest), 1.0
        if request.purpose == "train":
            size = rng.lognormal(0, SIZE_SPREAD)
            if rng.random() < 0.5:  # new meters, and requests, come with a short past
                length = _between(steps.shortest, length, rng)
        rows = slice(end - length, end)
        values = rounded(kwh[rows] * size, resolution)
        if np.isnan(values[-2:]).all():
            continue
        days, lengths = own.days[rows], own.lengths[rows]
        daily_kwh, at = float(np.nanmean(values / lengths)), slice(first + rows.start, first + end)
        honest = Stretch(meter_id, at, days + 1 - lengths, days[-1], values, daily_kwh)
        yield honest
        yield from _attacked(honest, lengths, steps, resolution, rng)


def _attacked(
    honest: Stretch, lengths: Ints, steps: Steps, resolution: float, rng: Rng
) -> Iterator[Stretch]:
    """Each total stands as a day of one slot, so `outage` and `part_time` take whole totals."""
    length = len(honest.kwh)
    onset = length - _between(steps.shortest_attack, min(steps.longest_attack, length // 2), rng)
    kind = list(ATTACKS)[rng.integers(len(ATTACKS))]
    days = lengths[onset:, None]

    def attack(kwh: Floats, rng: Rng) -> Floats:
        return ATTACKS[kind](kwh / days, rng) * days

    if made := inject(honest.kwh[:, None], attack, onset, rng, resolution):
        yield replace(honest, kwh=made.kwh.ravel(), kind=kind, injection=made)


def _between(low: int, high: int, rng: Rng) -> int:
    """Even on a logarithmic scale."""
    return round(low * (high / low) ** rng.random())


def _examples(stretches: list[Stretch], summed: MeterDays) -> Examples:
    rows = np.concatenate([np.arange(each.rows.start, each.rows.stop) for each in stretches])
    columns = summed.columns(rows)
    columns["kwh"] = np.concatenate([each.kwh for each in stretches])
    ids, offsets = (
        [each.meter_id for each in stretches],
        offsets_of([len(each.kwh) for each in stretches]),
    )
    days = MeterDays(ids, np.full(len(ids), DAY), offsets, **columns)
    arrays = histories(days)
    truth = pl.DataFrame([each.truth() for each in stretches], TRUTH)
    enough = sufficient(arrays)
    return Examples(take(arrays, enough), truth.filter(enough), days.select(np.flatnonzero(enough)))
