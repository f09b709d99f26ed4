"""The one rule that gives a meter its status on a night. `ScoringContext` supplies its inputs."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from enum import IntEnum, auto

import numpy as np

from meterwatch.core.arrays import Flags, Floats, Ints
from meterwatch.data.timeline import NO_DAY, pick
from meterwatch.detectors.base import Nights, Opinions
from meterwatch.detectors.events import MOVES
from meterwatch.detectors.evidence import Evidence
from meterwatch.scoring.sources import BALANCE_SHARE, Source

SILENT_DAYS, SILENT_STEPS = 28, 4
"""A meter is silent once the fleet has gone on without it for both these lengths of time."""
MOVE_DAYS = 14
"""A home can be empty this long before the move that is on record."""
SWAP_DAYS = 3


class Finding(IntEnum):
    """What is found about a meter. Of several findings, the last in this list stands."""

    UNJUDGED = 0
    ORDINARY = auto()
    MOVED = auto()  # a change that a move explains
    FOUND_HONEST = auto()  # a change that a crew has seen
    CONFIRMED = auto()
    SUSPECT = auto()
    SWAPPED = auto()  # a change that began with a new meter
    FAULTY = auto()
    LEAD = auto()
    SILENT = auto()
    EXEMPT = auto()


STATUSES = {
    Finding.UNJUDGED: "insufficient_data",
    Finding.ORDINARY: "clear",
    Finding.MOVED: "clear",
    Finding.FOUND_HONEST: "clear",
    Finding.CONFIRMED: "confirmed",
    Finding.SUSPECT: "watch",
    Finding.SWAPPED: "check_meter",
    Finding.FAULTY: "check_meter",
    Finding.LEAD: "lead",
    Finding.SILENT: "check_meter",
    Finding.EXEMPT: "exempt",
}


@dataclass(frozen=True)
class Verdicts:
    """One per night."""

    finding: Ints
    source: Ints  # the place of the source that decided or gave the score; -1 for none
    score: Floats
    onset: Ints


def assign_statuses(
    sources: Sequence[Source], evidence: Evidence, nights: Nights, watermark_day: int | None = None
) -> Verdicts:
    """`watermark_day` decides who is silent. If it is None, no meter is."""
    known = _Circumstances(evidence, nights)
    verdicts = Verdicts(
        np.where(known.is_confirmed, Finding.CONFIRMED, Finding.UNJUDGED),
        np.full(len(nights), -1),
        np.full(len(nights), np.nan),
        np.full(len(nights), NO_DAY),
    )
    opinions = _ask(sources, evidence, nights, ~known.is_exempt)
    budgets = _budgets(sources, opinions, evidence)
    for place, (source, opinion) in enumerate(zip(sources, opinions, strict=True)):
        finding, score, onset = _finding(source, opinion, budgets, known)
        # A model's lead stands before the balance's, since it can also tell the attack and onset.
        surer = (score > verdicts.score) & source.shares_budget
        first = np.isnan(verdicts.score) & ~np.isnan(score)
        decides = (finding > verdicts.finding) | (finding == verdicts.finding) & surer
        verdicts.finding[decides], verdicts.onset[decides] = finding[decides], onset[decides]
        scores = decides | first
        verdicts.source[scores], verdicts.score[scores] = place, score[scores]

    for finding, onset in (known.faults(), known.silence(watermark_day)):
        stands = finding > verdicts.finding
        verdicts.finding[stands], verdicts.onset[stands] = finding[stands], onset[stands]
    verdicts.finding[known.is_exempt] = Finding.EXEMPT
    return verdicts


def _ask(
    sources: Sequence[Source], evidence: Evidence, nights: Nights, asked: Flags
) -> list[Opinions]:
    opinions, unjudged = [Opinions.none(len(nights)) for _ in sources], asked.copy()
    for source, opinion in sorted(
        zip(sources, opinions, strict=True), key=lambda s: s[0].is_fallback
    ):
        if (rows := unjudged if source.is_fallback else asked).any():
            given = source.opinions(evidence, nights.where(rows))
            for field in fields(Opinions):
                getattr(opinion, field.name)[rows] = getattr(given, field.name)
            if source.shares_budget:
                unjudged = unjudged & np.isnan(opinion.strength)
    return opinions


def _budgets(sources: Sequence[Source], opinions: Sequence[Opinions], evidence: Evidence) -> Floats:
    """Per night, each model's part of the meter's budget. So merging adds no false leads."""
    budget = evidence.settings.leads.false_alarms
    budget *= 1 if evidence.tables.feeders.is_empty() else 1 - BALANCE_SHARE
    judging = [
        ~np.isnan(opinion.strength) & source.shares_budget
        for source, opinion in zip(sources, opinions, strict=True)
    ]
    return budget / np.maximum(np.sum(judging, axis=0), 1)


def _finding(
    source: Source, opinion: Opinions, budgets: Floats, known: _Circumstances
) -> tuple[Ints, Floats, Ints]:
    """What one source finds on each night, with its score and onset."""
    shares, place = np.unique(budgets, return_inverse=True)
    watch, lead = np.array([source.thresholds(each) for each in shares]).reshape(-1, 2)[place].T
    is_lead = (opinion.strength > lead) & ~known.was_faulty_first(opinion.onset)
    is_suspect = (opinion.score > watch) & (not known.nights.leads_only)
    onset = np.where(is_lead, opinion.onset, np.where(is_suspect, opinion.score_onset, NO_DAY))
    finding = np.select(
        [is_lead, is_suspect, ~np.isnan(opinion.score)],
        [Finding.LEAD, Finding.SUSPECT, Finding.ORDINARY],
        Finding.UNJUDGED,
    )
    finding[(is_lead | is_suspect) & known.began_with_swap(onset)] = Finding.SWAPPED
    since = np.where(onset == NO_DAY, known.last_heard - source.memory_days, onset)
    # A lead stands through a doubtful week, and must not then rank below clear meters.
    score = np.where(is_lead, np.fmax(opinion.score, lead), opinion.score)
    return known.excused(finding, since), score, onset


class _Circumstances:
    """What else was known of each meter on each night. Every array has one value per night."""

    def __init__(self, evidence: Evidence, nights: Nights) -> None:
        self._evidence, self.nights = evidence, nights
        asked = nights.meters, nights.days
        self.is_exempt = evidence.is_exempt[nights.meters]
        self.last_heard = evidence.heard.latest_day(*asked)
        self._moved = evidence.events.timeline(*MOVES).latest_day(*asked)
        self._visited = evidence.visits.timeline.latest_day(*asked)
        visit = evidence.visits.timeline.latest(*asked)
        found_wrong = pick(evidence.visits.outcomes != "honest", visit, False)
        self.is_confirmed = found_wrong & (self._moved <= self._visited)
        self._spell = evidence.faults.on(*asked)

    def excused(self, finding: Ints, since: Ints) -> Ints:
        """No crew is sent for a change that a move explains, or that a crew has already seen."""
        seen = np.where(self.is_confirmed, Finding.CONFIRMED, Finding.FOUND_HONEST)
        excuses = [self._moved >= since - MOVE_DAYS, self._visited >= since]
        excused = np.select(excuses, [Finding.MOVED, seen], finding)
        return np.where(finding >= Finding.SUSPECT, excused, finding)

    def began_with_swap(self, onset: Ints) -> Flags:
        swaps, latest = self._evidence.events.timeline("meter_swap"), onset + SWAP_DAYS
        swapped = swaps.latest_day(self.nights.meters, np.minimum(latest, self.nights.days))
        return (onset != NO_DAY) & (swapped >= onset - SWAP_DAYS)

    def was_faulty_first(self, onset: Ints) -> Flags:
        """Whether the meter is dead or stuck, with no sign of tampering well before that began."""
        start = pick(self._evidence.faults.starts, self._spell, NO_DAY)
        return (self._spell >= 0) & ((onset == NO_DAY) | (onset >= start - SWAP_DAYS))

    def faults(self) -> tuple[Ints, Ints]:
        start = pick(self._evidence.faults.starts, self._spell, NO_DAY)
        return self.excused(np.where(self._spell >= 0, Finding.FAULTY, 0), start), start

    def silence(self, watermark_day: int | None) -> tuple[Ints, Ints]:
        meters, since = self.nights.meters, self.last_heard + 1
        steps = SILENT_STEPS * self._evidence.steps(meters, self.nights.days)
        today = np.minimum(self.nights.days, NO_DAY if watermark_day is None else watermark_day)
        is_silent = (self.last_heard != NO_DAY) & (today >= since + np.maximum(steps, SILENT_DAYS))
        events = self._evidence.events
        cuts, joins = events.timeline("disconnected"), events.timeline("reconnected")
        is_silent &= cuts.latest_day(meters, today) <= joins.latest_day(meters, today)
        return self.excused(np.where(is_silent, Finding.SILENT, 0), since), since
