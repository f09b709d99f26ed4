import shutil
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from meterwatch.data import split
from meterwatch.data.fleet import MemoryFleet
from meterwatch.data.tables import SCHEMAS, Tables, empty
from meterwatch.evaluation.comparison import Comparison
from meterwatch.evaluation.false_leads import FalseLeads
from meterwatch.evaluation.figures import measure
from meterwatch.evaluation.gate import gate, verdict_of
from meterwatch.evaluation.review import review
from meterwatch.pages.reports import render_report_page
from meterwatch.pages.review import build_review_report
from tests.watch.support import MARKUP, SETTINGS, Page, altered

METERS, CASES = 40, 50
THEFT = np.tile(np.arange(CASES) % 2 == 1, METERS)
KIND = np.where(THEFT, np.where(np.arange(len(THEFT)) % 50 < 4, "clip", "scale"), "none")
GOOD = np.random.default_rng(0).normal(size=len(THEFT)) + 4 * THEFT
NOISE = np.random.default_rng(1).normal(size=len(THEFT))


def trial_of(challenger, champion=None, threshold=2.33, meters=METERS):
    """Honest scores are standard normal, so 2.33 is the threshold for 1% false alarms."""
    truth = pl.DataFrame(
        {
            "meter_id": np.repeat(np.arange(METERS), CASES).astype(str),
            "theft": THEFT,
            "group": np.where(THEFT, "attack", "honest"),
            "kind": KIND,
            "source": "injected",
            "daily_kwh": np.linspace(1, 30, len(THEFT)),
            "hidden_share": np.where(THEFT, 0.5, np.nan),
        }
    )
    scores = {"challenger": challenger} | ({} if champion is None else {"champion": champion})
    comparison = Comparison(truth, scores, dict.fromkeys(scores, threshold), 0.01)
    return comparison.where(np.arange(len(THEFT)) < meters * CASES)


def checks_of(*scores, leads=1, thieves=0, **options):
    """`leads` were made of honest meters in a replay of 200 meter-years."""
    comparison = trial_of(*scores, **options)
    return gate(
        comparison,
        measure(comparison, empty("meters")),
        FalseLeads(leads, 200, thieves),
        SETTINGS.review,
    )


def failed(checks):
    return {check.name for check in checks if check.outcome == "failed"}


def test_a_good_first_model_passes():
    assert verdict_of(checks_of(GOOD)) == "passed"


def test_a_model_that_differs_only_by_noise_passes():
    assert verdict_of(checks_of(NOISE + 4 * THEFT, GOOD)) == "passed"


def test_a_worse_model_fails():
    assert {"no worse in recall", "no worse in PR-AUC"} <= failed(checks_of(GOOD - 2 * THEFT, GOOD))


def test_a_better_model_fails_if_it_is_blind_to_one_attack():
    blind = NOISE + 8 * (KIND == "scale")
    checks = checks_of(blind, GOOD - THEFT)
    assert failed(checks) == {"no worse on any attack"}
    assert "Recall on clip" in checks[-1].sentence


def test_the_attack_that_is_named_is_the_worst_in_the_table():
    comparison = trial_of(GOOD - 0.7 * (KIND == "clip") + 0.5 * NOISE * (KIND == "clip"), GOOD)
    figures = measure(comparison, empty("meters"))
    worst = min(figures.by_attack, key=lambda row: row.difference.value)
    lenient = SETTINGS.review.model_copy(update={"attack_margin": 0.9})
    check = gate(comparison, figures, FalseLeads(1, 200, 0), lenient)[-1]
    assert (f"Recall on {worst.label}," in check.sentence, check.figure) == (
        True,
        worst.difference.value,
    )


def test_every_honest_case_is_in_the_table_by_category():
    ids = [str(number) for number in range(20)]
    figures = measure(trial_of(GOOD), pl.DataFrame({"meter_id": ids, "category": ids}))
    assert sum(row.cases for row in figures.by_category) == figures.false_alarms.cases
    assert [row.meters for row in figures.by_category[-2:]] == [8, 20]


def test_a_constant_fails_and_noise_does_not_pass():
    assert "better than chance" in failed(checks_of(np.zeros(len(THEFT))))
    assert verdict_of(checks_of(NOISE)) == "inconclusive"


def test_a_threshold_set_too_low_or_too_high_fails():
    assert failed(checks_of(GOOD, leads=8)) == {"false alarms within budget"}
    assert failed(checks_of(GOOD, threshold=20)) == {"what it notices beats chance"}


def test_false_alarms_over_budget_but_within_noise_pass():
    (check,) = (each for each in checks_of(GOOD, leads=4) if "budget" in each.name)
    assert check.figure > 0.01
    assert check.outcome == "passed"


def test_the_thieves_expected_among_uninspected_meters_do_not_fail_a_model():
    assert verdict_of(checks_of(GOOD, leads=8, thieves=4)) == "passed"


@pytest.mark.parametrize("scores", [GOOD, -GOOD])
def test_few_meters_are_inconclusive_either_way(scores):
    assert verdict_of(checks_of(scores, GOOD, meters=4)) == "inconclusive"


def test_no_false_alarms_among_few_cases_is_not_certainty():
    figures = measure(trial_of(GOOD, threshold=20, meters=4), empty("meters"))
    # Wilson's upper limit for 0 of 100 is 3.8416 / 103.8416.
    assert figures.false_alarms.challenger == pytest.approx((0, 0, 0.036993), abs=1e-5)


def test_a_model_against_itself_passes_on_test_meters_alone(fleet, champion):
    done = review(fleet, champion, champion, SETTINGS, {})
    assert done.verdict == "passed"
    assert done.evidence.figures.recall.difference == (0, 0, 0)
    assert split.is_test(done.evidence.comparison.truth["meter_id"]).all()


def test_the_page_shows_the_evidence_and_keeps_text_as_text(fleet, champion):
    ids = [f"{MARKUP}{meter}" for meter in fleet.readings.meter_ids]
    meters = pl.DataFrame({"meter_id": ids, "category": MARKUP})
    meters = pl.concat([pl.DataFrame(schema=SCHEMAS["meters"]), meters], how="diagonal")
    odd = MemoryFleet(replace(fleet.readings, meter_ids=ids), Tables(meters=meters))
    eager = altered(champion, lambda scores: scores + 100)
    done = review(odd, eager, champion, SETTINGS, {"challenger": {"code_hash": MARKUP}})
    page = Page(render_report_page(build_review_report(done)))
    assert done.verdict == "failed"
    assert page.is_inert()
    assert f"{MARKUP}SIM-" in page.text
    for part in ("injected", "By attack", "energy hidden", "By size", "By category", "Gaps"):
        assert part in page.text
    assert "Would appear" in page.text
    assert "Would vanish" not in page.text


def test_a_damaged_model_fails(fleet, champion, tmp_path):
    folder = shutil.copytree(champion.folder, tmp_path / "model")
    (folder / next(iter(champion.card.files))).write_bytes(b"")
    done = review(fleet, replace(champion, folder=folder), None, SETTINGS, {})
    assert failed(done.checks) == {"loads and answers"}
    assert "damaged" in render_report_page(build_review_report(done))


def test_a_model_that_answers_nan_fails(fleet, champion):
    done = review(fleet, altered(champion, lambda scores: scores * np.nan), None, SETTINGS, {})
    assert failed(done.checks) == {"loads and answers"}


def test_a_fleet_without_test_meters_is_inconclusive(fleet, champion):
    learned_from = fleet.readings.select(np.flatnonzero(~split.is_test(fleet.readings.meter_ids)))
    done = review(MemoryFleet(learned_from), champion, champion, SETTINGS, {})
    assert done.verdict == "inconclusive"
    assert "Leads that would change" in render_report_page(build_review_report(done))


def test_a_model_that_can_judge_few_of_its_meters_fails(fleet, champion):
    readings = fleet.readings
    is_new = np.repeat(np.arange(len(readings)) % 5 > 0, readings.counts)
    recent = readings.seconds > readings.seconds.max() - 14 * 86400
    done = review(MemoryFleet(readings.where(~is_new | recent)), champion, None, SETTINGS, {})
    assert failed(done.checks) == {"judges its meters"}
    assert "On injected attacks, not real theft: ROC-AUC" in render_report_page(
        build_review_report(done)
    )


def test_a_caution_keeps_automation_from_promoting(fleet, champion):
    wary = altered(champion, lambda scores: scores)
    wary.model.cautions = lambda: ["Its inspections have no date."]
    done = review(fleet, wary, None, SETTINGS, {})
    assert done.verdict == "inconclusive"
    assert "Its inspections have no date." in render_report_page(build_review_report(done))
