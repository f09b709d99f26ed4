"""The papers' interval models, each fitted once on weeks with a planted signal."""

import subprocess
import sys

import numpy as np
import polars as pl
import pytest

from meterwatch.core.arrays import take
from meterwatch.detectors import catalog
from meterwatch.detectors.interval.models.svm import WeeklySvm
from meterwatch.errors import MeterwatchError
from meterwatch.ml import metrics
from meterwatch.ml.model import Dataset, Fitting
from meterwatch.settings import Settings

NAMES = ("svm", "lstm", "cnn-tcn", "resnet", "bi-resnet", "ts-bi-resnet")


def planted(count, seed):
    """Homes of many sizes, with gaps. Every other one reports a tenth for some hours each day."""
    rng = np.random.default_rng(seed)
    kwh = rng.lognormal(-2, 0.3, (count, 14, 48)) * rng.lognormal(0, 0.5, (count, 1, 1))
    theft = np.arange(count) % 2 == 1
    kwh[theft, :, 30:42] *= 0.1
    kwh[rng.random(kwh.shape) < 0.02] = np.nan
    return {"kwh": kwh.astype(np.float32), "last_day": np.full(count, 20_000)}, theft


def dataset(model_class, count, seed):
    cases, theft = planted(count, seed)
    return Dataset(model_class.encode(cases), pl.DataFrame({"theft": theft}))


CASES, THEFT = planted(24, seed=2)


@pytest.fixture(scope="module")
def models():
    fitted = {}
    for name in NAMES:
        model_class = catalog.model_class("interval", name)
        params = model_class.defaults | ({"epochs": 1} if "resnet" in name else {})
        train, validation = dataset(model_class, 320, 0), dataset(model_class, 16, 1)
        fitted[name] = model_class.fit(train, validation, params, Fitting(Settings()))
    return fitted


@pytest.mark.parametrize("name", NAMES)
def test_learns_a_planted_signal(models, name):
    assert metrics.roc_auc(models[name].judge(CASES), THEFT) > 0.95


@pytest.mark.parametrize("name", NAMES)
def test_scores_the_same_after_saving_and_loading(models, name, tmp_path):
    models[name].save(tmp_path)
    loaded = type(models[name]).load(tmp_path)
    assert (loaded.judge(CASES) == models[name].judge(CASES)).all()
    assert [path.suffix for path in tmp_path.iterdir()] == [".onnx"]


@pytest.mark.parametrize("name", NAMES)
def test_a_score_does_not_depend_on_its_batch(models, name):
    together = models[name].judge(CASES)
    for rows in (np.array([5]), np.array([23, 0, 5]), np.array([], int)):
        assert models[name].judge(take(CASES, rows)).tolist() == together[rows].tolist()


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("kwh", [0, 1e5])
def test_extreme_homes_get_a_score(models, name, kwh):
    cases = {"kwh": np.full((1, 14, 48), kwh, np.float32), "last_day": np.array([20_000])}
    assert np.isfinite(models[name].judge(cases)).all()


def test_the_saved_svm_is_the_one_that_was_fitted(models):
    train = dataset(WeeklySvm, 320, 0)
    svm = WeeklySvm.build(WeeklySvm.defaults, 0).fit(train.inputs["features"], train.labels)
    margins = svm.decision_function(WeeklySvm.encode(CASES)["features"])
    assert models["svm"].judge(CASES) == pytest.approx(2 * margins, abs=1e-3)


def test_scoring_imports_neither_torch_nor_scikit_learn(models, tmp_path):
    for name, model in models.items():
        model.save(tmp_path / name)
    np.savez(tmp_path / "cases.npz", **take(CASES, slice(2)))
    script = f"""
import pathlib, sys, numpy
from meterwatch.detectors import catalog
for name in {NAMES}:
    model = catalog.model_class("interval", name).load(pathlib.Path(name))
    model.judge(dict(numpy.load("cases.npz")))
assert not {{"torch", "sklearn"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_a_damaged_file_is_refused_by_name(models, tmp_path):
    models["lstm"].save(tmp_path)
    (file,) = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[:200])
    with pytest.raises(MeterwatchError, match=file.name):
        type(models["lstm"]).load(tmp_path)
