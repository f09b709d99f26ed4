import subprocess
import sys

from meterwatch.training.optuna import Study, embedded_storage

KILLED_IN_A_TRIAL = """
import os, sys
from meterwatch.training.optuna import Study

def objective(search, number, report):
    print(search.suggest_float("x", 0, 1), flush=True)
    os._exit(1)

Study(sys.argv[1], "study", seed=0).run_trial(objective, turn=1)
"""


def objective(search, number, report):
    return search.suggest_float("x", 0, 1)


def test_an_interrupted_trial_runs_again_and_a_finished_one_does_not(tmp_path):
    study = Study(embedded_storage(tmp_path / "optuna.db"), "study", seed=0)
    study.resume({"x": 0.5})
    study.run_trial(objective, turn=0)
    killed = subprocess.run([sys.executable, "-c", KILLED_IN_A_TRIAL, study.url], stdout=-1)

    study.resume({"x": 0.5})
    study.run_trial(objective, turn=7)
    study.resume({"x": 0.5})
    study.run_trial(objective, turn=8)

    first, repeated, fresh = (trial.params["x"] for trial in study.finished())
    assert (first, repeated) == (0.5, float(killed.stdout))
    assert fresh not in (first, repeated)


def test_a_trial_that_lags_is_pruned(tmp_path):
    def lagging(search, number, report):
        for step in range(10):
            report(step, number)
        return number

    study = Study(embedded_storage(tmp_path / "optuna.db"), "study", seed=0)
    study.resume({})
    study.run_trial(lagging, turn=0)
    study.run_trial(lagging, turn=1)
    good, bad = study.finished()
    assert (good.loss, len(good.steps)) == (0, 10)
    assert bad.loss is None
    assert len(bad.steps) < 10
