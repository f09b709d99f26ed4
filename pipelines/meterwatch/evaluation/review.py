"""Challenger against champion on meters that neither learned from, and the gate's verdict."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from meterwatch.data.fleet import Fleet
from meterwatch.evaluation.comparison import CHALLENGER, CHAMPION, Comparison, compare_models
from meterwatch.evaluation.dry_run import DryRun, score_sample
from meterwatch.evaluation.false_leads import FalseLeads, false_leads
from meterwatch.evaluation.figures import Figures, measure
from meterwatch.evaluation.gate import Check, Outcome, gate, reach, verdict_of
from meterwatch.evaluation.shadow import Shadow
from meterwatch.settings import Settings
from meterwatch.trained import TrainedModel

_ANSWERS = "loads and answers"


@dataclass(frozen=True)
class Evidence:
    comparison: Comparison
    figures: Figures | None
    dry_run: DryRun
    false_leads: dict[str, FalseLeads]  # by role


@dataclass(frozen=True)
class Review:
    checks: list[Check]
    models: dict[str, TrainedModel]  # by role, as is the lineage
    lineage: Mapping[str, Mapping[str, str]]
    evidence: Evidence | None = None
    shadow: Shadow | None = None

    @property
    def verdict(self) -> Outcome:
        return verdict_of(self.checks)


def review(
    fleet: Fleet,
    challenger: TrainedModel,
    champion: TrainedModel | None,
    settings: Settings,
    lineage: Mapping[str, Mapping[str, str]],
) -> Review:
    models = {CHALLENGER: challenger} | ({CHAMPION: champion} if champion else {})
    if fault := _load_fault(fleet, challenger, settings):
        return Review([Check(_ANSWERS, "failed", fault)], models, lineage)
    comparison = compare_models(fleet, models, settings)
    if broken := int((~np.isfinite(comparison.scores[CHALLENGER])).sum()):
        fault = f"It gave no finite score for {broken:,} of {comparison.truth.height:,} cases."
        return Review([Check(_ANSWERS, "failed", fault)], models, lineage)

    dry_run = score_sample(fleet, models, settings, settings.review.max_meters)
    meant = challenger.detector_class.meant_for(fleet)
    asked = dry_run.results[CHALLENGER].join(meant, "meter_id", "semi")
    judged = asked.filter(pl.col("status") != "exempt")["probability"]
    first = [
        Check(_ANSWERS, "passed", "It loads from its files, and gives finite scores."),
        reach(judged.count(), len(judged)),
        *(Check("caution", "inconclusive", each) for each in challenger.model.cautions()),
    ]
    measurable = comparison.theft.any() and comparison.honest.any()
    figures = measure(comparison, fleet.tables.meters) if measurable else None
    yearly = {
        role: false_leads(fleet, each, comparison.truth, settings) for role, each in models.items()
    }
    checks = [*first, *gate(comparison, figures, yearly[CHALLENGER], settings.review)]
    return Review(checks, models, lineage, Evidence(comparison, figures, dry_run, yearly))


def _load_fault(fleet: Fleet, challenger: TrainedModel, settings: Settings) -> str | None:
    """Load a fresh copy and score a few meters with it, as a server would."""
    try:
        score_sample(fleet, {CHALLENGER: TrainedModel.load(challenger.folder)}, settings, limit=20)
    except OSError:
        raise  # the data's fault or the machine's, so no verdict on the model
    except Exception as error:
        return f"It could not be loaded and asked. {type(error).__name__}: {error}"
    return None
