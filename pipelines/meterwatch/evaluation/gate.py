"""What a challenger must show. A check fails only if its whole interval is on the wrong side."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Literal

from meterwatch.evaluation.comparison import Comparison
from meterwatch.evaluation.false_leads import FalseLeads
from meterwatch.evaluation.figures import Figures, Row
from meterwatch.ml.metrics import Estimate, wilson
from meterwatch.settings.operation import ReviewSettings

Outcome = Literal["failed", "inconclusive", "passed"]
OUTCOMES: tuple[Outcome, ...] = ("failed", "inconclusive", "passed")
"""The worst outcome of any check is the verdict."""
MIN_JUDGED = 0.5
METERS_PER_ATTACK = 5
"""An attack on fewer test meters is shown but not gated: resampling so few understates doubt."""


@dataclass(frozen=True)
class Check:
    name: str
    outcome: Outcome
    sentence: str
    figure: float | None = None
    interval: tuple[float, float] | None = None


def verdict_of(checks: Iterable[Check]) -> Outcome:
    return min((check.outcome for check in checks), key=OUTCOMES.index)


def reach(judged: int, meant_for: int) -> Check:
    """Good figures on the few meters that a model can judge say nothing of the rest."""
    share = wilson(judged, meant_for) if meant_for else Estimate(0, 0, 1)
    enough: Outcome = "passed" if share.value >= MIN_JUDGED else "inconclusive"
    sentence = (
        f"It judged {judged:,} of a sample of {meant_for:,} meters that it is meant for; "
        f"it should judge {MIN_JUDGED:.0%}."
    )
    return _check(
        "judges its meters", "failed" if share.high < MIN_JUDGED else enough, sentence, share
    )


def gate(
    comparison: Comparison, figures: Figures | None, yearly: FalseLeads, settings: ReviewSettings
) -> list[Check]:
    honest, tampered = comparison.meters(comparison.honest), comparison.meters(comparison.theft)
    enough = min(honest, tampered) >= settings.min_meters
    size = Check(
        "enough test meters",
        "passed" if enough else "inconclusive",
        f"{honest:,} test meters give honest cases and {tampered:,} give thefts; "
        f"a verdict needs {settings.min_meters} of each.",
        min(honest, tampered),
    )
    checks = list(_measured(figures, yearly, comparison.budget, settings)) if figures else []
    return [size, *(each if enough else replace(each, outcome="inconclusive") for each in checks)]


def _measured(
    figures: Figures, yearly: FalseLeads, budget: float, settings: ReviewSettings
) -> Iterator[Check]:
    on = "On injected attacks, not real theft" if figures.by_attack else "On inspections"
    yield _above_chance("better than chance", on, figures.roc_auc, 0.5, ".3f")
    yield _above_chance("what it notices beats chance", on, figures.own_recall, budget, ".1%")
    alarms = yearly.a_year
    yield _check(
        "false alarms within budget",
        "failed" if alarms.low > budget else "passed",
        f"Replayed nightly for {yearly.meter_years:,.0f} meter-years, it made leads of "
        f"{_text(alarms, '.1%')} of honest test meters a year; the budget is {budget:.1%}.",
        alarms,
    )
    for name, row in {"recall": figures.recall, "PR-AUC": figures.pr_auc}.items():
        if row.difference:
            yield _no_worse(f"no worse in {name}", row.label, row.difference, settings.margin)
    gated = [row for row in figures.by_attack if row.meters >= METERS_PER_ATTACK]
    attacks = [(_jointly(row.difference, len(gated)), row.label) for row in gated if row.difference]
    if attacks:
        failing = [each for each in attacks if each[0].high < -settings.attack_margin]
        difference, attack = min(failing or attacks, key=lambda each: each[0].value)
        among = "that fail" if failing else f"on {METERS_PER_ATTACK} or more test meters"
        subject = f"Recall on {attack}, the worst of the {len(failing or attacks)} attacks {among},"
        yield _no_worse("no worse on any attack", subject, difference, settings.attack_margin)


def _jointly(estimate: Estimate, tests: int) -> Estimate:
    """Widened by Bonferroni's rule, or one attack in many would often look worse by chance."""
    stretch = NormalDist().inv_cdf(0.025 / tests) / NormalDist().inv_cdf(0.025)
    value, low, high = estimate
    return Estimate(
        value, max(value + stretch * (low - value), -1), min(value + stretch * (high - value), 1)
    )


def _above_chance(name: str, on: str, row: Row, chance: float, spec: str) -> Check:
    """A model that can't be told from chance has not failed, but must not pass unseen."""
    estimate = row.challenger
    sure: Outcome = "passed" if estimate.low > chance else "inconclusive"
    sentence = f"{on}: {row.label} is {_text(estimate, spec)}; chance gives {chance:{spec}}."
    return _check(name, "failed" if estimate.high <= chance else sure, sentence, estimate)


def _no_worse(name: str, subject: str, difference: Estimate, margin: float) -> Check:
    sentence = (
        f"{subject} differs from the champion's by {_text(difference, '+.3f')}; "
        f"the limit is {-margin:+g}."
    )
    return _check(name, "failed" if difference.high < -margin else "passed", sentence, difference)


def _check(name: str, outcome: Outcome, sentence: str, estimate: Estimate) -> Check:
    return Check(name, outcome, sentence, estimate.value, (estimate.low, estimate.high))


def _text(estimate: Estimate, spec: str) -> str:
    return f"{estimate.value:{spec}} ({estimate.low:{spec}} to {estimate.high:{spec}})"
