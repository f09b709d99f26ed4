"""The report of one review: the values that review.html is rendered from."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from meterwatch.evaluation.comparison import CHALLENGER, CHAMPION, Comparison
from meterwatch.evaluation.dry_run import GAP_SHARE, DryRun
from meterwatch.evaluation.review import Evidence, Review
from meterwatch.evaluation.shadow import Shadow
from meterwatch.pages.plots import Line
from meterwatch.pages.reports import to_json_value
from meterwatch.state.reports import Report, format_review_name
from meterwatch.trained import TrainedModel, probability
from meterwatch.training.example_scores import UNJUDGED

LISTED_LEADS = 25
LISTED_INPUTS = 12
CASES_PER_POINT = 10
BIN_EDGES = (0.02, 0.05, 0.1, 0.2, 0.3, 0.45, 0.6, 0.75, 0.9)
_CONSEQUENCES = {
    "passed": "The challenger may be promoted.",
    "inconclusive": "A person may promote the challenger; automation may not.",
    "failed": "Promotion is refused unless it is forced.",
}


def build_review_report(review: Review) -> Report:
    """Build the report of `review`. It names some meters, but holds none of their readings."""
    models, lineage = review.models, review.lineage
    detector = models[CHALLENGER].card.detector
    sentences = [
        f"The {role} is version {'–' if model.version is None else model.version} "
        f"({model.card.model})."
        for role, model in models.items()
    ]
    if CHAMPION not in models:
        sentences.append("There is no champion to compare it with.")
    lineage_keys = dict.fromkeys(key for tags in lineage.values() for key in tags)
    data = {
        "detector": detector,
        "checks": review.checks,
        "models": {
            role: {"batch_count": len(model.card.batches), "params": model.card.params}
            for role, model in models.items()
        },
        "lineage": {
            key: [lineage.get(role, {}).get(key, "–") for role in models] for key in lineage_keys
        },
        "evidence": review.evidence and _summarize_evidence(review.evidence, models),
        "shadow": summarize_shadow(review.shadow),
    }
    return Report(
        kind="reviews",
        name=format_review_name(detector, models[CHALLENGER].version or 0),
        title=f"Review of {detector}: {review.verdict}",
        verdict=review.verdict,
        summary=" ".join([*sentences, _CONSEQUENCES[review.verdict]]),
        data=to_json_value(data),
    )


def summarize_shadow(shadow: Shadow | None) -> dict[str, Any] | None:
    """Return the values that shadow.html is rendered from, or None if `shadow` is None."""
    if shadow is None:
        return None
    leads = shadow.leads.sort("outcome", "since", nulls_last=True, maintain_order=True)
    changes = {change: _list_leads(leads.filter(change=change)) for change in ("add", "drop")}
    return {"runs": shadow.runs, "tally": shadow.tally().to_dicts(), "changes": changes}


def _summarize_evidence(evidence: Evidence, models: Mapping[str, TrainedModel]) -> dict[str, Any]:
    comparison, dry_run = evidence.comparison, evidence.dry_run
    changes = _changes(dry_run)
    return {
        "figures": evidence.figures,
        "source": next(iter(comparison.truth["source"]), None),
        "budget": comparison.budget,
        "theft_share": evidence.figures and comparison.theft.mean(),
        "calibration": evidence.figures and _build_calibration_plot(comparison, models),
        "false_leads": {
            role: {"leads": count.leads, "meter_years": count.meter_years, "rate": count.a_year}
            for role, count in evidence.false_leads.items()
        },
        "importances": _list_feature_importances(models),
        "gaps": _gaps(dry_run),
        "gap_share": GAP_SHARE,
        "scored_count": dry_run.results[CHALLENGER].height,
        "fleet_size": dry_run.fleet_size,
        "changes": {change: _list_leads(changes[change]) for change in ("appear", "vanish")},
        "unchanged_count": changes["stay"].height,
    }


def _list_leads(leads: pl.DataFrame) -> dict[str, Any]:
    """Return the row count of `leads` and its first `LISTED_LEADS` rows."""
    return {"count": leads.height, "leads": leads.head(LISTED_LEADS).to_dicts()}


def _build_calibration_plot(
    comparison: Comparison, models: Mapping[str, TrainedModel]
) -> dict[str, Any]:
    """Probabilities are restated for the share of theft among these cases, which is no fleet's."""
    lines = [Line("perfect", [0, 1], [0, 1], "ideal")]
    for role in reversed(list(models)):
        judged = comparison.scores[role] > UNJUDGED
        chances = probability(comparison.scores[role][judged], float(comparison.theft.mean()))
        bins = np.digitize(chances, BIN_EDGES)
        full = np.flatnonzero(np.bincount(bins) >= CASES_PER_POINT)
        said = [chances[bins == at].mean() for at in full]
        found = [comparison.theft[judged][bins == at].mean() for at in full]
        lines.append(Line(role, said, found, "main" if role == CHALLENGER else "other", dots=True))
    return {
        "title": "Share that were theft",
        "lines": lines,
        "x_ticks": [(0.0, "0%"), (0.5, "probability given: 50%"), (1.0, "100%")],
        "y_format": "{:.0%}",
        "size": (460, 280),
    }


def _list_feature_importances(
    models: Mapping[str, TrainedModel],
) -> list[tuple[str, list[float | None]]]:
    """List the challenger's top features and its gap features, with each model's importance."""
    importances = [trained.model.reliance() for trained in models.values()]
    names = sorted(importances[0], key=importances[0].__getitem__, reverse=True)
    return [
        (name, [by_name.get(name) for by_name in importances])
        for index, name in enumerate(names)
        if importances[0][name] > 0 and (index < LISTED_INPUTS or "gap" in name)
    ]


def _gaps(dry_run: DryRun) -> dict[str, dict[str, int]]:
    counts = {}
    for role, gappy in dry_run.with_gaps.items():
        before, after = dry_run.results[role]["status"].head(gappy.height), gappy["status"]
        counts[role] = {
            "Clear meters tried": int((before == "clear").sum()),
            "Became leads": int(((before == "clear") & (after == "lead")).sum()),
            "Put on watch": int(((before == "clear") & (after == "watch")).sum()),
            "Could no longer be judged": int(
                ((before == "clear") & (after == "insufficient_data")).sum()
            ),
        }
    return counts


def _changes(dry_run: DryRun) -> dict[str, pl.DataFrame]:
    """Leaves out the reasons and the lost energy, which are made of readings."""
    new = dry_run.results[CHALLENGER]
    old = dry_run.results.get(CHAMPION, new.clear(new.height))
    both = pl.DataFrame(
        {
            "meter_id": new["meter_id"],
            "attack": new["attack"].fill_null(old["attack"]),
            CHALLENGER: new["probability"],
            CHAMPION: old["probability"],
        }
    )
    will, was = (each["status"].eq_missing("lead") for each in (new, old))
    return {
        "appear": both.filter(will & ~was).sort(CHALLENGER, "meter_id", descending=[True, False]),
        "vanish": both.filter(was & ~will).sort(CHAMPION, "meter_id", descending=[True, False]),
        "stay": both.filter(was & will),
    }
