"""The test metrics that training reports, against those computed from the output of `score`."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from meterwatch.data import split
from meterwatch.evaluation.comparison import CHALLENGER, compare_models
from meterwatch.registry.champions import load_champions
from meterwatch.registry.register import register
from meterwatch.stages.examples import write_examples
from meterwatch.stages.model import write_model
from meterwatch.stages.plan import write_plan
from meterwatch.store import Store, batches, dvc
from meterwatch.store.staging import staging
from meterwatch.trained import probability
from meterwatch_flows import api
from tests.history.meters import START, homes
from tests.support import change_settings


def test_reported_metrics_and_review_scores_equal_those_from_score(tmp_path):
    """The fleet has a shared outage and a shared fall, which only the scoring path discounts."""
    meter_count, day_count = 500, 42
    kwh, thefts = homes(meter_count, day_count), np.arange(meter_count) % 4 == 0
    kwh[thefts, 28:] *= np.random.default_rng(1).uniform(0.6, 1, (thefts.sum(), 1))
    kwh[:, 26:] *= 0.7
    kwh[::3, 15:19] = 0
    days = (np.datetime64(START) + np.arange(day_count)).astype(str).tolist()
    labels = pl.DataFrame({"CONS_NO": [f"M{n}" for n in range(meter_count)], "FLAG": thefts * 1})
    labels.hstack(pl.DataFrame(kwh.round(2), days)).write_csv(tmp_path / "fleet.csv")

    root = api.init(tmp_path / "workspace")
    change_settings(root, training={"trials": 1})
    workspace = api.open_workspace(root)
    with staging(workspace, [tmp_path / "fleet.csv"]) as staged:
        batches.admit(workspace, staged.result())
    batches.refresh(workspace)
    dvc.version_data(root)
    write_plan(workspace)
    write_examples(workspace, "history")
    write_model(workspace, "history")
    (report,) = register(workspace, "history", "none").report.contenders
    api.promote(root, "history", "first model", force=True)

    results = api.score(root).leads.join(labels, left_on="meter_id", right_on="CONS_NO")
    test = results.filter(split.is_test(results["meter_id"])).sort("meter_id")
    assert (report.source, report.meters) == ("inspected", {"all": 500, "test": test.height})
    for name, metric in {"roc_auc": roc_auc_score, "pr_auc": average_precision_score}.items():
        assert report.test[name].value == pytest.approx(metric(test["FLAG"], test["probability"]))

    trained, fleet = load_champions(workspace)["history"], Store(workspace.store)
    review = compare_models(fleet, {CHALLENGER: trained}, workspace.settings)
    scores = review.scores[CHALLENGER][review.truth["meter_id"].arg_sort()]
    prevalence = workspace.settings.leads.prevalence
    np.testing.assert_allclose(probability(scores, prevalence), test["probability"])

    # The model's raw scores give another figure, so the equalities above are not trivial.
    (readings,) = fleet.partitions(test["meter_id"].to_list())
    cases = trained.detector(workspace.settings).cases(readings, fleet.tables)
    raw_scores = trained.judge()(cases.arrays)[np.argsort(readings.meter_ids)]
    assert roc_auc_score(test["FLAG"], raw_scores) != pytest.approx(report.test["roc_auc"].value)
