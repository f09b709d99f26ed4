import numpy as np
import polars as pl
import pytest

from meterwatch.data import split
from meterwatch.detectors import catalog
from meterwatch.detectors.base import Request
from meterwatch.errors import MeterwatchError
from meterwatch.ml.model import Dataset
from meterwatch.ml.smote import oversampled
from meterwatch.settings import Settings, parse_settings
from meterwatch.simulate import simulate_fleet
from meterwatch.training.examples import Sides, make_examples

SETTINGS = parse_settings({"interval": {"examples": 600}}, "the test")


@pytest.fixture(scope="module")
def fleet():
    return simulate_fleet(80, 14)


def test_sides_share_no_meter_and_follow_the_rules_on_thieves_and_leads(fleet):
    suspects = set(fleet.readings.meter_ids[::3])
    detector, model = (
        catalog.detector("interval", SETTINGS),
        catalog.model_class("interval", "lightgbm"),
    )
    sides = Sides(make_examples(fleet, detector, model, suspects.__contains__))
    train, validation = (
        set(each.truth["meter_id"])
        for each in (sides.train(split.VALIDATION), sides.fold(split.VALIDATION))
    )
    test = {chunk.truth["meter_id"][0] for chunk in detector.examples(fleet, Request("test"))}
    assert not (train & validation or train & test or validation & test)
    assert not set(sides.train(None).truth["meter_id"]) & (test | suspects)
    assert suspects & validation
    assert suspects & test
    confirmed = set(fleet.tables.inspections.filter(outcome="theft")["meter_id"])
    assert confirmed
    assert not confirmed & (set(sides.examples.truth["meter_id"]) | test)


def test_smote_balances_the_classes_and_keeps_gaps_and_codes():
    rng = np.random.default_rng(0)
    labels = np.arange(100) < 10
    values = rng.normal(size=(100, 2, 3)) + 10 * labels[:, None, None]
    values[labels, 0, 0] = np.nan
    train = Dataset({"x": values, "code": labels * 7}, pl.DataFrame({"theft": labels}))
    balanced = oversampled(train, seed=0)
    made = balanced.where(np.arange(len(balanced)) >= 100)
    assert balanced.labels.mean() == 0.5
    assert made.labels.all()
    assert (made.inputs["code"] == 7).all()
    assert np.isnan(made.inputs["x"][:, 0, 0]).all()
    assert (made.inputs["x"][:, 1] > 5).all()
    assert len(np.unique(made.inputs["x"][:, 1, 0])) > 10


def test_naming_models_picks_the_detectors_that_have_them():
    assert catalog.choose(None, ["svm", "lightgbm"]) == {"interval": ["svm", "lightgbm"]}
    assert catalog.choose(None, ["mlp", "onset"]) == {"interval": ["onset"], "history": ["mlp"]}
    with pytest.raises(MeterwatchError, match="Did you mean 'lightgbm'"):
        catalog.choose("interval", ["lightgmb"])


def test_settings_refuse_unknown_keys_and_zones():
    with pytest.raises(MeterwatchError, match=r"timezone.*training\.trails"):
        parse_settings({"timezone": "Europe/Atlantis", "training": {"trails": 3}}, "params.yaml")
    assert parse_settings({}, "params.yaml") == Settings()
