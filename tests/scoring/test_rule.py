"""The status rule, on a table of cases whose scores are fixed."""

import datetime as dt
from dataclasses import dataclass, field

import numpy as np
import polars as pl
import pytest

from meterwatch.core.clock import date_of
from meterwatch.data.readings import DAY, Readings
from meterwatch.data.tables import SCHEMAS, Tables, combine
from meterwatch.data.timeline import LATEST, NO_DAY
from meterwatch.detectors.base import Nights, Opinions
from meterwatch.detectors.evidence import Evidence
from meterwatch.scoring.rule import STATUSES, assign_statuses
from meterwatch.settings import Settings

FIRST_DAY, LAST_DAY, ONSET = 20_000, 20_199, 20_150
NAN = float("nan")


@dataclass
class FixedSource:
    """Watches a score above 1, and makes a lead of a strength above 0.02 over its budget."""

    score: float
    strength: float
    onset: int = ONSET
    is_fallback: bool = False
    shares_budget: bool = True
    memory_days: int = 84

    def opinions(self, evidence, nights):
        values = (self.score, self.onset, self.strength, self.onset)
        return Opinions(*(np.full(len(nights), value) for value in values))

    def thresholds(self, budget):
        return 1.0, 0.02 / budget


LEAD, WATCH, CLEAR, UNSCORED = (
    FixedSource(*scores) for scores in [(5, 5), (1.5, 0), (0, 0), (NAN, NAN)]
)


@dataclass
class Case:
    expected: str
    sources: list = field(default_factory=lambda: [LEAD])
    inspections: dict = field(default_factory=dict)  # outcome by day
    events: dict = field(default_factory=dict)  # code by day
    category: str = "home"
    zeros_from: int = LATEST
    watermark_day: int | None = LAST_DAY
    deciding_index: int | None = None


CASES = {
    "no source can score": Case("insufficient_data", [UNSCORED]),
    "low score": Case("clear", [CLEAR]),
    "high score, low strength": Case("watch", [WATCH]),
    "strength at the threshold": Case("watch", [FixedSource(5, 2)]),
    "strength above the threshold": Case("lead", [FixedSource(0, 2.01)]),
    "two sources halve the budget": Case("watch", [FixedSource(5, 3), CLEAR]),
    "a source without a score takes no budget": Case("lead", [FixedSource(5, 3), UNSCORED]),
    "the surest lead decides": Case("lead", [LEAD, FixedSource(9, 9)], deciding_index=1),
    "a lead outranks a surer watch": Case("lead", [FixedSource(9, 0), LEAD], deciding_index=1),
    "fallback beside a score": Case("clear", [CLEAR, FixedSource(5, 5, is_fallback=True)]),
    "fallback alone": Case("lead", [UNSCORED, FixedSource(5, 5, is_fallback=True)]),
    "the balance adds a lead": Case("lead", [CLEAR, FixedSource(5, 5, shares_budget=False)]),
    "exempt": Case("exempt", category="School"),
    "theft since the onset": Case("confirmed", inspections={ONSET: "theft"}),
    "fault since the onset": Case("confirmed", inspections={ONSET + 9: "fault"}),
    "theft before the onset": Case("lead", inspections={ONSET - 1: "theft"}),
    "theft, and nothing since": Case("confirmed", [CLEAR], inspections={ONSET: "theft"}),
    "theft of an unscored meter": Case("confirmed", [UNSCORED], inspections={ONSET: "theft"}),
    "honest since the onset": Case("clear", inspections={ONSET: "honest"}),
    "honest before the onset": Case("lead", inspections={ONSET - 1: "honest"}),
    "no access": Case("lead", inspections={ONSET + 9: "no_access"}),
    "no access after theft": Case("confirmed", inspections={ONSET: "theft", LAST_DAY: "no_access"}),
    "undated change, recent visit": Case(
        "clear", [FixedSource(5, 5, NO_DAY)], inspections={LAST_DAY - 84: "honest"}
    ),
    "undated change, old visit": Case(
        "lead", [FixedSource(5, 5, NO_DAY)], inspections={LAST_DAY - 85: "honest"}
    ),
    "move two weeks before the onset": Case("clear", events={ONSET - 14: "move_in"}),
    "move long before the onset": Case("lead", events={ONSET - 15: "move_in"}),
    "move after a theft": Case("clear", [CLEAR], {ONSET: "theft"}, {ONSET + 1: "move_in"}),
    "swap at the onset": Case("check_meter", events={ONSET + 3: "meter_swap"}),
    "swap apart from the onset": Case("lead", events={ONSET + 4: "meter_swap"}),
    "dead from the onset": Case("check_meter", zeros_from=ONSET),
    "dead long after the onset": Case("lead", zeros_from=ONSET + 20),
    "dead for six days": Case("clear", [CLEAR], zeros_from=LAST_DAY - 5),
    "silent for 28 days": Case("lead", watermark_day=LAST_DAY + 28),
    "silent for 29 days": Case("check_meter", watermark_day=LAST_DAY + 29),
    "silent but disconnected": Case(
        "clear", [CLEAR], events={LAST_DAY: "disconnected"}, watermark_day=LAST_DAY + 99
    ),
    "no watermark": Case("lead", watermark_day=None),
}


def build_inputs(case):
    days = np.arange(FIRST_DAY, LAST_DAY + 1)
    kwh = np.where(days < case.zeros_from, 8.0 + days % 5, 0)
    readings = Readings(["A"], np.array([DAY]), np.array([0, len(days)]), days * DAY, kwh)
    inspections = [("A", date_of(day), outcome) for day, outcome in case.inspections.items()]
    events = [
        ("A", dt.datetime.fromtimestamp(day * DAY, dt.UTC), code)
        for day, code in case.events.items()
    ]
    tables = Tables(
        meters=combine("meters", [pl.DataFrame({"meter_id": ["A"], "category": [case.category]})]),
        inspections=pl.DataFrame(inspections, SCHEMAS["inspections"], orient="row"),
        events=pl.DataFrame(events, SCHEMAS["events"], orient="row"),
    )
    return Evidence(readings, tables, Settings())


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_assign_statuses_gives_expected_status(case):
    tonight = Nights(np.array([0]), np.array([LATEST]))
    verdicts = assign_statuses(case.sources, build_inputs(case), tonight, case.watermark_day)
    assert STATUSES[verdicts.finding[0]] == case.expected
    assert case.deciding_index in (None, verdicts.source[0])
