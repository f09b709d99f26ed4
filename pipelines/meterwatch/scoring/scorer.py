"""Loaded models and the settings that they run under. Stored MLflow models import this class."""

from collections.abc import Mapping
from typing import Self

from meterwatch.detectors import catalog
from meterwatch.errors import MeterwatchError
from meterwatch.scoring.sources import ModelSource
from meterwatch.settings import Settings
from meterwatch.trained import TrainedModel


class Scorer:
    """The part of a `ScoringContext` that does not depend on data."""

    def __init__(self, models: Mapping[str, TrainedModel], settings: Settings) -> None:
        self.models = {name: models[name] for name in catalog.DETECTORS if name in models}
        self.settings = settings
        self.sources = {name: ModelSource(model, settings) for name, model in self.models.items()}

    def select_detector(self, detector: str | None) -> Self:
        """Return a scorer with only the model of `detector`, or with all if that is None.

        Raises:
            MeterwatchError: If no model remains.
        """
        if detector is None and self.models:
            return self
        if detector is not None and catalog.check_detector(detector) in self.models:
            return type(self)({detector: self.models[detector]}, self.settings)
        raise MeterwatchError(
            f"{f'The {detector} detector has no' if detector else 'No detector has a'} champion. "
            f"Run `meterwatch train`, then `meterwatch promote {detector or 'DETECTOR'}`."
        )
