"""An Optuna study that any process can add a trial to, and that outlives an interruption."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import optuna
from optuna.trial import TrialState

from meterwatch.core.files import replacing
from meterwatch.ml.model import Params, Search

optuna.logging.set_verbosity(optuna.logging.ERROR)

Report = Callable[[int, float], None]
Objective = Callable[[Search, int, Report], float]
"""Takes the search space, the trial's number and where to report progress. Gives the loss."""


@dataclass(frozen=True)
class Trial:
    number: int
    params: Params
    loss: float | None  # None if it was pruned
    steps: dict[int, float]
    started: float  # Unix time
    seconds: float


@dataclass(frozen=True)
class Study:
    url: str
    name: str
    seed: int

    def resume(self, first: Params) -> None:
        """Create the study, or queue again the trials that an interruption cut short."""
        study = optuna.create_study(storage=self.url, study_name=self.name, load_if_exists=True)
        if not study.trials:
            study.enqueue_trial(first)
        for trial in study.get_trials(states=[TrialState.RUNNING]):
            study.tell(trial.number, state=TrialState.FAIL)
        trials = study.trials
        alive = [_params(trial) for trial in trials if trial.state != TrialState.FAIL]
        for trial in trials:
            if trial.state == TrialState.FAIL and _params(trial) not in alive:
                study.enqueue_trial(_params(trial))
                alive.append(_params(trial))

    def run_trial(self, objective: Objective, turn: int) -> None:
        # Every trial loads its own sampler, so equal seeds would draw equal params.
        sampler = optuna.samplers.TPESampler(n_startup_trials=4, seed=self.seed * 1000 + turn)
        pruner = optuna.pruners.MedianPruner(n_startup_trials=1, n_warmup_steps=2)
        study = self._load(sampler=sampler, pruner=pruner)

        def attempt(trial: optuna.Trial) -> float:
            def report(step: int, loss: float) -> None:
                trial.report(loss, step)
                if trial.should_prune():
                    raise optuna.TrialPruned

            return objective(trial, trial.number, report)

        study.optimize(attempt, n_trials=1)

    def finished(self) -> list[Trial]:
        trials = self._load().get_trials(states=[TrialState.COMPLETE, TrialState.PRUNED])
        return [
            Trial(
                trial.number,
                trial.params,
                trial.value if trial.state == TrialState.COMPLETE else None,
                trial.intermediate_values,
                trial.datetime_start.timestamp() if trial.datetime_start else 0.0,
                trial.duration.total_seconds() if trial.duration else 0.0,
            )
            for trial in trials
        ]

    def _load(self, **options: Any) -> optuna.Study:
        return optuna.load_study(storage=self.url, study_name=self.name, **options)


def embedded_storage(path: Path) -> str:
    """The URL of an SQLite storage, which is made whole or not at all."""
    if not path.exists():
        with replacing(path) as scratch:
            optuna.storages.RDBStorage(f"sqlite:///{scratch}").engine.dispose()
    return f"sqlite:///{path}"


def replay(search: Callable[[Search], Params], trial: Trial) -> Params:
    """What `search` returned in that trial."""
    return search(optuna.trial.FixedTrial(trial.params))


def _params(trial: optuna.trial.FrozenTrial) -> Params:
    return {**trial.system_attrs.get("fixed_params", {}), **trial.params}
