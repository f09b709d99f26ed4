"""The `model` stage: tune, fit and evaluate each model that was asked for, and keep the best."""

import math
import os
import shutil
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from meterwatch.core.executors import Executor, executor_for
from meterwatch.core.files import file_hash, hash_of, write_json, write_text
from meterwatch.core.progress import say
from meterwatch.detectors import catalog
from meterwatch.detectors.base import Request
from meterwatch.monitor.reference import build_reference
from meterwatch.settings.workspace import Workspace
from meterwatch.stages.examples import OBSTACLE, examples_folder
from meterwatch.stages.plan import read_plan, requested_date, training_fleet
from meterwatch.store import Store
from meterwatch.trained import REFERENCE, TrainedModel
from meterwatch.training.candidate import Candidate
from meterwatch.training.evaluate import FALSE_ALARMS, evaluate, recall_curve
from meterwatch.training.example_scores import score_examples
from meterwatch.training.examples import Sides, load_examples
from meterwatch.training.fit import fit
from meterwatch.training.optuna import Study, Trial, embedded_storage
from meterwatch.training.report import ModelReport, Report, TrialRecord
from meterwatch.training.tune import tune


def write_model(workspace: Workspace, detector: str) -> None:
    folder = workspace.build / detector / "model"
    obstacle = examples_folder(workspace, detector) / OBSTACLE
    if obstacle.exists():
        folder.mkdir()
        report = Report(obstacle=obstacle.read_text())
    else:
        report = _train_and_keep_best(workspace, detector, folder)
    write_text(folder.with_name("report.json"), report.model_dump_json(indent=1))


def _train_and_keep_best(workspace: Workspace, detector: str, folder: Path) -> Report:
    settings, plan = workspace.settings, read_plan(workspace)
    workspace.scratch.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(dir=workspace.scratch) as scratch,
        executor_for(**settings.cluster.model_dump()) as executor,
    ):
        entries = [
            _train(workspace, Candidate(detector, model, settings), executor, Path(scratch, model))
            for model in plan[detector]["models"]
        ]
        entries.sort(key=lambda entry: -entry[0].validation_pr_auc)
        best = replace(entries[0][1], folder=shutil.copytree(entries[0][1].folder, folder))

    store, fleet = Store(workspace.store), training_fleet(workspace, detector)
    best.card.batches, best.card.data = list(store.batch_ids), store.fingerprint
    best.card.as_of = requested_date(workspace, detector)
    best.card.code = plan["code"][f"model_{detector}"]
    best.card.plugin = catalog.pin_of(detector, best.card.model)
    say(f"  {best.card.model}: measuring the fleet, for the monitor")
    write_json(folder / REFERENCE, build_reference(fleet, best, settings))
    best.seal()
    return Report(contenders=[contender for contender, _ in entries])


def _train(
    workspace: Workspace, candidate: Candidate, executor: Executor, folder: Path
) -> tuple[ModelReport, TrainedModel]:
    examples = examples_folder(workspace, candidate.detector) / candidate.model
    trials = read_plan(workspace)[candidate.detector]["trials"]
    started, study = time.time(), _study(workspace, candidate, examples)
    say(f"  {candidate.model}: tuning")
    tuned = tune(candidate, examples, study, executor, trials, _say_trial)
    say(f"  {candidate.model}: fitting, calibrating and testing")
    sides = Sides(load_examples(str(examples)))
    fleet, settings = training_fleet(workspace, candidate.detector), candidate.settings
    trained = fit(candidate, fleet, sides, tuned, folder)

    request = Request("test", candidate.model_class.max_examples)
    chunks = trained.detector(settings).examples(fleet, request)
    test = score_examples(fleet, chunks, {"score": trained}, settings)
    scores, test_meter_count = test["score"].to_numpy(), test["meter_id"].n_unique()
    contender = ModelReport(
        model=candidate.model,
        source=trained.card.source,
        params=trained.card.params,
        validation_pr_auc=_record(tuned.best).validation_pr_auc or 0.0,
        trials=[_record(trial) for trial in tuned.trials],
        started=started,
        seconds=time.time() - started,
        meters={
            "all": sides.examples.truth["meter_id"].n_unique() + test_meter_count,
            "test": test_meter_count,
        },
        test=evaluate(scores, test, trained.watch_threshold(FALSE_ALARMS)),
        recall_curve=recall_curve(scores, test),
    )
    return contender, trained


def _study(workspace: Workspace, candidate: Candidate, examples: Path) -> Study:
    """Named by all that a trial's result depends on, so that only the same search resumes it."""
    training = candidate.settings.training
    settings = candidate.shaping_settings | {"training": (training.seed, training.smote)}
    files = [file_hash(path) for path in sorted(examples.iterdir())]
    key = hash_of(files, settings, read_plan(workspace)["code"][f"trials_{candidate.detector}"])
    url = os.environ.get("METERWATCH_OPTUNA_URL") or embedded_storage(workspace.state / "optuna.db")
    return Study(url, f"{candidate.detector}-{candidate.model}-{key}", training.seed)


def _say_trial(trial: Trial, wanted: int) -> None:
    say(f"    {_record(trial)} ({wanted} at most)")


def _record(trial: Trial) -> TrialRecord:
    return TrialRecord(
        number=trial.number,
        params=trial.params,
        validation_pr_auc=None if trial.loss is None else 1 - trial.loss,
        validation_losses={step: v for step, v in trial.steps.items() if math.isfinite(v)},
        started=trial.started,
        seconds=trial.seconds,
    )
