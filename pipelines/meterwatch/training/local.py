"""The training path without a workspace, for notebooks and benchmarks."""

import tempfile
from pathlib import Path

from meterwatch.core.executors import ThisMachine
from meterwatch.data.fleet import Fleet
from meterwatch.detectors import catalog
from meterwatch.settings import Settings
from meterwatch.trained import TrainedModel
from meterwatch.training.candidate import Candidate
from meterwatch.training.examples import Sides, make_examples, save_examples
from meterwatch.training.fit import fit
from meterwatch.training.optuna import Study
from meterwatch.training.tune import tune


def train_in_memory(
    fleet: Fleet,
    settings: Settings,
    detector: str,
    model: str,
    folder: Path,
    trials: int | None = None,
) -> TrainedModel:
    """Tune and fit one model, and save it in `folder`. Nothing is versioned or registered."""
    candidate = Candidate(detector, model, settings)
    examples = make_examples(fleet, catalog.detector(detector, settings), candidate.model_class)
    with tempfile.TemporaryDirectory() as scratch:
        save_examples(examples, scratch)
        study = Study(f"sqlite:///{scratch}/optuna.db", model, settings.training.seed)
        tuned = tune(candidate, Path(scratch), study, ThisMachine(), trials)
    return fit(candidate, fleet, Sides(examples), tuned, folder)
