"""How each meter of a mixed fleet reports its use: half-hourly, as daily totals or in bills."""

import numpy as np
import polars as pl

from meterwatch.core.arrays import Floats
from meterwatch.simulate.feeders import Feeder
from meterwatch.simulate.scenario import FEEDER_SIZE, Scenario

HALF_HOURLY, DAILY, BILLED = "half-hourly", "daily", "billed"
KIND_CYCLE = (
    (DAILY, DAILY),
    (BILLED, BILLED),
    (BILLED, HALF_HOURLY),
    (HALF_HOURLY, DAILY),
    (DAILY, DAILY),
    (BILLED, BILLED),
    (DAILY, HALF_HOURLY),
    (DAILY, BILLED),
    (DAILY, DAILY),
    (BILLED, BILLED),
    (BILLED, DAILY),
    (HALF_HOURLY, BILLED),
)
"""The (initial, final) kinds of consecutive meters on a mixed feeder."""
MIXED_FEEDER_STEP = 3
"""Every third feeder is mixed. The others are all half-hourly, so the balance can check them."""
BILL_DAYS = 30
PRIOR_DAYS = 365
"""A meter that starts as billed has bills for this many days before the fleet's first reading."""


def assign_kinds(scenario: Scenario) -> pl.DataFrame:
    """Return each meter's `initial_kind`, `final_kind` and `change_day`, in the meters' order.

    `change_day` is the first day of `final_kind`, in days since 1970. Unless `scenario.mixed`,
    both kinds are half-hourly.
    """
    index = np.arange(scenario.meters)
    is_mixed = scenario.mixed & (index // FEEDER_SIZE % MIXED_FEEDER_STEP == 0)
    kinds = pl.DataFrame(
        [*KIND_CYCLE, (HALF_HOURLY, HALF_HOURLY)], ["initial_kind", "final_kind"], orient="row"
    )
    original_days = 7 * (scenario.after_weeks or scenario.weeks)
    offset = scenario.lasting("kind change").uniform(0.3, 0.6, scenario.meters) * original_days
    change_day = scenario.first_day - 7 * scenario.after_weeks + offset.astype(int)
    rows = np.where(is_mixed, index % len(KIND_CYCLE), len(KIND_CYCLE))
    return kinds[rows].with_columns(change_day=change_day)


def mask_other_kinds(scenario: Scenario, kinds: pl.DataFrame, kind: str, kwh: Floats) -> Floats:
    """Return `kwh`, of shape (meters, days, slots), with NaN on the days that are not of `kind`.

    `kinds` holds those meters' rows of `assign_kinds`.
    """
    days = scenario.first_day + np.arange(scenario.days)
    is_selected = np.where(
        days < kinds["change_day"].to_numpy()[:, None],
        (kinds["initial_kind"] == kind).to_numpy()[:, None],
        (kinds["final_kind"] == kind).to_numpy()[:, None],
    )
    return np.where(is_selected[:, :, None], kwh, np.nan)


def compute_bills(scenario: Scenario, kinds: pl.DataFrame, feeder: Feeder) -> pl.DataFrame:
    """Sum the billed days of `feeder`'s meters into bills. `kinds` is all of `assign_kinds`.

    Each meter has its own cycle of `BILL_DAYS`, and a change of kind ends a period early. A period
    that is incomplete on the scenario's last day has no bill.

    Returns:
        One row per bill: `meter_id`, `start`, `end` and `kwh`.
    """
    kinds = kinds.slice(feeder.index * FEEDER_SIZE, FEEDER_SIZE)
    billed_kwh = mask_other_kinds(scenario, kinds, BILLED, feeder.registered[:, :, None])[:, :, 0]
    if not scenario.after_weeks:
        billed_kwh = np.hstack(
            [_simulate_prior_use(scenario, feeder.index, billed_kwh), billed_kwh]
        )
    end_day = scenario.first_day + scenario.days
    meter_index, column = np.nonzero(~np.isnan(billed_kwh))
    day = end_day - billed_kwh.shape[1] + column
    phase = scenario.lasting("bill cycle", feeder.index).integers(BILL_DAYS, size=FEEDER_SIZE)
    days = pl.DataFrame(
        {
            "meter_id": feeder.meter_ids.gather(meter_index),
            "date": day.astype("datetime64[D]"),
            "period": (day + phase[meter_index]) // BILL_DAYS,
            "next_period": (end_day + phase[meter_index]) // BILL_DAYS,
            "is_last_day": day == end_day - 1,
            "kwh": billed_kwh[meter_index, column],
        }
    )
    is_incomplete = pl.col("is_last_day") & (pl.col("period") == pl.col("next_period"))
    return (
        days.filter(~is_incomplete.any().over("meter_id", "period"))
        .group_by("meter_id", "period", maintain_order=True)
        .agg(start=pl.min("date"), end=pl.max("date"), kwh=pl.sum("kwh").round(3))
        .drop("period")
    )


def _simulate_prior_use(scenario: Scenario, feeder_index: int, billed_kwh: Floats) -> Floats:
    """Return kWh as (meters, `PRIOR_DAYS`): each meter's initial level, with a season and noise.

    A meter that is not billed on its first day gets NaN.
    """
    level = billed_kwh[:, : min(2 * scenario.weeks, 28)].mean(axis=1, keepdims=True)
    days = scenario.first_day + np.arange(-PRIOR_DAYS, 0)
    season = 0.9 + 0.1 * np.cos(2 * np.pi * (days - 15) / 365.25)
    noise = scenario.lasting("prior use", feeder_index).lognormal(0, 0.25, (len(level), PRIOR_DAYS))
    return level * season * noise
