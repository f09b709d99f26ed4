import datetime as dt

import numpy as np
import pytest

from meterwatch.data.fleet import MemoryFleet
from meterwatch.data.readings import DAY, MONTH
from meterwatch.data.tables import Tables
from meterwatch.detectors import catalog
from meterwatch.detectors.base import Request
from meterwatch.detectors.history.detector import HistoryDetector
from meterwatch.evaluation.comparison import compare_models
from meterwatch.ml import metrics
from meterwatch.ml.extra_trees import extra_trees
from meterwatch.ml.model import Dataset, Fitting
from meterwatch.scoring.scorer import Scorer
from meterwatch.settings import Settings
from meterwatch.training.local import train_in_memory
from tests.history.meters import homes, inspected_fleet, planted, readings_of, table
from tests.scoring.support import score_readings

DETECTOR = HistoryDetector(Settings())


def fitted(name, fleet, **history):
    kind = catalog.model_class("history", name)
    (examples,) = DETECTOR.examples(fleet, Request())
    train = Dataset(kind.encode(examples.arrays), examples.truth)
    return kind.fit(train, None, kind.defaults, Fitting(Settings(history=history)))


def cases_of(readings, tables=None):
    return DETECTOR.cases(readings, tables or Tables()).arrays


@pytest.fixture(scope="module")
def daily(tmp_path_factory):
    folder = tmp_path_factory.mktemp("daily")
    trained = train_in_memory(planted()[0], Settings(), "history", "boosted", folder, 1)
    return Scorer({"history": trained}, Settings())


@pytest.mark.parametrize("name", catalog.MODELS["history"])
def test_each_model_learns_a_planted_fall_and_scores_alike_once_loaded(name, tmp_path):
    model, (unseen, thefts) = fitted(name, planted()[0]), planted(200, seed=1)
    scores = model.judge(cases_of(unseen.readings))
    assert metrics.roc_auc(scores, thefts) > 0.95
    model.save(tmp_path)
    assert np.array_equal(type(model).load(tmp_path).judge(cases_of(unseen.readings)), scores)
    assert model.judge(cases_of(unseen.readings.select(np.array([7])))) == scores[7]


@pytest.mark.parametrize("name", ["boosted", "mlp"])
def test_gaps_are_an_input(name):
    def gappy(seed):
        kwh, thefts = homes(400, 26, seed), np.arange(400) % 4 == 0
        kwh[thefts, 5:20:3] = np.nan
        return inspected_fleet(kwh, thefts), thefts

    model, (unseen, thefts) = fitted(name, gappy(0)[0]), gappy(1)
    assert metrics.roc_auc(model.judge(cases_of(unseen.readings)), thefts) > 0.95


@pytest.mark.parametrize("name", ["boosted", "mlp"])
def test_attributes_are_used_but_leaving_them_all_out_accuses_nobody(name, tmp_path):
    thefts = np.arange(400) % 4 == 0
    columns = {
        "zone": [None if theft else "north" for theft in thefts],
        "tariff": ["flat", "flat", "night"] * 133 + ["flat"],
        "address": [f"{number} Secret Street" for number in range(400)],
    }
    fleet = inspected_fleet(homes(400, 26), thefts, **columns)
    fitted(name, fleet).save(tmp_path)
    model = catalog.model_class("history", name).load(tmp_path)
    unseen = readings_of(homes(400, 26, seed=1))
    scores = model.judge(cases_of(unseen, fleet.tables))
    assert metrics.roc_auc(scores, thefts) > 0.99
    assert np.quantile(model.judge(cases_of(unseen)), 0.95) < np.quantile(scores[thefts], 0.05)
    assert [each.name for each in model.memory.attributes.each] == ["tariff", "zone"]
    own = cases_of(unseen.select(np.array([0])), fleet.tables)
    (first,) = DETECTOR.explain(own, model, ["M0"], fleet.tables)
    assert "100% of 100 inspected meters with zone not recorded" in first.reasons[0]


def test_the_class_balanced_loss_calls_more_meters_thieves_than_the_plain_one():
    noise = inspected_fleet(homes(600, 14), np.arange(600) % 10 == 0)
    cases = cases_of(readings_of(homes(200, 14, seed=1)))
    balanced, plain = (
        fitted("rnn", noise, loss=loss).judge(cases).mean() for loss in ("class-balanced", "plain")
    )
    assert plain == pytest.approx(np.log(1 / 9), abs=0.5)
    assert balanced > plain + 1


def test_a_lead_has_its_onset_lost_energy_and_a_reason(daily):
    (lead,) = score_readings(daily, readings_of([9, 11] * 8 + [2, 3] * 5), Tables())
    assert (lead.status, lead.onset, lead.lost_kwh) == ("lead", dt.date(2025, 1, 17), 75)
    assert lead.reasons == ("use fell 75% on 17 January 2025, from 10.0 to 2.5 kWh a day",)


@pytest.mark.parametrize(("steps", "interval"), [(24, MONTH), (40, 7 * DAY), (15, DAY), (1, 0)])
def test_a_model_of_26_days_refuses_coarser_and_shorter_histories(daily, steps, interval):
    (result,) = score_readings(daily, readings_of(homes(1, steps), interval), Tables())
    assert (result.status, result.probability) == ("insufficient_data", None)


def test_a_model_reads_no_further_back_than_it_was_trained(daily):
    kwh = homes(5, 700)
    long, short = (
        score_readings(daily, readings_of(each), Tables()) for each in (kwh, kwh[:, -26:])
    )
    assert [each.probability for each in long] == [each.probability for each in short]


def test_a_monthly_model_judges_a_year_of_days_but_not_a_month_of_them():
    model = fitted("boosted", planted(steps=12, interval=MONTH)[0])
    kwh = homes(2, 360) / 30
    kwh[0, -120:] /= 3
    year = cases_of(readings_of(kwh))
    assert model.can_judge(year).all()
    assert model.judge(year)[0] > 0 > model.judge(year)[1]
    assert not model.can_judge(cases_of(readings_of(kwh[:, -30:]))).any()


def test_a_model_of_injected_attacks_says_so(tmp_path):
    settings = Settings(history={"injected_examples": 1000})
    fleet = MemoryFleet(readings_of(homes(60, 60)), Tables(table("meters", meter_id=["M0"])))
    trained = train_in_memory(fleet, settings, "history", "boosted", tmp_path, 1)
    stuck = readings_of([*homes(1, 45)[0], *[0.3] * 15])
    (lead,) = score_readings(Scorer({"history": trained}, settings), stuck, Tables())
    assert trained.card.source == "injected"
    assert "use fell" in lead.reasons[0] and "may be a fault" in lead.reasons[1]
    assert "injected attacks" in lead.reasons[2]


def test_extra_trees_cut_raw_values_where_they_cut_their_ranks():
    values = np.tile([np.nan, 0, 1e-3, 5, 1e6, np.inf], 50).astype(np.float32)[:, None]
    labels = np.tile([True, False, True, False, True, False], 50)
    assert extra_trees((values, labels), 1, 0).predict(values) == pytest.approx(1.0 * labels)


def test_a_review_gives_the_champion_an_attribute_that_the_challenger_ignores(tmp_path):
    thefts = np.arange(400) % 4 == 0
    fleet = inspected_fleet(homes(400, 26), thefts, zone=np.where(thefts, "a", "b").tolist())
    blind = Settings(history={"ignored_attributes": ["zone"]})
    models = {
        role: train_in_memory(fleet, settings, "history", "boosted", tmp_path / role, 1)
        for role, settings in {"challenger": blind, "champion": Settings()}.items()
    }
    found = compare_models(fleet, models, blind)
    auc = {role: metrics.roc_auc(scores, found.theft) for role, scores in found.scores.items()}
    assert auc["champion"] > 0.99 > 0.8 > auc["challenger"]
