"""The search for a model's params, within a budget of trials and time."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import fsspec
import numpy as np

from meterwatch.core.executors import Executor
from meterwatch.errors import MeterwatchError
from meterwatch.ml import metrics
from meterwatch.ml.model import Fitting, Model, Params, Search
from meterwatch.training.candidate import Candidate
from meterwatch.training.examples import Sides, load_examples
from meterwatch.training.optuna import Report, Study, Trial, replay

Files = dict[str, bytes]


@dataclass(frozen=True)
class Tuned:
    trials: list[Trial]
    best: Trial
    params: Params
    model: Model | None
    """The best trial's own fit, unless it ran before an interruption."""


def tune(
    candidate: Candidate,
    examples: Path,
    study: Study,
    executor: Executor,
    trials: int | None = None,
    on_trial: Callable[[Trial, int], None] = lambda trial, wanted: None,
) -> Tuned:
    """Run what is left of the study. A number of `trials` overrides both budgets in settings."""
    budget = candidate.settings.training
    wanted = trials or budget.trials
    seconds = float("inf") if trials else budget.tuning_seconds * executor.workers
    fits: dict[int, Files] = {}

    with executor.share(examples) as uri:
        study.resume(candidate.model_class.defaults)
        while len(done := study.finished()) < wanted and sum(t.seconds for t in done) < seconds:
            turns = range(len(done), min(wanted, len(done) + executor.workers))
            for fit in executor.map(partial(run_trial, candidate, uri, study), turns):
                fits.update(fit)
            study.resume(candidate.model_class.defaults)
            for trial in study.finished():
                if trial.number not in (each.number for each in done):
                    on_trial(trial, wanted)
    finished = study.finished()[:wanted]
    best = min(finished, key=lambda trial: float("inf") if trial.loss is None else trial.loss)
    model = _unpack(candidate, fits[best.number]) if best.number in fits else None
    return Tuned(finished, best, replay(candidate.model_class.search, best), model)


def run_trial(candidate: Candidate, examples: str, study: Study, turn: int) -> dict[int, Files]:
    """One trial, from URIs alone. Gives its model's files by its number, unless it was pruned."""
    sides = Sides(load_examples(examples))
    held_out = sides.validation_folds()[0]
    validation = sides.fold(held_out)
    fits = {}

    def objective(search: Search, number: int, report: Report) -> float:
        final = not candidate.model_class.cross_fit
        params = candidate.model_class.search(search)
        model = candidate.fit(sides, held_out, params, Fitting(candidate.settings, report, final))
        scores = model.predict(validation.inputs)
        if not np.isfinite(scores).all():
            raise MeterwatchError(
                f"{candidate.model} diverged with {params}. Try another training.seed."
            )
        if final:
            fits[number] = _pack(model)
        return 1 - metrics.pr_auc(scores, validation.labels)

    study.run_trial(objective, turn)
    return fits


def _pack(model: Model) -> Files:
    with tempfile.TemporaryDirectory() as scratch:
        model.save(Path(scratch))
        return dict(fsspec.get_mapper(scratch))


def _unpack(candidate: Candidate, files: Files) -> Model:
    with tempfile.TemporaryDirectory() as scratch:
        fsspec.get_mapper(scratch).update(files)
        return candidate.model_class.load(Path(scratch))
