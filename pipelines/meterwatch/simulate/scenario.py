"""What to simulate."""

import datetime as dt
from dataclasses import dataclass

import numpy as np

from meterwatch.core.arrays import Rng
from meterwatch.core.clock import day_of
from meterwatch.data.split import id_hash
from meterwatch.errors import MeterwatchError

FIRST_MONDAY = dt.date(2026, 1, 5)
SLOTS = 48
FEEDER_SIZE = 25
MAX_METERS = 10_000_000
MAX_WEEKS = 520


@dataclass(frozen=True)
class Scenario:
    meters: int
    weeks: int
    seed: int = 0
    after_weeks: int = 0
    """Go on from the fleet of this many weeks: the same homes and thieves, on later dates."""
    heated: float = 0.0
    """The share of homes whose use is tripled by new electric heating."""
    prefix: str = "SIM"
    """Starts every id. Another prefix gives other homes."""
    thieves: float | None = None
    """Their share. By default 2%, and up to 16% in a small fleet to give enough to learn."""
    mixed: bool = False
    """Whether some meters report daily totals or bills, or change kind. See `reporting`."""

    def __post_init__(self) -> None:
        limits = {
            "meters": (1, MAX_METERS),
            "weeks": (1, MAX_WEEKS),
            "seed": (0, 2**63),
            "after_weeks": (0, MAX_WEEKS),
            "heated": (0, 1),
            "thieves": (0, 1),
        }
        for name, (low, high) in limits.items():
            if not low <= (getattr(self, name) or 0) <= high:
                raise MeterwatchError(f"To simulate, set {name} between {low} and {high:,}.")

    @property
    def first_day(self) -> int:
        return day_of(FIRST_MONDAY) + 7 * self.after_weeks

    @property
    def days(self) -> int:
        return 7 * self.weeks

    @property
    def thief_count(self) -> int:
        if self.thieves is not None:
            return round(self.thieves * self.meters)
        return round(max(0.02 * self.meters, min(0.16 * self.meters, 40)))

    def lasting(self, purpose: str, number: int = 0) -> Rng:
        """Randomness for what stays the same in later weeks."""
        return np.random.default_rng([self.seed, id_hash(self.prefix, purpose), number])

    def passing(self, purpose: str, number: int = 0) -> Rng:
        """Randomness for what happens in these weeks only."""
        return self.lasting(purpose, number * (MAX_WEEKS + 1) + self.after_weeks)
