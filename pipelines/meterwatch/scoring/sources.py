"""The sources of verdicts: each detector's champion, and the feeder balance."""

from typing import Protocol

import numpy as np

from meterwatch.core.arrays import Ints
from meterwatch.data.timeline import Timeline
from meterwatch.detectors.balance.feeder import Suspect
from meterwatch.detectors.base import Explanation, Nights, Opinions
from meterwatch.detectors.evidence import Evidence
from meterwatch.settings import Settings
from meterwatch.trained import TrainedModel

BALANCE_SHARE = 0.2
"""The part of the budget for false leads that the feeder balance gets, where supply is known."""


class Source(Protocol):
    name: str
    version: int | None
    tables: tuple[str, ...]
    """Those that it reads."""
    memory_days: int
    """How far back a change is taken to reach when the source cannot date it."""
    is_fallback: bool
    """Whether it is asked only about meters that no other source can judge."""
    shares_budget: bool
    """Whether it takes an equal share of the budget of each meter that it can judge."""

    def opinions(self, evidence: Evidence, nights: Nights) -> Opinions: ...

    def thresholds(self, budget: float) -> tuple[float, float]:
        """The score above which a meter is watched, and the strength that makes it a lead."""

    def describe(self, evidence: Evidence, nights: Nights, onsets: Ints) -> list[Explanation]: ...


class ModelSource:
    shares_budget = True

    def __init__(self, trained: TrainedModel, settings: Settings) -> None:
        self._trained, self._judge = trained, trained.judge(settings.leads.false_alarms)
        self.detector = trained.detector(settings)
        self.name, self.version = trained.card.detector, trained.version
        self.tables, self.memory_days = self.detector.evidence, self.detector.memory_days
        # Attacks injected into totals teach nothing that finer readings do not teach better.
        self.is_fallback = self.detector.prefers_inspections and trained.card.source == "injected"

    def opinions(self, evidence: Evidence, nights: Nights) -> Opinions:
        return self.detector.opinions(evidence, self._judge, nights)

    def thresholds(self, budget: float) -> tuple[float, float]:
        return self._trained.watch_threshold(budget), self._trained.lead_threshold(budget)

    def describe(self, evidence: Evidence, nights: Nights, onsets: Ints) -> list[Explanation]:
        return self.detector.describe(evidence, self._judge, nights, onsets)


class BalanceSource:
    """It speaks only of the meters that it names, so it adds leads and never removes one."""

    name, memory_days = "balance", 84
    version: int | None = None
    tables: tuple[str, ...] = ("readings", "meters", "feeders")
    is_fallback = shares_budget = False

    def __init__(self, weekly: dict[str, dict[int, Suspect | None]]) -> None:
        self._weekly = weekly

    def opinions(self, evidence: Evidence, nights: Nights) -> Opinions:
        opinions = Opinions.none(len(nights))
        for row, suspect in self._suspects(evidence, nights).items():
            opinions.score[row] = opinions.strength[row] = suspect.score
        return opinions

    def thresholds(self, budget: float) -> tuple[float, float]:
        """It has spent its own share of the budget in naming them."""
        return np.inf, -np.inf

    def describe(self, evidence: Evidence, nights: Nights, onsets: Ints) -> list[Explanation]:
        return [suspect.explanation for suspect in self._suspects(evidence, nights).values()]

    def _suspects(self, evidence: Evidence, nights: Nights) -> dict[int, Suspect]:
        """By the row of each night on which the meter's latest week named it."""
        records = [
            (meter, day, suspect)
            for meter, meter_id in enumerate(evidence.meter_ids)
            for day, suspect in self._weekly.get(meter_id, {}).items()
        ]
        if not records:
            return {}
        meters, days, suspects = zip(*records, strict=True)
        weeks = Timeline(np.array(meters), np.array(days)).latest(nights.meters, nights.days)
        return {row: suspects[w] for row, w in enumerate(weeks.tolist()) if w >= 0 and suspects[w]}
