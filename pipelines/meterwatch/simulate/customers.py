"""Who the simulated customers are, which of them steal, and what crews and meters report."""

import numpy as np
import polars as pl

from meterwatch.attacks import ATTACKS
from meterwatch.core.arrays import Flags
from meterwatch.data import split
from meterwatch.data.readings import DAY
from meterwatch.data.tables import INSTANT, SCHEMAS
from meterwatch.simulate.reporting import BILLED, assign_kinds
from meterwatch.simulate.scenario import FEEDER_SIZE, Scenario

# Share of the meters, and price per kWh.
CATEGORIES = {"residential": (0.85, 0.25), "commercial": (0.15, 0.30)}
EXEMPT = ("school", "hospital", "government")
EXEMPT_EVERY = 50

LONG_STANDING = 0.15
"""The share of thieves who have scaled their readings since before the first one."""
BILLED_DURATION_FACTOR = 3
"""A billed meter's theft has lasted this many times as long, so that whole bills show it."""
THIEVES_INSPECTED = 0.9
OTHERS_INSPECTED_PER_THIEF = 3
INSPECTION_DAYS = 4

# How many a week at any meter, and how many in the days after it is tampered with.
EVENTS = {
    "power_outage": (0.08, 0.2),
    "clock_sync": (0.05, 0.0),
    "cover_open": (0.004, 0.7),
    "magnetic_field": (0.002, 0.6),
    "voltage_loss": (0.01, 0.8),
    "reverse_current": (0.003, 0.4),
}


def meters_table(scenario: Scenario) -> pl.DataFrame:
    number = np.arange(scenario.meters)
    shares, prices = np.array(list(CATEGORIES.values())).T
    kind = scenario.lasting("category").choice(len(shares), scenario.meters, p=shares)
    exempt = len(CATEGORIES) + number // EXEMPT_EVERY % len(EXEMPT)
    category = np.where(number % EXEMPT_EVERY == EXEMPT_EVERY - 1, exempt, kind)
    return pl.DataFrame(
        {
            "meter_id": f"{scenario.prefix}-" + pl.Series(number + 1).cast(str).str.zfill(6),
            "feeder_id": f"{scenario.prefix}-F"
            + pl.Series(number // FEEDER_SIZE + 1).cast(str).str.zfill(4),
            "category": pl.Series([*CATEGORIES, *EXEMPT]).gather(category),
            "price_per_kwh": prices[kind],
        }
    ).with_columns(origin=pl.lit("simulated"))


def thieves_table(scenario: Scenario, meters: pl.DataFrame) -> pl.DataFrame:
    """Each thief's position in `meters`, id, attack and first day of tampering."""
    rng = scenario.lasting("thieves")
    # Theft clusters on some feeders. Taking turns by fold leaves no side of the split without it.
    risk = rng.gamma(0.5, size=scenario.meters // FEEDER_SIZE + 1).repeat(FEEDER_SIZE)
    chosen = (
        meters.with_row_index("position")
        .hstack(assign_kinds(scenario))
        .with_columns(
            wait=rng.exponential(size=scenario.meters) / risk[: scenario.meters],
            fold=split.folds(meters["meter_id"]),
        )
        .filter(~pl.col("category").is_in(EXEMPT))
        .sort(pl.col("wait").rank("ordinal").over("fold"), "fold")
        # Each pair of kinds gets one thief before any gets a second.
        .sort(~pl.struct("initial_kind", "final_kind").is_first_distinct(), maintain_order=True)
        .head(scenario.thief_count)
    )
    days = 7 * (scenario.after_weeks or scenario.weeks)
    origin = scenario.first_day - 7 * scenario.after_weeks
    old = rng.random(chosen.height) < LONG_STANDING
    duration = rng.integers(14, 29, chosen.height)
    duration[(chosen["final_kind"] == BILLED).to_numpy()] *= BILLED_DURATION_FACTOR
    onset = origin + np.where(old, 0, np.maximum(days - duration, 0))
    return chosen.select(
        "position",
        "meter_id",
        attack=pl.Series(np.where(old, "scale", np.resize(list(ATTACKS), chosen.height))),
        onset=pl.Series(onset, dtype=pl.Int32).cast(pl.Date),
    ).sort("position")


def inspections_table(
    scenario: Scenario, meters: pl.DataFrame, thieves: pl.DataFrame
) -> pl.DataFrame:
    rng = scenario.passing("inspections")
    steals = _steals(meters, thieves)
    others = OTHERS_INSPECTED_PER_THIEF * thieves.height / max(int((~steals).sum()), 1)
    visited = rng.random(meters.height) < np.where(steals, THIEVES_INSPECTED, others)
    found = rng.choice(["honest", "no_access", "fault"], meters.height, p=[0.94, 0.04, 0.02])
    day = scenario.first_day + scenario.days - 1 - rng.integers(INSPECTION_DAYS, size=meters.height)
    columns = {
        "meter_id": meters["meter_id"],
        "date": day.astype("datetime64[D]"),
        "outcome": np.where(steals, "theft", found),
    }
    return pl.DataFrame(columns, SCHEMAS["inspections"]).filter(visited)


def events_table(scenario: Scenario, meters: pl.DataFrame, thieves: pl.DataFrame) -> pl.DataFrame:
    rng = scenario.passing("events")
    start, end = scenario.first_day * DAY, (scenario.first_day + scenario.days) * DAY
    onsets = thieves["onset"].to_physical().to_numpy().astype(np.int64) * DAY
    parts = []
    for code, (weekly, on_tampering) in EVENTS.items():
        anyone = rng.integers(
            meters.height, size=rng.poisson(weekly * scenario.weeks * len(meters))
        )
        thief = np.repeat(np.arange(thieves.height), rng.poisson(on_tampering, thieves.height))
        seconds = np.concatenate(
            [
                rng.integers(start, end, len(anyone)),
                onsets[thief] + rng.integers(3 * DAY, size=len(thief)),
            ]
        )
        positions = np.concatenate([anyone, thieves["position"].to_numpy()[thief]])
        events = pl.DataFrame(
            {
                "meter_id": meters["meter_id"].gather(positions),
                "timestamp": pl.Series(seconds * 1_000_000).cast(INSTANT),
            }
        )
        parts.append(events.with_columns(code=pl.lit(code)).filter(seconds >= start))
    return pl.concat(parts).sort("meter_id", "timestamp", "code")


def _steals(meters: pl.DataFrame, thieves: pl.DataFrame) -> Flags:
    return np.isin(np.arange(meters.height), thieves["position"].to_numpy())
