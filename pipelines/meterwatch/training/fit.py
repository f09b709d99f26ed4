"""From tuned params to a calibrated model."""

from pathlib import Path

import numpy as np
import polars as pl

from meterwatch.core.progress import track
from meterwatch.data.fleet import Fleet
from meterwatch.detectors import catalog
from meterwatch.detectors.base import Judge
from meterwatch.ml.model import Fitting
from meterwatch.trained import Card, TrainedModel
from meterwatch.training.calibration import calibrate
from meterwatch.training.candidate import Candidate
from meterwatch.training.examples import Sides
from meterwatch.training.replay import replay, yearly_tail
from meterwatch.training.tune import Tuned


def fit(
    candidate: Candidate, fleet: Fleet, sides: Sides, tuned: Tuned, folder: Path
) -> TrainedModel:
    """Fit, calibrate on validation meters, and save in `folder`."""
    fitting, cross_fit = Fitting(candidate.settings), candidate.model_class.cross_fit
    folds = sides.validation_folds()[: None if cross_fit else 1]
    models, scores, truths = [], [], []
    for fold in track(folds, f"Fitting {candidate.model}"):
        models.append(tuned.model or candidate.fit(sides, fold, tuned.params, fitting))
        validation = sides.fold(fold)
        scores.append(models[-1].predict(validation.inputs))
        truths.append(validation.truth)
    model, params = models[0], tuned.params | models[0].settled()
    if cross_fit:
        model = candidate.fit(sides, None, params, fitting)

    source = truths[0]["source"][0]
    calibration = calibrate(np.concatenate(scores), pl.concat(truths), model.refit_overrun)
    detector = catalog.detector(candidate.detector, candidate.settings)
    peaks = [
        replay(fleet, truth, detector, Judge(each, calibration.slope, calibration.intercept))
        for each, truth in track(list(zip(models, truths, strict=True)), "Replaying")
    ]
    unknown_thieves = candidate.settings.leads.prevalence if source == "injected" else 0
    calibration.yearly = yearly_tail(pl.concat(peaks), unknown_thieves)

    card = Card(
        detector=candidate.detector,
        model=candidate.model,
        features_version=detector.features_version,
        source=source,
        params=params,
        calibration=calibration,
        settings=candidate.shaping_settings,
    )
    folder.mkdir(parents=True, exist_ok=True)
    model.save(folder)
    trained = TrainedModel(card, model, folder)
    trained.seal()
    return trained
