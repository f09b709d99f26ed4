"""A detector turns evidence into cases, knows where its labels come from, and gives opinions."""

import datetime as dt
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
import polars as pl

from meterwatch.core.arrays import Arrays, Flags, Floats, Ints, take
from meterwatch.data.days import MeterDays
from meterwatch.data.fleet import Fleet
from meterwatch.data.readings import Readings
from meterwatch.data.tables import Tables
from meterwatch.data.timeline import NO_DAY
from meterwatch.detectors.evidence import Evidence
from meterwatch.ml.model import Model
from meterwatch.settings import Settings

TRUTH: dict[str, Any] = {
    "meter_id": pl.String,
    "theft": pl.Boolean,
    "group": pl.String,  # honest (untouched), innocent (changed honestly) or attack
    "kind": pl.String,  # none, the innocent change, the attack's name, or the inspection's kind
    "source": pl.String,  # injected or inspected; one set of examples never mixes them
    "through": pl.Date,  # the last day of the case
    "daily_kwh": pl.Float64,  # the customer's size, before any change
    "onset": pl.Date,  # this and the next two are null unless the change was injected
    "hidden_kwh": pl.Float64,
    "hidden_share": pl.Float64,
    "undated": pl.Boolean,  # this and the next are null unless the meter was inspected
    "recovered_kwh": pl.Float64,  # money counts as kWh at the meter's price
}


@dataclass(frozen=True)
class Cases:
    """The meters that a detector can judge, each as of its own last reading."""

    meters: Ints  # positions in the readings
    arrays: Arrays


@dataclass(frozen=True)
class Examples:
    """Cases whose truth is known."""

    arrays: Arrays
    truth: pl.DataFrame
    days: MeterDays | None = None
    """One series per case, where attacks were injected into daily totals or bills."""


@dataclass(frozen=True)
class Request:
    """Which examples to make."""

    purpose: Literal["train", "test", "review"] = "train"
    """`test` selects the test meters, at the number of cases per meter that `train` has.
    `review` selects only their newest cases."""
    limit: int | None = None
    """About this many at most, spread evenly over the meters."""


@dataclass(frozen=True)
class Explanation:
    attack: str | None = "unknown"
    onset: dt.date | None = None
    lost_kwh: float | None = None
    reasons: tuple[str, ...] = ()  # at most three, in plain words with numbers
    worth_kwh: float | None = None
    """What a visit should recover if it is theft, in kWh at the meter's price, where that is not
    `lost_kwh`."""


@dataclass(frozen=True)
class Nights:
    """Questions to answer, one per row: what is said of this meter as of the end of this day?"""

    meters: Ints  # positions in the evidence, in ascending order
    days: Ints
    leads_only: bool = False
    """A replay wants no `Opinions.score`, which costs a look for every night."""

    def __len__(self) -> int:
        return len(self.meters)

    def where(self, keep: Flags) -> Nights:
        return Nights(self.meters[keep], self.days[keep], self.leads_only)


@dataclass(frozen=True)
class Opinions:
    """One per night. Both measures are logs of how much likelier theft makes the readings.

    They are NaN where the detector cannot judge, and an onset is `NO_DAY` where it cannot tell.
    """

    score: Floats
    """On everything up to that night. It ranks meters, and decides `watch`."""
    score_onset: Ints
    strength: Floats
    """On whole weeks, or whole bills. It decides `lead`."""
    onset: Ints

    @classmethod
    def none(cls, nights: int) -> Opinions:
        unknown, undated = np.full(nights, np.nan), np.full(nights, NO_DAY)
        return cls(unknown, undated, unknown.copy(), undated.copy())


@dataclass(frozen=True)
class Judge:
    """A model whose scores are put on the scale of `Opinions`."""

    model: Model
    slope: float
    intercept: float
    notable: float = np.inf
    """No verdict but `clear` follows from a score below this, so it needs no onset."""

    def __call__(self, cases: Arrays) -> Floats:
        """One score per case, and NaN for a case that the model declines."""
        able = self.model.can_judge(cases)
        scores = np.full(len(able), np.nan)
        if able.any():
            scores[able] = self.model.judge(cases if able.all() else take(cases, able))
        return self.scaled(scores)

    def scaled(self, scores: Floats) -> Floats:
        return self.slope * scores + self.intercept


class Detector(ABC):
    features_version: ClassVar[int]
    """Raised when cases or encodings change meaning. A model of another version is refused."""
    needs: ClassVar[str]
    """What a meter must have to be judged, to end the sentence 'needs ...'."""
    evidence: ClassVar[tuple[str, ...]]
    """The tables it reads."""
    coarsest_interval: ClassVar[int | None] = None
    """The most seconds between readings that it can work with, if there is a limit."""
    memory_days: ClassVar[int] = 84
    """How far back a change is taken to reach when the detector cannot date it."""
    head_start_days: ClassVar[int] = 0
    """How many days of nightly running its first opinion of a meter is worth, in false leads."""
    prefers_inspections: ClassVar[bool] = False
    """Whether injected attacks only stand in for inspections. New inspections then make it due for
    retraining, and until it has enough it is asked only about meters that no other can judge."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @classmethod
    def meant_for(cls, fleet: Fleet) -> pl.DataFrame:
        """The census of the meters that it should judge, once they have history enough."""
        return fleet.census().filter(
            pl.col("interval").is_between(1, cls.coarsest_interval or 2**62)
        )

    def typical_nights(self, evidence: Evidence, nights: Nights) -> Nights:
        """Those of these past nights that stand for the nights to come, in counting false leads."""
        return nights

    @abstractmethod
    def obstacle(self, fleet: Fleet) -> str | None:
        """Why this fleet cannot train the detector, if it cannot. Loads no readings."""

    @abstractmethod
    def examples(self, fleet: Fleet, request: Request) -> Iterator[Examples]:
        """Seeded examples, in chunks of at most about 100 MB."""

    def cases(self, readings: Readings, tables: Tables) -> Cases:
        """Return one case per meter that has what it `needs`, as of its last reading."""
        return self.build_latest_cases(Evidence(readings, tables, self.settings))

    @abstractmethod
    def build_latest_cases(self, evidence: Evidence) -> Cases:
        """Return one case per meter of `evidence` that has what it `needs`, as of its last day."""

    @abstractmethod
    def score_injected(self, examples: Examples, judge: Judge, tables: Tables) -> Floats:
        """Score each injected case of `examples` as `opinions` scores a meter's latest case."""

    @abstractmethod
    def opinions(self, evidence: Evidence, judge: Judge, nights: Nights) -> Opinions:
        """Each depends only on what was known that night, and on no other meter in `evidence`."""

    @abstractmethod
    def describe(
        self, evidence: Evidence, judge: Judge, nights: Nights, onsets: Ints
    ) -> list[Explanation]:
        """What seems to have happened, on nights that it found suspect, from those onsets."""

    @classmethod
    @abstractmethod
    def usual_threshold(cls, false_leads: float, look_threshold: Callable[[float], float]) -> float:
        """The strength that this share of honest meters should pass in a year, before any replay.

        `look_threshold` gives the score that a share of single honest cases passed.
        """
