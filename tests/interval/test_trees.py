import lightgbm
import numpy as np
import pytest

from meterwatch.ml.trees import Trees


def rows(seed, gaps=0.0):
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(600, 4)).astype(np.float32)
    labels = features[:, 0] + features[:, 1] + rng.normal(0, 0.5, 600) > 0
    features[rng.random(features.shape) < gaps] = np.nan
    return features, labels


@pytest.mark.parametrize("gaps", [0, 0.2])
@pytest.mark.parametrize("objective", [{}, {"objective": "multiclass", "num_class": 3}])
def test_the_arrays_answer_as_lightgbm_does(gaps, objective, tmp_path):
    features, labels = rows(0, gaps)
    params = {"objective": "binary", "verbosity": -1} | objective
    booster = lightgbm.train(params, lightgbm.Dataset(features, labels), 15)
    Trees.of(booster).save(tmp_path / "trees.npz")
    unseen, _ = rows(1, gaps=0.2)
    scores = Trees.load(tmp_path / "trees.npz").predict(unseen)
    np.testing.assert_allclose(scores, booster.predict(unseen, raw_score=True), atol=1e-9)


def test_it_stops_early_and_reports_on_the_way():
    losses = []
    trees = Trees.fit(rows(0), rows(1), {"rounds": 500}, report=lambda _, loss: losses.append(loss))
    assert trees.rounds < 200
    assert 0 < min(losses) < 0.5
    assert sum(list(trees.reliance("abcd").values())[:2]) > 0.9


def test_a_report_can_prune():
    def prune(step, loss):
        raise TimeoutError

    with pytest.raises(TimeoutError):
        Trees.fit(rows(0), rows(1), {"rounds": 50}, report=prune)
