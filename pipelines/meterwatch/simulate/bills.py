"""A seeded fleet of billed customers: read on no fixed day, with estimates, swaps and theft."""

import datetime as dt
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from meterwatch.core.arrays import Floats, Rng
from meterwatch.core.clock import date_of, day_of
from meterwatch.data.tables import Tables, combine
from meterwatch.errors import MeterwatchError

LAST_DAY = day_of(dt.date(2025, 12, 31))
MIN_WEEKS = 52
DIAL_TURN = 100_000
THIEVES, INSPECTED = 0.12, 0.7
"""Both are far above a real fleet's, so that a small one has enough to learn from."""
KINDS = ("bypass", "tampering", "tariff misuse")
PRICE, PRICE_DODGED = 0.2, 0.08
ESTIMATED, SWAPPED, MISSING = 0.07, 0.015, 0.01
"""Shares of bills."""


def billed_tables(meters: int, weeks: int, seed: int = 0) -> Tables:
    if weeks < MIN_WEEKS:
        raise MeterwatchError(f"Bills take at least {MIN_WEEKS} weeks to come. Give more weeks.")
    days, rng = np.arange(LAST_DAY + 1 - 7 * weeks, LAST_DAY + 1), np.random.default_rng(seed)

    def use() -> Floats:
        season = 1 + rng.uniform(0, 0.5) * np.cos(2 * np.pi * (days - 15) / 365.25)
        habits = np.exp(np.cumsum(rng.normal(0, 0.008, len(days))))
        return rng.lognormal(2.1, 0.5) * season * habits

    return tables_from({f"B{number:06}": (days[0], use()) for number in range(meters)}, rng)


def tables_from(homes: dict[str, tuple[int, Floats]], rng: Rng) -> Tables:
    """Bills, meters and inspections for homes' first days and daily kWh, with theft put in."""
    bills, meters, visits = [], [], []
    for meter_id, (first, kwh) in homes.items():
        kind = KINDS[rng.integers(3)] if rng.random() < THIEVES else None
        visit = int(len(kwh) * rng.uniform(0.6, 1.3))  # some are still to come
        onset, reported = int(len(kwh) * rng.uniform(0.2, 0.5)), kwh.copy()
        is_visited = visit < len(kwh) and rng.random() < INSPECTED + 0.3 * bool(kind)
        theft = slice(onset, visit if is_visited else len(kwh)) if kind else slice(0, 0)
        reported[theft] *= 1 if kind == KINDS[2] else rng.uniform(0.2, 0.8)
        bills += [{"meter_id": meter_id} | row for row in _bills(first, reported, kind, theft, rng)]
        meters.append(
            {"meter_id": meter_id, "district": f"D{rng.integers(8)}", "price_per_kwh": PRICE}
        )
        if is_visited:
            dodged = kwh[theft].sum() * PRICE_DODGED * (kind == KINDS[2])
            amount = round(float((kwh - reported).sum() * PRICE + dodged), 2) if kind else None
            visits.append(
                (meter_id, date_of(first + visit), "theft" if kind else "honest", kind, amount)
            )
    names = ["meter_id", "date", "outcome", "kind", "recovered_amount"]
    frames: dict[str, Any] = {
        "bills": pl.DataFrame(bills, infer_schema_length=None),
        "meters": pl.DataFrame(meters),
        "inspections": pl.DataFrame(visits, names, orient="row", infer_schema_length=None),
    }
    return Tables(**{name: combine(name, [frame]) for name, frame in frames.items()})  # type: ignore[arg-type]


def _bills(
    first: int, kwh: Floats, kind: str | None, theft: slice, rng: Rng
) -> Iterator[dict[str, Any]]:
    dial, serial = rng.uniform(0, DIAL_TURN) + np.cumsum(kwh), int(rng.integers(10**6))
    months, day = rng.integers(1, 7), int(rng.integers(30))
    old, usual_tariff = int(dial[day]), "farm" if rng.random() < 0.03 else "home"
    while (day := day + int(np.clip(30.4 * months * rng.lognormal(0, 0.12), 26, 186))) < len(kwh):
        stealing = theft.start <= day < theft.stop
        estimated = bool(rng.random() < ESTIMATED * (1 + 2 * (stealing and kind == KINDS[0])))
        new = int(old + kwh[:day].mean() * 30.4 * months if estimated else dial[day])
        marked = rng.random() < (0.3 if stealing and kind == KINDS[1] else 0.02)
        if rng.random() > MISSING:
            yield {
                "end": date_of(first + day),
                "old_reading": float(old % DIAL_TURN),
                "new_reading": float(new % DIAL_TURN),
                "serial": f"S{serial:06}",
                "estimated": estimated,
                "tariff": "farm" if stealing and kind == KINDS[2] else usual_tariff,
                "remark": "no access" if estimated else "seal broken" if marked else None,
            }
        old = new
        if not estimated and rng.random() < SWAPPED:
            dial, old, serial = dial - dial[day], 0, int(rng.integers(10**6))
