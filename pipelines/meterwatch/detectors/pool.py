"""Which meters may be learned from."""

import numpy as np
import polars as pl

from meterwatch.data import split
from meterwatch.data.tables import Tables
from meterwatch.detectors.base import Request
from meterwatch.detectors.exemptions import exempt_meters
from meterwatch.settings import Settings


def honest_pool(meter_ids: list[str], tables: Tables, settings: Settings) -> list[str]:
    """The meters to inject attacks into: never a confirmed theft or fault, or an exempt meter."""
    confirmed = tables.inspections.filter(pl.col("outcome").is_in(["theft", "fault"]))
    barred = set(confirmed["meter_id"]) | exempt_meters(tables, settings)
    allowed = [meter_id for meter_id in meter_ids if meter_id not in barred]
    drawn = np.argsort(split.lottery(allowed))[: settings.training.max_meters]
    return sorted(allowed[i] for i in drawn)


def for_request(meter_ids: list[str], request: Request) -> list[str]:
    if request.purpose == "train":
        return meter_ids
    return [meter_ids[i] for i in np.flatnonzero(split.is_test(meter_ids))]


def count_sharing_meters(pool: list[str], request: Request) -> int:
    """Return how many meters of `pool` share the limit on examples, at least 1."""
    return max(len(for_request(pool, request) if request.purpose == "review" else pool), 1)
