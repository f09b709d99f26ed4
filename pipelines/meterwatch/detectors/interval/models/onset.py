"""Our model: it finds where a meter's behaviour changed, and whether tampering explains it."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Self

import numpy as np

from meterwatch.core.arrays import Arrays, Flags, Floats, concatenate, take
from meterwatch.detectors.interval.features.scans import FIRST
from meterwatch.detectors.interval.features.synthetic import SCREEN_NAMES
from meterwatch.detectors.interval.models.onset_fitting import (
    CLASSES,
    fit_classifier,
    fit_onset_estimator,
    fit_screen,
)
from meterwatch.detectors.interval.models.onset_inputs import ScreenFeatures
from meterwatch.ml.model import Dataset, Fitting, Model, Params, Search
from meterwatch.ml.onnx import Graph
from meterwatch.ml.trees import Trees

CLEARED_BELOW = -1.2
"""A case whose log-odds from the screen are below this is not scanned."""
SCREEN_WEIGHT = 0.3
LEAST_LOG_ODDS = {"stuck": 15.0, "synthetic": 8.0}
"""Of readings that fail a check, whatever the learned parts make of them."""
BATCH = 256
FILES = ("screen.npz", "jury.onnx", "dater.onnx")
"""Of the screen, the classifier and the onset estimator. Stored models fix these names."""


@dataclass(frozen=True)
class Onset(Model):
    screen: Trees | None  # rejects about 85% of honest cases before the scans; trials skip it
    classifier: Graph  # scores the rest from the scans, with a class per attack
    onset_estimator: Graph | None  # dates a lead; only the fit that is kept needs one

    cross_fit = True
    defaults: ClassVar[Params] = {
        "epochs": 7,
        "width": 128,
        "dropout": 0.1,
        "learning_rate": 4e-3,
        "weight_decay": 0.2,
    }

    @staticmethod
    def encode(cases: Arrays) -> Arrays:
        return concatenate([summary.with_scans() for summary in _screened(cases)])

    @staticmethod
    def search(trial: Search) -> Params:
        return {
            "epochs": trial.suggest_int("epochs", 6, 9),
            "width": trial.suggest_categorical("width", [96, 128, 160]),
            "dropout": trial.suggest_float("dropout", 0.0, 0.2),
            "learning_rate": trial.suggest_float("learning_rate", 2e-3, 6e-3, log=True),
            "weight_decay": trial.suggest_float("weight_decay", 0.1, 0.5, log=True),
        }

    @classmethod
    def fit(
        cls, train: Dataset, validation: Dataset | None, params: Params, fitting: Fitting
    ) -> Self:
        return cls(
            fit_screen(train, fitting) if fitting.final else None,
            fit_classifier(train, validation, params, fitting),
            fit_onset_estimator(train, fitting) if validation is None else None,
        )

    def predict(self, inputs: Arrays) -> Floats:
        if self.screen is None:
            return self._log_odds(inputs)
        scores = self.screen.predict(inputs["features"][:, : len(SCREEN_NAMES)])
        suspect = scores >= CLEARED_BELOW
        return self._combine(scores, suspect, take(inputs, suspect), inputs)

    def judge(self, cases: Arrays) -> Floats:
        if self.screen is None:
            return super().judge(cases)
        judged: list[Floats] = [np.empty(0)]
        for summary in _screened(cases):
            scores = self.screen.predict(summary.features)
            suspect = scores >= CLEARED_BELOW
            looks = summary.with_scans(suspect) if suspect.any() else {}
            judged.append(self._combine(scores, suspect, looks, summary.checks))
        return np.concatenate(judged)

    def _combine(self, scores: Floats, suspect: Flags, looks: Arrays, checks: Arrays) -> Floats:
        if suspect.any():
            scores[suspect] *= SCREEN_WEIGHT
            scores[suspect] += (1 - SCREEN_WEIGHT) * self._log_odds(looks)
        for check, least in LEAST_LOG_ODDS.items():
            scores[checks[check]] = np.maximum(scores[checks[check]], least)
        return scores

    def _log_odds(self, inputs: Arrays) -> Floats:
        logits = self.classifier.run(inputs)
        return (np.logaddexp.reduce(logits[:, :, 1:], axis=2) - logits[:, :, 0]).mean(axis=1)

    def diagnose(self, cases: Arrays) -> Arrays:
        """Supposing theft: each case's likeliest attack, and its first day in the window."""
        summary = ScreenFeatures.of(cases["kwh"])
        inputs = summary.with_scans()
        votes = self.classifier.run(inputs).mean(axis=1)
        only_checked = summary.checks["synthetic"] & (votes.argmax(axis=1) == 0)
        named = np.array(CLASSES[1:])[votes[:, 1:].argmax(axis=1)]
        attacks = np.where(only_checked, "unknown", named)
        if self.onset_estimator is None:
            return {"attack": attacks}
        logits = self.onset_estimator.run(inputs)
        odds = np.pad(np.exp(logits - logits.max(axis=1, keepdims=True)), [(0, 0), (1, 1)])
        # Aim to be within a day, and then exact.
        best = (odds[:, :-2] + 1.2 * odds[:, 1:-1] + odds[:, 2:]).argmax(axis=1)
        return {"attack": attacks, "onset": FIRST + best}

    def reliance(self) -> dict[str, float]:
        return {} if self.screen is None else self.screen.reliance(SCREEN_NAMES)

    def save(self, folder: Path) -> None:
        for name, part in zip(
            FILES, (self.screen, self.classifier, self.onset_estimator), strict=True
        ):
            if part is not None:
                part.save(folder / name)

    @classmethod
    def load(cls, folder: Path) -> Self:
        screen, classifier, onset_estimator = (folder / name for name in FILES)
        return cls(
            Trees.load(screen) if screen.exists() else None,
            Graph.load(classifier),
            Graph.load(onset_estimator) if onset_estimator.exists() else None,
        )


def _screened(cases: Arrays) -> Iterator[ScreenFeatures]:
    kwh = cases["kwh"]
    return (ScreenFeatures.of(kwh[start : start + BATCH]) for start in range(0, len(kwh), BATCH))
